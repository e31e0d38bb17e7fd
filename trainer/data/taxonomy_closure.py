"""The transitive closure of a taxonomy: every pair of a node and one of its ancestors."""

import graphlib
from typing import NamedTuple

import numpy as np

from lexmill.errors import InputError
from lexmill.numerics.types import Int64Array, UInt32Array

MAX_PAIRS = 20_000_000
MAX_DEPTH = 64  # boxes nest about 30 deep, but a table may have a few longer chains
_MAX_CYCLE_NAMES_SHOWN = 12


class TransitiveClosure(NamedTuple):
    """Ancestors and descendants in CSR form. Each node is its own ancestor and descendant."""

    children: UInt32Array
    """Pair i is (`children[i]`, `ancestors[i]`)."""
    ancestors: UInt32Array
    """Node n's are `ancestors[ancestor_offsets[n]:ancestor_offsets[n + 1]]`, sorted."""
    ancestor_offsets: Int64Array
    descendants: UInt32Array
    """Node n's are `descendants[descendant_offsets[n]:descendant_offsets[n + 1]]`."""
    descendant_offsets: Int64Array


def compute_transitive_closure(names: list[str], parents: list[list[int]]) -> TransitiveClosure:
    """Return the closure of the graph in which `parents[n]` lists the parents of node n.

    Raise `InputError` for a cycle, or if `MAX_DEPTH` or `MAX_PAIRS` is exceeded.
    """
    try:
        order = list(graphlib.TopologicalSorter(dict(enumerate(parents))).static_order())
    except graphlib.CycleError as error:
        cycle = [repr(names[node]) for node in reversed(error.args[1])]
        is_truncated = len(cycle) > _MAX_CYCLE_NAMES_SHOWN
        path = " -> ".join(cycle[:_MAX_CYCLE_NAMES_SHOWN] + ["..."] * is_truncated)
        raise InputError(f"a name is its own ancestor: {path}; remove one of these edges") from None
    _check_depth(names, parents, order)
    node_ancestors, pair_count = [np.empty(0, np.uint32)] * len(names), 0
    for node in order:
        inherited = (node_ancestors[parent] for parent in parents[node])
        node_ancestors[node] = np.unique(np.concatenate([np.array([node], np.uint32), *inherited]))
        if (pair_count := pair_count + len(node_ancestors[node])) > MAX_PAIRS:
            raise InputError(
                f"the table implies over {MAX_PAIRS:,} pairs of a name and an ancestor, the limit;"
                " split it, or shorten its chains"
            )
    ancestor_counts = np.array([*map(len, node_ancestors)])
    ancestors = np.concatenate(node_ancestors)
    children = np.repeat(np.arange(len(names), dtype=np.uint32), ancestor_counts)
    descendants = children[np.argsort(ancestors, kind="stable")]
    ancestor_offsets, descendant_offsets = (
        np.append(0, np.cumsum(counts)) for counts in (ancestor_counts, np.bincount(ancestors))
    )
    return TransitiveClosure(children, ancestors, ancestor_offsets, descendants, descendant_offsets)


def _check_depth(names: list[str], parents: list[list[int]], order: list[int]) -> None:
    """Raise `InputError` for more than `MAX_DEPTH` levels. `order` has parents before children."""
    depths = [0] * len(names)
    for node in order:
        depths[node] = 1 + max((depths[parent] for parent in parents[node]), default=0)
    if (depth := max(depths)) > MAX_DEPTH:
        raise InputError(
            f"{names[depths.index(depth)]!r} is {depth:,} levels deep, and the limit is"
            f" {MAX_DEPTH}; shorten the table's chains to about 30 levels"
        )
