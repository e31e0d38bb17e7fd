"""The gate on evaluation metrics, its baselines, and `gate.command`."""

import logging
import sys

import pytest

import lexmill
from lexmill.storage.version_entry import BestScore
from lexmill.workflow.metrics import Metric, MetricChange, update_best_scores
from tests.support.decline import generate_mislabelled_lines, write_topic_ratings
from tests.support.runs import FAST_SETTINGS, read_last_record


@pytest.fixture
def run_night(tmp_path):
    """Return a function that runs with a number of mislabelled words, each costing about 0.02."""
    base = FAST_SETTINGS | {
        "train.epochs": 3,
        "publish.keep": 2,
        "eval.similarity": write_topic_ratings(tmp_path / "ratings.tsv"),
        "gate.metrics": "similarity.spearman",
        "gate.max_drop": 0.1,
    }

    def run_with_mislabelled_words(count, settings=(), **options):
        lines = generate_mislabelled_lines(0, count)
        return lexmill.run(lines, tmp_path / "out", settings=base | dict(settings), **options)

    return run_with_mislabelled_words


@pytest.fixture
def declined_run(run_night, tmp_path):
    """A run directory within `gate.max_drop` of its best version, which has been pruned."""
    assert [run_night(count) for count in (0, 2, 4)][-1].versions == ["v000003", "v000002"]
    return tmp_path / "out"


def test_a_slow_decline_is_rejected_after_the_best_version_is_pruned(declined_run, run_night):
    with pytest.raises(lexmill.GateError, match="since the best version, v000001"):
        run_night(8)
    assert run_night(8, {"gate.baseline": "current"}).versions[0] == "v000004"


def test_accept_and_force_each_set_a_new_baseline(declined_run, run_night):
    assert lexmill.accept(declined_run).endswith("v000003")
    run_night(8)
    with pytest.raises(lexmill.GateError, match="since the best version, v000003"):
        run_night(11)
    run_night(11, force=True)
    assert "since the best version" in read_last_record(declined_run)["forced"][0]
    assert run_night(13).versions[0] == "v000006"


def test_a_rollback_undoes_a_forced_baseline(declined_run, run_night):
    run_night(11, force=True)
    lexmill.rollback(declined_run)
    with pytest.raises(lexmill.GateError, match="since the best version, v000001"):
        run_night(8)


def test_the_decline_outlasts_an_edit_of_the_data_set(declined_run, run_night, tmp_path):
    ratings = tmp_path / "ratings.tsv"
    ratings.write_text(ratings.read_text() + "\nt0w2\tt1w3\t0")
    assert run_night(4).versions[0] == "v000003"
    with pytest.raises(lexmill.GateError, match="since the best version, v000001"):
        run_night(8)


def test_a_pinned_version_can_be_the_baseline(run_night, tmp_path):
    run_night(0)
    with pytest.raises(lexmill.InputError, match="lexmill pin"):
        run_night(4, {"gate.baseline": "v000001"})
    lexmill.pin(tmp_path / "out", "v000001")
    run_night(4, {"gate.baseline": "v000001"})
    with pytest.raises(lexmill.GateError, match=r"spearman:ratings and v000001 0\.8"):
        run_night(8)


def test_a_minimum_applies_to_any_metric_on_the_first_night(run_night):
    with pytest.raises(lexmill.GateError, match=r"spearman_all:ratings, short of gate\.min_scores"):
        run_night(20, {"gate.min_scores": "similarity.spearman_all:ratings=0.8"})
    minimums = ["similarity=0.8", "similarity.coverage=1"]
    assert run_night(0, {"gate.min_scores": minimums}).versions == ["v000001"]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [([], "answered no question"), (["similarity.spearman_in_context"], "has no score for")],
)
def test_a_drop_without_a_score_is_rejected_on_the_first_night(run_night, metrics, message):
    with pytest.raises(lexmill.GateError, match=f"{message}.*max_drop cannot be evaluated"):
        run_night(0, {"gate.metrics": metrics})


