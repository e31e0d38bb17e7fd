"""Traversal of a local or remote directory tree, restricted by a glob."""

import glob
import os
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from lexmill.io.backends.base import DirectoryEntry
from lexmill.io.path import StoragePath
from lexmill.storage.exclusions import Exclusion, classify_name
from lexmill.storage.manifest import MANIFEST_FILE
from lexmill.storage.prepared_corpus import VOCAB_FILE
from lexmill.storage.run_directory import is_run_output

ExcludedPaths = dict[str, tuple[Exclusion, str]]
"""Maps the real path of each skipped file or directory to the reason and its display name."""


class TreeNode(NamedTuple):
    """A file or directory that the traversal has reached."""

    display_name: str
    path: StoragePath
    real_path: str
    link_count: int
    """The number of symbolic links that were followed to reach it."""
    is_selected: bool
    """Whether the glob matches it or one of its ancestors."""
    entry: DirectoryEntry = DirectoryEntry(is_directory=True)


class TreeWalker:
    """Lists the files below `root` that `pattern` matches, or that lie in a directory it matches.

    `pattern` is a glob relative to `root`, and is empty to match everything. Skipped paths are
    added to `excluded`.
    """

    def __init__(self, root: StoragePath, pattern: str, excluded: ExcludedPaths) -> None:
        self._root, self._excluded = root, excluded
        self._root_length = len(root.location.rstrip("/")) + 1
        self._file_regex = _compile_glob(pattern)
        self._components = pattern.rstrip("/").split("/") if pattern else []
        self._prefix_regexes = [
            _compile_glob("/".join(self._components[: index + 1]) + "/")
            for index in range(len(self._components))
        ]

    def walk_files(self, display_name: str) -> Iterator[TreeNode]:
        """Yield the files, named relative to `display_name`, the name of the root.

        Linked directories are queued last, so a directory is entered through the fewest links.
        """
        real_root = self._root.real_path.location
        link_count = int(self._root.location != real_root)
        is_selected = not self._components or bool(self._prefix_regexes[-1].match(""))
        root = TreeNode(display_name, self._root, real_root, link_count, is_selected)
        list_directory = self._root.open_tree()
        pending, visited = deque([root]), set()
        while pending:
            directory = pending.popleft()
            # A second path to a directory matters only if it matches other parts of the glob.
            key = directory.real_path, directory.is_selected, *self._match_prefixes(directory.path)
            if key in visited:
                continue
            visited.add(key)
            entries = list_directory(directory.path.location)
            if directory is not root and {MANIFEST_FILE, VOCAB_FILE} <= entries.keys():
                # A model or prepared version that was copied out of its run directory.
                self._excluded[directory.real_path] = Exclusion.RUN_OUTPUT, directory.display_name
                continue
            for node in self._filter_entries(directory, entries):
                if not node.entry.is_directory:
                    yield node
                elif not node.entry.is_link:
                    if node.entry.status and node.is_selected:  # both an object and a prefix
                        yield node
                    pending.appendleft(node)
                elif real_root.startswith(node.real_path.rstrip("/") + "/"):
                    self._excluded[node.path.location] = Exclusion.PARENT_LINK, node.display_name
                else:
                    pending.append(node)

    def _filter_entries(
        self, directory: TreeNode, entries: dict[str, DirectoryEntry]
    ) -> Iterator[TreeNode]:
        """Yield the `entries` of `directory` that the glob can match and no rule excludes."""
        display_prefix = _append_slash(directory.display_name).removeprefix("./")
        prefix, real_prefix = map(_append_slash, (directory.path.location, directory.real_path))
        for name, entry in sorted(entries.items()):
            path, is_selected = StoragePath(prefix + name), directory.is_selected
            if not is_selected and entry.is_directory:
                if not (indexes := self._match_prefixes(path)):
                    continue
                is_selected = len(self._components) - 1 in indexes
            elif not (is_selected or self._file_regex.match(path.location, self._root_length)):
                continue
            real_path = os.path.realpath(path.location) if entry.is_link else real_prefix + name
            if reason := self._find_exclusion(path, real_path, entries):
                self._excluded[real_path] = reason, display_prefix + name
            else:
                link_count = directory.link_count + entry.is_link
                yield TreeNode(
                    display_prefix + name, path, real_path, link_count, is_selected, entry
                )

    def _find_exclusion(
        self, path: StoragePath, real_path: str, siblings: dict[str, DirectoryEntry]
    ) -> Exclusion | None:
        """Return why `path` is skipped, or None if it is read."""
        # A run directory may lie inside its own corpus.
        if is_run_output(path) or (
            real_path != path.location and is_run_output(StoragePath(real_path))
        ):
            return Exclusion.RUN_OUTPUT
        if reason := classify_name(path.name, siblings.__contains__):
            for index in self._match_prefixes(path):
                # A component such as `*.bak` requests this kind of file; `*` does not.
                if classify_name(self._components[index], lambda _: True) == reason:
                    return None
        return reason

    def _match_prefixes(self, path: StoragePath) -> list[int]:
        """Return each index i for which the glob's components 0 to i match `path`."""
        relative_path = (path.location + "/")[self._root_length :]
        return [i for i, regex in enumerate(self._prefix_regexes) if regex.match(relative_path)]


def _compile_glob(pattern: str) -> re.Pattern[str]:
    return re.compile(glob.translate(pattern, recursive=True, include_hidden=True, seps="/"))


def _append_slash(directory: str) -> str:
    return directory if directory == "/" else directory + "/"
