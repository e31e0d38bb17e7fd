"""python -m benchmarks.wikipedia DUMP: `lexmill prepare` against gensim's `WikiCorpus`.

If DUMP does not exist, it is written first: the pages of the small English dump in gensim's
test data, repeated under new ids.
"""

import argparse
import bz2
import re
import tempfile
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq

import lexmill
from benchmarks.bench import THREAD_COUNT, measure_command, print_header, print_row
from benchmarks.peers import call_peer

_SAMPLE_NAME = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_COPY_COUNT = 50
_MARKUP_WORD = re.compile(
    "lt|gt|amp|quot|nbsp|ndash|mdash|ref|br|div|span|cite|url|accessdate|https?|www|jpg|png|svg"
    r"|thumb|\d*px|infobox|wikitable|align|colspan|rowspan|bgcolor|defaultsort|redirect|reflist"
)


def write_repeated_dump(path: Path) -> None:
    """Write `_COPY_COUNT` copies of the sample's pages, as one bzip2 stream per copy."""
    xml = bz2.decompress(Path(call_peer("get_test_data_path", _SAMPLE_NAME)).read_bytes())
    start, stop, page_ids = xml.index(b"<page>"), xml.rindex(b"</mediawiki>"), count(1)
    with path.open("wb") as file:
        file.write(bz2.compress(xml[:start]))
        for _ in range(_COPY_COUNT):
            pages = re.sub(
                rb"(</ns>\s*<id>)\d+",
                lambda match: b"%s%d" % (match[1], next(page_ids)),
                xml[start:stop],
            )
            file.write(bz2.compress(pages))
        file.write(bz2.compress(xml[stop:]))


def main() -> None:
    """Print both times, and any markup among lexmill's 1,000 most frequent words."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    if not (dump := parser.parse_args().dump).exists():
        write_repeated_dump(dump)
    with tempfile.TemporaryDirectory() as directory:
        sample = call_peer("get_test_data_path", _SAMPLE_NAME)
        measure_command("prepare", sample, "--out", f"{directory}/sample")  # to compile
        seconds, megabytes = measure_command("prepare", dump, "--out", f"{directory}/dump")
        status = lexmill.status(f"{directory}/dump")
        words = pq.read_table(status.vocab)["word"][:1000].to_pylist()
    gensim_seconds, gensim_token_count = call_peer("time_wiki_corpus", str(dump), THREAD_COUNT)
    print_header("Program", "Seconds", "Tokens", "Peak MB")
    print_row("lexmill prepare", f"{seconds:.1f}", f"{status.tokens:,}", f"{megabytes:.0f}")
    print_row("gensim WikiCorpus", f"{gensim_seconds:.1f}", f"{gensim_token_count:,}", "")
    print("\nMarkup among the first 1,000 words:", list(filter(_MARKUP_WORD.fullmatch, words)))


if __name__ == "__main__":
    main()
