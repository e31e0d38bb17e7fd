"""The cleaning job: reproducibility, its cache, its output directory, and its use in `prepare`."""

import json
import random
import zipfile

import duckdb
import pytest

import lexmill
from lexmill.pipelines import document_batches
from lexmill.pipelines.clean import documents as clean_stage
from lexmill.pipelines.clean import duplicates
from lexmill.pipelines.execution.local_cluster import start_cluster
from lexmill.pipelines.readers import records, splits
from tests.support.cleaning import generate_crawl, generate_text, read_documents, write_documents
from tests.support.cli import run_cli
from tests.support.corpora import read_prepared_corpus, reduce_size_limits
from tests.support.files import read_directory_files


@pytest.fixture
def crawl(tmp_path):
    pages = generate_crawl(random.Random(0))
    write_documents(tmp_path / "in" / "0.jsonl", pages)
    return pages


@pytest.fixture
def work_log(monkeypatch):
    """The names of the files that were parsed, and the texts that were hashed."""
    parsed, hashed = [], []
    read_chunks, compute_features = document_batches.read_chunks, clean_stage.compute_features

    def record_read(split, corpus):
        parsed.append(split.source.path.name)
        return read_chunks(split, corpus)

    def record_hash(texts, settings):
        hashed.extend(texts.to_pylist())
        return compute_features(texts, settings)

    monkeypatch.setattr(document_batches, "read_chunks", record_read)
    monkeypatch.setattr(clean_stage, "compute_features", record_hash)
    return parsed, hashed


def test_the_result_does_not_depend_on_files_order_or_threads(tmp_path, crawl, monkeypatch):
    expected = lexmill.clean(tmp_path / "in", tmp_path / "one", "web", {"run.threads": 1})
    assert (expected["kept_documents"], expected["repeated_lines"]) == (40, 120)
    reduce_size_limits(monkeypatch, chunk_bytes=1500)
    monkeypatch.setattr(duplicates, "PARTITION_ROWS", 200)
    pages = random.Random(1).sample(list(crawl.items()), len(crawl))
    for index in range(7):
        write_documents(tmp_path / "split" / f"{index}.jsonl", dict(pages[index::7]))
    assert (
        lexmill.clean(tmp_path / "split", tmp_path / "many", "web", {"run.threads": 3}) == expected
    )
    assert read_documents(tmp_path / "many") == read_documents(tmp_path / "one")


@pytest.mark.cluster
def test_a_dask_cluster_gives_the_local_result(tmp_path, crawl, monkeypatch):
    monkeypatch.setattr(splits, "SPLIT_BYTES", 20_000)
    expected = lexmill.clean(tmp_path / "in", tmp_path / "local")
    with start_cluster() as cluster:
        settings = {"run.runner": "dask", "run.scheduler": cluster.scheduler_address}
        assert lexmill.clean(tmp_path / "in", tmp_path / "dask", "web", settings) == expected
    assert read_documents(tmp_path / "dask") == read_documents(tmp_path / "local")


