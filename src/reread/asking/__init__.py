"""Answer questions about documents: from a caller's arguments to a result. Start at `pipeline.py`."""
