"""Comparison of two models: semantic drift between them, and alignment of one to the other."""