def test_the_members_of_an_archive_share_a_block_and_keep_their_names(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for name, text in {"1.txt": "one\ntwo", "2.txt": "two\nthree"}.items():
            archive.writestr(name, text)
    lexmill.clean(path, tmp_path / "out", settings={"clean.deduplicate": True})
    expected = {"1.txt:1": "one", "1.txt:2": "two", "2.txt:2": "three"}
    assert read_documents(tmp_path / "out") == {f"{path}/{k}": v for k, v in expected.items()}
    assert len(list(tmp_path.glob("out/*/*/*.block"))) == 1


def test_only_new_files_and_documents_that_lose_other_lines_are_hashed(tmp_path, crawl, work_log):
    rng, (parsed, hashed) = random.Random(1), work_log
    old, new = ({f"{name}{i}": f"{generate_text(rng)}\nAdvert" for i in range(6)} for name in "ab")
    write_documents(tmp_path / "in" / "1.jsonl", old)
    lexmill.clean(tmp_path / "in", tmp_path / "out")
    parsed.clear(), hashed.clear()
    lexmill.clean(tmp_path / "in", tmp_path / "out")
    assert (parsed, hashed) == ([], [])
    write_documents(tmp_path / "in" / "2.jsonl", new)
    counts = lexmill.clean(tmp_path / "in", tmp_path / "out")
    assert parsed == ["2.jsonl"]
    edited = [text.removesuffix("\nAdvert") for text in (old | new).values()]
    assert sorted(hashed) == sorted([*new.values(), *edited])
    assert counts == lexmill.clean(tmp_path / "in", tmp_path / "uncached")
    assert read_documents(tmp_path / "out") == read_documents(tmp_path / "uncached")

    (tmp_path / "in" / "2.jsonl").unlink()
    lexmill.clean(tmp_path / "in", tmp_path / "out")
    kept = read_documents(tmp_path / "out")
    assert {name: text for name, text in kept.items() if name not in crawl} == old


@pytest.mark.parametrize("suffix", ["index", "block", "features", "documents"])
def test_a_corrupt_cache_file_is_rebuilt(tmp_path, crawl, suffix):
    lexmill.clean(tmp_path / "in", tmp_path / "out")
    expected = read_documents(tmp_path / "out")
    (path,) = (tmp_path / "out").rglob(f"*.{suffix}")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    lexmill.clean(tmp_path / "in", tmp_path / "out")
    assert read_documents(tmp_path / "out") == expected


def test_long_lines_stay_whole_and_ids_count_lines_across_splits(tmp_path, monkeypatch):
    reduce_size_limits(monkeypatch)
    rng, path = random.Random(0), tmp_path / "a.txt"
    lines = [generate_text(rng, rng.choice([10, 200]), 1) for _ in range(20)]
    path.write_text("\n".join(lines))
    lexmill.clean(path, tmp_path / "out")
    expected = [(f"{path}:{number}", line) for number, line in enumerate(lines, 1)]
    assert list(read_documents(tmp_path / "out").items()) == expected
    monkeypatch.setattr(records, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(lexmill.InputError, match=r"a\.txt.*over the limit"):
        lexmill.clean(path, tmp_path / "limited")


def test_a_whole_file_keeps_its_paragraphs_as_lines(tmp_path):
    (path := tmp_path / "a.txt").write_text("one two\nthree\n\nfour\n")
    lexmill.clean(
        path, tmp_path / "out", settings={"corpus.document": "file", "clean.min_words": 1}
    )
    assert read_documents(tmp_path / "out") == {str(path): "one two three\n\nfour"}


def test_prepare_equals_prepare_of_the_cleaned_output(tmp_path, crawl):
    with (tmp_path / "in" / "0.jsonl").open("a") as file:
        file.write("{broken\n")
    (tmp_path / "in" / "empty.jsonl").touch()
    with pytest.raises(lexmill.InputError, match=r"0\.jsonl, line 61"):
        lexmill.prepare(tmp_path / "in", tmp_path / "run", "web")
    settings = {"vocab.min_count": 1, "corpus.max_bad_records": 1}
    status = lexmill.prepare(tmp_path / "in", tmp_path / "run", "web", settings)
    assert status.cleaning == lexmill.clean(tmp_path / "in", tmp_path / "out", "web", settings)
    assert (status.files, status.empty_files, status.documents, status.skipped_records) == (
        2,
        1,
        40,
        1,
    )
    assert status.bad_records[0]["line"] == 61
    plain = lexmill.prepare(tmp_path / "out", tmp_path / "plain", settings=settings)
    assert read_prepared_corpus(status) == read_prepared_corpus(plain)
    assert plain.cleaning == {}
    lexmill.prepare(tmp_path / "out", tmp_path / "run", "fast", settings)
    assert not (tmp_path / "run" / "cache" / "clean").exists()


def test_status_and_the_report_show_the_counts(tmp_path, crawl):
    settings = {"vocab.min_count": 1, "train.epochs": 1, "train.dim": 16}
    status = lexmill.run(tmp_path / "in", tmp_path / "run", "web", settings)
    assert "10 exact duplicates, 10 near duplicates" in run_cli("status", tmp_path / "run").stdout
    with open(status.report) as report:
        assert "dropped as near duplicates</th><td>10<" in report.read()


def test_the_command_writes_a_directory_that_duckdb_reads(tmp_path, crawl):
    counts = json.loads(
        run_cli("clean", tmp_path / "in", "--out", tmp_path / "out", "--json").stdout
    )
    table = duckdb.read_parquet(f"{tmp_path}/out/**/*.parquet")
    assert (table.columns, len(table)) == (["id", "text"], 40)
    assert json.loads((tmp_path / "out" / "_SUCCESS").read_text())["counts"] == counts


def test_a_refused_run_leaves_existing_files_unchanged(tmp_path, crawl):
    with pytest.raises(lexmill.InputError, match=r"already contains 0\.jsonl"):
        lexmill.clean(tmp_path / "in", tmp_path / "in")
    assert list(read_directory_files(tmp_path / "in").values()) == [
        (tmp_path / "in/0.jsonl").read_bytes()
    ]
    lexmill.clean(tmp_path / "in", tmp_path / "out")
    expected = read_documents(tmp_path / "out")
    with pytest.raises(lexmill.InputError, match="is in the output directory"):
        lexmill.clean(tmp_path / "out", tmp_path / "out")
    with pytest.raises(lexmill.InputError, match=r"no document is left.*60 too short"):
        lexmill.clean(tmp_path / "in", tmp_path / "out", "web", {"clean.min_words": 1000})
    assert read_documents(tmp_path / "out") == expected
