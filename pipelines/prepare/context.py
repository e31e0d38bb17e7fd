"""The task context of the `prepare` job."""

import functools
from dataclasses import dataclass

from lexmill.config import Settings
from lexmill.io.path import StoragePath
from lexmill.pipelines.execution.task_context import TaskContext
from lexmill.pipelines.tokenization.block_cache import BlockCache
from lexmill.pipelines.tokenization.blocks import BlockStore
from lexmill.text.versions import get_tokenizer_versions


@dataclass
class PrepareContext(TaskContext):
    settings: Settings
    cache: BlockCache
    pass_number: int = 0
    """How many phrase passes the current blocks include."""

    @property
    def pass_directory(self) -> StoragePath:
        """Holds the intermediate files of the current pass."""
        return self.work_directory / f"pass{self.pass_number}"

    @property
    def block_store(self) -> BlockStore:
        """The current blocks: the cache's own, or their copies with phrases joined."""
        return BlockStore(self.pass_directory if self.pass_number else self.cache.directory)

    def get_result_path(self, stage_name: str, task_index: int) -> StoragePath:
        """Return the JSON file to which a task of the current pass commits its result."""
        return self.pass_directory / f"{stage_name}-{task_index:06d}.json"

    def describe_versions(self) -> str:
        return super().describe_versions() + _describe_tokenizer(self.settings.tokenizer.kind)


@functools.cache
def _describe_tokenizer(kind: str) -> str:
    return "".join(f", {name} {version}" for name, version in get_tokenizer_versions(kind).items())
