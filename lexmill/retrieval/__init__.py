"""TF-IDF over a prepared corpus: the matrix, keywords and search."""
