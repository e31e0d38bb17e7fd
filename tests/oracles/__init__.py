"""Comparisons with gensim. `make test-oracles` runs them, and `make test` does not."""

from functools import partial
from pathlib import Path

from benchmarks.gensim_process import call_gensim

call_oracle = partial(call_gensim, Path(__file__).with_name("gensim_functions.py"))
