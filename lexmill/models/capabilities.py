"""Protocols for the queries that only some model kinds answer.

A model class inherits the protocols that it implements, and callers test for a protocol instead of
a kind. `isinstance` on a protocol is slow, so test once per command or dataset, not per word.
"""

from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

from lexmill.models.arguments import Key, KeyOrKeys
from lexmill.numerics.types import Float32Array, IndexArray, Ranking


@runtime_checkable
class SupportsEntailment(Protocol):
    """An asymmetric score that is high if word `a` is a hyponym (a kind) of word `b`."""

    def entailment(self, a: Key, b: Key) -> float: ...
    def entailments(self, a_rows: ArrayLike, b_rows: ArrayLike) -> Float32Array: ...


@runtime_checkable
class SupportsUncertainty(Protocol):
    """Words are probability distributions, and their variances measure generality."""

    def uncertainty(self, word: Key) -> float: ...
    def breadth(self, word: Key) -> float: ...
    def kl_divergence(self, a: Key, b: Key) -> float: ...
    def broader(self, word: Key, topn: int = 10) -> Ranking: ...
    def narrower(self, word: Key, topn: int = 10) -> Ranking: ...


@runtime_checkable
class SupportsSenses(Protocol):
    """Each word has several weighted sense vectors."""

    @property
    def sense_weights(self) -> Float32Array: ...
    @property
    def sense_vectors(self) -> Float32Array: ...
    def get_index(self, key: Key, default: int | None = None) -> int: ...
    def sense_neighbours(self, word: Key, topn: int = 10) -> list[Ranking]: ...
    def sense_probabilities(self, word: Key, context: str) -> Float32Array: ...


@runtime_checkable
class SupportsContainment(Protocol):
    """Words are axis-aligned boxes, which answer conditional probability and set queries."""

    @property
    def lower(self) -> Float32Array: ...
    @property
    def upper(self) -> Float32Array: ...
    def probability(self, b: KeyOrKeys, given: KeyOrKeys) -> float: ...
    def select(self, words: KeyOrKeys, without: KeyOrKeys = (), topn: int = 10) -> Ranking: ...


@runtime_checkable
class SupportsHierarchy(Protocol):
    """Words are the nodes of a hierarchy."""

    def ancestors(self, name: Key, topn: int = 10) -> Ranking: ...
    def descendants(self, name: Key, topn: int = 10) -> Ranking: ...


@runtime_checkable
class SupportsSpread(Protocol):
    """Each word has a scalar size, such as a variance or a log volume."""

    def compute_spreads(self, rows: IndexArray) -> Float32Array: ...
