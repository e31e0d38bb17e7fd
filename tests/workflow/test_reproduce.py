"""Build records, and rebuilding a version from them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xxhash

import lexmill
from lexmill.io.path import StoragePath
from lexmill.storage import content_hashes
from lexmill.storage.build_records import ModelBuild
from lexmill.storage.file_discovery import find_sources
from lexmill.storage.manifest import read_versioned_json, write_versioned_json
from tests.support.files import read_directory_files
from tests.support.runs import FAST_SETTINGS, read_last_record
from tests.support.topics import generate_topic_lines


def write_corpus(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(generate_topic_lines(seed)[:400]))
    return path


def run_model(corpus, output_directory, **settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return Path(lexmill.run(corpus, output_directory, settings=FAST_SETTINGS | overrides).model)


def read_json(path):
    return json.loads(path.read_text())


def assert_reproduces(version, output_directory, **arguments):
    result = lexmill.reproduce(version.parents[1], version.name, out=output_directory, **arguments)
    assert (result.is_identical, result.differences) == (True, [])
    assert read_directory_files(result.model) == read_directory_files(version)


@pytest.fixture
def corpus(tmp_path):
    for seed, name in enumerate(["a.txt", "b.txt"]):
        write_corpus(tmp_path / "corpus" / name, seed)
    return tmp_path / "corpus"


def test_aligned_version_is_rebuilt_after_its_baseline_is_pruned(corpus, tmp_path):
    settings = {"publish__align": True, "publish__keep": 2, "phrases__passes": 1}
    unaligned = run_model(corpus, tmp_path / "unaligned", **settings)
    baseline = run_model(corpus / "a.txt", tmp_path / "run", **settings)
    version = run_model(corpus, tmp_path / "run", **settings)
    assert read_last_record(tmp_path / "run")["aligned_to"] == baseline.name
    recorded_fingerprint = read_last_record(tmp_path / "run")["fingerprints"]["model"]
    run_model(corpus / "b.txt", tmp_path / "run", **settings)
    assert not baseline.exists()
    records = sorted(path.name for path in (tmp_path / "run/builds/models").iterdir())
    assert records == ["v000002.json", "v000003.json"]
    assert not np.array_equal(lexmill.load(version).vectors, lexmill.load(unaligned).vectors)
    fingerprints = [read_json(v / "manifest.json")["fingerprint"] for v in (version, unaligned)]
    assert fingerprints[0] != fingerprints[1]
    assert recorded_fingerprint == fingerprints[0]

    write_corpus(corpus / "later.txt", 9)
    before = read_directory_files(tmp_path / "run")
    assert_reproduces(version, tmp_path / "rebuild", threads=1)
    assert_reproduces(version, tmp_path / "rebuild")
    assert read_directory_files(tmp_path / "run") == before


def test_record_has_content_hashes_and_no_credentials(tmp_path):
    clean = write_corpus(tmp_path / "a.txt", 0)
    mirrored = write_corpus(tmp_path / "https:/ann:s3cret@example.com/b.txt", 1)
    version = run_model([clean, mirrored], tmp_path / "run", run__options=["--job_name=s3cret"])
    record = read_json(tmp_path / "run/builds/models/v000001.json")
    expected = [xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in (clean, mirrored)]
    assert [file["xxh3_128"] for file in record["data"]["inputs"]] == expected
    assert record["environment"]["versions"]["numpy"] == np.__version__
    assert record["environment"]["cpu_features"]
    assert record["settings"]["train"]["epochs"] == 1
    assert not any("s3cret" in path.read_text() for path in tmp_path.glob("run/builds/*/*"))
    assert_reproduces(version, tmp_path / "rebuild", corpus=mirrored)


def test_changed_and_missing_inputs_are_named_and_moved_ones_are_found(corpus, tmp_path):
    version = run_model(corpus, tmp_path / "run")
    archive = shutil.copytree(corpus, tmp_path / "archive")
    status = (corpus / "a.txt").stat()
    (corpus / "a.txt").write_bytes((corpus / "a.txt").read_bytes()[::-1])
    os.utime(corpus / "a.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    (corpus / "b.txt").unlink()
    result = lexmill.reproduce(tmp_path / "run", out=tmp_path / "rebuild")
    assert (result.is_identical, result.model) == (False, None)
    assert result.differences[0].startswith(f"the input {corpus}/a.txt has other contents")
    assert result.differences[1:] == [f"the input {corpus}/b.txt is missing"]
    assert_reproduces(version, tmp_path / "rebuild", corpus=archive)


def test_different_bytes_are_reported_with_the_library_that_differs(corpus, tmp_path, monkeypatch):
    run_model(corpus, tmp_path / "run", train__whiten=0.2)
    path = StoragePath(str(tmp_path / "run/builds/models/v000001.json"))
    build = read_versioned_json(path, ModelBuild)
    build.environment.versions["numpy"] = "1.0"
    build.environment.cpu_features.append("AVX1024")
    write_versioned_json(path, build)
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: eigh(matrix + 1e-3))
    result = lexmill.reproduce(tmp_path / "run", out=tmp_path / "rebuild")
    assert not result.is_identical
    assert result.differences == [
        "vectors.npy differs",
        "outputs.npy differs",
        f"numpy was 1.0, and is {np.__version__}",
        "this CPU lacks the features AVX1024",
    ]


def test_continued_version_needs_its_initial_model(corpus, tmp_path):
    settings = {"train__init_from": tmp_path / "run", "publish__keep": 2}
    run_model(corpus / "a.txt", tmp_path / "run", **settings)
    version = run_model(corpus / "b.txt", tmp_path / "run", **settings)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    run_model(corpus, tmp_path / "run", **settings)
    assert_reproduces(copy / "models" / version.name, tmp_path / "rebuild")
    with pytest.raises(lexmill.InputError, match=r"continued the model .*v000001 .* been deleted"):
        lexmill.reproduce(tmp_path / "run", version.name, out=tmp_path / "rebuild")


def test_model_bytes_do_not_depend_on_where_the_inputs_are(corpus, tmp_path):
    base = run_model(corpus / "a.txt", tmp_path / "base")
    lexmill.export(base, tmp_path / "initial.vec", "word2vec")
    version = run_model(corpus, tmp_path / "run", train__init_from=tmp_path / "initial.vec")
    copied_vectors = shutil.copy(tmp_path / "initial.vec", tmp_path / "copy.vec")
    copied_corpus = shutil.copytree(corpus, tmp_path / "copy", copy_function=shutil.copy)
    other = run_model(copied_corpus, tmp_path / "other", train__init_from=copied_vectors)
    assert read_directory_files(other) == read_directory_files(version)
    assert_reproduces(version, tmp_path / "rebuild")


def test_fixed_vocabulary_is_rebuilt_without_its_file(corpus, tmp_path):
    words = sorted(set((corpus / "a.txt").read_text().split()))
    (tmp_path / "words.txt").write_text("\n".join(["unseen", *words[1:]]))
    version = run_model(corpus, tmp_path / "run", vocab__file=tmp_path / "words.txt")
    (tmp_path / "words.txt").unlink()
    assert_reproduces(version, tmp_path / "rebuild")


def test_taxonomy_is_rebuilt(tmp_path):
    edges = tmp_path / "edges.csv"
    edges.write_text("child,parent\n" + "".join(f"n{i},n{i // 3}\n" for i in range(1, 20)))
    version = Path(lexmill.taxonomy(edges, tmp_path / "run").model)
    assert_reproduces(version, tmp_path / "rebuild")


def test_versions_that_cannot_be_rebuilt_are_refused_with_the_reason(corpus, tmp_path):
    run_model(generate_topic_lines(0)[:400], tmp_path / "run")
    released = Path(__file__).parents[1] / "data/format-1"
    for directory, version, message in [
        (tmp_path / "run", None, "given in memory"),
        (tmp_path / "run", "v000009", "retains no version v000009; --version can name v000001"),
        (next(released.glob("**/models")).parent, None, r"lexmill 0\.1\.0"),
    ]:
        with pytest.raises(lexmill.InputError, match=message):
            lexmill.reproduce(directory, version, out=tmp_path / "rebuild")
    assert not (tmp_path / "rebuild").exists()
    run_model(corpus, tmp_path / "files")
    lexmill.prepare(corpus, tmp_path / "shards")
    for occupied in ("run", "files", "shards"):
        with pytest.raises(lexmill.InputError, match="holds versions of its own"):
            lexmill.reproduce(tmp_path / "files", out=tmp_path / occupied)


def test_unchanged_files_are_not_hashed_again(corpus, tmp_path, monkeypatch):
    lexmill.prepare(corpus, tmp_path / "run")
    hashed_names, hash_content = [], content_hashes._hash_content

    def record_call(source, cancelled):
        hashed_names.append(source.path.name)
        return hash_content(source, cancelled)

    monkeypatch.setattr(content_hashes, "_hash_content", record_call)
    write_corpus(corpus / "c.txt", 2)
    lexmill.prepare(corpus, tmp_path / "run")
    assert hashed_names == ["c.txt"]


@pytest.mark.parametrize("size", [0, 1, 1 << 20, (2 << 20) + 1])
def test_content_hash_covers_every_byte(tmp_path, size):
    (tmp_path / "a.txt").write_bytes(data := np.random.default_rng(0).bytes(size))
    (file,) = content_hashes.hash_sources(find_sources([tmp_path / "a.txt"]))
    assert file.xxh3_128 == xxhash.xxh3_128_hexdigest(data)


def test_rollback_stands_when_inputs_are_touched_after_an_upgrade(corpus, tmp_path, monkeypatch):
    good = run_model(corpus / "a.txt", tmp_path / "run")
    run_model(corpus, tmp_path / "run")
    lexmill.rollback(tmp_path / "run")
    os.utime(corpus / "b.txt", (1, 1))
    monkeypatch.setattr("lexmill.workflow.records.__version__", "9.0")
    monkeypatch.setattr("lexmill.workflow.corpus_task.compute_shards_digest", lambda _: "other")
    assert run_model(corpus, tmp_path / "run") == good
    write_corpus(corpus / "b.txt", 5)
    assert run_model(corpus, tmp_path / "run") != good
