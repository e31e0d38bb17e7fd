"""Paths, streams and tables, local or in object storage."""
