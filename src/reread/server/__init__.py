"""The HTTP proxy and the MCP server."""
