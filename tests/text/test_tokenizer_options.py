"""Segmentation, patterns, stop words and user dictionaries."""

import pickle
import random
import re
import subprocess
import sys
import unicodedata
from pathlib import Path

import icu4py
import numpy as np
import pyarrow.parquet as pq
import pytest
from icu4py.breakers import WordBreaker

import lexmill
from lexmill.config import load_settings
from lexmill.pipelines.readers.records import join_texts
from lexmill.pipelines.tokenization import scanner
from lexmill.pipelines.tokenization.line_tokenization import tokenize_text
from lexmill.text import pattern, segmentation
from lexmill.text.tokenizer import Tokenizer
from lexmill.text.user_dictionary import UserDictionary

SOCIAL_PATTERN = r"C\+\+|[#@]?\w+|(?=\p{Extended_Pictographic})\X"
QUICK_RUN = {"vocab.min_count": 1, "vocab.subsample": 0, "train.epochs": 1, "train.dim": 8}
FRAGMENTS = [
    *"aZ9_  .#+\n\nÉー々ｰﾞ😀학\u0301\u3099\u0e31\u200d\u00ad\u200b\ufe0f\uf900𠮷",
    *["the", "The", "C++", "\n \n", "机器", "学习", "的", "東京", "タワー", "へ", "ภาษา", "ไทย"],
    *["ຂ້ອຍ", "ខ្ញុំ", "ထမင်း"],
]


def create_tokenizer(**options):
    return Tokenizer(**load_settings(None, {"tokenizer": options}).tokenizer.model_dump())


def read_words(status):
    return set(pq.read_table(status.vocab)["word"].to_pylist())


@pytest.mark.parametrize(
    "words",
    [
        "我 喜欢 自然 语言",
        "私 は 東京 で データ を 勉強",
        "ฉัน ชอบ กิน ข้าว",
        "ຂ້ອຍ ມັກ",
        "ខ្ញុំ ចូលចិត្ត",
        "ကျွန်တော် ထမင်းစား ချင် တယ်",
        "2024 年 iphone_15 手机 학교에",
    ],
)
def test_unspaced_scripts_are_segmented_by_default(words):
    text = words.replace(" ", "")
    assert create_tokenizer().tokenize(text) == words.split()
    assert create_tokenizer().tokenize(unicodedata.normalize("NFD", text)) == words.split()
    for options in ({"segment": False}, {"kind": "whitespace"}):
        assert create_tokenizer(**options).tokenize(text) == [text]


