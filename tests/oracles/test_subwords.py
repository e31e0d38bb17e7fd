"""N-gram hashes against gensim's."""

import random

import pytest

from lexmill.text.ngrams import NgramSpec
from tests.oracles import call_oracle
from tests.support.trainer import list_ngram_hashes


def hash_ngrams(word, min_n, max_n):
    return call_oracle("hash_ngrams", word, min_n, max_n)


@pytest.mark.parametrize(("min_n", "max_n"), [(3, 6), (1, 4), (5, 5), (1, 1)])
def test_hashes_match_gensim_for_any_script(min_n, max_n):
    rng = random.Random(min_n)
    words = ["".join(rng.choices("ab<é학교😀", k=rng.randrange(1, 9))) for _ in range(300)]
    assert list_ngram_hashes(NgramSpec(min_n, max_n), words) == [
        hash_ngrams(w, min_n, max_n) for w in words
    ]


def test_jamo_ngrams_span_syllables_and_apply_only_to_hangul():
    korean, english = list_ngram_hashes(NgramSpec(1, 4, jamo=(3, 5)), ["강아지", "dog"])
    decomposed = "ㄱㅏㅇㅇㅏ\u3164ㅈㅣ\u3164"
    assert korean == hash_ngrams("강아지", 1, 4) + hash_ngrams(decomposed, 3, 5)
    assert english == hash_ngrams("dog", 1, 4)
