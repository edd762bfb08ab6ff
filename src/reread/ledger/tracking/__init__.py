"""Tracking: a model extracts the updates from documents, chunk by chunk, and code applies them."""
