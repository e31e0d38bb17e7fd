"""Corpus cleaning: markup, repeated lines, filters and duplicates. `pipeline.py` is the driver."""
