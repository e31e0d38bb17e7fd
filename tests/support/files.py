"""Sample file content, and reading directories to compare them byte for byte."""

from pathlib import Path

VECTOR_FILE_TEXT = "2 2\na 1 0\nb 0 1\n"
"""Two words with two dimensions, in word2vec's text format."""


def read_directory_files(directory):
    """Return the bytes of every file below `directory`, by relative path."""
    files = sorted(path for path in Path(directory).rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}
