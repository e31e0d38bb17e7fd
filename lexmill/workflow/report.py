"""The public function `report`, and writing the HTML report of one version."""

from lexmill.config import ConfigPaths, Overrides, Settings
from lexmill.io.path import PathLike, StoragePath, translate_os_errors
from lexmill.models.base import StoredModel
from lexmill.models.serialization import read_model
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VersionEntry
from lexmill.workflow.saved_settings import resolve_report_settings
from lexmill.workflow.status import read_losses


@translate_os_errors("write the report")
def report(out: PathLike, config: ConfigPaths = None, settings: Overrides = None) -> str:
    """Rewrite the published model's report, over the run's saved settings, and return its path."""
    directory = RunDirectory.from_path(out)
    entry = directory.get_current_model()
    resolved = resolve_report_settings(directory, config, settings)
    model = read_model(directory.models.directory / entry.name)
    path = directory.get_report_path(entry)
    write_version_report(path, directory, entry, model, resolved, directory.find_prepared(entry))
    return path.location


def write_version_report(
    path: StoragePath,
    directory: RunDirectory,
    entry: VersionEntry,
    model: StoredModel,
    settings: Settings,
    prepared: PreparedCorpus | None,
) -> None:
    """Write the report of `model` to `path`, with the losses and scores of its `entry`."""
    from lexmill.eval.report import write_report

    directory.reports.create_directory()
    write_report(
        path,
        model,
        title=directory.root.name,
        prepared=prepared,
        losses=read_losses(directory, entry),
        scores=entry.notes.scores or None,
        change=entry.notes.change or None,
        max_words=settings.report.max_words,
    )