def test_segmentation_does_not_depend_on_earlier_text():
    script = (
        "from lexmill.text.segmentation import segment_texts as segment\n"
        "assert segment(['ーー東京タワー']) == segment(['東京', 'ーー東京タワー'])[1:]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    rng = random.Random(0)
    characters = [c for c in map(chr, range(0x10000)) if segmentation.has_unspaced_script(c)]
    characters = [c for c in characters if not "\u3400" < c < "\ufaff"] + list("ー東京") * 100
    texts = ["".join(rng.choices(characters, k=5)) for _ in range(2000)]
    segmented = segmentation.segment_texts(texts)
    assert segmented == [segmentation.segment_texts([text])[0] for text in texts]
    assert [text.replace(" ", "") for text in segmented] == texts


def test_only_distinct_unspaced_tokens_reach_the_segmenter(monkeypatch):
    calls = []
    monkeypatch.setattr(scanner, "segment_texts", lambda texts: calls.append(texts) or texts)
    for text in ("plain café 학교", "plain 我喜欢, café 我喜欢"):
        scanner.scan_text(*join_texts([text.encode()]), create_tokenizer(), paragraphs=False)
    assert calls == [["我喜欢"]]


def test_a_long_text_without_punctuation_is_not_an_oversized_token(tmp_path):
    text = "我喜欢自然语言" * 60_000
    status = lexmill.prepare([text + " "], tmp_path)
    assert status.tokens == len(list(WordBreaker(text, "zh"))) == 240_000


@pytest.mark.parametrize("paragraphs", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False, "stop_words": ["the", "的", "a"]},
        {"kind": "whitespace", "stop_words": ["the"]},
        {"pattern": SOCIAL_PATTERN, "stop_words": ["the"]},
        {"user_dictionary": ["机器学习", "C++", "a9"]},
    ],
)
def test_corpus_tokens_equal_query_tokens(options, paragraphs):
    rng, tokenizer = random.Random(1), create_tokenizer(**options)
    for _ in range(100):
        texts = ["".join(rng.choices(FRAGMENTS, k=rng.randrange(25))) for _ in range(3)]
        scan = tokenize_text(*join_texts([text.encode() for text in texts]), tokenizer, paragraphs)
        words = scan.words.to_pylist()
        assert len(set(words)) == len(words)
        lines = [[words[n] for n in ids] for ids in np.split(scan.ids, scan.line_offsets[1:])]
        for index, text in enumerate(texts):
            expected = [[]]
            for line in text.split("\n"):
                if not paragraphs or not line.strip():
                    expected.append([])
                expected[-1] += tokenizer.tokenize(line)
            start, stop = scan.record_offsets[index : index + 2]
            assert lines[start:stop] == [tokens for tokens in expected if tokens]


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({"pattern": SOCIAL_PATTERN}, "C++, c++ #NLP 👩‍💻😀 Café!", "c++ c++ #nlp 👩‍💻 😀 café"),
        ({"pattern": SOCIAL_PATTERN}, "我喜欢C++语言", "我 喜欢 c++ 语言"),
        ({"pattern": r"\w+('\w+)?"}, "Don't stop", "don't stop"),
        ({"pattern": "[A-Z]*", "lowercase": False}, "NASA and ESA", "NASA ESA"),
        ({"pattern": r"\w+ \w+"}, "a b c", "a b"),
        ({"stop_words": "english", "lowercase": False}, "The Bank of England", "Bank England"),
        ({"stop_words": ["的"]}, "中国的历史", "中国 历史"),
        (
            {"user_dictionary": ["机器学习", "T恤"]},
            "我喜欢机器学习和T恤",
            "我 喜欢 机器学习 和 t恤",
        ),
        (
            {"user_dictionary": ["C++", "e-mail"]},
            "C++, abc++ E-mail e-mails",
            "c++ abc e-mail e mails",
        ),
    ],
)
def test_options_give_the_documented_tokens(options, text, expected):
    tokenizer = create_tokenizer(**options)
    assert tokenizer.tokenize(text) == expected.split()
    assert pickle.loads(pickle.dumps(tokenizer)).tokenize(text) == expected.split()


@pytest.mark.parametrize("word_count", [5, 400])
def test_the_dictionary_takes_the_leftmost_longest_word(word_count):
    rng = random.Random(word_count)
    words = {"".join(rng.choices("甲乙丙丁-]", k=rng.randint(2, 5))) for _ in range(word_count)}
    oracle = re.compile(f"({'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})")
    for _ in range(50):
        text = "".join(rng.choices("甲乙丙丁-]", k=60))
        assert UserDictionary(words).split_text(text) == oracle.split(text)


@pytest.mark.parametrize(("length", "line_count"), [(80, 1), (20, 2000)])
def test_a_backtracking_pattern_stops_the_job(tmp_path, monkeypatch, length, line_count):
    monkeypatch.setattr(pattern, "_BASE_TIMEOUT_SECONDS", 0.05)
    settings = {"tokenizer.pattern": r"(a|aa)+b\d"}
    with pytest.raises(lexmill.InputError, match=r"tokenizer\.pattern .* backtracks too much"):
        lexmill.prepare(["a " + "a" * length + "b"] * line_count, tmp_path, settings=settings)


