"""A small model with a known analogy structure, and helpers that write and score datasets."""

import numpy as np

import lexmill
from lexmill.config import EvalSettings
from lexmill.eval.report import write_report
from lexmill.eval.suite import Suite
from lexmill.io.path import StoragePath
from lexmill.text.tokenizer import Tokenizer

RNG = np.random.default_rng(0)
# Word `r3c1` is row 3's vector plus column 1's, with enough noise that many answers are wrong.
WORDS = [f"r{row}c{column}" for row in range(40) for column in range(5)]
GRID = RNG.normal(size=(40, 1, 16)) + RNG.normal(size=(5, 16)) + RNG.normal(size=(40, 5, 16)) * 0.6
MODEL = lexmill.Model(WORDS, np.float32(GRID.reshape(200, 16)), tokenizer=Tokenizer())
NOISY_MODEL = lexmill.Model(
    WORDS[:190], np.float32(MODEL.vectors[:190] + RNG.normal(size=(190, 16)))
)
PAIRS = [tuple(map(str, RNG.choice(WORDS, 2, replace=False))) for _ in range(300)]


def write_rows(tmp_path, rows, name="set"):
    path = tmp_path / f"{name}.txt"
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def score_dataset(model, task_name, path, **settings):
    return Suite.read(EvalSettings(**{task_name: path}, **settings)).score(model)[task_name][
        path.stem
    ]


def write_grid_questions(tmp_path):
    lines = []
    for column in range(1, 5):
        lines.append([f": to-{column}"])
        rows = [(a, c) for a in range(0, 44, 5) for c in range(44) if a != c]
        lines += [[f"R{a}c0", f"r{a}c{column}", f"r{c}c0", f"r{c}c{column}"] for a, c in rows]
    return write_rows(tmp_path, lines, "questions")


def write_test_report(path, model, **overrides):
    arguments = {"title": "test", "prepared": None, "losses": [], "scores": None} | overrides
    write_report(StoragePath.parse_path(path), model, **arguments)
    return path
