"""Trace as State and its controls. Start reading at `solve.py`."""
