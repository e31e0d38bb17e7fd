"""Tokenization of corpus files into cached blocks of word ids."""
