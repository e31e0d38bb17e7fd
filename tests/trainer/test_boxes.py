"""Boxes: gradient steps, training on text, and queries."""

import json
import shutil

import numba
import numpy as np
import pytest

import lexmill
from lexmill.models.box import LOWER, UPPER, BoxModel
from lexmill.trainer.kernels import sgd_step
from lexmill.trainer.kernels.box_volume import BoxVolumeEmitter, compute_box_stride
from lexmill.trainer.learners import taxonomy
from lexmill.trainer.learners.box import BoxKernelSpec
from tests.support.cli import run_cli
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS, compute_topic_purity

GAMMA = np.euler_gamma
DIM, NEGATIVE_COUNT, WORD_COUNT = 27, 3, 9  # one full SIMD block of dimensions, and a partial one
BOX_SETTINGS = SMALL_SETTINGS | {"train.model": "box"}


def compute_gumbel_log_volume(*boxes):
    """Return the log volume of the intersection of (2, dim) corners, by its definition."""
    lower = np.logaddexp.reduce([box[0] for box in boxes])
    upper = -np.logaddexp.reduce([-box[1] for box in boxes])
    return np.log(np.logaddexp(0, upper - lower - 2 * GAMMA)).sum()


def estimate_gradient(compute_loss, corners):
    """Return the gradient of `loss` at `corners`, by central differences."""
    gradient = np.zeros(corners.shape)
    for index in np.ndindex(corners.shape):
        delta = np.zeros(corners.shape)
        delta[index] = 1e-5
        gradient[index] = (compute_loss(corners + delta) - compute_loss(corners - delta)) / 2e-5
    return gradient


def measure_updates(corners, apply_step):
    """Encode `corners` as a kernel's table, apply `step`, and return the corners' updates."""
    table = np.zeros((len(corners), compute_box_stride(DIM)), np.float32)
    table[:, : 2 * DIM] = np.exp(GAMMA + corners * [[1], [-1]]).reshape(len(corners), -1)
    before = table[:, : 2 * DIM].astype(float)
    apply_step(table)
    assert not table[:, 2 * DIM :].any()
    return np.log(table[:, : 2 * DIM] / before).reshape(corners.shape) * [[1], [-1]]


@numba.njit
def run_text_step(arguments):
    sgd_step.train_minibatch(arguments)


@numba.njit
def run_taxonomy_step(arguments):
    taxonomy.apply_taxonomy_step(arguments)


def test_the_text_step_follows_finite_differences():
    rng = np.random.default_rng(0)
    spec = BoxKernelSpec(compute_box_stride(DIM), NEGATIVE_COUNT, dim=DIM)
    corners = rng.normal(0, 0.4, (WORD_COUNT, 2, DIM)) + np.array([[-4], [4]])
    input_rows, target_rows, negative_rows = rng.integers(WORD_COUNT, size=(3, 16), dtype=np.uint32)
    pair_mask, loss_sums, learning_rate = (
        np.float32([1] * 7 + [0]),
        np.zeros(8, np.float32),
        np.float32(0.002),
    )
    step_scales = rng.uniform(0.5, 1, WORD_COUNT).astype(np.float32)
    cube = np.array([[-0.5], [0.5]]) * np.full(DIM, spec.reference_width)

    def compute_loss(boxes):
        marginals = [compute_gumbel_log_volume(box, cube) for box in boxes]

        def compute_score(a, b):
            joint = compute_gumbel_log_volume(boxes[a], boxes[b])
            return spec.scale * (joint - marginals[a] - marginals[b]) + spec.offset

        return sum(
            np.logaddexp(
                0,
                [
                    -compute_score(a, b),
                    *(compute_score(a, n) for n in negative_rows[:NEGATIVE_COUNT]),
                ],
            ).sum()
            for a, b in zip(input_rows[:7], target_rows[:7], strict=True)
        )

    def apply_step(table):
        scratch = np.zeros(spec.scratch_sizes, np.float32)
        minibatch = (input_rows, target_rows, negative_rows, pair_mask)
        run_text_step(
            (
                spec,
                table,
                table,
                *minibatch,
                learning_rate,
                learning_rate,
                step_scales,
                False,
                loss_sums,
                scratch,
            )
        )

    descent = -estimate_gradient(compute_loss, corners) / spec.scale * step_scales[:, None, None]
    growth = (descent[:, 1:] - descent[:, :1]) * np.array([[-0.5], [0.5]])
    expected = descent - (1 - spec.width_rate) * growth
    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(
        measure_updates(corners, apply_step) / learning_rate, expected, atol=1e-3, rtol=0.01
    )
    assert loss_sums.sum() == pytest.approx(compute_loss(corners), rel=0.002)


@pytest.mark.parametrize("spread", [0.1, 5])
def test_the_taxonomy_step_follows_finite_differences(spread):
    """At the larger spread, many boxes are disjoint."""
    rng, spec = np.random.default_rng(1), taxonomy.TaxonomyKernelSpec(DIM, NEGATIVE_COUNT)
    radii = rng.uniform(4, 8, (WORD_COUNT, 1, 1)) * np.array([[-1], [1]])
    corners = rng.normal(0, spread, (WORD_COUNT, 1, DIM)) + radii
    minibatch = rng.integers(WORD_COUNT, size=(NEGATIVE_COUNT + 2, 8), dtype=np.uint32)
    minibatch[1, 0], minibatch[2, 1] = minibatch[0, :2]
    loss_sums, learning_rate = np.zeros(8, np.float32), np.float32(0.001)

    def compute_loss(boxes):
        value = 0
        for a, *others in minibatch.T:
            for k, b in enumerate(others):
                log_probability = compute_gumbel_log_volume(
                    boxes[a], boxes[b]
                ) - compute_gumbel_log_volume(boxes[a])
                value -= (a != b) * (np.log1p(-np.exp(log_probability)) if k else log_probability)
        return value

    def apply_step(table):
        scratch = np.zeros(BoxVolumeEmitter.compute_scratch_size(DIM, len(minibatch)), np.float32)
        run_taxonomy_step((spec, table, minibatch, minibatch, learning_rate, loss_sums, scratch))

    expected = -estimate_gradient(compute_loss, corners)
    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(
        measure_updates(corners, apply_step) / learning_rate, expected, atol=2e-3, rtol=0.01
    )
    assert loss_sums.sum() == pytest.approx(compute_loss(corners), rel=0.002)


