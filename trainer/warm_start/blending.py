"""Blending a warm start's weights with the previous model's, against catastrophic forgetting.

Training on a small new corpus overfits it. So a word that has n tokens in the corpus, and had m in
the previous text, keeps only the share a = n / (n + m) of its update:

    row = previous + a (trained - drift - previous)

A new word has a = 1. `drift` is the mean update that the previous words lose; subtracting it keeps
new and previous words in one space. Blending follows training, so it is the same on every device.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lexmill.config import TrainSettings
from lexmill.models.keyed_vectors import OUTPUTS, VECTORS
from lexmill.models.serialization import BlockMatrix, TrainingResult
from lexmill.models.subwords import NGRAM_INDEX, NGRAMS, get_ngram_spec
from lexmill.numerics.top_k import split_range
from lexmill.numerics.types import Float32Array, IndexArray, Int64Array
from lexmill.trainer.warm_start.initial_weights import BLOCK_ROWS, WarmStart, match_ngram_rows
from lexmill.trainer.warm_start.statistics import WordStatistics


@dataclass(frozen=True)
class WeightBlender:
    warm_start: WarmStart
    statistics: WordStatistics
    options: TrainSettings

    def compute_update_shares(self) -> Float32Array:
        """Return the share a of its update that each word of the merged vocabulary keeps."""
        new_counts = self.statistics.corpus_counts
        previous_counts = self.options.init_weight * self.statistics.previous_counts
        shares = new_counts / np.maximum(new_counts + previous_counts, 1)
        return shares.astype(np.float32)

    def compute_mean_share(self) -> float:
        """Return the mean update share of the corpus's words: 1 if none has a previous vector."""
        return float(self.compute_update_shares()[self.statistics.corpus_counts > 0].mean())

    def blend_model(self, result: TrainingResult) -> TrainingResult:
        """Return the blended model, with its words in descending order of accumulated count."""
        counts, idf = self.statistics.counts, self.statistics.idf
        order = np.argsort(-counts, kind="stable")
        columns = {"word": result.vocabulary["word"], "count": counts, "idf": idf}
        vocabulary = pa.table(columns, result.vocabulary.schema).take(order).combine_chunks()
        is_whitened = self.warm_start.model.settings.get("train", {}).get("whiten") is not None
        # Whitening the previous model's share again would compound from run to run.
        summary = {"whitened_share": (1 - self.compute_mean_share()) * is_whitened}
        matrices, settings = self._blend_matrices(result.matrices, order), result.settings
        return TrainingResult(vocabulary, matrices, settings | {"init": summary}, result.losses)

    def _blend_matrices(
        self, matrices: dict[str, BlockMatrix], order: Int64Array
    ) -> dict[str, BlockMatrix]:
        """Return the blended matrices, with word `order[i]` in row i."""
        model, shares = self.warm_start.model, self.compute_update_shares()
        source_rows = np.full(len(shares), -1)
        source_rows[self.warm_start.word_ids] = self.warm_start.source_rows
        blended, drift = dict(matrices), np.zeros(model.vector_size, np.float32)
        for name, previous in ((VECTORS, model.vectors), (OUTPUTS, model.outputs)):
            trained = _concatenate_blocks(matrices[name])
            if self.options.freeze and name == VECTORS:
                # Frozen vectors that were composed from n-grams have rounding errors.
                for word_ids, rows in self.warm_start.iterate_blocks():
                    trained[word_ids] = model.vectors[rows]
            elif previous is not None:
                table_drift = self._compute_drift(trained, previous, shares)
                _blend_rows(trained, previous, source_rows, shares, table_drift)
                drift = table_drift if name == VECTORS else drift
            blended[name] = BlockMatrix(len(order), _reorder_rows(trained, order))
        if NGRAMS in matrices and not self.options.freeze:
            blended |= self._blend_ngrams(matrices, drift)
        return blended

    def _compute_drift(
        self, trained: Float32Array, previous: Float32Array, shares: Float32Array
    ) -> Float32Array:
        """Return the mean of (1 - a) (trained - previous), weighted by the corpus's counts.

        Counts are capped at those of a well-trained word, so that stop words do not dominate.
        """
        total, total_weight = np.zeros(trained.shape[1]), 0.0
        for word_ids, source_rows in self.warm_start.iterate_blocks():
            weights = np.minimum(self.statistics.corpus_counts[word_ids], 20).astype(np.float64)
            updates = trained[word_ids] - previous[source_rows]
            total += (updates * (weights * (1 - shares[word_ids]))[:, None]).sum(0)
            total_weight += weights.sum()
        return (total / max(total_weight, 1)).astype(np.float32)

    def _blend_ngrams(
        self, matrices: dict[str, BlockMatrix], drift: Float32Array
    ) -> dict[str, BlockMatrix]:
        """Return the blended n-grams. They have no counts, so all keep the words' mean share."""
        (index,) = matrices[NGRAM_INDEX].blocks
        table, previous = _concatenate_blocks(matrices[NGRAMS]), self.warm_start.model.subwords
        if previous and previous.ngram_spec == get_ngram_spec(self.options.model_dump()):
            _, source_rows = match_ngram_rows(previous, index)
            shares = np.full(len(table), self.compute_mean_share(), np.float32)
            _blend_rows(table, previous.table, source_rows, shares, drift)
        else:
            table -= drift
        return {NGRAMS: BlockMatrix(len(table), [table]), NGRAM_INDEX: BlockMatrix(2, [index])}


def _concatenate_blocks(matrix: BlockMatrix) -> Float32Array:
    """Return `matrix` as one array. Unlike `np.concatenate`, this holds one block at a time."""
    table, offset = np.empty((0, 0), np.float32), 0
    for block in matrix.blocks:
        if not offset:
            table = np.empty((matrix.row_count, block.shape[1]), np.float32)
        table[offset : offset + len(block)] = block
        offset += len(block)
    return table


def _blend_rows(
    trained: Float32Array,
    previous: Float32Array,
    source_rows: IndexArray,
    shares: Float32Array,
    drift: Float32Array,
) -> None:
    """Blend in place. Row i started from `previous[source_rows[i]]`, or is new if that is -1."""
    trained -= drift
    inherited_rows = np.flatnonzero(source_rows >= 0)
    for block in split_range(len(inherited_rows), BLOCK_ROWS):
        rows = inherited_rows[block]
        initial = previous[source_rows[rows]]
        trained[rows] = initial + shares[rows, None] * (trained[rows] - initial)


def _reorder_rows(table: Float32Array, order: Int64Array) -> Iterator[Float32Array]:
    return (table[order[block]] for block in split_range(len(order), BLOCK_ROWS))
