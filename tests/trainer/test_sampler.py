"""Subsampling, windows, negative sampling and the chunk stream against their distributions."""

from collections import Counter, namedtuple

import numba
import numpy as np
import pytest
from scipy.stats import chisquare

import lexmill
from lexmill.pipelines.prepare import shards
from lexmill.storage.run_directory import RunDirectory
from lexmill.trainer.data import stream
from lexmill.trainer.data.pair_buckets import PairBucketizer, gather_pairs
from lexmill.trainer.data.partitioning import PARTITION_BITS, get_word_rows, partition_vocabulary
from lexmill.trainer.data.sampler import WindowSampler
from lexmill.trainer.data.stream import ChunkStream, StreamCursor, TrainingChunk
from lexmill.trainer.kernels.negative_sampling import ScratchAllocator, draw_negatives
from lexmill.trainer.kernels.rng import derive_key
from lexmill.trainer.kernels.sgd_step import KernelSpec
from lexmill.trainer.kernels.simd import LANES
from lexmill.trainer.runtime.thread_pool import KernelThreadPool

call_gather_pairs = numba.njit(lambda *arguments: gather_pairs(*arguments))
call_draw_negatives = numba.njit(lambda *arguments: draw_negatives(*arguments))
ChunkContents = namedtuple("ChunkContents", "cursor random_key tokens_before word_ids")


def list_word_ids(chunk):
    lines = zip(chunk.line_starts, np.diff(chunk.line_offsets), strict=True)
    return [word for start, size in lines for word in chunk.tokens[start : start + size].tolist()]


def sample_lines(lines, discard_probabilities, window=5, partition_count=1, key=0):
    offsets = np.cumsum([0, *map(len, lines)])
    tokens = np.concatenate(lines).astype(np.int32)
    partitioning = partition_vocabulary(
        np.ones(len(discard_probabilities), int),
        np.array(discard_probabilities, float),
        partition_count,
    )
    chunk = TrainingChunk(StreamCursor(), derive_key(key), tokens, offsets[:-1], offsets, 0)
    with KernelThreadPool(2) as thread_pool:
        sample = WindowSampler(partitioning, window, thread_pool).sample_chunk(chunk)
        buckets = PairBucketizer(partition_count, window, thread_pool).bucketize_pairs(sample)
    return sample, partitioning, buckets


def get_kept_words(sample, partitioning):
    packed_rows = np.concatenate(
        [sample.packed_rows[start:stop] for start, stop in sample.section_bounds]
    )
    return np.argsort(get_word_rows(partitioning))[packed_rows >> PARTITION_BITS]


def list_word_pairs(partitioning, buckets):
    row_words, pairs = np.argsort(get_word_rows(partitioning)), []
    for (i, o), size in np.ndenumerate(buckets.count_pairs()):
        input_rows, target_rows = np.zeros((2, size + LANES), np.uint32)
        assert call_gather_pairs(buckets, i, o, input_rows, target_rows) == size
        input_rows, target_rows = input_rows[:size], target_rows[:size]
        assert (np.searchsorted(partitioning.row_bounds, input_rows, "right") == i + 1).all()
        assert (np.searchsorted(partitioning.row_bounds, target_rows, "right") == o + 1).all()
        pairs += zip(row_words[input_rows].tolist(), row_words[target_rows].tolist(), strict=True)
    return pairs


def test_subsampling_is_independent_for_each_random_key():
    lines, discard_probabilities = np.arange(100_000).reshape(-1, 50), [0.9] * 100_000
    first, second = (
        set(get_kept_words(*sample_lines(lines, discard_probabilities, key=key)[:2]))
        for key in (1, 2)
    )
    assert len(first) == pytest.approx(10_000, abs=400)
    assert len(first & second) == pytest.approx(1_000, abs=150)


def test_each_word_is_kept_by_its_own_probability():
    sample, partitioning, _ = sample_lines([[0, 1, 2]] * 20_000, [0.75, 0.25, 0], partition_count=2)
    counts = np.bincount(get_kept_words(sample, partitioning))
    assert counts[:2] == pytest.approx([5_000, 15_000], abs=300)
    assert counts[2] == 20_000


