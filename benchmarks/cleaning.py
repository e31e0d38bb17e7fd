"""Deduplication against datatrove's MinHash, and the effect of the preset `web` on a model."""

import html
import json
import os
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

import lexmill
from benchmarks.bench import (
    CORPORA,
    REFERENCE_CORPUS,
    THREAD_COUNT,
    Bench,
    Timing,
    measure_command,
    print_header,
    print_row,
    run_python,
    score_analogies,
)
from benchmarks.timing import time_call

_COPY_SHARE, _MIN_SIMILARITY = 0.3, 0.85
_SITE_COUNT = 20
_WORD = re.compile(r"\w+")


def time_deduplication(bench: Bench) -> Iterator[Timing]:
    """Time `lexmill clean` on planted copies, and datatrove if `DATATROVE_PYTHON` has it."""
    texts = plant_copies(bench.read_texts(REFERENCE_CORPUS)[::3])  # all would take the peer minutes
    corpus = write_corpus(bench.clear_path("planted"), texts)
    lexmill.clean(list(texts.values())[:50], bench.clear_path("cleaned"))  # compiles the kernels
    output = bench.clear_path("cleaned")
    seconds, _ = measure_command("clean", corpus, "--out", output, "--set=clean.deduplicate=true")
    result = format_accuracy(list(texts), pq.read_table(output)["id"].to_pylist())
    peer_seconds, peer_result = 0.0, ""
    if python := os.environ.get("DATATROVE_PYTHON"):
        script, work = Path(__file__).with_name("datatrove_minhash.py"), bench.clear_path("peer")
        peer_seconds, _ = time_call(lambda: run_python(script, corpus, work, executable=python))
        lines = (line for path in work.glob("output/*") for line in path.read_bytes().splitlines())
        peer_result = format_accuracy(list(texts), [json.loads(line)["id"] for line in lines])
    yield Timing("MinHash deduplication", seconds, "datatrove", peer_seconds, peer_result, result)


def measure_cleaning(bench: Bench) -> None:
    """Print what `web` drops from ordinary text, and the scores of a simulated crawl."""
    print_header("Corpus", "Counts under `web`")
    for name in CORPORA:
        counts = lexmill.clean(bench.get_corpus_path(name), bench.clear_path("cleaned"), "web")
        print_row(f"`{name}`", {key: count for key, count in counts.items() if count})
    original = bench.get_corpus_path(REFERENCE_CORPUS)
    pages = wrap_in_pages(plant_copies(bench.read_texts(REFERENCE_CORPUS)))
    crawl = write_corpus(bench.clear_path("crawl"), pages)
    print_header("Corpus", "Preset", "Documents", "Tokens", "Google analogies")
    for corpus, preset in ((original, None), (crawl, "web"), (crawl, None)):
        status = lexmill.run(corpus, bench.clear_path("run"), preset, {"run.threads": THREAD_COUNT})
        score = score_analogies(lexmill.load(status.model or ""), bench.get_dataset_path("google"))
        sizes = f"{status.documents:,}", f"{status.tokens:,}"
        print_row(corpus.name, preset or "", *sizes, f"{score['accuracy']:.1%}")


def plant_copies(texts: list[str]) -> dict[str, str]:
    """Return `texts` and edited copies by id, shuffled. A copy of `7` has an id such as `7-12`."""
    generator, documents = random.Random(0), {str(index): text for index, text in enumerate(texts)}
    while len(documents) < len(texts) / (1 - _COPY_SHARE):
        text = texts[index := generator.randrange(len(texts))]
        words = text.split(" ")
        # Each replaced word changes five shingles, so a rate of 1.6% gives a similarity of 0.85.
        for position in generator.sample(
            range(len(words)), int(len(words) * generator.uniform(0.002, 0.018))
        ):
            words[position] = generator.choice(words)
        if compute_jaccard(text, copy := " ".join(words)) >= _MIN_SIMILARITY:
            documents[f"{index}-{len(documents)}"] = copy
    return dict(generator.sample(list(documents.items()), len(documents)))


def compute_jaccard(*texts: str) -> float:
    """Return the exact Jaccard similarity of the word 5-grams of two texts."""
    first, second = (
        set(zip(*(words[start:] for start in range(5)), strict=False))
        for words in (_WORD.findall(text.lower()) for text in texts)
    )
    return len(first & second) / max(len(first | second), 1)


def wrap_in_pages(texts: dict[str, str]) -> dict[str, str]:
    """Return each text as an HTML page, with the menu and the notices of one of several sites."""
    generator, pages = random.Random(0), {}
    for name, text in texts.items():
        site = f"site{generator.randrange(_SITE_COUNT)}"
        items = ("Home", "World news", "Sign in", f"About {site}", "Contact us", "Privacy policy")
        menu = "".join(
            f'<li><a href="/{index}">{item}</a></li>' for index, item in enumerate(items)
        )
        paragraphs = "\n".join(f"<p>{html.escape(line)}</p>" for line in text.split("\n"))
        pages[name] = (
            f"<html><head><script>var page = '{name}';</script></head><body><ul>{menu}</ul>"
            f"<div>{site} uses cookies to improve your visit. Accept them to continue.</div>"
            f"{paragraphs}<p>Share this page: https://{site}.example/articles/{name}</p>"
            f"<footer>Copyright {site}. All rights reserved.</footer></body></html>"
        )
    return pages


def write_corpus(directory: Path, texts: dict[str, str]) -> Path:
    """Write one JSON Lines file for each thread, because datatrove does not split files."""
    directory.mkdir(parents=True)
    lines = [json.dumps({"id": name, "text": text}) + "\n" for name, text in texts.items()]
    for index in range(THREAD_COUNT):
        (directory / f"{index}.jsonl").write_text("".join(lines[index::THREAD_COUNT]), "utf-8")
    return directory


def format_accuracy(all_ids: list[str], kept_ids: list[str]) -> str:
    """Return the share of the copies that were found, and of the originals that lost every copy."""
    totals, kept = (Counter(name.partition("-")[0] for name in ids) for ids in (all_ids, kept_ids))
    recall = 1 - (len(kept_ids) - len(kept)) / (len(all_ids) - len(totals))
    return f"{recall:.2%} found, {1 - len(kept) / len(totals):.2%} of distinct dropped"
