"""Settings: one strict, frozen tree."""

from lexmill.config.fields import MAX_PARTS, MAX_WORDS
from lexmill.config.loading import ConfigPaths, Overrides, load_settings
from lexmill.config.overrides import parse_override
from lexmill.config.sections.corpus import CorpusSettings
from lexmill.config.sections.evaluation import EvalSettings
from lexmill.config.sections.tokenizer import PhrasesSettings, TokenizerSettings
from lexmill.config.sections.train import TrainSettings
from lexmill.config.sections.vocab import TfidfSettings, VocabSettings
from lexmill.config.settings import PREPARE_SECTIONS, SETTING_TYPES, Settings

__all__ = [
    "MAX_PARTS",
    "MAX_WORDS",
    "PREPARE_SECTIONS",
    "SETTING_TYPES",
    "ConfigPaths",
    "CorpusSettings",
    "EvalSettings",
    "Overrides",
    "PhrasesSettings",
    "Settings",
    "TfidfSettings",
    "TokenizerSettings",
    "TrainSettings",
    "VocabSettings",
    "load_settings",
    "parse_override",
]
