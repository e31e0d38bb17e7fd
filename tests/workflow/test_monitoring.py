import json
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

import lexmill
from tests.support.cli import run_cli


def read_samples(path):
    families = text_string_to_metric_families(path.read_text())
    return [sample for family in families for sample in family.samples]


def get_value(samples, name, **labels):
    (value,) = (s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
    return value


def read_summary(result):
    """Return the last log line, and check that it is the only summary event."""
    events = [json.loads(line) for line in result.stderr.splitlines()]
    assert [event for event in events if event.get("event") == "summary"] == events[-1:]
    assert events[-1]["exit_code"] == result.returncode
    return events[-1]


def test_metrics_hold_timings_counts_and_scores(topic_run_directory, tmp_path):
    directory = shutil.copytree(topic_run_directory, tmp_path / 'a "b"\\n\n한')
    pairs = tmp_path / 'pairs "1".tsv'
    pairs.write_text(
        "".join(f"t0w{i}\tt{i % 2}w14\t{9 - 8 * (i % 2) - i / 99}\n" for i in range(12))
    )
    status = lexmill.train(directory, settings={"eval.similarity": pairs})
    lexmill.write_metrics(directory, tmp_path / "lexmill.prom")
    samples = read_samples(tmp_path / "lexmill.prom")
    assert {sample.labels["directory"] for sample in samples} == {str(directory)}
    assert get_value(samples, "lexmill_healthy") == 1
    assert get_value(samples, "lexmill_corpus_tokens") == 3000 * 12
    assert get_value(samples, "lexmill_last_run_duration_seconds", stage="eval") > 0
    ((dataset, scores),) = status.scores["similarity"].items()
    assert '"' in dataset
    score = get_value(samples, "lexmill_model_score", dataset=dataset, metric="spearman")
    assert score == scores["spearman"]


def test_metrics_never_replace_other_data(run_directory, topic_corpus, tmp_path):
    for path in (topic_corpus, run_directory / "models/index.json", tmp_path, tmp_path / "a/b"):
        with pytest.raises(lexmill.InputError, match="metrics"):
            lexmill.write_metrics(run_directory, path)


def test_summary_event_and_metrics_follow_success_and_failure(
    topic_corpus, run_directory, tmp_path
):
    metrics = tmp_path / "lexmill.prom"
    options = ("--out", run_directory, "--metrics-file", metrics, "--log-format", "json")
    summary = read_summary(run_cli("run", topic_corpus, *options))
    assert (summary["outcome"], summary["level"], summary["model"]) == ("done", "info", "v000001")
    assert summary["counts"]["tokens"] == 3000 * 12
    assert get_value(read_samples(metrics), "lexmill_last_run_outcome", outcome="done") == 1

    summary = read_summary(run_cli("run", tmp_path / "unmounted", *options))
    assert (summary["outcome"], summary["level"], summary["exit_code"]) == ("failed", "error", 2)
    assert "no file matches" in summary["message"]
    samples = read_samples(metrics)
    assert get_value(samples, "lexmill_last_run_outcome", outcome="failed") == 1
    assert get_value(samples, "lexmill_healthy") == 0
    assert get_value(samples, "lexmill_model_info", version="v000001") == 1

    summary = read_summary(run_cli("run", topic_corpus, "--dim", "x", *options))
    assert (summary["outcome"], summary["exit_code"]) == ("failed", 2)
