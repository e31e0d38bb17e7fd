import json
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, precision_recall_curve

import lexmill
from lexmill import compare, evaluate
from lexmill.config import EvalSettings
from lexmill.eval import statistics
from lexmill.eval.datasets.analogy import AnalogyQuestion
from lexmill.eval.suite import Suite
from lexmill.eval.tasks import TASKS
from lexmill.eval.tasks.analogy import evaluate_analogies
from lexmill.eval.vocabulary_lookup import VocabularyLookup
from lexmill.models.capabilities import SupportsEntailment, SupportsSenses
from lexmill.text.tokenizer import Tokenizer
from tests.support.cli import run_cli
from tests.support.evaluation import (
    MODEL,
    NOISY_MODEL,
    PAIRS,
    WORDS,
    score_dataset,
    write_grid_questions,
    write_rows,
)
from tests.support.topics import SMALL_SETTINGS


def test_coverage_is_reported_and_an_unanswered_score_is_null():
    best, second = (word for word, _ in MODEL.most_similar(["r0c1", "r1c0"], ["r0c0"], topn=2))
    known = AnalogyQuestion("known", "r0c0", "r0c1", "r1c0", ("absent", second, best))
    unknown = AnalogyQuestion("unknown", "x", "y", "z", ("w",))
    score = evaluate_analogies(
        VocabularyLookup(MODEL), [known] * 2 + [unknown] * 8, 1000
    ).summarize()
    assert (score["accuracy"], score["answered"], score["total"]) == (1, 2, 10)
    assert score["sections"]["unknown"]["accuracy"] is None
    assert (
        evaluate_analogies(VocabularyLookup(MODEL), [unknown], 1000).summarize()["interval"] is None
    )


def test_neither_a_query_word_nor_a_tie_counts_as_correct(tmp_path):
    question = AnalogyQuestion("question", "r0c0", "r0c0", "r0c1", ("r0c1",))
    score = evaluate_analogies(VocabularyLookup(MODEL), [question], 2).summarize()
    assert (score["correct"], score["correct_3cosmul"], score["answered"]) == (0, 0, 1)
    collapsed = lexmill.Model(WORDS, np.ones((200, 16), np.float32))
    assert score_dataset(collapsed, "analogies", write_grid_questions(tmp_path))["accuracy"] < 0.05


def test_analogy_search_does_not_allocate_the_full_cosine_matrix():
    words = [f"w{index}" for index in range(100_000)]
    vectors = np.random.default_rng(2).normal(size=(len(words), 8)).astype(np.float32)
    lookup = VocabularyLookup(lexmill.Model(words, vectors, tokenizer=Tokenizer()))
    questions = [
        AnalogyQuestion("all", *words[index : index + 3], (words[index + 3],))
        for index in range(0, 800, 4)
    ]
    tracemalloc.start()
    evaluate_analogies(lookup, questions, len(words))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 600 * len(words) / 8


def test_spearman_equals_scipy_s_with_ties_and_unknown_words(tmp_path):
    ratings = [round(4 * MODEL.similarity(a, b) + index % 3) for index, (a, b) in enumerate(PAIRS)]
    rows = [(*pair, rating) for pair, rating in zip(PAIRS, ratings, strict=True)]
    score = score_dataset(MODEL, "similarity", write_rows(tmp_path, [*rows, ("x", "y", 1)]))
    cosines = [MODEL.similarity(*pair) for pair in PAIRS]
    assert score["spearman"] == pytest.approx(stats.spearmanr(cosines, ratings).statistic)
    assert score["spearman_all"] == pytest.approx(stats.spearmanr([*cosines, 0], [*ratings, 1])[0])
    assert (score["answered"], score["total"]) == (300, 301)
    resampled = stats.bootstrap(
        (cosines, ratings),
        lambda x, y: stats.spearmanr(x, y).statistic,
        paired=True,
        n_resamples=400,
        method="percentile",
        random_state=0,
    )
    assert score["interval"] == pytest.approx(resampled.confidence_interval, abs=0.02)


class SenseModel(lexmill.Model, SupportsSenses):
    """Each word has its question vector and its negative as senses; `flip` selects the second."""

    sense_vectors = np.stack([MODEL.vectors, -MODEL.vectors], 1)

    def sense_probabilities(self, word, context):
        return np.array([0.1, 0.9] if "flip" in context else [0.8, 0.2])


