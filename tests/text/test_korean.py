import pickle
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq

import lexmill
from lexmill.text.tokenizer import Tokenizer

TEXT = "나는 학교에 갔다.\n\n학교에서 Python을 배운다"


def test_kiwi_segments_corpus_and_query_identically_and_keeps_lines(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    settings = {"tokenizer.kind": "kiwi", "vocab.min_count": 1}
    status = lexmill.prepare(tmp_path / "a.txt", tmp_path / "out", settings=settings)
    words = pq.read_table(status.vocab)["word"].to_pylist()
    lines = [
        [words[word_id] for word_id in ids]
        for ids in pq.read_table(status.shards)["word_ids"].to_pylist()
    ]
    assert lines == [Tokenizer("kiwi").tokenize(line) for line in TEXT.split("\n\n")]
    assert lines[0][:4] == ["나", "는", "학교", "에"]
    assert (words[0], status.documents) == ("학교", 2)
    assert "python" in words


def test_a_dictionary_form_finds_its_stem_and_no_other_word_does():
    words = ["먹", "예쁘", "깨끗", "바", "학교", "갔다"]
    model = lexmill.Model(words, np.eye(6), tokenizer=Tokenizer("kiwi"))
    assert [model.find_index(word) for word in ("먹다", "예쁘다", "깨끗하다")] == [0, 1, 2]
    assert [word for word in ("바다", "학교에", "먹었다", "먹다!") if word in model] == []
    assert pickle.loads(pickle.dumps(model)).find_index("먹다") == 0
    # Kiwi would split this word, but the vocabulary has it whole.
    np.testing.assert_array_equal([model["갔다"], model.text_vector("갔다")], np.eye(6)[[5, 5]])


def test_a_forked_child_analyses_text_and_exits():
    script = """
import os, signal, sys
from lexmill.text.korean import segment_morphemes
expected = segment_morphemes(["학교에 갔다"], 2)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
assert segment_morphemes(["학교에 갔다"], 2) == expected
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_kiwi_keeps_dictionary_words_and_selected_parts_of_speech(tmp_path):
    text = "오늘은 우리집커피를 마시고 C++를 배웠다"
    options = {
        "kind": "kiwi",
        "user_dictionary": ["우리집커피\tNNP\t5", "C++"],
        "parts_of_speech": ["nn", "VV"],
        "stop_words": ["오늘"],
    }
    settings = {
        "tokenizer": options,
        "vocab.min_count": 1,
        "run.threads": 1,
        "tfidf.idf": "sklearn",
    }
    status = lexmill.prepare([text], tmp_path, settings=settings)
    expected = ["우리집커피", "마시", "c++", "배우"]
    assert sorted(pq.read_table(status.vocab)["word"].to_pylist()) == sorted(expected)
    assert lexmill.load_tfidf(tmp_path).tokenizer.tokenize(text) == expected
    assert {"우리집커피", "를"} & set(Tokenizer("kiwi").tokenize(text)) == {"를"}
