"""A month of a nightly job over a moving window, with the failures that such a job meets."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

import lexmill
from lexmill.cli.app import app
from tests.support.decline import generate_mislabelled_lines, write_topic_ratings
from tests.support.files import read_directory_files
from tests.support.runs import FAST_SETTINGS

WINDOW_DAYS, MAX_DROP = 3, 0.15
PINNED_NIGHT, MISSING_DAY, UNMOUNTED_NIGHT, KILLED_NIGHT, ROLLBACK_NIGHT = 4, 6, 10, 13, 16
DECLINING_DAYS = range(18, 25)
"""Each of these days has three more mislabelled words than the day before."""

KILLED_RUN = """
import ast, os, signal, sys
import lexmill

def kill_at_half(progress):
    if progress.tokens > progress.total / 2:
        os.kill(os.getpid(), signal.SIGKILL)

lexmill.run(*sys.argv[1:3], settings=ast.literal_eval(sys.argv[3]), on_progress=kill_at_half)
"""


def format_day(day):
    return str(date(2025, 1, 1) + timedelta(day))


def write_day(feed, day):
    mislabelled_count = 3 * (day - DECLINING_DAYS.start + 1) if day in DECLINING_DAYS else 0
    (directory := feed / f"dt={format_day(day)}").mkdir(parents=True)
    lines = generate_mislabelled_lines(day + WINDOW_DAYS, mislabelled_count, lines_per_topic=6)
    (directory / "part.txt").write_text("\n".join(lines))


def build_settings(night, ratings):
    return FAST_SETTINGS | {
        "corpus.since": format_day(night - WINDOW_DAYS + 1),
        "corpus.until": format_day(night),
        "train.epochs": 3,
        "publish.align": True,
        "publish.keep": 2,
        "eval.similarity": str(ratings),
        "gate.metrics": "similarity.spearman",
        "gate.max_drop": MAX_DROP,
    }


def passes_check(out):
    """Return whether `lexmill status --check` succeeds."""
    result = CliRunner().invoke(app, ["status", str(out), "--check", "--max-age", "36h"])
    assert result.exception is None or type(result.exception) is lexmill.LexmillError
    return result.exit_code == 0


def measure_spearman(model, ratings):
    """Score `model` independently of the gate. The ratings are 0 or 1, so they need no ranking."""
    rows = [line.split() for line in ratings.read_text().splitlines()]
    cosines = [model.similarity(first, second) for first, second, _ in rows]
    return np.corrcoef(np.argsort(cosines).argsort(), [int(row[2]) for row in rows])[0, 1]


@contextmanager
def read_in_loop(out, ratings):
    """Load and search `out` in a thread; yield the score of each model read, by its hash."""
    scores, is_finished = {}, threading.Event()

    def read_until_finished():
        while not is_finished.wait(0.1):
            model = lexmill.load(out)
            if (key := hash(model.vectors.tobytes())) not in scores:
                scores[key] = measure_spearman(model, ratings)
            assert lexmill.load_tfidf(out).search("t1w1")

    with ThreadPoolExecutor(1) as executor:
        reader = executor.submit(read_until_finished)
        try:
            yield scores
        finally:
            is_finished.set()
        reader.result()


def run_night(night, feed, out, settings):
    """Run the job once, with the failure that `night` has; return the expected outcome."""
    if night == UNMOUNTED_NIGHT:
        mounted = feed.rename(feed.with_name("mounted"))
        feed.mkdir()  # the empty mount point
        with pytest.raises(lexmill.InputError):
            lexmill.run(feed, out, settings=settings)
        mounted.replace(feed)
        return "failed"
    if night == KILLED_NIGHT:
        command = [sys.executable, "-c", KILLED_RUN, feed, out, repr(settings)]
        assert subprocess.run(command, timeout=300).returncode == -signal.SIGKILL
        return "killed"
    try:
        lexmill.run(feed, out, settings=settings)
    except lexmill.GateError:
        return "rejected"
    return "done"


def test_thirty_nights(tmp_path):
    feed, out, ratings = tmp_path / "feed", tmp_path / "out", tmp_path / "ratings.tsv"
    write_topic_ratings(ratings)
    for day in range(2 - WINDOW_DAYS, 2):
        write_day(feed, day)
    assert not passes_check(out)
    lexmill.run(feed, out, settings=build_settings(1, ratings))
    assert passes_check(out)

    errors, scores = {}, {}
    with read_in_loop(out, ratings) as reader_scores:
        for night in range(2, 31):
            if night != MISSING_DAY:
                write_day(feed, night)
            settings, previous = build_settings(night, ratings), lexmill.status(out).model
            outcome = run_night(night, feed, out, settings)
            status, last_run = lexmill.status(out), lexmill.check_health(out).last_run
            assert (night, last_run.outcome) == (night, outcome)
            assert passes_check(out) == (status.model != previous) == (outcome == "done")
            if outcome == "done":
                assert status.files == WINDOW_DAYS - (0 <= night - MISSING_DAY < WINDOW_DAYS)
                scores[night] = status.scores["similarity"]["ratings"]["spearman"]
            else:
                errors[night] = last_run.error
            if night == PINNED_NIGHT:
                pinned = status.versions[0]
                pinned_files = read_directory_files(lexmill.pin(out, pinned))
            if night == ROLLBACK_NIGHT:
                assert lexmill.rollback(out) == previous
                assert lexmill.run(feed, out, settings=settings).model == previous
                assert passes_check(out)

    # The decline is stopped although no night is `MAX_DROP` below the one before, and the job
    # recovers by itself once the window holds clean days again.
    rejected = sorted(set(errors) - {UNMOUNTED_NIGHT, KILLED_NIGHT})
    assert rejected == list(range(rejected[0], rejected[-1] + 1))
    assert DECLINING_DAYS.start + 2 <= rejected[0] < DECLINING_DAYS.stop
    assert rejected[-1] < DECLINING_DAYS.stop + WINDOW_DAYS - 1
    assert "since the best version" in errors[rejected[0]]
    assert MAX_DROP / 2 < max(scores.values()) - min(scores.values()) <= MAX_DROP
    assert len(reader_scores) > len(scores) / 2
    assert min(reader_scores.values()) >= max(scores.values()) - MAX_DROP

    assert lexmill.status(out).versions[2:] == [pinned]
    assert not lexmill.verify(out).faults
    result = lexmill.reproduce(out, version=pinned, out=tmp_path / "rebuilt")
    assert result.is_identical
    assert read_directory_files(result.model) == pinned_files
