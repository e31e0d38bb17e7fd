"""The report as a file; test_report_browser.py opens it."""

import base64
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import lexmill
from lexmill.config import EvalSettings
from lexmill.eval.report.projection import project_to_2d
from lexmill.eval.suite import Suite
from lexmill.eval.tasks.bias import audit_bias
from lexmill.models.base import StoredModel
from lexmill.numerics.top_k import normalize_rows
from tests.support.cli import run_cli
from tests.support.evaluation import write_test_report
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


class ParsedPage(HTMLParser):
    """The text, the table rows by their first cell, and the data of the charts."""

    def __init__(self, path):
        super().__init__()
        self.text, self.rows, self.tags, self.cells = "", {}, [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(dict(attributes).get("id", tag))
        if tag == "tr":
            self.cells = []
        elif tag in ("th", "td"):
            self.cells.append("")

    def handle_endtag(self, tag):
        if tag == "tr":
            name, *cells = (" ".join(cell.split()) for cell in self.cells)
            self.rows[name], self.cells = cells, []

    def handle_data(self, text):
        if self.cdata_elem == "script" and self.tags[-1] == "data":
            self.data = json.loads(text)
        elif self.cdata_elem not in ("script", "style"):
            self.text += text
            if self.cells:
                self.cells[-1] += text


def render_page(path, model, **overrides):
    return ParsedPage(write_test_report(path, model, **overrides))


def make_random_model(words, dim):
    vectors = np.random.default_rng(0).standard_normal((len(words), dim), np.float32)
    return lexmill.Model(words, vectors)


def test_corpus_totals_match_the_input(tmp_path):
    texts = [*generate_topic_lines(1, 200), "lone words", ""]
    lines = [json.dumps({"text": text}) for text in texts]
    (tmp_path / "corpus.jsonl").write_text("\n".join([*lines, "{broken"]))
    settings = {"vocab.min_count": 2, "vocab.subsample": 0.005, "corpus.max_bad_records": 1}
    status = lexmill.run(
        tmp_path / "corpus.jsonl", tmp_path / "run", settings=SMALL_SETTINGS | settings
    )
    page, vocabulary = ParsedPage(status.report), pq.read_table(status.vocab).to_pydict()
    discarded = round(np.dot(vocabulary["count"], vocabulary["discard_probability"]))
    expected = {
        "Records": 203,
        "documents": 201,
        "with no token": 1,
        "bad, and skipped": 1,
        "Tokens": 2402,
        "too rare to keep": 2,
        "discarded in an epoch, at most": discarded,
        "trained on in an epoch, at least": 2400 - discarded,
    }
    assert discarded > 0
    assert {name: int(page.rows[name][0].replace(",", "")) for name in expected} == expected
    assert "corpus.jsonl, line 203" in page.text
    assert str(tmp_path) not in Path(status.report).read_text(encoding="utf-8")
    curve = page.data["curve"]
    for column, name in [("word", "word"), ("count", "count"), ("discard", "discard_probability")]:
        stored = [vocabulary[name][rank - 1] for rank in curve["rank"]]
        assert curve[column] == pytest.approx(stored, abs=1e-4)
    assert page.data["losses"] == {"epoch": [1, 2, 3, 4, 5], "loss": status.losses}


def test_a_second_run_shows_scores_by_section_and_their_change(
    run_directory, topic_corpus, tmp_path
):
    rng = np.random.default_rng(0)
    with open(tmp_path / "topics.txt", "w") as file:
        for section in (1, 2):
            print(f": <b>{section}", file=file)
            for a, b, c, d in rng.integers(15, size=(60, 4)):
                print(f"t0w{a} t0w{b} t{section}w{c} t{section}w{d}", file=file)
    settings = SMALL_SETTINGS | {"eval.analogies": tmp_path / "topics.txt", "train.seed": 2}
    assert "no earlier model" in ParsedPage(lexmill.status(run_directory).report).text
    status = lexmill.run(topic_corpus, run_directory, settings=settings)
    page, score = ParsedPage(status.report), status.scores["analogies"]["topics"]
    assert "no earlier model" not in page.text
    for name, summary in [("topics", score), *score["sections"].items()]:
        accuracy, _, interval, answered, change, _ = page.rows[name]
        assert accuracy.startswith(f"{summary['accuracy']:.1%}")
        assert interval == "{:.1%} to {:.1%}".format(*summary["interval"])
        assert answered == f"{summary['answered']} of {summary['total']}"
        assert re.search(r"[+−]\d+\.\d", change)


@pytest.mark.parametrize(
    ("difference", "p_value", "expected"),
    [(0.1, 0.01, "▲ +0.100"), (-0.1, 0.01, "▼ −0.100"), (0.1, 0.2, "+0.100"), (None, None, "")],
)
def test_only_a_significant_change_gets_an_arrow(tmp_path, difference, p_value, expected):
    scores = {"similarity": {"s": {"spearman": None, "interval": None, "answered": 0, "total": 9}}}
    change = {"similarity": {"s": {"difference": difference, "p_value": p_value, "interval": None}}}
    page = render_page(
        tmp_path / "r.html", make_random_model(["a"], 1), scores=scores, change=change
    )
    assert page.rows["s"] == ["–", "", "", "0 of 9", expected, ""]


def test_the_bias_section_gives_the_audits_figures(tmp_path):
    word_lists = audit_bias(make_random_model(["a"], 2))["tests"]["home-work"]["missing"]
    model = make_random_model([word for words in word_lists.values() for word in words][:-1], 8)
    test, page = audit_bias(model)["tests"]["home-work"], render_page(tmp_path / "r.html", model)
    text = page.text.replace("−", "-")
    assert f"WEAT effect {test['weat']['effect_size']:+.2f}" in text
    assert page.rows[test["words"][0]["word"]][-1] == f"{test['words'][0]['lean']:+.3f}"
    assert f"Not in the model: {word_lists['work'][-1]}." in text
    assert "too few of the words" in text


@pytest.mark.parametrize(
    ("count", "dim", "stem", "sections"),
    [(2000, 4096, "w", 0), (5000, 8, "<한" * 95, 0), (30_000, 300, "w", 3000)],
)
def test_any_model_fits_in_5_mb_and_the_page_states_its_word_count(
    tmp_path, count, dim, stem, sections
):
    model = make_random_model(["x" * 6_000_000, *(f"{stem}{n}" for n in range(count))], dim)
    summary = {
        "accuracy": 0.5,
        "accuracy_3cosmul": 0.5,
        "interval": [0, 1],
        "answered": 2,
        "total": 2,
    }
    summaries = {f"{n}{'&' * 999}": summary for n in range(sections)}
    scores = {
        "analogies": {"long": summary | {"sections": summaries}, "last": summary | {"sections": {}}}
    }
    page = render_page(tmp_path / "r.html", model, scores=scores, losses=[1 / 3] * 500_000)
    words = page.data["embeddings"]["words"]
    assert 4_000_000 < (tmp_path / "r.html").stat().st_size < 5_000_000
    assert words == model.index_to_key[1 : len(words) + 1]
    assert f"the {len(words):,} commonest of the model's {count + 1:,} words" in page.text
    assert "last" in page.rows
    quantized = np.frombuffer(
        base64.b64decode(page.data["embeddings"]["vectors"]["integers"]), np.int8
    )
    actual, expected = (
        normalize_rows(quantized.reshape(-1, dim)[:200].astype(float)),
        normalize_rows(model.vectors[1:201]),
    )
    assert np.abs(actual @ actual.T - expected @ expected.T).max() < 0.01


class VectorlessModel(StoredModel):
    display_name = "Classifier"

    @classmethod
    def from_stored(cls, vocabulary, tables, tokenizer, settings):
        return cls(tokenizer, settings, tables)


def test_a_model_without_word_vectors_gets_no_scores_and_a_training_section(tmp_path):
    model = VectorlessModel(None, {"classifier": {"epochs": 7}}, None)
    suite, baseline = Suite.read(EvalSettings()), make_random_model(["a"], 2)
    expected = {"analogies": {}, "similarity": {}, "entailment": {}}
    assert suite.score(model) == expected
    assert suite.compare(baseline, model) == suite.compare(model, baseline) == expected
    page = render_page(tmp_path / "r.html", model, scores=expected, losses=[2.0, 1.0])
    assert "Classifier" in page.text
    assert page.text.count("classifier.epochs") == 2  # among the main settings, and among all
    assert {"words", "scores", "bias", "training"} & set(page.tags) == {"training"}


def test_the_map_keeps_clusters_apart():
    rng = np.random.default_rng(0)
    cluster = np.arange(600) % 30
    vectors = rng.standard_normal((30, 50))[cluster] + rng.standard_normal((600, 50))
    points = project_to_2d(normalize_rows(vectors.astype(np.float32)))
    nearest = np.abs(points[:, None] - points).argsort(1)[:, 1:6]
    assert (cluster[nearest] == cluster[:, None]).mean() > 0.95


def test_the_command_rewrites_the_same_page_or_omits_the_vectors(run_directory):
    path = Path(lexmill.status(run_directory).report)
    first = Path(lexmill.report(run_directory)).read_bytes()
    path.unlink()
    assert run_cli("report", run_directory).stdout == f"{path}\n"
    assert path.read_bytes() == first
    page = ParsedPage(lexmill.report(run_directory, settings={"report.max_words": 0}))
    assert page.data["embeddings"] is None
    assert "search" not in page.tags
