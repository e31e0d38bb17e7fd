"""TF-IDF search against scikit-learn: quality on Cranfield, and time on the reference corpus."""

import json
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import linear_kernel

import lexmill
from benchmarks import peers
from benchmarks.bench import (
    COMMON_SETTINGS,
    REFERENCE_CORPUS,
    Bench,
    Timing,
    compare_times,
    print_header,
    print_row,
    run_python,
)


def measure_retrieval(bench: Bench) -> None:
    """Print MAP and nDCG@10 on the Cranfield collection, for lexmill and for scikit-learn."""
    directory = bench.data_directory / "eval/en/retrieval/cranfield"
    papers = ElementTree.fromstring(f"<all>{(directory / 'cran.all.1400.xml').read_text()}</all>")
    texts = {paper.findtext("docno", ""): paper.findtext("text", "") for paper in papers}
    queries = [
        t.findtext("title", "") for t in ElementTree.parse(directory / "cran.qry.xml").getroot()
    ]
    relevant = defaultdict(set)
    for line in (directory / "cranqrel.trec.txt").read_text().splitlines():
        position, _, paper, grade = line.split()
        if int(grade) > 0:
            relevant[int(position) - 1].add(paper)

    def print_scores(title: str, rankings: list[list[str]]) -> None:
        scores = [
            _score_ranking(ranking, relevant[index]) for index, ranking in enumerate(rankings)
        ]
        print_row(title, *(f"{mean:.4f}" for mean in np.mean(scores, axis=0)))

    print_header(f"{len(texts):,} abstracts, {len(queries)} queries", "MAP", "nDCG@10")
    corpus, run_directory = (
        bench.work_directory / "cranfield.jsonl",
        bench.work_directory / "cranfield",
    )
    corpus.write_text("".join(json.dumps({"id": n, "text": t}) + "\n" for n, t in texts.items()))
    for idf, min_count in (("textbook", 5), ("textbook", 1), ("sklearn", 1)):
        lexmill.prepare(
            corpus, run_directory, settings={"tfidf.idf": idf, "vocab.min_count": min_count}
        )
        tfidf = lexmill.load_tfidf(run_directory)
        rankings = [
            [hit.document for hit in hits] for hits in tfidf.search_many(queries, len(texts))
        ]
        print_scores(f"lexmill, {idf} idf, min_count {min_count}", rankings)
    same_tokens = TfidfVectorizer(analyzer=tfidf.tokenizer.tokenize)
    for title, peer in (("our tokens", same_tokens), ("its defaults", TfidfVectorizer())):
        matrix, names = peer.fit_transform(texts.values()), np.array(list(texts))
        cosines = linear_kernel(peer.transform(queries), matrix)
        ranked = [names[np.argsort(-c, kind="stable")[: np.count_nonzero(c)]] for c in cosines]
        print_scores(f"scikit-learn, {title}", [ranking.tolist() for ranking in ranked])


def time_search(bench: Bench) -> Iterator[Timing]:
    """Time searches for article titles. scikit-learn's matrix is in memory, already transposed."""
    queries = [record["title"] for record in bench.read_records(REFERENCE_CORPUS)][:5000:5]
    run_directory = bench.work_directory / "search"
    sklearn_settings = {"tfidf.idf": "sklearn", "vocab.min_count": 1}
    lexmill.prepare(
        bench.get_corpus_path(REFERENCE_CORPUS),
        run_directory,
        settings=COMMON_SETTINGS | sklearn_settings,
    )
    _, peer, matrix = peers.fit_sklearn_tfidf(bench, REFERENCE_CORPUS)
    tfidf, transposed = lexmill.load_tfidf(run_directory), matrix.T.tocsr()
    pickle_path = bench.work_directory / "tfidf.pickle"
    pickle_path.write_bytes(pickle.dumps((peer, transposed)))

    def search_with_peer(texts: list[str]) -> Any:
        return np.argpartition(-(peer.transform(texts) @ transposed).toarray(), 10)[:, :10]

    def search_batches(search: Callable[[list[str]], object], batches: list[list[str]]) -> object:
        return [search(batch) for batch in batches]

    for job, batches in (("at once", [queries]), ("one by one", [[query] for query in queries])):
        call, peer_call = (
            partial(search_batches, search, batches)
            for search in (tfidf.search_many, search_with_peer)
        )
        yield compare_times(f"1,000 queries {job}", call, "scikit-learn", peer_call)
    script = (
        "import pickle, sys; peer, by_word = pickle.load(open(sys.argv[1], 'rb'));"
        "print((peer.transform(['civil war']) @ by_word).toarray()[0].argsort()[-10:])"
    )
    run_command = partial(run_python, "-m", "lexmill", "search", run_directory, "civil war")
    yield compare_times(
        "`lexmill search`",
        run_command,
        "scikit-learn",
        partial(run_python, "-c", script, pickle_path),
    )


def _score_ranking(ranking: list[str], relevant: set[str]) -> tuple[float, float]:
    """Return average precision, and nDCG@10 with a gain of 1 for a relevant document."""
    ranks = np.flatnonzero([name in relevant for name in ranking]) + 1
    precision = (np.arange(1, len(ranks) + 1) / ranks).sum() / len(relevant)
    ideal_dcg = (1 / np.log2(np.arange(min(len(relevant), 10)) + 2)).sum()
    return float(precision), float((1 / np.log2(ranks[ranks <= 10] + 1)).sum() / ideal_dcg)
