"""Each rule of the `clean` section, against documents whose right result is known."""

import random
import re
from collections import Counter

import pyarrow as pa
import pytest

from lexmill.pipelines.clean.hashing import hash_documents
from lexmill.pipelines.clean.markup import strip_html, strip_urls
from tests.support.cleaning import clean_documents, compute_jaccard, generate_text, replace_words

ORDINARY_TEXTS = {
    "ko": "오늘 아침에는 비가 많이 내려서 학교에 가는 길이 평소보다 훨씬 오래 걸렸다.",
    "zh": "今天早上雨下得很大所以去学校的路比平时远得多",
    "ja": "今朝は雨が強かったので学校まで時間がかかった",
    "th": "เช้านี้ฝนตกหนักมากจึงใช้เวลาเดินทางไปโรงเรียนนานกว่าปกติ",
    "de": "Die Straßenbahnhaltestellenüberdachung ist seit gestern früh für uns alle wieder offen.",
    "hi": "आज सुबह बहुत बारिश हुई इसलिए स्कूल पहुँचने में देर हो गई।",
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>one\ntwo</p><script>x()</script><div>A &amp; B</div>", "one two\nA & B"),
        ("some <b>bold</b> text\nif x<y then stop", "some bold text\nif x<y then stop"),
        ("fish &amp; chips?a=1&copy=2", "fish & chips?a=1&copy=2"),
        ("if a<b and c>d, use List<String>", None),
        ("AT&T; write to <me@example.org>", None),
    ],
)
def test_html_is_stripped_and_plain_text_is_unchanged(text, expected):
    result, changed = strip_html(pa.array([text]))
    assert result[0].as_py().replace("\n\n", "\n") == (expected or text)
    assert changed.tolist() == [expected is not None]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see https://example.org/a?b=1#c. Next", "see . Next"),
        ("(WWW.example.org/Köln) und", "() und"),
        ("请看http://example.org/a了解详情", "请看了解详情"),
        ("awww.so cute, the www. prefix", "awww.so cute, the www. prefix"),
    ],
)
def test_urls_are_removed_without_the_text_around_them(text, expected):
    assert strip_urls(pa.array([text]))[0].to_pylist() == [expected]


def test_word_counts_and_repetition_equal_a_python_oracle():
    rng = random.Random(0)
    pieces = ["a", "A", "bé", "BÉ", "한글", "中", "😀", " ", " ", "\n", "—", ", "]
    texts = [
        "".join(rng.choices(pieces, k=rng.randrange(30))) * rng.randrange(4) for _ in range(300)
    ]
    word_counts, repetition, _ = hash_documents(pa.array(["skipped", *texts])[1:])
    for text, word_count, share in zip(texts, word_counts, repetition, strict=True):
        words = re.findall(r"[中😀]|[^\W中]+", text.lower())
        ngrams = [tuple(words[start : start + 10]) for start in range(max(len(words) - 9, 1))]
        assert word_count == len(words)
        assert share == pytest.approx(1 - len(set(ngrams)) / len(ngrams))


def test_signatures_estimate_the_jaccard_similarity():
    rng = random.Random(0)
    pairs = [(text := generate_text(rng), replace_words(text, n % 20, rng)) for n in range(200)]
    first, second = (hash_documents(pa.array(texts))[2] for texts in zip(*pairs, strict=True))
    errors = (first == second).mean(axis=1) - [compute_jaccard(*pair) for pair in pairs]
    assert abs(errors.mean()) < 0.01
    assert errors.std() < 0.05


def test_the_filters_drop_junk_and_keep_ordinary_text_in_any_script(tmp_path):
    junk = {
        "blank": " \n",
        "script": "<script>only()</script>",
        "short": "Page not found",
        "long": generate_text(random.Random(0), 300),
        "spam": "buy cheap watches now\n" * 30,
        "chinese spam": "点击这里免费下载" * 20,
    }
    kept, counts = clean_documents(tmp_path, ORDINARY_TEXTS | junk, "web", max_words=200)
    assert kept == ORDINARY_TEXTS
    dropped = {"empty": 2, "too_short": 1, "too_long": 1, "repetitive": 2}
    assert counts == {"input_documents": 12, "html_stripped": 1, "kept_documents": 6} | dropped


def test_near_duplicates_are_found_and_less_similar_documents_are_kept(tmp_path):
    rng, documents, expected = random.Random(0), {}, Counter()
    for index in range(300):
        text = documents[f"{index}-original"] = generate_text(rng, 300)
        copy = documents[f"{index}-copy"] = replace_words(text, 4 if index % 2 else 30, rng)
        assert (
            (compute_jaccard(text, copy) >= 0.85)
            if index % 2
            else (compute_jaccard(text, copy) < 0.55)
        )
        expected[str(index)] = 1 if index % 2 else 2
    kept, counts = clean_documents(tmp_path, documents, deduplicate=True)
    actual = Counter(name.partition("-")[0] for name in kept)
    assert not expected - actual
    assert counts["near_duplicates"] >= 0.98 * 150
    assert all(documents[name] == text for name, text in kept.items())


def test_the_longest_duplicate_is_kept(tmp_path):
    text = generate_text(random.Random(0))
    documents = {"a": text, "b": f"{text} and more words", "c": text, "d": text.upper()}
    kept, counts = clean_documents(tmp_path, documents, deduplicate=True)
    assert (list(kept), counts["exact_duplicates"], counts["near_duplicates"]) == (["b"], 1, 2)
    kept, counts = clean_documents(tmp_path, documents, deduplicate=True, similarity=1)
    assert (len(kept), counts["exact_duplicates"]) == (3, 1)


def test_documents_without_words_are_duplicates_only_if_identical(tmp_path):
    kept, _ = clean_documents(tmp_path, {"a": "?!", "b": "...", "c": "?!"}, deduplicate=True)
    assert sorted(kept.values()) == ["...", "?!"]


def test_a_line_is_removed_only_if_it_is_in_more_documents_than_the_limit(tmp_path):
    rng = random.Random(0)
    texts = [generate_text(rng) for _ in range(4)]
    expected = {str(i): text + "\n\nthree\nthree" * (i < 3) for i, text in enumerate(texts)}
    documents = {name: f"Home{' ' * int(name)}\n{text}\nBye" for name, text in expected.items()}
    kept, counts = clean_documents(tmp_path, documents, max_line_documents=3)
    assert (kept, counts["repeated_lines"]) == (expected, 8)


def test_one_whole_copy_of_a_much_copied_document_is_kept(tmp_path):
    rng = random.Random(0)
    text = generate_text(rng, 300, 10)
    documents = {f"exact{index}": text for index in range(200)}
    documents |= {f"near{index}": replace_words(text, 1, rng) for index in range(50)}
    ((name, kept_text),) = clean_documents(tmp_path, documents, "web")[0].items()
    assert kept_text == documents[name]


def test_short_pages_with_one_long_template_are_not_duplicates(tmp_path):
    rng = random.Random(0)
    template = generate_text(rng, 300)
    texts = {str(index): generate_text(rng, 12, 1) for index in range(150)}
    pages = {name: f"{template}\n{text}" for name, text in texts.items()}
    assert clean_documents(tmp_path, pages, "web")[0] == texts
