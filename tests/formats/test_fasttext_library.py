"""Files exchanged with the fastText library."""

import fasttext
import numpy as np
import pytest

import lexmill


@pytest.mark.parametrize(("loss", "has_outputs"), [("ns", True), ("hs", False)])
def test_huffman_nodes_are_not_context_vectors(topic_corpus, tmp_path, loss, has_outputs):
    options = {"dim": 4, "epoch": 1, "bucket": 50, "thread": 1, "verbose": 0, "lr": 0.01}
    model = fasttext.train_unsupervised(str(topic_corpus), loss=loss, **options)
    model.save_model(str(tmp_path / "model.bin"))
    assert (lexmill.load(tmp_path / "model.bin").outputs is not None) == has_outputs


def test_a_fasttext_export_has_no_zero_counts(tmp_path):
    model = lexmill.Model(["a", "b"], np.eye(2, dtype="f4"), counts=np.array([7, 0]))
    lexmill.export(model, tmp_path / "model.bin", "fasttext")
    _, counts = fasttext.load_model(str(tmp_path / "model.bin")).get_words(include_freq=True)
    assert counts.tolist() == [7, 1]
