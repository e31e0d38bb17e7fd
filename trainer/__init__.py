"""The trainer: prepared shards to vectors, the same bytes on any number of threads."""
