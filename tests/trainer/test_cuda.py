"""The GPU trainer. Where there is no GPU, its compiled code runs on `fake_cuda`."""

import os
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

import lexmill
from lexmill.config import load_settings
from lexmill.trainer.cuda.device import DeviceInfo, get_cuda_device
from lexmill.trainer.data.partitioning import PARTITION_BITS, partition_vocabulary
from lexmill.trainer.data.sampler import WindowSampler
from lexmill.trainer.data.stream import StreamCursor, TrainingChunk
from lexmill.trainer.learners import LEARNERS
from lexmill.trainer.learners.base import LearnerContext
from lexmill.trainer.runtime.thread_pool import KernelThreadPool
from tests.support import cuda_reference
from tests.support.cli import run_cli
from tests.support.crashes import train_until_crash
from tests.support.files import read_directory_files
from tests.support.topics import SMALL_SETTINGS, compute_topic_purity, generate_topic_lines

CUDA = {"train.device": "cuda"}
TINY = SMALL_SETTINGS | {"train.window": 2, "train.negatives": 2, "train.learning_rate": 0.1}
KINDS = [
    {},
    {"train.model": "cbow"},
    {"train.subwords": True, "train.directional": True},
    {"train.subwords": True, "train.model": "cbow"},
]
WORD_COUNT, RATE, KEY = 70, 0.05, np.uint64(2**63 + 5)
COUNTS = 5000 // np.arange(1, WORD_COUNT + 1)
PARTITIONING = partition_vocabulary(COUNTS, 0.6 / np.arange(1, WORD_COUNT + 1), 1)


def has_real_gpu():
    try:
        get_cuda_device()
    except lexmill.InputError:
        if os.environ.get("LEXMILL_NEEDS_GPU"):
            raise
        return False
    return True


HAS_REAL_GPU = has_real_gpu()
requires_real_gpu = pytest.mark.skipif(not HAS_REAL_GPU, reason="there is no NVIDIA GPU")


@pytest.fixture(params=["real_gpu" if HAS_REAL_GPU else "fake_gpu"])
def gpu(request, monkeypatch):
    """Few, large steps, since the fake GPU is slow."""
    pytest.importorskip("numba_cuda_mlir", reason="the cuda extra is not installed")
    if request.param == "fake_gpu":
        from tests.support.fake_cuda import install_fake_gpu

        install_fake_gpu(monkeypatch)
    monkeypatch.setattr("lexmill.trainer.cuda.backend.MIN_STEPS", 15)
    monkeypatch.setattr("lexmill.trainer.data.stream._MIN_CHUNKS_PER_RUN", 10)


def make_chunk(line_lengths, seed=0):
    """Return Zipfian lines of these lengths, stored in reverse order."""
    offsets = np.append(0, np.cumsum(line_lengths))
    tokens = np.random.default_rng(seed).choice(WORD_COUNT, offsets[-1], p=COUNTS / COUNTS.sum())
    return TrainingChunk(
        StreamCursor(), KEY, tokens.astype(np.int32), offsets[-1] - offsets[1:], offsets, 0
    )


def sample_on_gpu(chunk, settings):
    """Return the sample, and host copies of its words and radii."""
    from lexmill.trainer.cuda.sampler import DeviceSampler

    sampler = DeviceSampler(PARTITIONING, load_settings(None, settings).train.window)
    ((_, sample),) = sampler.sample_chunks(iter([chunk]))
    return sample, *(array.copy_to_host()[: sample.size] for array in (sample.words, sample.radii))


def make_random_backend(overrides):
    """Return a backend at random weights, and its words' bags of n-grams."""
    from lexmill.trainer.cuda.backend import CudaBackend

    rng, settings = np.random.default_rng(0), load_settings(None, overrides)
    vocabulary = pa.table({"word": [f"w{n * 37}" for n in range(WORD_COUNT)], "count": COUNTS})
    context = LearnerContext(PARTITIONING, vocabulary, settings, None, KernelThreadPool(1))
    learner, dim = LEARNERS[settings.train.model].create_learner(context), settings.train.dim
    for table in list_tables(learner):
        table[:, :dim] = rng.normal(size=(len(table), dim)) * 1.5 / dim**0.25
    backend = CudaBackend(
        learner.get_parameters(), learner.bags, PARTITIONING, settings.train, COUNTS
    )
    return backend, learner.bags


def list_tables(learner):
    return [table.values for table in learner.get_parameters().values()]


