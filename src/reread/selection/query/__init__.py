"""Answer from tables and logs: the model writes one SQL query, and code runs it on every row."""