def generate_planted_lines(seed):
    """Eight topics of twelve words. `broad0` is used in topics 0 to 3 and `broad1` in the rest,
    and `bank` in topics 0 and 4, each as often in all as any other word.
    """
    rng, lines = np.random.default_rng(seed), []
    for topic in rng.integers(8, size=3000):
        words = [*(f"t{topic}w{n}" for n in range(12)), f"broad{topic // 4}", "bank"]
        weights = np.array([*[1] * 12, 1 / 4, (topic % 4 == 0) / 2])
        lines.append(" ".join(rng.choice(words, 12, p=weights / weights.sum())))
    return lines


@pytest.fixture(scope="module", params=[1, 2, 3])
def planted_model(request, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("planted")
    settings = BOX_SETTINGS | {"train.seed": request.param, "box.frequency_weight": 0}
    lexmill.run(generate_planted_lines(request.param), output_directory, settings=settings)
    return lexmill.load(output_directory)


def test_broad_words_get_the_largest_boxes(planted_model):
    order = [planted_model.index_to_key[row] for row in np.argsort(-planted_model.log_volumes)]
    assert set(order[:2]) == {"broad0", "broad1"}
    for word in ("t0w0", "t1w5", "t3w9"):
        containment = planted_model.probability("broad0", given=word)
        assert containment > planted_model.probability(word, given="broad0")
        assert containment > planted_model.probability("broad1", given=word)


def test_set_queries_select_one_sense(planted_model):
    def select_topics(*query):
        return {word[:2] for word, _ in planted_model.select(*query, topn=10)} - {"br"}

    assert select_topics(["bank", "t0w0"]) == {"t0"}
    assert select_topics(["bank", "broad1"]) == {"t4"}
    assert select_topics("bank", "t0w0") == {"t4"}
    assert select_topics("bank", "t4w0") == {"t0"}


def test_any_number_of_threads_gives_the_same_bytes(run_directory):
    files = []
    for threads in (1, 2, 5):
        shutil.rmtree(run_directory / "models")
        settings = BOX_SETTINGS | {"train.parts": 5, "run.threads": threads}
        files.append(read_directory_files(lexmill.train(run_directory, settings=settings).model))
    assert compute_topic_purity(lexmill.load(run_directory)) > 0.95
    assert files[0] == files[1] == files[2]


def test_frequency_widens_boxes_and_moves_no_centre(run_directory):
    models = [
        lexmill.load(
            lexmill.train(
                run_directory, settings=BOX_SETTINGS | {"box.frequency_weight": weight}
            ).model
        )
        for weight in (0, 0.5)
    ]
    plain, widened = (model.upper - model.lower for model in models)
    ratios = models[0].counts / models[0].counts.min()
    assert np.abs(widened - plain - 0.5 * np.log(ratios)[:, None]).max() < 1e-5
    np.testing.assert_allclose(
        models[0].vectors, (models[1].lower + models[1].upper) / 2, atol=1e-5
    )


def test_an_excessive_learning_rate_publishes_nothing(run_directory):
    with pytest.raises(lexmill.GateError, match=r"lower train\.learning_rate"):
        lexmill.train(run_directory, settings=BOX_SETTINGS | {"train.learning_rate": 50})
    assert type(lexmill.load(run_directory)) is lexmill.Model


def test_probabilities_are_shares_of_volume():
    lower = np.float32([[0, 0], [100, -50], [-900, -900], [500, 0]])
    upper = np.float32([[200, 100], [300, 50], [900, 900], [600, 100]])
    names = ["a", "b", "all", "far"]
    model = BoxModel(names, (lower + upper) / 2, tables={LOWER: lower, UPPER: upper})
    assert model.probability("b", given="a") == pytest.approx(1 / 4, rel=0.03)
    assert model.probability("a", given="all") == pytest.approx(20_000 / 1800**2, rel=0.03)
    assert model.probability("all", given="a") == model.probability("a", given="a") == 1
    assert model.probability("a", given=["a", "b"]) == 1
    assert model.probability(["a", "b"], given="all") == pytest.approx(5000 / 1800**2, rel=0.05)
    assert model.probability("far", given="a") < 1e-100
    assert model.entailment("a", "far") == pytest.approx(-300 - 2 * GAMMA - np.log(199), abs=0.01)
    with pytest.raises(lexmill.InputError, match="empty"):
        model.select([])


def test_the_commands_match_the_python_methods(run_directory, topic_run_directory):
    lexmill.train(run_directory, settings=BOX_SETTINGS)
    model = lexmill.load(run_directory)
    results = json.loads(
        run_cli("select", run_directory, "t0w0", "t0w1", "--not", "t1w0", "--json").stdout
    )
    assert [(r["word"], r["score"]) for r in results] == model.select(["t0w0", "t0w1"], "t1w0")
    results = json.loads(
        run_cli("probability", run_directory, "T0w1", "--given", "t0w0", "--json").stdout
    )
    assert results["probability"] == model.probability("t0w1", given="t0w0")
    process = run_cli("select", topic_run_directory, "t0w0")
    assert process.returncode == 2
    assert "box" in process.stderr
