"""Set-up for the kinds that train on context windows: vocabulary, partitions, memory and device."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lexmill.config import Settings
from lexmill.errors import InputError
from lexmill.models.keyed_vectors import Model
from lexmill.models.serialization import TrainingResult
from lexmill.models.subwords import get_ngram_spec
from lexmill.storage.checkpoint import Cursor
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.text.tokenizer import Tokenizer
from lexmill.trainer.data.partitioning import append_untrained_words, partition_vocabulary
from lexmill.trainer.data.sampler import WindowSampler
from lexmill.trainer.data.stream import (
    SHUFFLE_BUFFER_TOKENS,
    ChunkStream,
    StreamCursor,
    TrainingChunk,
)
from lexmill.trainer.divergence import check_loss, check_weights
from lexmill.trainer.kernels.rng import derive_key
from lexmill.trainer.learners.base import LearnerContext, WindowLearner, WordLearner
from lexmill.trainer.learners.subwords import SubwordLearner
from lexmill.trainer.loop import Batch, BatchSource, Learner, LoopState, TrainingSetup
from lexmill.trainer.parameters import count_parameter_bytes, get_table, hash_words
from lexmill.trainer.runtime.resource_checks import get_available_memory, require_memory
from lexmill.trainer.runtime.thread_pool import KernelThreadPool
from lexmill.trainer.schedule import plan_schedule
from lexmill.trainer.warm_start.blending import WeightBlender
from lexmill.trainer.warm_start.initial_weights import merge_vocabulary, require_initial_phrases
from lexmill.trainer.warm_start.statistics import accumulate_statistics

log = logging.getLogger(__name__)

MAX_SOFTMAX_WORDS = 10_000
_WORKING_BYTES_PER_TOKEN = 14  # of a shuffle buffer: its token ids, and one chunk's pairs
_MAX_LOGGED_EPOCHS = 10  # unless train.epochs is set

type ChunkSampler[Data] = Callable[[Iterator[TrainingChunk]], Generator[tuple[TrainingChunk, Data]]]


@dataclass(frozen=True)
class WindowTraining:
    """A model kind that trains on the context windows of a prepared corpus."""

    create_learner: Callable[[LearnerContext], WindowLearner]

    def set_up_training(
        self,
        dataset: PreparedCorpus,
        settings: Settings,
        initial_model: Model | None,
        thread_pool: KernelThreadPool,
    ) -> TrainingSetup[Any]:
        """Plan the epochs, partition the vocabulary, and create the learner on `train.device`."""
        options, available_bytes = settings.train, get_available_memory()
        vocabulary = dataset.read_vocabulary("word", "count", "discard_probability", "idf")
        counts = vocabulary["count"].to_numpy()
        discard_probabilities = vocabulary["discard_probability"].to_numpy()
        vocabulary, blender = vocabulary.drop_columns("discard_probability"), None
        if options.loss == "softmax" and len(counts) > MAX_SOFTMAX_WORDS:
            raise InputError(
                f'train.loss = "softmax" takes at most {MAX_SOFTMAX_WORDS:,} words, and there are'
                f" {len(counts):,}; lower vocab.max_size, or use the negative or nce loss"
            )
        if initial_model:
            vocabulary, blender = _set_up_warm_start(dataset, vocabulary, initial_model, settings)

        buffer_tokens = min(dataset.manifest.totals.vocabulary_tokens, SHUFFLE_BUFFER_TOKENS)
        working_bytes = _WORKING_BYTES_PER_TOKEN * buffer_tokens
        copy_count = 2 if blender else 1  # blending holds a second copy of the weights
        min_parameter_bytes = 2 * len(vocabulary) * options.dim * 4
        require_memory(copy_count * min_parameter_bytes + working_bytes, available_bytes)

        untrained_share = blender.compute_mean_share() if blender else 1.0
        epoch_count, discard_probabilities = plan_schedule(
            dataset, counts, discard_probabilities, options, untrained_share, thread_pool
        )
        is_unpartitioned = options.loss == "softmax" or options.device == "cuda"
        partition_count = 1 if is_unpartitioned else options.parts
        partitioning = partition_vocabulary(counts, discard_probabilities, partition_count)
        partitioning = append_untrained_words(partitioning, len(vocabulary) - len(counts))
        warm_start = blender.warm_start if blender else None
        context = LearnerContext(partitioning, vocabulary, settings, warm_start, thread_pool)
        learner = self.create_learner(context)
        parameter_bytes = count_parameter_bytes(learner.get_parameters())
        require_memory(copy_count * parameter_bytes + working_bytes, available_bytes)

        chunk_tokens = learner.max_chunk_pairs // (options.window + 1)
        stream = ChunkStream(dataset, options.seed, epoch_count, chunk_tokens)
        run = _WindowRun(dataset, context, learner, stream, blender)
        if options.device == "cpu":
            sampler = WindowSampler(partitioning, options.window, thread_pool)
            return run.create_setup(sampler.sample_chunks, learner)
        from lexmill.trainer.cuda.backend import CudaBackend
        from lexmill.trainer.cuda.sampler import DeviceSampler

        run_counts = vocabulary["count"].to_numpy() * epoch_count
        backend = CudaBackend(
            learner.get_parameters(), learner.bags, partitioning, options, run_counts
        )
        return run.create_setup(DeviceSampler(partitioning, options.window).sample_chunks, backend)


def create_vector_learner(
    learner_class: type[WordLearner], context: LearnerContext
) -> WindowLearner:
    """Create a skip-gram or CBOW learner, with its subwords, initial weights and frozen rows."""
    options, words = context.settings.train, context.vocabulary["word"]
    word_learner = learner_class(context.partitioning, options, context.thread_pool)
    learner: WordLearner | SubwordLearner = word_learner
    if ngram_spec := get_ngram_spec(options.model_dump()):
        learner = SubwordLearner(word_learner, words.to_pylist(), ngram_spec)
    if options.steady_start:
        word_ids = np.argsort(word_learner.word_rows)
        learner.initialize_from_hashes(hash_words(words.to_pylist())[word_ids])
    if context.warm_start:
        initialized_rows = learner.load_initial_weights(context.warm_start)
        if options.freeze:
            get_table(learner.get_parameters(), "input").freeze_rows(initialized_rows)
    return learner


def _set_up_warm_start(
    corpus: PreparedCorpus, vocabulary: pa.Table, initial_model: Model, settings: Settings
) -> tuple[pa.Table, WeightBlender]:
    """Return the vocabulary merged with `initial_model`'s, and the blender for the result."""
    tokenizer = Tokenizer(**settings.tokenizer.model_dump())
    require_initial_phrases(corpus, initial_model, tokenizer)
    merged, warm_start = merge_vocabulary(vocabulary, initial_model, tokenizer)
    statistics = accumulate_statistics(corpus, warm_start, len(merged))
    known_count = int((warm_start.word_ids < len(vocabulary)).sum())
    new_count = len(vocabulary) - known_count
    log.info("%s words start from their vectors; %s are new", f"{known_count:,}", new_count)
    return merged, WeightBlender(warm_start, statistics, settings.train)


