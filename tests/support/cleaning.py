"""Seeded documents for the cleaning tests, and an exact Jaccard similarity."""

import json

import pyarrow.parquet as pq

import lexmill


def generate_text(rng, word_count=120, line_count=3):
    lines = (
        [f"w{rng.randrange(5000)}" for _ in range(word_count // line_count)]
        for _ in range(line_count)
    )
    return "\n".join(map(" ".join, lines))


def replace_words(text, count, rng):
    words = text.split(" ")
    for index in rng.sample(range(len(words)), count):
        words[index] = f"x{rng.randrange(5000)}"
    return " ".join(words)


def compute_jaccard(*texts):
    first, second = (
        {tuple(words[start : start + 5]) for start in range(len(words) - 4)}
        for words in map(str.split, texts)
    )
    return len(first & second) / len(first | second)


def write_documents(path, documents):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({"id": k, "text": v}) + "\n" for k, v in documents.items()))
    return path


def read_documents(directory):
    return dict(zip(*pq.read_table(directory).to_pydict().values(), strict=True))


def clean_documents(tmp_path, documents, config=None, **settings):
    """Return the kept documents by id, and the counts that are not 0."""
    path = write_documents(tmp_path / "in.jsonl", documents)
    counts = lexmill.clean(path, tmp_path / "out", config, {"clean": settings})
    return read_documents(tmp_path / "out"), {key: count for key, count in counts.items() if count}


def generate_crawl(rng, count=40):
    """Return pages with boilerplate, of which every fourth has a near and an exact copy."""
    texts = {f"page{index}": generate_text(rng) for index in range(count)}
    for name, text in list(texts.items())[::4]:
        texts |= {f"{name}-near": replace_words(text, 1, rng), f"{name}-exact": text}
    template = "<nav>Home and news</nav><p>{}</p><footer>All rights reserved</footer>"
    return {name: template.format(text.replace("\n", "</p><p>")) for name, text in texts.items()}
