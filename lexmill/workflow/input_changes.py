"""Comparison of the corpus files with those that a run recorded."""

from dataclasses import dataclass, field
from typing import Any

from lexmill.storage.file_discovery import SourceFile
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VersionEntry
from lexmill.workflow.records import RunRecord, iterate_records

_EXAMPLE_COUNT = 3


@dataclass(frozen=True)
class InputChanges:
    """File names, by the type of change. False if there is none."""

    added: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.added or self.modified or self.removed)

    def format_summary(self) -> str:
        """Return the count and the first names of each type of change."""
        return "; ".join(
            f"{len(names):,} file(s) {change} ({', '.join(names[:_EXAMPLE_COUNT])}"
            f"{', ...' * (len(names) > _EXAMPLE_COUNT)})"
            for change, names in vars(self).items()
            if names
        )


def describe_inputs(sources: list[SourceFile]) -> list[dict[str, Any]]:
    """Return the `inputs` of a run record."""
    return [
        {
            "name": source.name,
            "path": source.path.location,
            "size": source.size,
            "modified_ns": source.modified_ns,
            "changed_ns": source.changed_ns,
        }
        for source in sources
    ]


def compare_inputs(recorded: list[dict[str, Any]], sources: list[SourceFile]) -> InputChanges:
    """Compare `sources` with a record's `inputs`, which had only names in lexmill 0.1.0."""
    changes = InputChanges()
    previous = {file.get("path", file["name"]): file for file in recorded}
    for source in sources:
        file = previous.pop(source.path.location, None) or previous.pop(source.name, None)
        if not file:
            changes.added.append(source.name)
        elif (
            file["size"] != source.size
            or file["modified_ns"] != source.modified_ns
            or file.get("changed_ns", source.changed_ns) != source.changed_ns
        ):
            changes.modified.append(source.name)
    changes.removed.extend(file["name"] for file in previous.values())
    return changes


def find_input_record(directory: RunDirectory, shards: VersionEntry) -> RunRecord | None:
    """Return the newest retained record of a run on the input of the prepared version `shards`."""
    digests = shards.notes.input_digests
    for record in iterate_records(directory):
        digest = record.fingerprints.get("inputs")
        # Entries of lexmill 0.1.0 have no digest: the last run that prepared wrote them.
        if digest and (digest in digests if digests else "prepare" in record.seconds):
            return record
    return None
