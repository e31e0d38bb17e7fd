"""Directories as Hugging Face, Databricks and Delta Lake write them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexmill.errors import InputError
from lexmill.storage.file_discovery import find_sources


def list_names(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return [source.name.removeprefix(f"{root}/") for source in find_sources([root])]


@pytest.mark.parametrize(
    ("data", "metadata"),
    [
        (["data/train.parquet"], ["README.md", "LICENSE", "reviews.py", "dataset_infos.json"]),
        (["a/data.arrow"], ["dataset_dict.json", "a/state.json", "a/dataset_info.json"]),
        (["datasets--a/snapshots/1/a.csv"], ["datasets--a/refs/main", "datasets--a/blobs/f0"]),
        (["README.md", "a.jsonl", "notes.md"], []),
        (["city.json", "state.json"], []),
        (["a.py", "b.py", "c.json"], []),
        (["README.md"], []),
    ],
)
def test_metadata_is_skipped_only_among_tables(tmp_path, data, metadata):
    assert list_names(tmp_path, dict.fromkeys(data + metadata, "words")) == data


def test_parts_that_databricks_removed_or_did_not_commit_are_skipped(tmp_path):
    parts = [f"part-00000-tid-{index}-a.csv" for index in (1, 2, 3)]
    markers = {
        "_committed_1": json.dumps({"added": parts[:1], "removed": []}),
        "_committed_2": json.dumps({"added": parts[1:2], "removed": parts[:1]}),
        "_started_2": "",
        "_started_3": "",
    }
    assert list_names(tmp_path, dict.fromkeys(parts, "text") | markers) == parts[1:2]


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_delta_table_gives_the_files_of_its_latest_version(tmp_path, has_checkpoint):
    parts = [f"day=a b/part-0000{index}.parquet" for index in range(4)]
    added = [{"add": {"path": part.replace(" ", "%20")}} for part in parts]
    commits = [added[:2], [{"commitInfo": {}}, {"remove": added[0]["add"]}, added[2]]]
    files = dict.fromkeys(parts, "") | {
        f"_delta_log/{version:020}.json": "\n".join(map(json.dumps, actions))
        for version, actions in list(enumerate(commits))[has_checkpoint:]
    }
    if has_checkpoint:
        (tmp_path / "_delta_log").mkdir()
        checkpoint = pa.Table.from_pylist([*added[:2], {"add": None}])
        pq.write_table(checkpoint, tmp_path / f"_delta_log/{0:020}.checkpoint.parquet")
    assert list_names(tmp_path, files) == parts[1:3]
    deletion = json.dumps({"add": added[1]["add"] | {"deletionVector": {"cardinality": 1}}})
    with pytest.raises(InputError, match="deletion vectors"):
        list_names(tmp_path, {f"_delta_log/{2:020}.json": deletion})
