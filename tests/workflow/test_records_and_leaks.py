"""Records of failed runs, redaction of secrets and input text, and errors as Python objects."""

import json
import os
import pickle
import socket
from pathlib import Path

import pytest

import lexmill
from lexmill.storage.run_directory import RunDirectory
from tests.support.cli import run_cli
from tests.support.files import read_directory_files
from tests.support.runs import FAST_SETTINGS, read_last_record
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run absent -o RUN", "absent"),
        ("prepare absent -o RUN", "absent"),
        ("train RUN --dim 0", "train.dim"),
        ("train RUN --config absent.toml", "absent.toml"),
        ("train RUN --analogies absent.txt", "absent.txt"),
    ],
)
def test_a_run_that_fails_before_it_starts_leaves_a_record(run_directory, arguments, message):
    assert run_cli(*(run_directory if a == "RUN" else a for a in arguments.split())).returncode == 2
    record = read_last_record(run_directory)
    assert (record["outcome"], message in record["error"]) == ("failed", True)


@pytest.fixture
def own_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("key", ["train.init_from", "eval.analogies", "run.scheduler", "train.dim"])
@pytest.mark.parametrize(
    "url", ["https://me:SECRET@{}/v", "https://SECRET@{}/v", "https://{}/v?sig=SECRET"]
)
def test_url_credentials_reach_no_error_log_or_file(run_directory, own_address, caplog, key, url):
    caplog.set_level("INFO")
    with pytest.raises(lexmill.InputError) as raised:
        lexmill.train(run_directory, settings={key: url.format(own_address)})
    assert "SECRET" not in f"{raised.value} {caplog.text}"
    assert [
        name for name, data in read_directory_files(run_directory).items() if b"SECRET" in data
    ] == []


def test_usage_errors_show_no_credentials_or_controls(run_directory, own_address):
    result = run_cli("status", run_directory, f"https://me:SECRET@{own_address}/v", "a\u202eb\x1b")
    assert (result.returncode, "SECRET" in result.stderr) == (2, False)
    assert "a\\u202eb\\x1b" in result.stderr


def test_the_report_gives_only_the_location_of_a_bad_record(tmp_path):
    rows = [json.dumps({"text": text}) for text in generate_topic_lines(0, 50)]
    rows += ['{"password": "SECRET", "text": "cut', '{"text": {"SECRET": 1}}']
    (corpus := tmp_path / "corpus.jsonl").write_text("\n".join(rows))
    status = lexmill.run(
        corpus, tmp_path / "out", settings=FAST_SETTINGS | {"corpus.max_bad_records": 2}
    )
    page = Path(status.report).read_text()
    assert ("corpus.jsonl, line 52" in page, "SECRET" in page) == (True, False)


@pytest.mark.parametrize(
    ("name", "content", "location"),
    [
        ("corpus.jsonl", '{"SECRET": "a b"}', "corpus.jsonl has no field "),
        ("corpus.csv", "SECRET,other\nfirst line,second line\n", "corpus.csv has no field "),
        ("corpus.txt", "SECRET", "vocab.min_count = 5"),
        ("edges.csv", "child,parent\na,b\nb,c\nSECRET,it's,extra\n", "edges.csv, line 4: "),
    ],
)
def test_a_record_locates_bad_input_without_quoting_it(tmp_path, name, content, location):
    (file := tmp_path / name).write_text(content)
    with RunDirectory.from_path(directory := tmp_path / "out").acquire_lock():
        pass  # a directory that was never locked gets no record of a setup failure
    command = lexmill.taxonomy if name == "edges.csv" else lexmill.run
    with pytest.raises(lexmill.InputError, match=r"(?i)secret"):
        command(file, directory)
    error = read_last_record(directory)["error"]
    assert (location in error, "secret" in error.lower()) == (True, False)


def test_a_record_keeps_the_value_of_an_invalid_setting(run_directory):
    with pytest.raises(lexmill.InputError):
        lexmill.train(run_directory, settings={"train.dim": "many"})
    assert "train.dim = 'many'" in read_last_record(run_directory)["error"]


def test_control_characters_are_escaped_in_text_and_in_json(tmp_path):
    name = "a\u202eb\u2066c\x9bd\u061ce\U000e0041"
    rows = [
        {"id": name, "text": "violin"},
        *({"text": text} for text in generate_topic_lines(0, 9)),
    ]
    (corpus := tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, rows)))
    lexmill.prepare(corpus, out := tmp_path / "out", settings=SMALL_SETTINGS)
    for arguments in (["search", out, "violin"], ["keywords", out, name]):
        text, as_json = run_cli(*arguments).stdout, run_cli(*arguments, "--json").stdout
        assert r"a\u202eb\u2066c\x9bd\u061ce\U000e0041" in text
        assert (as_json.isascii(), json.loads(as_json)[0]["document"]) == (True, name)


def test_zero_width_joiners_are_not_escaped():
    from lexmill.cli.output import escape_controls

    assert escape_controls(word := "می\u200cروم 👩\u200d💻") == word


@pytest.mark.parametrize(
    "arguments",
    [
        "align a.vec b.vec --out a.vec",
        "align a.vec b.vec --out b.vec",
        "align a.vec b.vec --pairs pairs.txt --out pairs.txt",
        "export a.vec a.vec --format glove --debias lists.csv",
        "export a.vec lists.csv --format glove --debias lists.csv",
    ],
)
def test_no_command_overwrites_its_input(topic_run_directory, tmp_path, arguments):
    (directory := tmp_path / "files").mkdir()
    for name in ("a.vec", "b.vec"):
        lexmill.export(model := lexmill.load(topic_run_directory), directory / name, "word2vec")
    (directory / "pairs.txt").write_text("".join(f"{w} {w}\n" for w in model.index_to_key))
    (directory / "lists.csv").write_text("a,b,x\nt0w0,t1w0,t2w0\nt0w1,t1w1,t2w1\n")
    before, result = read_directory_files(directory), run_cli(*arguments.split(), cwd=directory)
    assert (result.returncode, read_directory_files(directory)) == (2, before)
    assert "this command's input" in result.stderr


def test_results_can_be_pickled(topic_run_directory):
    for result in (lexmill.status(topic_run_directory), lexmill.verify(topic_run_directory)):
        assert pickle.loads(pickle.dumps(result)) == result
    tfidf = lexmill.load_tfidf(topic_run_directory)
    for _ in range(3):  # the second search caches the matrix
        hits = pickle.loads(pickle.dumps(tfidf)).search("t0w0")
        assert pickle.loads(pickle.dumps(hits)) == tfidf.search("t0w0")


@pytest.mark.parametrize("name", ["status", "verify", "rollback", "report", "load_tfidf", "train"])
def test_an_operating_system_error_is_a_lexmill_error(tmp_path, name):
    too_long = tmp_path / ("x" * (os.pathconf(tmp_path, "PC_NAME_MAX") + 1))
    with pytest.raises(lexmill.LexmillError):
        getattr(lexmill, name)(too_long)