def train_with_reference(backend, settings, step_count, table):
    """Train one chunk on the GPU, and on `table` with the reference; return each row's a."""
    from lexmill.trainer.cuda.step_kernel import CURVATURE_PER_NORM, StepSpec

    sample, words, radii = sample_on_gpu(make_chunk([30, 1, 2, 45, 7]), settings)
    backend._step_positions = sample.size / step_count + 0.01
    loss, example_count = backend.train_chunk(sample, KEY, RATE)
    spec = StepSpec.from_settings(load_settings(None, settings).train, table.shape[1])
    expected_loss, contractions = cuda_reference.train_chunk(
        table, words, radii, KEY, RATE, step_count, spec, PARTITIONING, CURVATURE_PER_NORM
    )
    assert loss == pytest.approx(expected_loss, rel=2e-3)
    assert example_count == (radii.any(1).sum() if spec.is_cbow else radii.sum())
    return contractions


def assert_same_change(before, actual, expected):
    assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected - before)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("seed", range(3))
def test_the_gpu_samples_the_same_tokens_and_windows_as_the_cpu(seed):
    lengths = np.random.default_rng(seed).choice([1, 2, 31, 32, 33, 100, 700], 25)
    chunk, settings = make_chunk(lengths, seed), {"train.window": 4}
    _, words, radii = sample_on_gpu(chunk, settings)
    with KernelThreadPool(1) as thread_pool:
        expected = WindowSampler(PARTITIONING, 4, thread_pool).sample_chunk(chunk)
    kept = np.concatenate([np.arange(*span) for span in expected.section_bounds])
    kept = kept[expected.window_radii[kept].any(1)]
    assert 0.5 * chunk.token_count < len(kept) < 0.95 * chunk.token_count
    assert np.array_equal(words[radii.any(1)], expected.packed_rows[kept] >> PARTITION_BITS)
    assert np.array_equal(radii[radii.any(1)], expected.window_radii[kept])


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    "settings",
    [
        {"train.dim": 100},
        {"train.dim": 300, "train.window": 20, "train.negatives": 2, "train.directional": True},
        {"train.dim": 33, "train.model": "cbow", "train.loss": "nce", "train.negatives": 3},
    ],
    ids=str,
)
def test_steps_equal_the_numpy_reference(settings):
    backend, _ = make_random_backend(settings)
    before = np.concatenate(list_tables(backend), dtype=np.float64)
    expected = before.copy()
    contractions = train_with_reference(backend, settings, 2, expected)
    assert contractions.max() > 1, "no row is damped"
    assert_same_change(before, np.concatenate(list_tables(backend)), expected)


@pytest.mark.usefixtures("gpu")
def test_a_subword_round_equals_the_numpy_reference():
    from lexmill.trainer.cuda.subwords import CONTRACTION_FACTOR

    settings = TINY | {"train.subwords": True, "train.ngram_step": 0.8}
    backend, (offsets, rows, weights) = make_random_backend(settings)
    ngrams, outputs = (table.astype(np.float64) for table in list_tables(backend))
    mixing, membership = np.zeros((2, WORD_COUNT, len(ngrams)))
    entries = np.repeat(np.arange(WORD_COUNT), np.diff(offsets)), rows
    np.add.at(mixing, entries, weights)
    np.add.at(membership, entries, 1)
    table = np.concatenate([mixing @ ngrams, outputs])
    contractions = train_with_reference(backend, settings, 2, table)[:WORD_COUNT]
    curvatures = membership.T @ -np.expm1(-CONTRACTION_FACTOR * contractions) / 2
    changes = membership.T @ (table[:WORD_COUNT] - mixing @ ngrams)
    expected = ngrams + 0.8 * cuda_reference.compute_damping(0.8 * curvatures)[:, None] * changes
    assert curvatures.max() > 1, "no n-gram is damped"
    assert_same_change(ngrams, list_tables(backend)[0], expected)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", [KINDS[0], KINDS[3]], ids=str)
def test_the_launch_size_does_not_change_the_bytes(monkeypatch, kind):
    results = []
    for max_warps in (1000, 3):
        monkeypatch.setattr("lexmill.trainer.cuda.backend.MAX_WARPS", max_warps)
        backend, _ = make_random_backend(TINY | kind)
        before = np.concatenate(list_tables(backend))
        totals = backend.train_chunk(sample_on_gpu(make_chunk([40] * 3), TINY)[0], KEY, RATE)
        assert not np.array_equal(np.concatenate(list_tables(backend)), before)
        results.append((totals, np.concatenate(list_tables(backend)).tobytes()))
    assert results[0] == results[1]


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", KINDS if HAS_REAL_GPU else KINDS[1:3], ids=str)
def test_words_of_a_topic_end_up_close(tmp_path, kind):
    lexmill.run(
        generate_topic_lines(0, 150, words_per_topic=6), tmp_path, settings=TINY | CUDA | kind
    )
    assert compute_topic_purity(lexmill.load(tmp_path)) > 0.9


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", [KINDS[0], KINDS[3]], ids=str)
def test_frozen_words_keep_their_vectors_while_new_ones_join_them(tmp_path, kind):
    lexmill.run(generate_topic_lines(0, words_per_topic=6), tmp_path / "old", settings=TINY | kind)
    settings = TINY | CUDA | kind | {"train.init_from": tmp_path / "old", "train.freeze": True}
    lexmill.run(
        generate_topic_lines(1, 100, words_per_topic=7), tmp_path / "new", settings=settings
    )
    old, new = lexmill.load(tmp_path / "old"), lexmill.load(tmp_path / "new")
    assert np.array_equal(new[old.index_to_key], old.vectors)
    assert (len(new), compute_topic_purity(new) > 0.9) == (len(old) + 8, True)
    if old.subwords:
        assert new["t7w1x"] == pytest.approx(old["t7w1x"], abs=1e-6)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("kind", KINDS if HAS_REAL_GPU else KINDS[3:], ids=str)
