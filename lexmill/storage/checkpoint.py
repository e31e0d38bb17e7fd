"""A checkpoint directory: the raw bytes of each parameter table, and the training position."""

import re

import msgspec

from lexmill.storage.manifest import MANIFEST_FILE, Manifest
from lexmill.storage.version_store import INDEX, VersionStore

TABLE_FILE_PATTERN = "state-{}.bin"
POSITION_FILE = "position.json"

Cursor = tuple[int, int, int]
"""The epoch, the shuffle buffer in that epoch, and the chunk in that buffer."""


class TrainingPosition(msgspec.Struct, frozen=True):
    """The state of the training loop, apart from the parameters."""

    cursor: Cursor = (0, 0, 0)
    """Where the batch source resumes."""
    share: float = 0.0
    """The completed share of all epochs, from 0 to 1."""
    seconds: float = 0.0
    losses: tuple[float | None, ...] = ()
    """The mean loss of each finished epoch: None if subsampling left it no example."""
    loss: float = 0.0
    """The summed loss of the current epoch so far."""
    examples: int = 0
    """The number of examples in `loss`."""


class CheckpointManifest(Manifest, frozen=True, kw_only=True):
    shapes: list[tuple[int, ...]]


def delete_checkpoint(store: VersionStore) -> None:
    """Delete the store's checkpoints. They are recognised by file names, so also when corrupt."""
    for directory in store.list_version_directories():
        if (directory / POSITION_FILE).exists():
            store.check_lock()
            (store.directory / INDEX).delete_tree()
            pattern = TABLE_FILE_PATTERN.format(r"\d+")
            tables = (
                path for path in directory.list_children() if re.fullmatch(pattern, path.name)
            )
            for path in (*tables, directory / MANIFEST_FILE, directory / POSITION_FILE):
                path.delete_tree()
    store.delete_unindexed()