def test_sense_metrics_use_the_context_probabilities(tmp_path):
    cosines, flipped = np.array([MODEL.similarity(*pair) for pair in PAIRS]), np.arange(300) % 2
    ratings = cosines * (1 - 2 * flipped)
    rows = [
        (1, a, "n", b, "n", f"<b> {a} </b>" + " flip" * flip, f"<b> {b} </b>", rating)
        for (a, b), flip, rating in zip(PAIRS, flipped, ratings, strict=True)
    ]
    score = score_dataset(
        SenseModel(WORDS, MODEL.vectors), "similarity", write_rows(tmp_path, rows)
    )
    assert set(TASKS["similarity"].metrics) <= set(score)
    for key, values in {
        "spearman": cosines,
        "spearman_in_context": cosines * np.where(flipped, -0.8, 0.6),
        "spearman_likeliest_sense": ratings,
    }.items():
        assert score[key] == pytest.approx(stats.spearmanr(values, ratings).statistic, abs=1e-4)


class OrderedModel(lexmill.Model, SupportsEntailment):
    def entailments(self, a, b):
        return ((a - b) // 20).astype(float)


def test_entailment_equals_scikit_learn_s_beside_its_baselines(tmp_path):
    rng = np.random.default_rng(3)
    model = OrderedModel(WORDS, MODEL.vectors, counts=rng.integers(1, 9, 200))
    a, b = np.array([[WORDS.index(word) for word in pair] for pair in PAIRS]).T
    labels, test = a - b + rng.normal(size=300) * 50 > 30, np.arange(300) >= 100
    folds = np.where(test, "test", "val")
    rows = [(*pair, *rest) for pair, *rest in zip(PAIRS, labels, folds, strict=True)]
    path = write_rows(tmp_path, [("word1", "word2", "label", "fold"), *rows, ("x", "y", 1, "test")])
    score = score_dataset(model, "entailment", path)
    assert (score["answered"], score["total"]) == (200, 201)
    assert score["interval"][0] < score["best_f1_all"] < score["best_f1"] < score["interval"][1]
    cosines, ratio = (
        np.array([MODEL.similarity(*p) for p in PAIRS]),
        model.counts[b] / model.counts[a],
    )
    for actual, forward, backward in [
        (score, (a - b) // 20, (b - a) // 20),
        (score["baselines"]["cosine"], cosines, cosines),
        (score["baselines"]["frequency"], ratio, 1 / ratio),
        (score["baselines"]["always_yes"], np.ones(300), np.ones(300)),
    ]:
        precision, recall, _ = precision_recall_curve(labels[test], forward[test])
        thresholds = np.unique(forward[~test])[::-1]
        chosen = max(thresholds, key=lambda t: ((forward >= t) == labels)[~test].sum())
        expected = {
            "best_f1": (2 * precision * recall / (precision + recall + 1e-15)).max(),
            "average_precision": average_precision_score(labels[test], forward[test]),
            "direction": ((forward > backward) + (forward == backward) / 2)[test & labels].mean(),
            "accuracy": ((forward >= chosen) == labels)[test].mean(),
        }
        assert {key: actual[key] for key in expected} == pytest.approx(expected)


def test_independent_items_get_wilson_s_interval_and_mcnemar_s_test():
    first, second = np.arange(60) < 35, (np.arange(60) >= 5) & (np.arange(60) < 50)
    expected = stats.binomtest(35, 60).proportion_ci(method="wilson")
    assert statistics.compute_proportion_interval(first) == pytest.approx(expected)
    actual = statistics.compare_proportions(first, second, np.ones(60, bool))
    assert actual["p_value"] == pytest.approx(stats.binomtest(5, 20).pvalue)


def test_intervals_and_tests_keep_their_nominal_level_when_questions_share_pairs():
    rng, pair_ids = np.random.default_rng(4), np.argwhere(~np.eye(40, dtype=bool))
    covered = naive = false_positives = 0
    for _ in range(200):
        first, second = rng.normal(size=(2, 40))[:, pair_ids].sum(2) + rng.normal(size=1560) > 0
        low, high = statistics.compute_proportion_interval(first, pair_ids)
        covered += low < 0.5 < high
        low, high = statistics.compute_proportion_interval(first)
        naive += low < 0.5 < high
        false_positives += (
            statistics.compare_proportions(first, second, first | True, pair_ids)["p_value"] < 0.05
        )
    assert naive < 100 < 180 <= covered < 200
    assert 0 < false_positives <= 20


def test_two_models_are_compared_on_the_items_that_both_answer(tmp_path):
    cosines = {pair: MODEL.similarity(*pair) for pair in PAIRS}
    datasets = {
        "analogies": write_grid_questions(tmp_path),
        "similarity": write_rows(tmp_path, [(*pair, cosines[pair]) for pair in PAIRS], "rated"),
        "entailment": write_rows(
            tmp_path, [(*pair, cosines[pair] > 0.2) for pair in PAIRS], "labelled"
        ),
    }
    settings = {"eval": datasets}
    scores, worse = (
        evaluate(NOISY_MODEL, settings=settings),
        compare(MODEL, NOISY_MODEL, settings=settings),
    )
    same = compare(MODEL, MODEL, settings=settings)
    for task_name, path in datasets.items():
        change, score = worse[task_name][path.stem], scores[task_name][path.stem]
        assert change["second"] == pytest.approx(score[change["measure"]])
        assert change["shared"] == score["answered"] < same[task_name][path.stem]["shared"]
        assert change["interval"][0] < change["difference"] < change["interval"][1] < 0
        assert change["p_value"] < 0.001
        metrics = [key for key in score if key in TASKS[task_name].metrics]
        assert metrics[0] == TASKS[task_name].metrics[0]
        assert {key for key, value in score.items() if isinstance(value, float)} <= set(metrics)
        assert (
            same[task_name][path.stem]["difference"],
            same[task_name][path.stem]["p_value"],
        ) == (0, 1)


@pytest.mark.parametrize("name", ["builtin-en", "builtin-ko"])
def test_the_default_dataset_is_the_one_in_the_model_s_language(name):
    suite = Suite.read(EvalSettings())
    words = sorted({word for q in suite.datasets["analogies"][name] for word in (q.a, q.b)})
    scores = suite.score(lexmill.Model(words, np.eye(len(words), dtype=np.float32)))
    assert list(scores["analogies"]) == [name]
    assert scores["analogies"][name]["coverage"] == 1


def test_the_commands_score_and_compare_imported_files(tmp_path):
    old, new = tmp_path / "old.vec", tmp_path / "new.vec"
    lexmill.export(NOISY_MODEL, old, "word2vec")
    lexmill.export(MODEL, new, "word2vec")
    datasets = [
        "--analogies",
        write_grid_questions(tmp_path),
        "--entailment",
        write_rows(tmp_path, PAIRS),
    ]
    scores = json.loads(run_cli("eval", new, *datasets, "--json").stdout)
    assert list(scores) == ["analogies", "similarity", "entailment"]
    assert (scores["entailment"]["set"]["best_f1"], scores["entailment"]["set"]["direction"]) == (
        None,
        0.5,
    )
    printed = run_cli("eval", new, *datasets).stdout
    assert f"{scores['analogies']['questions']['accuracy']:.1%}" in printed
    assert "baseline: frequency" in printed
    assert "better  questions (accuracy)" in run_cli("compare", old, new, *datasets).stdout


def test_a_run_is_scored_on_its_saved_datasets_from_any_working_directory(
    run_directory, topic_corpus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_rows(tmp_path, [("t0w0", "t0w1", 1), ("t0w0", "t1w1", 0)])
    settings = SMALL_SETTINGS | {"eval.entailment": "set.txt", "eval.max_words": 7}
    scores = lexmill.run(topic_corpus, run_directory, settings=settings).scores
    monkeypatch.chdir(run_directory)
    assert evaluate(run_directory) == scores
    assert scores["entailment"]["set"]["best_f1"] == 1
    assert list(compare(run_directory, MODEL)["entailment"]) == ["set"]
    named = evaluate(run_directory, settings={"eval.analogies": "builtin-en"})
    assert (named["analogies"]["builtin-en"]["max_words"], named["entailment"]) == (7, {})
