"""The text that `lexmill status` prints."""

from datetime import timedelta
from typing import Any

import lexmill
from lexmill.cli import output
from lexmill.cli.score_tables import print_scores
from lexmill.io.durations import format_duration


def print_fields(fields: dict[str, Any]) -> None:
    """Print one line for each of `fields` that has a value."""
    for name, value in fields.items():
        if value:
            print(f"{name:<12}{output.escape_controls(str(value))}")


def print_health(health: lexmill.Health) -> None:
    """Print the last run, the age of the model and the state of the input."""
    fields = {}
    if run := health.last_run:
        fields["last run"] = f"{run.outcome} (lexmill {run.command}, started {run.started})"
        fields["error"] = run.error or ""
    if health.model_age_seconds is not None:
        age = format_duration(timedelta(seconds=health.model_age_seconds))
        fields["model age"] = f"{age} (trained {health.model_created})"
    if health.input_changed is not None:
        fields["input"] = (
            f"changed: {health.input_changes}" if health.input_changed else "unchanged"
        )
    print_fields(fields)


def print_run_scores(status: lexmill.Status, publish: bool) -> None:
    """Print the scores of the version that a run produced: the candidate's, unless `publish`."""
    print_scores((None if publish else status.candidate_scores) or status.scores or {})


def print_status(status: lexmill.Status) -> None:
    """Print one line for each non-empty field of `status`, and one for each skipped record."""
    timings = [
        f"{stage} {seconds:.1f}" for stage, seconds in status.seconds.items() if seconds is not None
    ]
    fields = (_format_corpus_fields(status) if status.vocab else {}) | {
        "model": (status.model or "none yet") + ", from previous shards" * status.model_is_stale,
        "aligned to": status.aligned_to,
        "versions": " ".join(status.versions),
        "pinned": " ".join(status.pinned),
        "candidate": status.candidate,
        "withdrawn": " ".join(status.withdrawn),
        "checkpoint": status.checkpoint and f"at {status.checkpoint:.0%} of training",
        "report": status.report,
        "losses": " ".join(output.format_number(loss, ".4f") for loss in status.losses[-10:]),
        "seconds": ", ".join(timings),
    }
    print_fields(fields)
    for record in status.bad_records:
        print_fields({"skipped": "{file}, line {line}: {reason}".format(**record)})


def _format_corpus_fields(status: lexmill.Status) -> dict[str, Any]:
    joined = f", {status.joined_tokens:,} joined to the one before" if status.phrases else ""
    cleaning = [
        f"{count:,} {key.replace('_', ' ')}" for key, count in status.cleaning.items() if count
    ]
    return {
        "files": f"{status.files:,}, of which {status.empty_files:,} empty",
        "cleaning": ", ".join(cleaning),
        "documents": f"{status.documents:,}, besides {status.empty_records:,} empty"
        f" and {status.skipped_records:,} skipped records",
        "tokens": f"{status.tokens:,}: {status.vocabulary_tokens:,} in the vocabulary,"
        f" {status.skipped_tokens:,} too rare{joined}",
        "words": f"{status.words:,}",
        "phrases": status.phrases and f"{status.phrases:,}",
        "vocab": status.vocab,
        "shards": f"{len(status.shards):,} in {status.shards[0].rpartition('/')[0]}",
        "tfidf": f"{len(status.tfidf):,} in {status.tfidf[0].rpartition('/')[0]}",
        "search": status.model_is_stale and status.search_index,
    }
