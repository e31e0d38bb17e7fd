import json

import numpy as np
import pytest

import lexmill
from lexmill.comparison.bilingual_dictionary import read_bilingual_dictionary
from lexmill.io.path import StoragePath
from lexmill.models.subwords import Subwords
from lexmill.text.ngrams import NgramSpec
from tests.support.cli import run_cli
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines


def make_model(words, vectors):
    return lexmill.Model(list(words), np.asarray(vectors, np.float32))


def make_rotation(rng, dim):
    return np.linalg.qr(rng.normal(size=(dim, dim)))[0]


def make_bilingual_models(size=600, dim=16, noise=0.0):
    """Return two models in which `de7` is `en7` rotated, with `noise` and in another row."""
    rng = np.random.default_rng(0)
    vectors, order = rng.normal(size=(size, dim)), rng.permutation(size)
    rotated = (vectors + noise * rng.normal(size=(size, dim))) @ make_rotation(rng, dim)
    english = make_model((f"en{n}" for n in range(size)), vectors)
    return english, make_model((f"de{n}" for n in order), rotated[order])


def make_pairs(indices):
    return [(f"en{n}", f"de{n}") for n in indices]


def test_a_new_sense_in_one_percent_more_text_has_the_highest_drift(topic_run_directory, tmp_path):
    # Each added line is of topic 5, except for one word of topic 0.
    added = [line for line in generate_topic_lines(1) if line.startswith("t5")][:30]
    added = [" t0w0 ".join(line.split()[:6]) + " novel" for line in added]
    (tmp_path / "later.txt").write_text("\n".join(generate_topic_lines(0) + added))
    lexmill.run(
        tmp_path / "later.txt", tmp_path / "run", settings=SMALL_SETTINGS | {"train.seed": 2}
    )
    lexmill.export(topic_run_directory, tmp_path / "before.txt", "glove")
    result = json.loads(run_cli("diff", tmp_path / "before.txt", tmp_path / "run", "--json").stdout)
    assert (result["added"], result["removed"], result["shared"]) == (["novel"], [], 120)
    assert result["moved"][0]["word"] == "t0w0"
    assert result["moved"][0]["score"] > result["noise"]
    assert [word[:2] for word in result["moved"][0]["before"]] == ["t0"] * 5
    assert [word[:2] for word in result["moved"][0]["toward"]] == ["t5"] * 5
    later_neighbors = lexmill.load(tmp_path / "run").most_similar("t0w0", topn=5)
    assert result["moved"][0]["after"] == [word for word, _ in later_neighbors]
    assert result["cosine"] > 0.9 > result["stored_cosine"]


