"""Each benchmark has a module that loads, scores and generates its problems."""
