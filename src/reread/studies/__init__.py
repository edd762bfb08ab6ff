"""The experiments behind `reread study`."""