@pytest.mark.parametrize(("window", "partition_count"), [(1, 1), (5, 4), (12, 3)])
def test_distances_have_word2vec_s_weights_on_both_sides(window, partition_count):
    _, partitioning, buckets = sample_lines(
        [np.arange(41)] * 3000, [0] * 41, window, partition_count
    )
    observed = Counter(
        target - 20 for source, target in list_word_pairs(partitioning, buckets) if source == 20
    )
    distances = [d for d in range(-window, window + 1) if d]
    assert observed == pytest.approx(
        {d: 3000 * (window - abs(d) + 1) / window for d in distances}, abs=110
    )


def test_windows_skip_discarded_words_and_stop_at_line_ends():
    _, partitioning, buckets = sample_lines([[0, 4, 1], [2, 3]] * 50, [0, 0, 0, 0, 1 - 1e-12], 1, 2)
    assert Counter(list_word_pairs(partitioning, buckets)) == dict.fromkeys(
        [(0, 1), (1, 0), (2, 3), (3, 2)], 50
    )


def test_negatives_follow_counts_to_the_three_quarters_over_all_partitions():
    counts = 100_000 // np.arange(1, 201)
    discard_probabilities = np.maximum(0, 1 - np.sqrt(1e-3 * counts.sum() / counts))
    partitioning, draw_count = partition_vocabulary(counts, discard_probabilities, 4), 200_000
    rows, loads = get_word_rows(partitioning), counts * (1 - discard_probabilities)
    scratch = ScratchAllocator(KernelSpec(8, 8), 1).allocate_scratch(draw_count)
    effective_noise = np.zeros(200)
    for partition in range(4):
        call_draw_negatives(scratch, 0, draw_count, partitioning, partition, derive_key(partition))
        observed = np.bincount(scratch.negative_rows[0, :draw_count], minlength=200)[rows]
        start, stop = partitioning.row_bounds[partition : partition + 2]
        is_member = (rows >= start) & (rows < stop)
        noise = counts[is_member] ** 0.75
        assert chisquare(observed[is_member], noise / noise.sum() * draw_count).pvalue > 1e-3
        target_share = loads[is_member].sum() / loads.sum()
        assert target_share == pytest.approx(0.25, abs=0.01)
        effective_noise += (
            observed / draw_count * target_share * partitioning.noise_weights[partition]
        )
    np.testing.assert_allclose(effective_noise, counts**0.75 / (counts**0.75).sum(), rtol=0.1)


@pytest.mark.parametrize("counts", [[5], [9, 1], [10**9] + [1] * 5000])
@pytest.mark.parametrize("partition_count", [None, 64])
def test_no_partition_is_empty(counts, partition_count):
    partitioning = partition_vocabulary(np.array(counts), np.zeros(len(counts)), partition_count)
    assert np.diff(partitioning.row_bounds).min() > 0
    assert sorted(get_word_rows(partitioning)) == list(range(len(counts)))


@pytest.mark.parametrize("buffer_tokens", [3000, 10**6])
def test_stream_shuffles_every_token_once_per_epoch_and_resumes_at_a_cursor(
    tmp_path, monkeypatch, buffer_tokens
):
    monkeypatch.setattr(stream, "SHUFFLE_BUFFER_TOKENS", buffer_tokens)
    monkeypatch.setattr(shards, "ROW_GROUP_TOKENS", 500)
    lines = [range(30_000), *np.arange(30_000, 40_000).reshape(-1, 10)]
    (tmp_path / "a.txt").write_text("\n".join(" ".join(map(str, line)) for line in lines))
    lexmill.prepare(tmp_path / "a.txt", tmp_path, settings={"vocab.min_count": 1})
    chunk_stream = ChunkStream(RunDirectory.from_path(tmp_path).open_current_prepared(), 1, 2, 1000)

    def read_chunks(start):
        with KernelThreadPool(2) as thread_pool:
            return [
                ChunkContents(
                    chunk.cursor, chunk.random_key, chunk.tokens_before, list_word_ids(chunk)
                )
                for chunk in chunk_stream.iter_chunks(thread_pool, start)
            ]

    chunks = read_chunks(StreamCursor())
    epochs = [[w for c in chunks if c.cursor.epoch == n for w in c.word_ids] for n in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(40_000))
    assert epochs[0] != epochs[1]
    assert len({chunk.random_key for chunk in chunks}) == len(chunks)
    token_offsets = np.cumsum([0, *(len(chunk.word_ids) for chunk in chunks[:-1])])
    assert [chunk.tokens_before for chunk in chunks] == token_offsets.tolist()
    assert read_chunks(chunks[-7].cursor) == chunks[-7:]
