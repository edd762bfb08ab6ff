"""Turn the passages that a model points at into sources that code copies from the documents."""
