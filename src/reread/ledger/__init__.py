"""The ledger: an append-only log of events, from which code computes exact state."""
