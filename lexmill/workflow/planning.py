"""The public function `plan_run`: the stages that `run` would execute. Nothing here writes.

Whether a stage is stale is decided by the functions that `run` calls. This module only explains
their results, and `estimates` adds the resources.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lexmill.config import PREPARE_SECTIONS, ConfigPaths, Overrides
from lexmill.config.loading import flatten_settings
from lexmill.errors import DamagedError, GateError, InputError
from lexmill.eval.suite import Suite, resolve_dataset_paths
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.storage.prepared_corpus import PreparedCorpus
from lexmill.storage.run_directory import RunDirectory
from lexmill.storage.version_entry import VersionEntry
from lexmill.workflow import estimates
from lexmill.workflow.api import resolve_request, validate_training
from lexmill.workflow.corpus_input import Corpus, CorpusInputs, FileCorpus
from lexmill.workflow.corpus_task import create_corpus_task
from lexmill.workflow.estimates import CorpusEstimate, ResourceEstimate
from lexmill.workflow.fixed_vocabulary import resolve_fixed_vocabulary
from lexmill.workflow.initial_model import (
    InitialModelSource,
    continues_current_model,
    resolve_initial_model,
    validate_initial_model,
)
from lexmill.workflow.input_changes import InputChanges, compare_inputs, find_input_record
from lexmill.workflow.prepare import compute_prepare_fingerprint
from lexmill.workflow.publish import are_scores_stale, check_corpus_size, is_report_stale
from lexmill.workflow.records import create_run_record
from lexmill.workflow.run_context import RunContext
from lexmill.workflow.setting_changes import SettingChanges, compare_settings, format_changes
from lexmill.workflow.shard_reuse import find_subsampling_changes
from lexmill.workflow.staleness import find_equivalent_version


@dataclass(frozen=True)
class PlannedStage:
    name: str
    """`prepare`, `train`, `eval`, `report` or `publish`."""
    reason: str
    conditional: bool = False
    """The stage is skipped if an earlier one turns out to reproduce a stored result."""
    memory_bytes: int = 0
    disk_bytes: int = 0
    files: InputChanges = field(default_factory=InputChanges)
    settings: SettingChanges = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    stages: list[PlannedStage]
    """In order of execution. Empty if everything is up to date."""
    memory_bytes: int
    """The estimated peak over all stages."""
    disk_bytes: int
    """The estimated sum over all stages."""
    notes: list[str]
    """Why the run would stop early, or keep the current model."""


@translate_os_errors("plan the run")
def plan_run(
    corpus: Corpus,
    out: PathLike,
    config: ConfigPaths = None,
    settings: Overrides = None,
    *,
    force: bool = False,
    publish: bool = True,
) -> Plan:
    """Return what `run` would do with these arguments, without reading the corpus's text."""
    directory = RunDirectory.from_path(out)
    source, resolved = resolve_request("run", corpus, directory, config, settings)
    if not isinstance(source, FileCorpus):
        raise InputError("a plan needs a corpus of files; iterating documents would consume them")
    suite = validate_training(directory, resolved.settings)
    # Only the comparison with a withdrawn version reads the versions of libraries.
    has_withdrawn = any(entry.withdrawn for entry in directory.models.list_entries())
    record = create_run_record("run", resolved.settings, has_libraries=has_withdrawn)
    context = RunContext(directory, resolved.settings, record, force, publish)
    validate_initial_model(context, initial_model := resolve_initial_model(context))
    planner = _Planner(context, initial_model, suite)
    with source.open_sources(directory.root, context.settings) as inputs:
        planner.add_stages(inputs)
    memory_bytes = max((stage.memory_bytes for stage in planner.stages), default=0)
    disk_bytes = sum(stage.disk_bytes for stage in planner.stages)
    return Plan(planner.stages, memory_bytes, disk_bytes, planner.notes)


