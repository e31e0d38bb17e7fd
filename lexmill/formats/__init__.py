"""Import and export of models in other tools' file formats."""

from typing import Literal

Format = Literal["word2vec", "word2vec-binary", "glove", "fasttext", "parquet", "npy", "projector"]