def test_drift_is_detected_despite_noisy_rare_words_and_directions():
    rng, size, dim = np.random.default_rng(0), 5000, 24
    vectors = rng.normal(size=(size, dim))
    noise = np.linspace(0.05, 0.3, size)[:, None] * np.repeat([1, 5], dim // 2)
    before, after = vectors + noise * rng.normal(size=(2, size, dim))
    after[700, : dim // 2] += 0.5
    models = (
        make_model(map(str, range(size)), before),
        make_model(map(str, range(size)), after @ make_rotation(rng, dim)),
    )
    result = lexmill.diff(*models, topn=size)
    assert [drift.word for drift in result.moved if drift.score > result.noise] == ["700"]
    assert sum(drift.cosine < result.moved[0].cosine for drift in result.moved) > 1000


def test_rotation_scaling_and_padding_cause_no_drift():
    model, rng = make_bilingual_models()[0], np.random.default_rng(1)
    padded = np.pad(model.vectors, [(0, 0), (0, 4)]) @ make_rotation(rng, 20)
    same, rotated = lexmill.diff(model, model), lexmill.diff(model, make_model(model, 3 * padded))
    assert same.moved == rotated.moved == []
    assert (same.cosine, same.stored_cosine, rotated.cosine) == pytest.approx((1, 1, 1))
    assert rotated.stored_cosine is None


@pytest.mark.parametrize("size", [40, 600])
def test_only_two_swapped_words_drift(size):
    model = make_bilingual_models(size)[0]
    words = list(model)
    words[3], words[30] = words[30], words[3]
    moved = lexmill.diff(model, make_model(words, model.vectors)).moved
    assert {drift.word for drift in moved} == {"en3", "en30"}


def test_disjoint_vocabularies_give_only_added_and_removed_words():
    english, german = make_bilingual_models()
    result = lexmill.diff(english, german)
    assert (result.added, result.removed) == (list(german), list(english))
    assert (result.shared, result.cosine, result.moved) == (0, None, [])


def test_alignment_generalizes_to_words_outside_the_dictionary(tmp_path):
    english, german = make_bilingual_models()
    for name, model in (("en.txt", english), ("de.txt", german)):
        lexmill.export(model, tmp_path / name, "word2vec")
    lines = [f"{a.upper()};{b}" for a, b in [*make_pairs(range(60)), ("en1", "absent")]]
    (tmp_path / "list.csv").write_text("\n".join(["source;target", *lines]))
    arguments = ("en.txt", "de.txt", "--pairs", "list.csv", "-o", "out.bin", "--json")
    result = json.loads(run_cli("align", *arguments, cwd=tmp_path).stdout)
    assert (result["pairs"], result["skipped"], result["precision_at_1"]) == (60, 1, 1)
    aligned = lexmill.load(tmp_path / "out.bin")
    np.testing.assert_allclose(aligned["en500"], german["de500"], atol=1e-4)


def test_precision_is_measured_on_held_out_words():
    # The rotation overfits so few random pairs, and cannot generalize.
    rng = np.random.default_rng(0)
    english, german = (
        make_model((f"{name}{n}" for n in range(400)), rng.normal(size=(400, 50)))
        for name in ("en", "de")
    )
    result = lexmill.align(english, german, make_pairs(range(60)) * 2)
    fitted = [
        german.similar_by_vector(result.model[a], 1)[0][0] == b for a, b in make_pairs(range(60))
    ]
    assert np.mean(fitted) > 0.8
    assert result.precision_at_1 <= result.precision_at_10 < 0.15


def test_any_listed_translation_counts_as_correct():
    english, german = make_bilingual_models()
    word_pairs = make_pairs(range(100)) + [(f"en{n}", f"de{n + 1}") for n in range(10)]
    result = lexmill.align(english, german, word_pairs)
    assert (result.pairs, result.tested, result.precision_at_1) == (110, 100, 1)


def test_refinement_improves_precision_for_a_small_dictionary(monkeypatch):
    models = make_bilingual_models(noise=0.45)
    refined = lexmill.align(*models, make_pairs(range(25))).precision_at_1
    monkeypatch.setattr("lexmill.comparison.alignment._REFINEMENT_ROUNDS", 0)
    assert refined > lexmill.align(*models, make_pairs(range(25))).precision_at_1 + 0.05


def test_shared_words_align_a_model_with_its_ngrams():
    model, rng = make_bilingual_models()[0], np.random.default_rng(1)
    table = rng.normal(size=(50, 16)).astype(np.float32)
    model.subwords = Subwords(NgramSpec(3, 4, 50, None), table, None, model.index_to_key)
    rotation = make_rotation(rng, 16)
    result = lexmill.align(model, make_model(model, model.vectors @ rotation))
    np.testing.assert_allclose(result.rotation, rotation, atol=1e-5)
    np.testing.assert_allclose(result.model["en12x"], model["en12x"] @ rotation, atol=1e-5)


@pytest.mark.parametrize(
    ("word_pairs", "dim", "message"),
    [
        (None, 16, "only 0 words are shared"),
        (make_pairs(range(15)), 16, "only 15 pairs .* needs 16"),
        ([pair[::-1] for pair in make_pairs(range(50))], 16, "right to left"),
        (["en1", "de1"], 16, "not a pair"),
        (make_pairs(range(50)), 8, "16 and 8 dimensions"),
    ],
)
def test_invalid_alignment_input_is_rejected(word_pairs, dim, message):
    with pytest.raises(lexmill.InputError, match=message):
        lexmill.align(make_bilingual_models()[0], make_bilingual_models(dim=dim)[1], word_pairs)


@pytest.mark.parametrize(
    "text",
    [
        "cat Katze\ndog Hund\nten 10",
        "\ufeffMy list\r\n\r\nEnglish,German\r\ncat, Katze\r\n,\r\ndog, Hund\r\nten, 10\r\n",
        '# animals\n"cat"\t"Katze"\t\ndog\tHund\t\nten\t10\n',
        "id;word;translation\n1;cat;Katze\n2;dog;Hund\n3;ten;10\n",
        "target,source,note\nKatze,cat,pet\nHund,dog,\n10,ten,number\n",
        "cat\tKatze\t0.9\ndog\tHund\t0.8\nten\t10\t1\n",
    ],
)
def test_dictionary_file_variants_give_the_same_pairs(tmp_path, text):
    (tmp_path / "list").write_text(text, encoding="utf-8")
    expected = [("cat", "Katze"), ("dog", "Hund"), ("ten", "10")]
    assert read_bilingual_dictionary(StoragePath.parse_path(tmp_path / "list")) == expected


def test_a_malformed_dictionary_line_is_reported_with_its_number(tmp_path):
    (tmp_path / "list").write_text("cat,Katze\ndog\ncow,Kuh\n")
    with pytest.raises(lexmill.InputError, match="line 2: 'dog' is not a word and its translation"):
        read_bilingual_dictionary(StoragePath.parse_path(tmp_path / "list"))
