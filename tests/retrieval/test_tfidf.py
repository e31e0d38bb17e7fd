import json
import shutil

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array, vstack
from sklearn.feature_extraction.text import TfidfVectorizer

import lexmill
from lexmill.numerics.top_k import select_sparse_top_k
from lexmill.retrieval import index, ranking
from tests.support.cli import run_cli

NEWS = [
    ("fire", "The fire in the hills: the wind drove the fire to the town, and the fire grew."),
    ("vote", "The vote in the senate: the vote was close, and the senate rose."),
    ("twin", "The river and the flood."),
    ("match", "The match in the town: the goal won the match."),
    ("blank", "..."),
    ("twin", "The flood and the river."),
    ("común", "The CAFÉ in the café."),
    ("bare", "The, the!"),
]


def prepare_corpus(directory, records, **settings):
    path = directory / "corpus.jsonl"
    path.write_text("".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in records))
    lexmill.prepare(path, directory / "run", settings={"vocab.min_count": 1} | settings)
    return directory / "run"


@pytest.fixture(scope="module")
def news_run_directory(tmp_path_factory):
    return prepare_corpus(tmp_path_factory.mktemp("news"), NEWS)


@pytest.fixture(scope="module")
def zipf_corpus(tmp_path_factory):
    """Zipf-distributed texts, with many tied scores, and their run directory."""
    rng = np.random.default_rng(0)
    texts = [
        " ".join(f"w{n}" for n in rng.zipf(1.3, size) % 900)
        for size in rng.zipf(1.3, 600) % 400 + 1
    ]
    directory = tmp_path_factory.mktemp("zipf")
    return texts, prepare_corpus(directory, enumerate(texts), **{"tfidf.idf": "sklearn"})


@pytest.fixture
def small_blocks(monkeypatch):
    read_row_groups = index.read_row_groups

    def read_small_row_groups(*arguments):
        for table in read_row_groups(*arguments):
            yield from (table.take(np.arange(len(table))[n : n + 70]) for n in range(0, 600, 70))

    monkeypatch.setattr(index, "read_row_groups", read_small_row_groups)
    monkeypatch.setattr(ranking, "_BLOCK_ELEMENTS", 500)


def test_the_sklearn_idf_equals_tfidfvectorizer(zipf_corpus, small_blocks):
    texts, run_directory = zipf_corpus
    tfidf, vectorizer = lexmill.load_tfidf(run_directory), TfidfVectorizer(analyzer=str.split)
    expected = vectorizer.fit_transform(texts)
    assert sorted(tfidf.words) == sorted(vectorizer.vocabulary_)
    columns = [vectorizer.vocabulary_[word] for word in tfidf.words]
    assert tfidf.matrix().format == "csr"
    assert (
        tfidf.ids == [str(n) for n in range(600)] == [n for ids, _ in tfidf.blocks() for n in ids]
    )
    assert abs(tfidf.matrix() - expected[:, columns]).max() < 1e-6
    new_texts = ["w1 w1 w77 unseen w3", "", "unseen"]
    assert (
        abs(tfidf.transform(new_texts) - vectorizer.transform(new_texts)[:, columns]).max() < 1e-6
    )


def test_transform_reproduces_the_stored_weights(news_run_directory):
    tfidf = lexmill.load_tfidf(news_run_directory)
    transformed = tfidf.transform(text for name, text in NEWS if name != "blank")
    assert transformed.nnz == tfidf.matrix().nnz
    assert abs(transformed - tfidf.matrix()).max() < 1e-6


def test_queries_are_joined_into_the_corpus_phrases(tmp_path):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(300, size=30)) for _ in range(400)]
    texts[:40] = [f"{text} hong kong" for text in texts[:40]]
    tfidf = lexmill.load_tfidf(prepare_corpus(tmp_path, enumerate(texts), **{"phrases.passes": 1}))
    assert [word for word, _ in tfidf.keywords_of("Hong Kong")] == ["hong_kong"]
    assert {hit.row for hit in tfidf.search("Hong Kong", 100)} == set(range(40))


@pytest.mark.parametrize("topn", [1, 7, 10**12])
def test_search_equals_a_full_sort_whether_streamed_or_cached(zipf_corpus, small_blocks, topn):
    texts, run_directory = zipf_corpus
    tfidf, queries = lexmill.load_tfidf(run_directory), [*texts[:25], "w1", "unseen", ""]
    cosines = (tfidf.transform(queries) @ tfidf.matrix().T).toarray().clip(max=1)
    streamed, cached = tfidf.search_many(queries, topn), tfidf.search_many(queries, topn)
    assert streamed == cached
    for hits, row in zip(streamed, cosines, strict=True):
        top_indices = np.argsort(-row, kind="stable")[: min(topn, np.count_nonzero(row))]
        assert hits == [(str(position), row[position], position) for position in top_indices]


def test_a_large_corpus_is_never_cached(zipf_corpus, monkeypatch):
    monkeypatch.setattr("lexmill.retrieval.tfidf._MAX_CACHED_BYTES", 1000)
    monkeypatch.delattr(lexmill.Tfidf, "matrix")
    tfidf = lexmill.load_tfidf(zipf_corpus[1])
    assert tfidf.search("w5 w9") == tfidf.search("w9 w5")
    assert next(tfidf.keywords("7")).document == "7"


