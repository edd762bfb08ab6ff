"""Find the sources of an answer, and compare its figures and quotations with them. No model is called."""
