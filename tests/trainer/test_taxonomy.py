"""Taxonomies: reading edge lists, training, resuming and querying."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.sparse.csgraph import shortest_path

import lexmill
from lexmill.config.sections.boxes import TaxonomySettings
from lexmill.io.edge_list import read_edges
from lexmill.io.path import StoragePath
from lexmill.trainer.data import taxonomy_closure
from lexmill.trainer.data.taxonomy_closure import compute_transitive_closure
from tests.support.cli import run_cli
from tests.support.files import read_directory_files

CHILDREN = {
    "living thing": ["animal", "plant"],
    "animal": ["mammal", "bird", "pet"],
    "mammal": ["cat", "dog", "blue whale"],
    "pet": ["cat", "dog", "parrot"],
    "bird": ["parrot", "barn owl"],
    "cat": ["Siamese cat"],
    "dog": ["beagle"],
    "plant": ["tree", "flower"],
    "tree": ["oak", "소나무"],
    "flower": ["rose"],
}
EDGES = [(child, parent) for parent, children in CHILDREN.items() for child in children]


def format_edges(template="{0},{1}", edges=EDGES):
    return "".join(template.format(*edge, n) + "\n" for n, edge in enumerate(edges))


def compute_reachability(node_count, edges):
    """Return a (count, count) mask: whether node i is node j or has a path to it."""
    graph = np.zeros((node_count, node_count))
    graph[tuple(np.transpose(edges))] = 1
    return np.isfinite(shortest_path(graph))


def compute_probabilities(model, names):
    a, b = np.meshgrid(*[[model.get_index(name) for name in names]] * 2, indexing="ij")
    return np.exp(model.entailments(a, b))


def read_edge_set(tmp_path, text, lowercase=True, **settings):
    (tmp_path / "edges.csv").write_text(text)
    table = read_edges(
        StoragePath.parse_path(tmp_path / "edges.csv"), TaxonomySettings(**settings), lowercase
    )
    pairs = zip(*table, strict=True)
    return {(name, table.names[parent]) for name, parents in pairs for parent in parents}


def train_taxonomy(tmp_path, text, **settings):
    (tmp_path / "edges.csv").write_text(text)
    return lexmill.taxonomy(tmp_path / "edges.csv", tmp_path / "out", settings=settings)


@pytest.fixture(scope="module")
def animals_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("animals")
    train_taxonomy(directory, format_edges())
    return directory / "out"


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_defaults_reconstruct_a_small_table(tmp_path, seed):
    model = lexmill.load(train_taxonomy(tmp_path, format_edges(), **{"taxonomy.seed": seed}).model)
    expected = compute_reachability(
        len(model), [[model.get_index(name) for name in edge] for edge in EDGES]
    )
    actual = compute_probabilities(model, model.index_to_key)
    assert actual[expected].min() > 0.9
    assert actual[~expected].max() < 0.2
    assert model.counts.tolist() == expected.sum(0).tolist()
    assert model.index_to_key[model.log_volumes.argmax()] == "living thing"


def test_a_large_random_table_is_reconstructed(tmp_path):
    rng, node_count = np.random.default_rng(0), 600
    edges = [
        (n, rng.integers(n)) for n in [*range(1, node_count), *rng.integers(1, node_count, 30)]
    ]
    model = lexmill.load(train_taxonomy(tmp_path, format_edges("n{0},n{1}", edges)).model)
    expected = compute_reachability(node_count, edges)
    actual = compute_probabilities(model, [f"n{n}" for n in range(node_count)]) > 0.8
    assert actual[expected].mean() > 0.98
    assert expected[actual].mean() > 0.98


def test_queries_list_the_nearest_first(animals_directory):
    model = lexmill.load(animals_directory)

    def list_likely_names(ranking):
        return [name for name, probability in ranking if probability > 0.5]

    assert list_likely_names(model.ancestors(" Barn  OWL")) == ["bird", "animal", "living thing"]
    descendants = list_likely_names(model.descendants("plant"))
    assert set(descendants) == {"tree", "flower", "oak", "소나무", "rose"}
    assert descendants.index("tree") < descendants.index("oak")
    assert list_likely_names(model.select(["bird", "pet"])) == ["parrot"]
    assert list_likely_names(model.select("mammal", without="pet")) == ["blue whale"]
    with pytest.raises(lexmill.UnknownWordError, match="did you mean 'blue whale'"):
        model.ancestors("blue wale")


def test_the_commands_work_on_a_taxonomy(animals_directory, tmp_path):
    (tmp_path / "t.tsv").write_text("Unter\tOber\n" + format_edges("{0}\t{1}"))
    output_directory, model = tmp_path / "out", lexmill.load(animals_directory)
    assert not run_cli(
        "taxonomy", tmp_path / "t.tsv", "--out", output_directory, "--child", "unter"
    ).returncode
    for query in ("ancestors", "descendants"):
        actual = json.loads(run_cli(query, output_directory, "cat", "--json").stdout)["cat"]
        assert [(r["word"], r["score"]) for r in actual] == getattr(model, query)("cat")
    assert model.most_similar("Siamese cat", topn=1)[0][0] == "cat"
    lexmill.export(output_directory, tmp_path / "x.parquet", "parquet")
    assert pq.read_table(tmp_path / "x.parquet")["word"].to_pylist() == model.index_to_key
    (tmp_path / "is.tsv").write_text("blue whale\tanimal\t1\noak\tplant\t1\noak\tbird\t0\n")
    scores = lexmill.evaluate(output_directory, settings={"eval.entailment": tmp_path / "is.tsv"})
    assert (scores["entailment"]["is"]["answered"], scores["entailment"]["is"]["best_f1"]) == (3, 1)


def test_a_taxonomy_is_not_scored_on_the_built_in_analogies(animals_directory):
    with pytest.raises(lexmill.InputError, match=r"name one in eval\.entailment"):
        lexmill.evaluate(animals_directory)
    with pytest.raises(lexmill.InputError, match="the gate scores analogies"):
        lexmill.taxonomy("unread.csv", animals_directory, settings={"gate.max_drop": 0.01})
    assert '<section id="scores">' not in Path(lexmill.status(animals_directory).report).read_text()


def test_only_changed_edges_or_settings_cause_retraining(tmp_path, animals_directory):
    first = train_taxonomy(tmp_path, format_edges(edges=EDGES[::-1] + EDGES[:3]))
    assert read_directory_files(first.model) == read_directory_files(
        lexmill.status(animals_directory).model
    )
    assert train_taxonomy(tmp_path, format_edges("{0}\t{1}")).model == first.model
    with pytest.raises(lexmill.InputError, match="own ancestor") as error:
        train_taxonomy(tmp_path, format_edges() + "mammal,beagle\n")
    assert "'beagle' -> 'dog'" in str(error.value)
    with pytest.raises(lexmill.GateError, match=r"taxonomy\.learning_rate"):
        train_taxonomy(tmp_path, format_edges(), **{"taxonomy.learning_rate": 1e-6})
    assert lexmill.status(tmp_path / "out").model == first.model
    assert "tulip" in lexmill.load(
        train_taxonomy(tmp_path, format_edges() + "tulip,flower\n").model
    )


def test_an_interrupted_run_resumes_to_the_same_bytes(tmp_path, animals_directory):
    (tmp_path / "edges.csv").write_text(format_edges())
    paths, reports = (tmp_path / "edges.csv", tmp_path / "out"), []

    def interrupt_in_epoch_21(progress):
        if progress.epoch == 21:
            raise RuntimeError("interrupted")

    with pytest.raises(RuntimeError, match="interrupted"):
        lexmill.taxonomy(
            *paths, settings={"checkpoint.seconds": 0}, on_progress=interrupt_in_epoch_21
        )
    status = lexmill.taxonomy(
        *paths, settings={"checkpoint.seconds": 99}, on_progress=reports.append
    )
    assert [progress.epoch for progress in reports] == list(range(21, 51))
    assert read_directory_files(status.model) == read_directory_files(
        lexmill.status(animals_directory).model
    )
    assert status.checkpoint is None


def test_a_corpus_directory_is_refused_as_the_output(run_directory, animals_directory):
    with pytest.raises(lexmill.InputError, match="its own --out"):
        lexmill.taxonomy(Path(animals_directory).parent / "edges.csv", run_directory)


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(taxonomy_closure, "MAX_PAIRS", 1000)
    with pytest.raises(lexmill.InputError, match="over 1,000 pairs"):
        compute_transitive_closure([str(n) for n in range(50)], [[], *([n] for n in range(49))])


@pytest.mark.parametrize(
    "text",
    [
        "Child;Parent\r\n" + format_edges(' {0} ;"{1}"\r'),
        "Our animals,,\n,,\nparent,child,note\n" + format_edges("{1},{0},x") + "\n,,\n",
        "Our animals\n\n# from the zoo, 2024\n" + format_edges("{0}|{1}"),
        ",hyponym,hypernym\n" + format_edges("{2},{0},{1}"),
        "id,name,parent\n0,living thing,NULL\n" + format_edges("{2},{0},{1}"),
        "#child\tparent\n" + format_edges("{0}\t{1}") + "#child\tparent\nliving thing\n",
        format_edges("IsA\t{0}\t{1}\t1"),
        "living thing,\n" + format_edges() + "living thing,living thing\nCAT,Mammal\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_edges(tmp_path, text):
    assert read_edge_set(tmp_path, text) == set(EDGES)


def test_names_stay_as_they_are(tmp_path):
    edges = {("mother", "parent"), ("parent", "kin"), ("#1, a hit", "kin"), ("none", "kin")}
    assert read_edge_set(tmp_path, format_edges('"{0}",{1}', sorted(edges))) == edges
    assert read_edge_set(tmp_path, "mother parent\nparent kin") == {
        ("mother", "parent"),
        ("parent", "kin"),
    }
    assert read_edge_set(tmp_path, format_edges() + "mother,parent\n") == {
        *EDGES,
        ("mother", "parent"),
    }
    assert len(read_edge_set(tmp_path, "cat,mammal\nmother,parent\noak,tree\n")) == 3
    cased = {("Turkey", "country"), ("turkey", "bird")}
    assert read_edge_set(tmp_path, format_edges(edges=cased), lowercase=False) == cased


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("child,parent\n", "no edge"),
        (format_edges() + "pine, Scots,tree\n", "line 21.*in quotes"),
        (format_edges() + "tulip;flower\n", "line 21.*a child and its parent"),
        (format_edges() + ",flower\n", "line 21.*a child and its parent"),
        ("source,target\n" + format_edges(), "line 1.*If it is a header"),
        (format_edges("{2},{0},{1}"), "to choose two columns"),
        (format_edges("{1},{0}"), "parents may be in the first column"),
        ("a,b,parent\n1,2,3\n", "set taxonomy.child"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(lexmill.InputError, match=message):
        read_edge_set(tmp_path, text)