def test_the_model_stores_word_lists_and_applies_them_to_queries(tmp_path):
    stop_words, dictionary = tmp_path / "stop.txt", tmp_path / "dictionary.txt"
    stop_words.write_bytes("\ufeff# a comment\r\nThe \r\n\r\n和\r\n".encode())
    dictionary.write_text("机器学习\n")
    options = {"stop_words": stop_words, "user_dictionary": dictionary, "pattern": SOCIAL_PATTERN}
    texts = ["我喜欢机器学习和C++", "the #tag", "自然语言", "other text"]
    lexmill.run(texts, tmp_path / "out", settings=QUICK_RUN | {"tokenizer": options})
    stop_words.unlink()
    dictionary.unlink()
    model = lexmill.load(tmp_path / "out")
    assert {"我", "喜欢", "机器学习", "c++", "#tag", "自然", "语言", "other", "text"} == set(model)
    np.testing.assert_allclose(
        model.text_vector("The 机器学习和C++"), model.text_vector(["机器学习", "c++"])
    )
    assert len(lexmill.load_tfidf(tmp_path / "out").search("学机器学习")) == 1
    assert lexmill.train(tmp_path / "out", settings={"train.epochs": 2}).words == 9


def test_a_changed_word_list_or_icu_version_makes_the_shards_stale(tmp_path, monkeypatch):
    corpus, stop_words, out = tmp_path / "a.txt", tmp_path / "stop.txt", tmp_path / "out"
    corpus.write_text("a b c")
    stop_words.write_text("a\n")
    monkeypatch.chdir(tmp_path)
    settings = {"tokenizer.stop_words": "stop.txt", "vocab.min_count": 1}
    first = lexmill.prepare(corpus, out, settings=settings)
    assert read_words(first) == {"b", "c"}
    monkeypatch.chdir(out)
    assert lexmill.prepare(corpus, out).vocab == first.vocab
    stop_words.write_text("b\n")
    second = lexmill.prepare(corpus, out)
    assert read_words(second) == {"a", "c"}
    monkeypatch.setattr(icu4py, "icu_version", "1.0")
    assert lexmill.prepare(corpus, out).vocab != second.vocab


def test_a_phrase_of_segmented_words_is_found_without_spaces(tmp_path):
    texts = [f"w{n} 机器学习 v{n} bank of england u{n}" for n in range(10)]
    settings = QUICK_RUN | {"phrases.passes": 1, "tokenizer.stop_words": ["of"]}
    lexmill.run(texts, tmp_path, settings=settings)
    model = lexmill.load(tmp_path)
    assert model.get_index("机器学习") == model.get_index("机器_学习")
    assert model.get_index("Bank of England") == model.get_index("bank_england")
    assert "机器学习!" not in model


def test_a_model_of_version_0_1_0_is_not_segmented():
    model = lexmill.load(Path(__file__).parents[1] / "data/format-1/samples/cbow")
    assert model.tokenizer.tokenize("我喜欢自然语言") == ["我喜欢自然语言"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "(a"}, "not a regular expression"),
        ({"pattern": ""}, "is empty"),
        ({"pattern": "a", "kind": "whitespace"}, "does not apply"),
        ({"stop_words": "missing.txt"}, "missing.txt.*cannot read the file"),
        ({"stop_words": "commas.txt"}, "one on each line"),
        ({"stop_words": "utf16.txt"}, "not UTF-8"),
        ({"stop_words": 3}, "list of words"),
        ({"user_dictionary": ["云计算 5 n"]}, "not one word"),
        ({"user_dictionary": ["가\tXYZ"], "kind": "kiwi"}, "Kiwi tag"),
        ({"parts_of_speech": ["NN"]}, "needs tokenizer.kind"),
        ({"parts_of_speech": ["noun"], "kind": "kiwi"}, "no tag starts with 'NOUN'"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    Path("commas.txt").write_text("a,an,the\n")
    Path("utf16.txt").write_text("a\n", encoding="utf-16")
    with pytest.raises(lexmill.InputError, match=message):
        create_tokenizer(**options)
