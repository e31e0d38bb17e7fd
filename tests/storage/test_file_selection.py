import json
from datetime import UTC, date, datetime, timedelta

import pytest

import lexmill
from lexmill.config import load_settings, parse_override
from lexmill.storage.path_dates import find_path_date
from lexmill.workflow.corpus_input import PatternCorpus
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


def create_files(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("\n".join(generate_topic_lines(seed, 200)))


def select_names(patterns, file_list=None, **options):
    settings = load_settings(None, {"corpus": options})
    return [s.name for s in PatternCorpus(patterns, file_list).select_files(settings).sources]


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        "/logs/2027-01-05.txt",
        "/logs/2027/01/05/part-00001.txt",
        "/logs/2027/1/5/a.txt",
        "/logs/news_20270105.jsonl.gz",
        "/logs/CC-MAIN-20270105235959-00001.wet",
        "/logs/2027-01-05T23:00:00Z.txt",
        "s3://bucket/dt=2027-01-05/written-20270106.parquet",
        "/logs/dt=20270105/hour=03/a.txt",
        "/logs/year=2027/month=01/day=05/a.txt",
        "/backup-2020-02-02/logs/2027_01_05.txt",
        "/logs/2027-01-05/part-0-20200202-aaaa-4bbb-8ccc-0123456789ab.parquet",
        "/logs/2027-01-05/20271399.txt",
    ],
)
def test_path_date_forms(path):
    assert find_path_date(path) == date(2027, 1, 5)


@pytest.mark.parametrize("name", ["a.txt", "2027-02-30.txt", "120270105.txt", "2027/01/a.txt"])
def test_path_without_date(name):
    assert find_path_date(f"/logs/{name}") is None


def test_window_is_inclusive_and_allows_a_missing_day(tmp_path):
    create_files(tmp_path, *(f"logs/2027-01-0{day}/a.txt" for day in (1, 2, 4, 5)), "logs/_SUCCESS")
    expected = ["logs/2027-01-02/a.txt", "logs/2027-01-04/a.txt"]
    window = {"since": date(2027, 1, 2), "until": 20270104}
    assert select_names(["logs"], **window) == expected
    assert select_names([f"logs/2027-01-0{day}" for day in range(1, 6)], **window) == expected
    with pytest.raises(lexmill.InputError, match="unmounted: no file matches"):
        select_names(["logs", "unmounted"], **window)
    with pytest.raises(lexmill.InputError, match="2027-01-03: no file matches"):
        select_names(["logs/2027-01-03"])
    with pytest.raises(lexmill.InputError, match=r"dated 2027-01-01 to 2027-01-05, are outside"):
        select_names(["logs"], since="2027-02-01")


def test_relative_window_counts_back_from_today(tmp_path):
    today = datetime.now(UTC).date()
    names = [f"logs/{today - timedelta(age):%Y%m%d}.txt" for age in (31, 30, 1, 0)]
    create_files(tmp_path, *names)
    assert select_names(["logs"], since="30d", until="1d") == names[1:3]
    with pytest.raises(lexmill.InputError, match=r"is after corpus\.until"):
        select_names(["logs"], since="1d", until="30d")


def test_undated_file_is_an_error_unless_excluded(tmp_path):
    create_files(tmp_path, "logs/2027-01-05.txt", "logs/notes.txt")
    with pytest.raises(lexmill.InputError, match=r"logs/notes\.txt has no date"):
        select_names(["logs"], until="2027-01-05")
    assert select_names(["logs"], until="2027-01-05", exclude="notes.*") == ["logs/2027-01-05.txt"]


@pytest.mark.parametrize("value", ["yesterday", "30", "2027-02-30", "-3d"])
def test_invalid_date_bound(value):
    with pytest.raises(lexmill.InputError, match=r"corpus\.since = .*should be a date"):
        load_settings(None, dict([parse_override(f"corpus.since={value}")]))


@pytest.mark.parametrize(
    "exclude",
    ["*.log", "drafts", "drafts/", "drafts/*", "**/drafts/**", "*/drafts/*", "data/raw/en/drafts"],
)
@pytest.mark.parametrize("patterns", [["data/raw"], ["data/*/en"], ["data/raw/**/*.*"]])
def test_exclude_globs(tmp_path, patterns, exclude):
    create_files(tmp_path, "data/raw/en/drafts/b.log", "data/raw/en/no-drafts.txt")
    assert select_names(patterns, exclude=[exclude]) == ["data/raw/en/no-drafts.txt"]


def test_exclude_ignores_ancestors_of_the_corpus(tmp_path):
    create_files(tmp_path, "tmp/corpus/a.txt", "tmp/corpus/tmp/b.txt")
    assert select_names(["tmp/corpus"], exclude=["**/tmp/**"]) == ["tmp/corpus/a.txt"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_file_list(tmp_path, encoding):
    create_files(tmp_path, "a 1.txt", "b.txt", "c.txt", "d/é.txt")
    (tmp_path / "list").write_bytes("a 1.txt \r\n\r\nd/é.txt\r\n".encode(encoding))
    assert select_names(["c.txt"], "list") == ["a 1.txt", "c.txt", "d/é.txt"]
    (tmp_path / "list").write_text("\n")
    with pytest.raises(lexmill.InputError, match="file list is empty"):
        select_names([], "list")


def test_moving_window_keeps_the_cache_and_the_shards(tmp_path, monkeypatch):
    create_files(tmp_path, *(f"logs/2027-01-0{day}.txt" for day in (2, 3, 4)))
    first = lexmill.prepare("logs", "run", settings=SMALL_SETTINGS | {"corpus.since": "2027-01-01"})
    same_files = SMALL_SETTINGS | {"corpus.since": "2027-01-02"}
    assert lexmill.prepare("logs", "run", settings=same_files).vocab == first.vocab

    def reject_read(*_):
        raise AssertionError("a cached file was read again")

    monkeypatch.setattr("lexmill.pipelines.tokenization.transform.read_chunks", reject_read)
    moved = SMALL_SETTINGS | {"corpus.since": "2027/01/03"}
    assert lexmill.prepare("logs", "run", settings=moved).files == 2
    selection = json.loads(max((tmp_path / "run/records").iterdir()).read_text())["selection"]
    assert (selection["first_date"], selection["last_date"]) == ("2027-01-03", None)
    assert lexmill.train("run", settings=SMALL_SETTINGS | {"corpus.since": "1d"}).model
