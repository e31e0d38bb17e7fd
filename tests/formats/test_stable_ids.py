import json
import re
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lexmill
from lexmill.formats import Format
from tests.support.cli import run_cli
from tests.support.runs import FAST_SETTINGS


def create_model(words, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(len(words), 4))
    return lexmill.Model(words, vectors, counts=np.arange(len(words), 0, -1))


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("file_format", get_args(Format))
def test_a_series_of_exports_never_changes_an_id(tmp_path, file_format, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"export{suffix}"
    vocabulary = ["#", ",", '"', "word", "1", "학교", *(f"w{index}" for index in range(30))]
    expected = ["<pad>", "<unk>"]
    for seed in range(4):
        model = create_model(rng.permutation(vocabulary)[:15].tolist(), seed)
        lexmill.export(model, path, file_format, ids=path, padding=True, unknown=True)
        expected += [word for word in model if word not in expected]
        assert lexmill.load_ids(path) == {word: index for index, word in enumerate(expected)}


@pytest.mark.parametrize("unknown", [False, True])
def test_rows_hold_current_vectors_and_a_removed_word_is_unknown(tmp_path, unknown):
    first, second = create_model(["a", "b", "c"]), create_model(["d", "c", "a"], seed=1)
    lexmill.export(first, tmp_path / "old", "word2vec-binary", padding=True)
    lexmill.export(second, tmp_path / "new", "parquet", ids=tmp_path / "old", unknown=unknown)
    fallback = second.vectors.mean(0) * unknown
    expected = {"<pad>": np.zeros(4), "a": second["a"], "b": fallback, "c": second["c"]}
    expected |= {"<unk>": fallback} if unknown else {}
    expected["d"] = second["d"]
    table = pq.read_table(tmp_path / "new").to_pydict()
    assert table["word"] == list(expected)
    assert table["id"] == list(range(len(expected)))
    assert table["count"] == [0, 1, 0, 2, *[0] * unknown, 3]
    np.testing.assert_allclose(table["vector"], list(expected.values()), atol=1e-6)


def test_a_trained_unknown_token_keeps_its_vector(tmp_path):
    model = create_model(["a", "<unk>"])
    lexmill.export(model, tmp_path / "m.npy", "npy", unknown=True)
    np.testing.assert_array_equal(np.load(tmp_path / "m.npy"), model[["<unk>", "a"]])


@pytest.mark.parametrize("file_format", ["word2vec", "fasttext"])
def test_a_removed_word_gets_its_subword_vector(run_directory, tmp_path, file_format):
    lexmill.train(
        run_directory, settings=FAST_SETTINGS | {"train.subwords": True, "train.buckets": 999}
    )
    model = lexmill.load(run_directory)
    lexmill.export(model, tmp_path / "m", file_format, ids={"t3w99": 0}, padding=True)
    expected = [model["t3w99"], np.zeros(20), *model.vectors]
    np.testing.assert_allclose(lexmill.load(tmp_path / "m").vectors, expected, atol=1e-5)


def test_a_listed_word_is_looked_up_as_a_query_is(topic_run_directory, tmp_path):
    model = lexmill.load(topic_run_directory)
    lexmill.export(model, tmp_path / "m.npy", "npy", ids={"T3W1": 0})
    np.testing.assert_array_equal(np.load(tmp_path / "m.npy")[0], model["t3w1"])


def test_npy_ids_are_kept_if_the_matrix_was_deleted(tmp_path):
    path = tmp_path / "m.npy"
    for words in (["a", "b"], ["c", "b"]):
        lexmill.export(create_model(words), path, "npy", ids=path)
        path.unlink()
    assert json.loads((tmp_path / "m.words.json").read_text()) == ["a", "b", "c"]


def test_a_missing_earlier_export_is_an_error_unless_it_is_the_output(tmp_path):
    with pytest.raises(lexmill.InputError, match="typo does not exist"):
        lexmill.export(create_model(["a"]), tmp_path / "new", "glove", ids=tmp_path / "typo")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "text",
    [
        "the\n#\n,\n7\n",
        '\ufeffword\r\nthe\r\n\r\n#\r\n","\r\n7\r\n',
        "# a comment\nthe\n#\n,\n7",
        'sep=,\nword\nthe\n""\n#\n,\n7',
        "Top words\n2027\n\nWord\nthe\n#\n,\n7",
        "the 90\n# 50\n, 50\n7 2\n",
        "7\t3\nthe\t0\n#\t1\n,\t2\n",
        "Vocabulary of May\n\nID;Token\n1;#\n0;the\n3;7\n2;,\n;\n",
        ',word,count\n0,the,9\n1,#,5\n2,",",3\n3,7,1\n',
    ],
)
def test_word_lists_in_common_layouts_give_the_same_ids(tmp_path, text):
    (path := tmp_path / "words.txt").write_bytes(text.encode())
    assert lexmill.load_ids(path) == {"the": 0, "#": 1, ",": 2, "7": 3}


def test_json_and_parquet_are_ordered_by_their_ids(tmp_path):
    (tmp_path / "ids.json").write_text('{"b": 1, "a": 0}')
    pq.write_table(pa.table({"ID": [1, 0], "token": ["b", "a"]}), tmp_path / "ids.parquet")
    for name in ("ids.json", "ids.parquet"):
        assert list(lexmill.load_ids(tmp_path / name).items()) == [("a", 0), ("b", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\na\n", "'a' has two ids, 0 and 2"),
        ("word,id\na,0\nb,2\n", "no word has the id 1"),
        ("a 1\nb 2\nc 3\n", "no word has the id 0"),
        ("word,id\na,0\nb,x\n", "line 3.*integer id"),
        ("a 100\nb 205\n", "no word has the id 0"),
        ("My word list\na\nb\n", "line 1.*title"),
        ("\n", "no words"),
    ],
)
def test_an_ambiguous_word_list_is_refused(tmp_path, text, message):
    (path := tmp_path / "words.txt").write_text(text)
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.load_ids(path)


def test_the_version_is_in_the_model_and_in_a_parquet_export(run_directory, tmp_path, vector_file):
    lexmill.train(run_directory, settings=FAST_SETTINGS)
    assert lexmill.load(run_directory).version == "v000002"
    assert lexmill.load(run_directory / "models/v000001").version == "v000001"
    assert lexmill.load(vector_file).version is None
    path = tmp_path / "m.parquet"
    result = run_cli("export", run_directory, path, "-f", "parquet", "--ids", path, "--padding")
    assert result.returncode == 0, result.stderr
    assert pq.read_schema(path).metadata[b"lexmill.model_version"] == b"v000002"
    assert lexmill.load_ids(path)["<pad>"] == 0


def test_the_documented_example_feeds_an_embedding_layer(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/handoff.md").read_text()
    monkeypatch.chdir(tmp_path)
    lexmill.run(["the cat sat on a mat"] * 20, "out/texts", settings=FAST_SETTINGS)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], variables := {})
    model = variables["model"]
    expected = [model[["the", "cat", "sat"]], [model["a"], model.vectors.mean(0), np.zeros(20)]]
    np.testing.assert_allclose(variables["embedded"], expected, atol=1e-6)
    assert json.loads(Path("embedding.words.json").read_text())[:2] == ["<pad>", "<unk>"]
