"""Run directories and their versioned files, and the discovery of input files."""
