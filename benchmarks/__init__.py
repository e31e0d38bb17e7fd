"""Benchmarks of lexmill against peer libraries, in one run. See docs/benchmarks.md."""