def test_a_resumed_run_gives_the_bytes_of_an_unbroken_one(tmp_path, kind):
    settings, progress = TINY | CUDA | kind | {"checkpoint.seconds": 0}, []
    for name in ("resumed", "unbroken"):
        lexmill.prepare(
            generate_topic_lines(0, 50, words_per_topic=6), tmp_path / name, settings=settings
        )
    train_until_crash(tmp_path / "resumed", settings, 0.5)
    assert not any(thread.name.startswith("lexmill-reader") for thread in threading.enumerate())
    resumed = lexmill.train(tmp_path / "resumed", settings=settings, on_progress=progress.append)
    unbroken = lexmill.train(tmp_path / "unbroken", settings=settings)
    assert progress[0].tokens > 0.5 * progress[0].total
    assert read_directory_files(resumed.model) == read_directory_files(unbroken.model)


@pytest.mark.usefixtures("gpu")
def test_a_word_in_every_tile_does_not_overshoot(tmp_path):
    lines = [
        line.replace(" ", " the ", 4) for line in generate_topic_lines(0, 400, words_per_topic=6)
    ]
    lexmill.run(lines, tmp_path, settings=TINY | CUDA | {"train.learning_rate": 0.2})
    model = lexmill.load(tmp_path)
    assert 1 < np.linalg.norm(model.outputs, axis=1).max() < 10
    assert model.similarity("t0w0", "t0w1") > model.similarity("t0w0", "t1w1") + 0.3


@pytest.mark.usefixtures("gpu")
def test_a_model_too_large_for_the_gpu_is_refused(run_directory, monkeypatch):
    small_device = DeviceInfo("T4", 10**8)
    monkeypatch.setattr("lexmill.trainer.cuda.backend.get_cuda_device", lambda: small_device)
    with pytest.raises(lexmill.InputError, match=r"memory on the T4, and 100\.0 MB is free"):
        lexmill.train(run_directory, settings=SMALL_SETTINGS | CUDA)


@requires_real_gpu
@pytest.mark.parametrize("kind", [*KINDS, {"train.dim": 1000, "train.negatives": 20}], ids=str)
def test_a_long_run_ends_near_the_cpu_s_loss(tmp_path, kind):
    lexmill.prepare(
        generate_topic_lines(0, 100_000, words_per_topic=500), tmp_path, settings=SMALL_SETTINGS
    )
    losses, seen = [], []
    for device in ("cpu", "cuda"):
        lexmill.train(
            tmp_path,
            settings=SMALL_SETTINGS | kind | {"train.device": device},
            on_progress=seen.append,
        )
        losses.append(seen[-1].loss)
    assert compute_topic_purity(lexmill.load(tmp_path)) > 0.9
    assert losses[1] < 1.05 * losses[0]


@requires_real_gpu
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_long_runs_of_one_token_do_not_diverge(tmp_path, kind):
    lines = generate_topic_lines(0, 20_000) + ["0 " * 5000, "a b " * 2500] * 40
    lexmill.run(lines, tmp_path, settings=SMALL_SETTINGS | CUDA | kind)
    assert compute_topic_purity(lexmill.load(tmp_path)) > 0.9


def test_a_missing_gpu_is_reported_before_any_text_is_read(topic_corpus, tmp_path):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = run_cli(
        "run", topic_corpus, "--out", tmp_path, "--set=train.device=cuda", env=environment
    )
    assert done.returncode == 2
    assert 'or set train.device = "cpu"' in done.stderr
    assert not list(tmp_path.rglob("*.parquet"))


def test_a_missing_extra_is_named(run_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda_mlir", None)
    with pytest.raises(lexmill.InputError, match=r"lexmill\[cuda\]"):
        lexmill.train(run_directory, settings=SMALL_SETTINGS | CUDA)


@pytest.mark.parametrize("other", [{"train.model": "box"}, {"train.loss": "softmax"}], ids=str)
def test_what_the_gpu_cannot_train_is_refused(run_directory, other):
    with pytest.raises(lexmill.InputError, match=r"train\.device"):
        lexmill.train(run_directory, settings=SMALL_SETTINGS | CUDA | other)
