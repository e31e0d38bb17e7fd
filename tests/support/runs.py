"""Training again in a run directory, and reading its records."""

import json

import lexmill
from tests.support.topics import SMALL_SETTINGS

FAST_SETTINGS = SMALL_SETTINGS | {"train.epochs": 1, "report.max_words": 0}


def retrain_model(run_directory, seed, **settings):
    """Train with `seed`. In the keyword arguments, `__` stands for the dot of a setting's key."""
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return lexmill.train(run_directory, settings=SMALL_SETTINGS | {"train.seed": seed} | overrides)


def read_last_record(run_directory):
    return json.loads(max(run_directory.glob("records/*")).read_text())
