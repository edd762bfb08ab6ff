"""`reread check`: test a model's profile against the live service, with a few tiny calls."""