def test_keywords_by_id_are_the_same_streamed_and_cached(zipf_corpus, small_blocks):
    tfidf = lexmill.load_tfidf(zipf_corpus[1])
    expected = [item for item in tfidf.keywords() if item.document in ("3", "250")]
    assert len(expected) == 2
    for _ in range(3):
        assert list(tfidf.keywords(["250", "3"])) == expected
        list(tfidf.keywords("3", max_df=0.001))
    with pytest.raises(lexmill.InputError, match="no document 'absent'"):
        list(tfidf.keywords("absent"))


def test_keywords_equal_a_full_sort(zipf_corpus, small_blocks):
    tfidf = lexmill.load_tfidf(zipf_corpus[1])
    for (_, actual), row in zip(tfidf.keywords(max_df=1), tfidf.matrix().toarray(), strict=True):
        top_indices = np.argsort(-row, kind="stable")[: min(10, np.count_nonzero(row))]
        assert actual == [(tfidf.words[position], row[position]) for position in top_indices]


def test_more_than_two_to_the_32_cells_do_not_overflow():
    size = 70_000
    diagonal = csr_array((np.ones(size, "f"), np.arange(size, dtype="i"), np.arange(size + 1)))
    ids = pa.array(map(str, range(size)))
    block = index.DocumentBlock(
        2**32, pa.concat_arrays([ids, ids]), vstack([diagonal] * 2, format="csr")
    )
    actual = ranking.search_document_blocks([block], diagonal[[size - 1]], 5)
    assert actual == [[("69999", 1, 2**32 + size - 1), ("69999", 1, 2**32 + 2 * size - 1)]]
    columns, values, offsets = select_sparse_top_k(block.weights, 1)
    assert (columns[-1], values[-1], offsets[-1]) == (size - 1, 1, 2 * size)


@pytest.mark.parametrize("idf", ["textbook", "sklearn"])
def test_stop_words_are_not_keywords_under_either_idf(tmp_path, idf):
    actual = dict(
        lexmill.load_tfidf(prepare_corpus(tmp_path, NEWS, **{"tfidf.idf": idf})).keywords()
    )
    assert [actual[name][0][0] for name in ("fire", "match", "común")] == ["fire", "match", "café"]
    assert not {"the", "in"} & {word for words in actual.values() for word, _ in words}
    assert actual["bare"] == []


def test_documents_with_the_same_id_are_separate_rows(news_run_directory):
    tfidf = lexmill.load_tfidf(news_run_directory)
    assert [(hit.document, hit.row) for hit in tfidf.search("Flood")] == [("twin", 2), ("twin", 4)]
    assert [name for name, _ in tfidf.keywords(["twin", "fire"])] == ["fire", "twin", "twin"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda tfidf: tfidf.search(" ?! "), "it has no word"),
        (lambda tfidf: tfidf.search("zebra"), "'zebra' is not in the corpus"),
        (lambda tfidf: tfidf.search("The"), "'the' is in 7 of 7 documents"),
        (lambda tfidf: tfidf.search("fire", 0), "topn = 0"),
        (lambda tfidf: tfidf.transform([["fire"]]), "not a string"),
        (lambda tfidf: tfidf.keywords_of("fire", max_df=50), "max_df = 50"),
        (lambda tfidf: list(tfidf.keywords(["fire", "blank"])), "no document 'blank'"),
    ],
)
def test_an_invalid_query_raises_an_error_with_the_cause(news_run_directory, query, message):
    with pytest.raises(lexmill.InputError, match=message):
        query(lexmill.load_tfidf(news_run_directory))


def test_a_corpus_too_small_for_the_textbook_idf_is_rejected(tmp_path):
    with pytest.raises(lexmill.InputError, match=r"too small.* 2 document.*tfidf.idf=sklearn"):
        lexmill.load_tfidf(prepare_corpus(tmp_path, NEWS[:2]))
    tfidf = lexmill.load_tfidf(prepare_corpus(tmp_path, NEWS[:2], **{"tfidf.idf": "sklearn"}))
    assert tfidf.search("senate")[0].document == "vote"


def test_shards_of_a_later_run_or_of_another_corpus_are_rejected(tmp_path, zipf_corpus):
    tfidf = lexmill.load_tfidf(prepare_corpus(tmp_path, NEWS))
    run_directory = prepare_corpus(tmp_path, NEWS[1:])
    with pytest.raises(lexmill.InputError, match="a later run replaced the shards"):
        tfidf.search("vote")
    shard = lexmill.status(run_directory).tfidf[0]
    shutil.copy(lexmill.status(zipf_corpus[1]).tfidf[0], shard)
    with pytest.raises(lexmill.InputError, match=shard):
        lexmill.load_tfidf(run_directory)


def test_command_output_matches_the_python_api(news_run_directory, tmp_path):
    tfidf = lexmill.load_tfidf(news_run_directory)
    records = json.loads(run_cli("keywords", news_run_directory, "--json", "-n", 2).stdout)
    pairs = [(d["document"], [tuple(k.values()) for k in d["keywords"]]) for d in records]
    assert pairs == list(tfidf.keywords(topn=2))
    single = run_cli("search", news_run_directory, "town", "zebra", "--json")
    assert json.loads(single.stdout) == [hit._asdict() for hit in tfidf.search("town")]
    assert "'zebra' is not in the corpus" in single.stderr
    (tmp_path / "queries.txt").write_text("café\r\n\r\nzebra\r\nsenate\r\n", encoding="utf-8-sig")
    output_words = run_cli(
        "search", news_run_directory, "--queries", tmp_path / "queries.txt"
    ).stdout.split()
    assert [word for word in output_words if word.isalpha()] == [
        "café",
        "común",
        "zebra",
        "senate",
        "vote",
    ]
