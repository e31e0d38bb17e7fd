"""Gaussian and mixture models, trained on a corpus whose structure is planted."""

import json
import shutil

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

import lexmill
from tests.support.cli import run_cli
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS

TOPIC_COUNT, WORDS_PER_TOPIC = 8, 15
BROAD_WORDS = ["animal", "tool"]
MODELS = {
    "gaussian": {"train.model": "gaussian"},
    "diagonal-kl": {
        "train.model": "gaussian",
        "gaussian": {"covariance": "diagonal", "energy": "kl"},
    },
    "mixture": {"train.model": "mixture", "mixture.components": 2},
}


def generate_planted_lines():
    """Each line has one topic. A broad word spans four, yet is no more frequent than the others.

    `merged` stands for one word of topic 0 and one of topic 5.
    """
    rng, lines = np.random.default_rng(0), []
    for topic in rng.integers(TOPIC_COUNT, size=3000):
        words = [*(f"t{topic}w{n}" for n in range(WORDS_PER_TOPIC)), BROAD_WORDS[topic // 4]]
        words[0] = "merged" if topic in (0, 5) else words[0]
        shares = np.append(np.ones(WORDS_PER_TOPIC), 1 / 4)
        lines.append(" ".join(rng.choice(words, 12, p=shares / shares.sum())))
    return lines


@pytest.fixture(scope="module")
def prepared_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("planted")
    (directory / "a.txt").write_text("\n".join(generate_planted_lines()))
    lexmill.prepare(directory / "a.txt", directory / "run", settings=SMALL_SETTINGS)
    return directory / "run"


def train_copy(prepared_directory, output_directory, settings):
    """Train a copy of the prepared directory, and return the model's path."""
    shutil.copytree(prepared_directory, output_directory)
    return lexmill.train(
        output_directory, settings=SMALL_SETTINGS | {"report.max_words": 0} | settings
    ).model


@pytest.fixture(scope="module")
def mixture_path(prepared_directory):
    return train_copy(
        prepared_directory, prepared_directory.with_name("mixture"), MODELS["mixture"]
    )


@pytest.fixture
def mixture(mixture_path):
    return lexmill.load(mixture_path)


def get_topics(ranking):
    return {word[:2] for word, _ in ranking if word[1].isdigit()}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_broad_words_get_larger_variances_and_are_entailed(
    prepared_directory, tmp_path, kind, seed
):
    model = lexmill.load(
        train_copy(prepared_directory, tmp_path / "run", MODELS[kind] | {"train.seed": seed})
    )
    narrow = [word for word in model if word[1].isdigit()]
    assert min(map(model.uncertainty, BROAD_WORDS)) > max(map(model.uncertainty, narrow))
    for word in narrow:
        own, other = BROAD_WORDS[int(word[1]) // 4], BROAD_WORDS[1 - int(word[1]) // 4]
        assert model.entailment(word, own) > model.entailment(own, word)
        assert model.entailment(word, own) > model.entailment(word, other)
    assert get_topics(model.most_similar("t2w3", topn=10)) == {"t2"}


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_merged_word_splits_into_its_two_senses(prepared_directory, tmp_path, seed):
    settings = MODELS["mixture"] | {"train.seed": seed}
    model = lexmill.load(train_copy(prepared_directory, tmp_path / "run", settings))
    senses = [get_topics(ranking) for ranking in model.sense_neighbours("merged", 10)]
    assert senses in ([{"t0"}, {"t5"}], [{"t5"}, {"t0"}])
    assert model.sense_weights[model.get_index("merged")] == pytest.approx([0.5, 0.5], abs=0.1)
    for sense, (topic,) in enumerate(senses):
        text = f"{topic}w3 {topic}w9 Merged {topic}w4."
        assert model.sense_probabilities("merged", text)[sense] > 0.95


@pytest.mark.parametrize("kind", MODELS)
def test_one_two_and_five_threads_write_the_same_bytes(prepared_directory, tmp_path, kind):
    settings = MODELS[kind] | {"train.parts": 6, "train.epochs": 2}
    one, two, five = (
        read_directory_files(
            train_copy(prepared_directory, tmp_path / str(n), settings | {"run.threads": n})
        )
        for n in (1, 2, 5)
    )
    assert one == two == five


@pytest.mark.parametrize("kind", MODELS)
def test_divergence_raises_an_error_that_names_the_learning_rate(
    prepared_directory, tmp_path, kind
):
    with pytest.raises(lexmill.GateError, match=r"lower train\.learning_rate from 50"):
        train_copy(prepared_directory, tmp_path / "run", MODELS[kind] | {"train.learning_rate": 50})


def test_a_rare_word_keeps_one_sense(prepared_directory, tmp_path):
    settings = MODELS["mixture"] | {"train.epochs": 1, "mixture.split_after": 400}
    model = lexmill.load(train_copy(prepared_directory, tmp_path / "run", settings))
    assert ((model.sense_weights[:, 1] > 0) == (model.counts >= 400)).all()
    row = model.get_index("t1w1")
    assert (model.sense_vectors[row] == model.vectors[row]).all()
    assert model.sense_probabilities("t1w1", "t1w2 t7w7").tolist() == [1, 0]


def test_the_divergence_is_that_of_the_densities(mixture):
    a, b = (
        norm(mixture[word], np.sqrt(mixture.variances[mixture.get_index(word)]))
        for word in ("t1w1", "animal")
    )
    points = a.rvs((100_000, mixture.vector_size), random_state=0)
    sampled = (a.logpdf(points) - b.logpdf(points)).sum(1).mean()
    assert mixture.kl_divergence("t1w1", "animal") == pytest.approx(sampled, rel=0.01)
    assert mixture.kl_divergence("animal", "animal") == 0


def test_the_evidence_for_a_sense_is_the_words_within_the_radius(mixture):
    context = ["t0w1", "t5w1", "t0w2", "t5w2"]
    rows, row = [mixture.get_index(word) for word in context], mixture.get_index("merged")
    means, variances = (mixture.tables[f"context_{n}.npy"][rows] for n in ("means", "variances"))
    senses = zip(mixture.sense_vectors[row], mixture.sense_variances[row], strict=True)
    energies = np.array([norm.logpdf(m, means, np.sqrt(v + variances)).sum() for m, v in senses])
    expected = softmax(np.log(mixture.sense_weights[row]) + 10 / 20 * 2 * energies)
    text = " ".join(["t5w7", *context, "unheard", "merged", *context, "t5w7"])
    assert mixture.sense_probabilities("merged", text) == pytest.approx(expected, rel=1e-3)
    for uninformative_text in ("", "unheard of", "merged"):
        assert mixture.sense_probabilities("merged", uninformative_text) == pytest.approx(
            mixture.sense_weights[row]
        )


def test_broader_and_narrower_words_come_with_their_entailments(mixture):
    assert "animal" in dict(mixture.broader("t1w1", 20))
    assert get_topics(mixture.narrower("animal", 20)) <= {"t0", "t1", "t2", "t3"}
    for other, score in mixture.narrower("t1w1", len(mixture)):
        assert mixture.breadth(other) < mixture.breadth("t1w1")
        assert score == pytest.approx(mixture.entailment(other, "t1w1"), abs=1e-5)


def test_the_commands_match_the_python_methods(mixture, mixture_path):
    def run_query(*arguments):
        return json.loads(run_cli(arguments[0], mixture_path, *arguments[1:], "--json").stdout)

    assert run_query("uncertainty", "Tool")["Tool"]["uncertainty"] == mixture.uncertainty("tool")
    assert run_query("entails", "t1w1", "tool")[1]["entailment"] == mixture.entailment(
        "tool", "t1w1"
    )
    assert run_query("narrower", "tool")["tool"][0]["word"] == mixture.narrower("tool")[0][0]
    senses = run_query("senses", "merged", "--context", "t5w1 t5w2")
    best_sense = max(senses, key=lambda sense: sense["probability"])
    assert best_sense["neighbours"][0]["word"].startswith("t5")


def test_a_model_without_senses_names_the_required_kind(topic_run_directory):
    result = run_cli("senses", topic_run_directory, "t1w1")
    assert result.returncode == 2
    assert "mixture" in result.stderr
