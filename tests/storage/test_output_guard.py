"""An export never overwrites its inputs, a model's files or a model's corpus."""

import json
import os
import shutil
from pathlib import Path

import pytest

import lexmill
from tests.support.topics import SMALL_SETTINGS


@pytest.fixture(scope="module")
def run_with_corpus(tmp_path_factory, topic_corpus):
    """The run names its corpus by a path relative to a working directory that is then left."""
    root = tmp_path_factory.mktemp("guarded")
    (root / "texts").mkdir()
    shutil.copy(topic_corpus, root / "texts/corpus.txt")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        lexmill.run(
            "texts", "out", settings=SMALL_SETTINGS | {"train.epochs": 1, "report.max_words": 0}
        )
    return root / "out", root / "texts/corpus.txt"


def create_alias(target, directory, alias_kind):
    """Return another path that refers to the file `target`."""
    alias = directory / "alias"
    if alias_kind == "parent link":
        alias.symlink_to(target.parent)
        return alias / target.name
    {"symlink": alias.symlink_to, "hard link": alias.hardlink_to}[alias_kind](target)
    return alias


@pytest.mark.parametrize("alias_kind", [None, "symlink", "hard link", "parent link"])
def test_an_export_refuses_its_input_and_corpus(run_with_corpus, vector_file, tmp_path, alias_kind):
    run_directory, corpus = run_with_corpus
    version = lexmill.status(run_directory).model
    cases = [
        (vector_file, vector_file),
        (lexmill.load(vector_file), vector_file),
        (run_directory, corpus),
        (version, corpus),
        (lexmill.load(run_directory), corpus),
    ]
    for index, (model, protected) in enumerate(cases):
        (directory := tmp_path / str(index)).mkdir()
        output = create_alias(protected, directory, alias_kind) if alias_kind else protected
        expected = protected.read_bytes()
        with pytest.raises(lexmill.InputError, match=r"command's input|corpus file"):
            lexmill.export(model, output, "glove")
        assert protected.read_bytes() == expected


@pytest.mark.parametrize("alias_kind", [None, "symlink", "parent link"])
@pytest.mark.parametrize("is_copy", [False, True])
def test_an_export_refuses_the_files_of_any_model(
    run_with_corpus, vector_file, tmp_path, alias_kind, is_copy
):
    version = Path(lexmill.status(run_with_corpus[0]).model)
    if is_copy:
        version = shutil.copytree(version, tmp_path / "copy")
    protected = version / "outputs.npy"
    output = create_alias(protected, tmp_path, alias_kind) if alias_kind else protected
    with pytest.raises(lexmill.InputError, match="own files"):
        lexmill.export(vector_file, output, "npy")
    assert len(lexmill.load(version)) > 2


def test_a_moved_corpus_and_one_without_an_absolute_path_are_guarded(run_with_corpus, tmp_path):
    run_directory = shutil.copytree(run_with_corpus[0], tmp_path / "out")
    corpus = shutil.copytree(run_with_corpus[1].parent, tmp_path / "texts") / "corpus.txt"
    (record_file,) = (run_directory / "records").iterdir()
    size = corpus.stat().st_size
    for recorded in (
        {"name": "old/corpus.txt", "path": f"{tmp_path}/old/corpus.txt", "size": size},
        {"name": "../texts/corpus.txt", "size": size - 1},
    ):
        record_file.write_text(json.dumps({"inputs": [recorded]}))
        with pytest.raises(lexmill.InputError, match="corpus file"):
            lexmill.export(run_directory, corpus, "glove")


def test_every_file_of_a_format_is_guarded(vector_file, tmp_path):
    source = vector_file.rename(tmp_path / "vectors.tsv")
    with pytest.raises(lexmill.InputError, match="command's input"):
        lexmill.export(source, tmp_path, "projector")
    (words := tmp_path / "a.words.json").write_text("[]")
    with pytest.raises(lexmill.InputError, match="command's input"):
        lexmill.export(source, tmp_path / "a.npy", "npy", inputs=[words])
    assert sorted(os.listdir(tmp_path)) == ["a.words.json", "vectors.tsv"]


def test_a_previous_export_can_be_replaced(run_with_corpus):
    run_directory, corpus = run_with_corpus
    for output in (run_directory / "vectors.txt", run_directory.parent / corpus.name):
        output.write_text("previous")
        lexmill.export(run_directory, output, "word2vec")
        assert len(lexmill.load(output)) == len(lexmill.load(run_directory))
