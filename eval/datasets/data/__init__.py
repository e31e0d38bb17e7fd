"""The dataset catalog, and the built-in analogy questions and bias word lists."""