class _Planner:
    """Accumulates the stages and notes of a plan."""

    def __init__(
        self, context: RunContext, initial_model: InitialModelSource, suite: Suite
    ) -> None:
        self._context, self._initial_model, self._suite = context, initial_model, suite
        self._current = context.directory.models.get_current()
        self.stages: list[PlannedStage] = []
        self.notes: list[str] = []

    def add_stages(self, inputs: CorpusInputs) -> None:
        context = self._context
        fingerprint = compute_prepare_fingerprint(inputs, self._initial_model)
        if not context.directory.prepared.find_by_fingerprint(fingerprint):
            self._add_training(self._add_prepare(inputs), "the shards are written again")
            return
        prepared = context.directory.open_current_prepared()
        corpus = CorpusEstimate(prepared.manifest.totals.tokens, prepared.manifest.totals.words)
        if find_subsampling_changes(context.settings, prepared):
            changes = _compare_prepare_settings(prepared, inputs)
            reason = f"{format_changes(changes)}; only the vocabulary is written again"
            self._add_stage("prepare", reason, settings=changes)
            self._add_training(corpus, "the vocabulary is written again")
            return
        task = create_corpus_task(context, prepared, self._initial_model)
        entry = find_equivalent_version(context, task)
        if entry and entry.withdrawn:
            self.notes.append(f"this run would reproduce {entry.name}, which was rolled back")
            return
        if not (entry and self._is_current(entry)):
            try:
                is_continued = continues_current_model(context, self._initial_model)
                check_corpus_size(context, task.corpus_size, is_continued=is_continued)
            except GateError as error:
                self.notes.append(f"the gate would reject this run: {error}")
                return
        if entry:
            self._add_reuse(entry, prepared, corpus)
            return
        has_new_shards = self._current and self._current.notes.shards != task.shards_digest
        self._add_training(corpus, "the shards are newer than the model" if has_new_shards else "")

    def _add_prepare(self, inputs: CorpusInputs) -> CorpusEstimate:
        """Add the prepare stage, and return the expected size of its output."""
        directory, previous, record = self._context.directory, None, None
        entry = directory.prepared.get_current()
        if entry:
            record = find_input_record(directory, entry)
            with suppress(DamagedError):
                previous = directory.open_current_prepared()
        previous_inputs = record.inputs if record else []
        files = compare_inputs(previous_inputs, inputs.sources)
        changes = _compare_prepare_settings(previous, inputs) if previous else {}
        if not entry:
            reasons = [f"there are no shards yet; {files.format_summary()}"]
        elif corruption := directory.prepared.find_corruption(entry):
            reasons = [f"{corruption.path} is corrupt"]
        elif not record:
            files, reasons = InputChanges(), ["no retained record lists the previous input"]
        else:
            if record.settings["train"]["init_from"] != self._context.settings.train.init_from:
                old, new = record.settings["train"]["init_from"], inputs.settings.train.init_from
                changes["train.init_from"] = {"old": old, "new": new}
            reasons = [files.format_summary(), self._describe_upgrade(record.versions)]
        reason = "; ".join(filter(None, [*reasons, format_changes(changes)]))
        fallback = "the files are named differently, or the model in train.init_from has changed"

        corpus = estimates.estimate_corpus(
            inputs.sources, inputs.settings, previous, previous_inputs
        )
        uncached_share = 1.0
        if record and not any(key.startswith(("corpus.", "tokenizer.")) for key in changes):
            changed_names = {*files.added, *files.modified}
            changed_bytes = sum(s.size for s in inputs.sources if s.name in changed_names)
            uncached_share = changed_bytes / max(sum(s.size for s in inputs.sources), 1)
        resources = estimates.estimate_prepare(corpus, uncached_share)
        self._add_stage("prepare", reason or fallback, resources, files=files, settings=changes)
        return corpus

    def _add_training(self, corpus: CorpusEstimate, data_reason: str) -> None:
        """Add the train stage and those after it. `data_reason` is empty if the shards are old."""
        settings, current, changes = self._context.settings, self._current, {}
        follows_prepare, reasons = bool(self.stages), [data_reason]
        if not current:
            reasons = ["there is no model yet"]
        elif corruption := self._context.directory.models.find_corruption(current):
            reasons.append(f"{corruption.path} is corrupt")
        elif provenance := current.notes.provenance:
            values = flatten_settings(settings.dump_sections("train", settings.train.model))
            values["train.init_from"] = self._initial_model.fingerprint_key
            values["publish.align"] = settings.publish.align
            changes = compare_settings(provenance.settings, values)
            reasons += [format_changes(changes), self._describe_upgrade(provenance.versions)]
        reason = "; ".join(filter(None, reasons)) or "the model's settings or release differ"
        first_index = len(self.stages)
        resources = estimates.estimate_training(corpus, settings, follows_prepare=follows_prepare)
        self._add_stage("train", reason, resources, settings=changes)
        scoring = estimates.estimate_scoring(corpus, settings)
        self._add_stage("eval", "the model is new", scoring)
        self._add_report("the model is new", scoring)
        self._add_publish("the new model")
        if follows_prepare and current:
            later_stages = self.stages[first_index:]
            self.stages[first_index:] = [replace(s, conditional=True) for s in later_stages]

    def _add_reuse(
        self, entry: VersionEntry, prepared: PreparedCorpus, corpus: CorpusEstimate
    ) -> None:
        """Add the stages that remain when the stored version `entry` replaces training."""
        context, scoring = self._context, estimates.estimate_scoring(corpus, self._context.settings)
        reuse_reason = f"{entry.name} has these shards and settings, and is not current"
        if not self._is_current(entry):
            self._add_stage("eval", reuse_reason, scoring)
            self._add_report(reuse_reason, scoring)
            self._add_publish(entry.name)
        elif are_scores_stale(context, entry, self._suite):
            sections = entry.notes.eval, resolve_dataset_paths(context.settings.eval)
            changes = compare_settings(*(flatten_settings({"eval": s}) for s in sections))
            reason = format_changes(changes) or "an evaluation data set has changed"
            self._add_stage("eval", reason, scoring, settings=changes)
            self._add_report("the scores are computed again", scoring, conditional=True)
        elif is_report_stale(context, entry, prepared):
            self._add_report("it is missing, or its settings or counts have changed", scoring)

    def _add_report(self, reason: str, scoring: ResourceEstimate, **details: Any) -> None:
        resources = scoring._replace(disk_bytes=estimates.REPORT_BYTES)
        self._add_stage("report", reason, resources, **details)

    def _add_publish(self, subject: str) -> None:
        if self._context.publish:
            condition = "" if self._context.force else " if it passes the gate"
            self._add_stage("publish", f"{subject} becomes current{condition}")
        else:
            self.notes.append(f"{subject} would be kept as a candidate")

    def _add_stage(
        self, name: str, reason: str, resources: ResourceEstimate | None = None, **details: Any
    ) -> None:
        memory_bytes, disk_bytes = map(round, resources or (0, 0))
        stage = PlannedStage(
            name, reason, memory_bytes=memory_bytes, disk_bytes=disk_bytes, **details
        )
        self.stages.append(stage)

    def _is_current(self, entry: VersionEntry) -> bool:
        return self._current is not None and entry.name == self._current.name

    def _describe_upgrade(self, previous: dict[str, str]) -> str:
        """Name the changed versions among those that fingerprints cover."""
        versions = self._context.record.versions
        return ", ".join(
            f"{name} changed from {previous[name]} to {versions[name]}"
            for name in ("lexmill", "unicode", "kiwipiepy", "kiwipiepy_model")
            if name in previous and previous[name] != versions.get(name, previous[name])
        )


def _compare_prepare_settings(previous: PreparedCorpus, inputs: CorpusInputs) -> SettingChanges:
    sections = resolve_fixed_vocabulary(inputs.settings).settings.dump_sections(*PREPARE_SECTIONS)
    return compare_settings(*map(flatten_settings, (previous.manifest.settings, sections)))
