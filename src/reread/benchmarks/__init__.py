"""Each benchmark has a module that loads and scores its problems, and most have a generator."""