@dataclass(frozen=True)
class _WindowRun:
    """The parts of a run that are the same on every device."""

    corpus: PreparedCorpus
    context: LearnerContext
    learner: WindowLearner
    stream: ChunkStream
    blender: WeightBlender | None

    def create_setup[Data](
        self, sample_chunks: ChunkSampler[Data], backend: Learner[Data]
    ) -> TrainingSetup[Data]:
        """Pair a device's sampler with its `backend`, which on the CPU is the learner itself."""
        options, stream = self.context.settings.train, self.stream
        iter_batches = partial(self._iter_batches, sample_chunks)
        source = BatchSource(iter_batches, stream.epochs, stream.epoch_tokens, "tokens")
        check = partial(check_loss, loss_limit=self.learner.loss_limit, options=options)
        export = partial(self._export_model, backend)
        callbacks = check, self._log_epoch
        return TrainingSetup(source, backend, options.initial_learning_rate, export, callbacks)

    def _iter_batches[Data](
        self, sample_chunks: ChunkSampler[Data], cursor: Cursor
    ) -> Generator[Batch[Data]]:
        """Yield the corpus's chunks from `cursor` on, subsampled and with their windows drawn."""
        chunks = self.stream.iter_chunks(self.context.thread_pool, StreamCursor(*cursor))
        with closing(sample_chunks(chunks)) as samples:
            for chunk, data in samples:
                epoch, buffer_index, chunk_index = chunk.cursor
                key = derive_key(int(chunk.random_key))
                next_cursor = epoch, buffer_index, chunk_index + 1
                yield Batch(data, key, chunk.tokens_before, chunk.token_count, next_cursor)

    def _log_epoch(self, state: LoopState) -> None:
        """Log finished epochs: all if `train.epochs` is set, else at most `_MAX_LOGGED_EPOCHS`."""
        progress, is_explicit = state.progress, self.context.settings.train.epochs
        interval = 1 if is_explicit else -(-progress.epochs // _MAX_LOGGED_EPOCHS)
        if state.is_epoch_end and progress.epoch % interval == 0:
            log.info("%s", progress, extra={"progress": progress})

    def _export_model(self, backend: Learner[Any], losses: list[float | None]) -> TrainingResult:
        """Return the checked and blended matrices, with the settings that were in effect."""
        partitioning, vocabulary, settings, warm_start, _ = self.context
        options, corpus_sections = settings.train, self.corpus.manifest.settings
        if all(loss is None for loss in losses):
            vocab = corpus_sections["vocab"]
            raise InputError(
                f"no training pairs were generated with train.window={options.window},"
                f" vocab.min_count={vocab['min_count']}, vocab.subsample={vocab['subsample']:g};"
                " give lines of several words, lower vocab.min_count, or set vocab.subsample=0"
                " for a tiny corpus"
            )
        sections = corpus_sections | settings.dump_sections("train", options.model)
        sections["train"].update(
            parts=len(partitioning.noise_weights),
            epochs=self.stream.epochs,
            learning_rate=options.initial_learning_rate,
        )
        backend.get_parameters()  # copies a GPU's weights into the learner's tables
        initial_model = warm_start.model if warm_start else None
        matrices = self.learner.export_matrices()
        matrices = check_weights(matrices, self.learner.weight_limit, initial_model, options)
        result = TrainingResult(vocabulary, matrices, sections, losses)
        return self.blender.blend_model(result) if self.blender else result
