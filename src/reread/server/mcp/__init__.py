"""`reread mcp`: tools with which an agent asks about long files."""
