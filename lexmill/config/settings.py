"""The tree of settings: one field for each section."""

from typing import Any, get_args, get_origin

from pydantic import Field

from lexmill.config.fields import Section
from lexmill.config.sections.boxes import BoxSettings, TaxonomySettings
from lexmill.config.sections.clean import CleanSettings
from lexmill.config.sections.corpus import CorpusSettings
from lexmill.config.sections.evaluation import EvalSettings, ReportSettings
from lexmill.config.sections.file_selection import FileSelectionSettings
from lexmill.config.sections.gaussians import GaussianSettings, MixtureSettings
from lexmill.config.sections.publish import CheckpointSettings, GateSettings, PublishSettings
from lexmill.config.sections.run import RunSettings
from lexmill.config.sections.tokenizer import PhrasesSettings, TokenizerSettings
from lexmill.config.sections.train import TrainSettings
from lexmill.config.sections.vocab import TfidfSettings, VocabSettings


class Settings(Section):
    """Every setting. A model kind adds one `ModelSection` field, named as in `train.model`."""

    corpus: CorpusSettings = Field(default_factory=CorpusSettings)
    clean: CleanSettings = Field(default_factory=CleanSettings)
    tokenizer: TokenizerSettings = Field(default_factory=TokenizerSettings)
    phrases: PhrasesSettings = Field(default_factory=PhrasesSettings)
    vocab: VocabSettings = Field(default_factory=VocabSettings)
    tfidf: TfidfSettings = Field(default_factory=TfidfSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    gaussian: GaussianSettings = Field(default_factory=GaussianSettings)
    mixture: MixtureSettings = Field(default_factory=MixtureSettings)
    box: BoxSettings = Field(default_factory=BoxSettings)
    taxonomy: TaxonomySettings = Field(default_factory=TaxonomySettings)
    checkpoint: CheckpointSettings = Field(default_factory=CheckpointSettings)
    eval: EvalSettings = Field(default_factory=EvalSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    publish: PublishSettings = Field(default_factory=PublishSettings)
    run: RunSettings = Field(default_factory=RunSettings)

    def dump_sections(self, *names: str) -> dict[str, dict[str, Any]]:
        """Return the sections in `names` as JSON-compatible dicts, for manifests and hashes."""
        selection_keys = {"corpus": set(FileSelectionSettings.model_fields)}
        return self.model_dump(mode="json", include=set(names), exclude=selection_keys)


PREPARE_SECTIONS = ("corpus", "clean", "tokenizer", "phrases", "vocab", "tfidf")
"""The sections that determine the prepared corpus."""
SECTION_TYPES: dict[str, Any] = {
    name: field.annotation for name, field in Settings.model_fields.items()
}
SETTING_TYPES: dict[str, Any] = {
    f"{name}.{key}": field.annotation
    for name, section in SECTION_TYPES.items()
    for key, field in section.model_fields.items()
}
"""The type annotation of each setting, by dotted key."""


def accepts_type(annotation: Any, expected: type) -> bool:
    """Return whether `expected` occurs anywhere in the type `annotation`."""
    return (get_origin(annotation) or annotation) is expected or any(
        accepts_type(argument, expected) for argument in get_args(annotation)
    )