def test_a_task_that_does_not_apply_to_the_model_is_rejected(tmp_path):
    (edges := tmp_path / "edges.csv").write_text("child,parent\ncat,animal\ndog,animal")
    with pytest.raises(lexmill.GateError, match=r"no data set of analogies\.coverage applies"):
        lexmill.taxonomy(
            edges, tmp_path / "out", settings={"gate.min_scores": "analogies.coverage=0"}
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gate.metrics": "simlex"}, "choose from analogies, similarity"),
        ({"gate.metrics": "similarity.pearson"}, r"choose from similarity\.spearman"),
        ({"gate.metrics": "similarity:simlex"}, r"data sets of eval\.similarity are ratings"),
        ({"gate.metrics": "entailment"}, r"name a data set in eval\.entailment"),
        ({"gate.max_drop": None}, r"set gate\.max_drop too"),
        ({"gate.min_scores": "similarity"}, "METRIC=VALUE"),
        ({"gate.min_scores": "similarity=60"}, "from -1 to 1"),
        ({"gate.baseline": "last"}, "choose from best, current"),
        ({"gate.command": "python check.py"}, "items of a list"),
    ],
    ids=str,
)
def test_an_invalid_gate_is_refused_before_any_work(run_night, tmp_path, settings, message):
    with pytest.raises(lexmill.InputError, match=message):
        run_night(0, settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("score", "before", "after", "expected"),
    [
        (0.4, 0.5, 0.5, BestScore("v000001", 0.75, 0.25)),  # more, and harder, items are answered
        (0.4, 0.5, 0.375, BestScore("v000001", 0.75, 0.375)),
        (0.4, 0.5, 0.75, BestScore("v000003", 0.4)),
        (0.75, 0.5, 0.625, BestScore("v000003", 0.75)),
    ],
)
def test_the_drop_sums_paired_changes_until_the_best_is_regained(score, before, after, expected):
    metric = Metric("analogies", "accuracy", "en")
    best = update_best_scores(
        "v000003",
        {"analogies": {"en": {"accuracy": score}}},
        {metric: MetricChange(before, after, 0.5)},
        "v000002",
        {str(metric): BestScore("v000001", 0.75, 0.25)},
        is_same_suite=True,
    )
    assert best == {str(metric): expected}


def train_with_command(run_directory, code, *arguments, **settings):
    command = [sys.executable, "-c", f"import os, sys, time; {code}", *arguments]
    settings = FAST_SETTINGS | {"gate.command": command} | settings
    return lexmill.train(run_directory, settings=settings)


def test_the_command_gets_its_arguments_unexpanded_and_then_the_version(run_directory, caplog):
    caplog.set_level(logging.INFO)
    code = "print(sys.argv[1:], 'manifest.json' in os.listdir(sys.argv[-1]))"
    status = train_with_command(run_directory, code, "$HOME; a b")
    assert f"gate.command: {['$HOME; a b', status.model]} True" in caplog.messages
    assert status.versions[0] == "v000002"


@pytest.mark.parametrize(
    ("code", "timeout", "message"),
    [
        ("sys.exit(7)", 60, "exited with code 7"),
        ("os.kill(os.getpid(), 9)", 60, "killed by signal 9"),
        ("time.sleep(60)", 0.1, r"longer than gate\.command_timeout"),
        ("open(sys.argv[1] + '/vectors.npy', 'w')", 60, "vectors.npy"),
    ],
)
def test_a_failing_command_rejects_the_version(run_directory, code, timeout, message):
    with pytest.raises(lexmill.LexmillError, match=message):
        train_with_command(run_directory, code, **{"gate.command_timeout": timeout})
    assert lexmill.status(run_directory).versions == ["v000001"]
    assert [path.name for path in run_directory.glob("models/v*")] == ["v000001"]
