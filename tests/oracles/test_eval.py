"""Analogy and similarity scores against gensim's."""

import numpy as np
import pytest
from scipy import stats

import lexmill
from lexmill.eval.tasks import analogy_search
from tests.oracles import call_oracle
from tests.support.evaluation import (
    MODEL,
    PAIRS,
    WORDS,
    score_dataset,
    write_grid_questions,
    write_rows,
)


def test_analogy_counts_equal_gensim_s_by_section_and_rule(tmp_path, monkeypatch):
    monkeypatch.setattr(analogy_search, "_MAX_COSINE_COUNT", 4096)
    monkeypatch.setattr(analogy_search, "_BATCH_SIZE", 500)
    path, embeddings = write_grid_questions(tmp_path), (WORDS[:181], MODEL.vectors[:181])
    score = score_dataset(MODEL, "analogies", path, max_words=181)
    accuracy, sections = call_oracle(
        "call_method", *embeddings, "evaluate_word_analogies", str(path)
    )
    assert 0.2 < score["accuracy"] == accuracy < 0.9
    for section in sections[:-1]:
        actual = score["sections"][section["section"]]
        queried = section["correct"] + section["incorrect"]
        assert (actual["correct"], actual["answered"]) == (len(section["correct"]), len(queried))
        questions = [[word.lower() for word in question] for question in queried]
        queries = [([b, c], [a]) for a, b, c, _ in questions]
        answers = call_oracle("map_method", *embeddings, "most_similar_cosmul", queries)
        correct = [answer[0][0] == d for answer, (*_, d) in zip(answers, questions, strict=True)]
        assert actual["correct_3cosmul"] == sum(correct)


def test_a_cased_imported_model_is_scored_as_gensim_scores_it(tmp_path):
    rng = np.random.default_rng(1)
    words, order = WORDS + [word.upper() for word in WORDS[::2]], rng.permutation(300)
    vectors = np.vstack([MODEL.vectors, MODEL.vectors[::2] + rng.normal(size=(100, 16)) * 0.5])
    model = lexmill.Model([words[index] for index in order], np.float32(vectors[order]))
    path, embeddings = write_grid_questions(tmp_path), (model.index_to_key, model.vectors)
    score = score_dataset(model, "analogies", path, max_words=270)
    _, (*_, total) = call_oracle(
        "call_method", *embeddings, "evaluate_word_analogies", str(path), restrict_vocab=270
    )
    assert score["correct"] == len(total["correct"]) > 100
    assert score["answered"] - score["correct"] == len(total["incorrect"]) > 100
    path = write_rows(tmp_path, [(a, b, index % 7) for index, (a, b) in enumerate(PAIRS)])
    expected = call_oracle("evaluate_word_pairs", *embeddings, str(path))
    assert score_dataset(model, "similarity", path)["spearman"] == pytest.approx(expected)


def test_a_subword_model_is_scored_with_and_without_unknown_words(tmp_path):
    path = str(tmp_path / "m.bin")
    call_oracle("train_fasttext", WORDS, path, vector_size=16, bucket=5000)
    model = lexmill.load(path)
    rows = [(a + "x" * (index % 2), b, index % 7) for index, (a, b) in enumerate(PAIRS)]
    score = score_dataset(model, "similarity", write_rows(tmp_path, rows))
    for key, subset in (("spearman", rows), ("spearman_known", rows[::2])):
        cosines = call_oracle(
            "map_fasttext_method", path, "similarity", [row[:2] for row in subset]
        )
        expected = stats.spearmanr(cosines, [rating for *_, rating in subset]).statistic
        assert score[key] == pytest.approx(expected, abs=1e-4)
    queried = [(a, b, "r0c0") for a, b, _ in rows[:20] if "r0c0" not in (a, b)]
    queries = [([b, c], [a]) for a, b, c in queried]
    answers = call_oracle("map_fasttext_method", path, "most_similar", queries)
    lines = [(*words, answer[0][0]) for words, answer in zip(queried, answers, strict=True)]
    score = score_dataset(model, "analogies", write_rows(tmp_path, lines))
    assert score["correct"] == score["answered"] == sum(a in WORDS for a, *_ in lines)
    assert score["with_unknown"]["correct"] == len(lines) > score["answered"]
