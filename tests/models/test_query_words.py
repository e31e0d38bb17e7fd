"""Queries never substitute another word, and report invalid arguments as `InputError`."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import lexmill
from lexmill.models.box import LOWER, UPPER, BoxModel
from lexmill.models.gaussian import MEAN_CONTEXT_VARIANCES, VARIANCES, GaussianModel
from lexmill.models.subwords import Subwords
from lexmill.text.ngrams import NgramSpec
from lexmill.text.phrases import Phrases
from lexmill.text.tokenizer import Tokenizer

WORDS = ["c", "a", "t", "cat", "mail", "covid", "net", "5", "c_code", "new_york"]
VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype(np.float32)
PHRASES = Phrases(pa.table({"pass": [0, 0], "left": ["c", "new"], "right": ["code", "york"]}))
TABLES = {
    LOWER: VECTORS - 2,
    UPPER: VECTORS + 2,
    VARIANCES: np.exp(VECTORS),
    MEAN_CONTEXT_VARIANCES: np.exp(VECTORS[:, :1]),
}


def make_model(model_class=lexmill.Model, vectors=VECTORS, **options):
    tokenizer = Tokenizer(phrases=PHRASES)
    return model_class(WORDS, vectors, tokenizer=tokenizer, tables=TABLES, **options)


def make_subword_model():
    table = np.random.default_rng(1).normal(size=(500, 4)).astype(np.float32)
    return make_model(subwords=Subwords(NgramSpec(buckets=500), table, None, WORDS))


@pytest.mark.parametrize("model_class", [lexmill.Model, BoxModel, GaussianModel])
@pytest.mark.parametrize("word", ["c++", "C#", ".net", "$5", "-5", "#cat", "cat🙂", "c++ code"])
def test_symbols_are_never_stripped(model_class, word):
    model = make_model(model_class)
    assert word not in model
    with pytest.raises(lexmill.UnknownWordError, match="not in the model"):
        model.similarity(word, "c")


def test_case_whitespace_and_phrases_are_normalised():
    model = make_model()
    actual = [
        model.index_to_key[model.get_index(word)] for word in (" CAT\n", "New York", "C code")
    ]
    assert actual == ["cat", "new_york", "c_code"]


def test_subwords_are_taken_from_the_word_with_its_symbols():
    model = make_subword_model()
    for word in ("E-mail", "COVID-19", "mail!"):
        assert not model.has_index_for(word)
        np.testing.assert_array_equal(model[word], model.subwords.compute_vector(word.lower()))


def test_evaluation_does_not_strip_symbols(tmp_path):
    (tmp_path / "pairs.csv").write_text("c++,c#,9\ncat,mail,1\nC,net,2\n")
    scores = lexmill.evaluate(make_model(), settings={"eval.similarity": tmp_path / "pairs.csv"})
    assert scores["similarity"]["pairs"]["answered"] == 2
    audit = lexmill.bias(make_model(), groups={"x": ["c++", "cat"], "y": ["mail"]})
    assert audit["tests"]["lists"]["missing"]["x"] == ["c++"]


def test_a_string_instead_of_a_list_is_one_word():
    model = make_model()
    assert model.n_similarity("cat", "mail") == pytest.approx(model.similarity("cat", "mail"))
    assert model.most_similar_to_given("mail", "cat") == "cat"


@pytest.mark.parametrize(
    "texts",
    [
        ["Cat mail", None],
        ["cat mail", float("nan")],
        pa.chunked_array([["cat mail"], [None]], pa.string()),
        pa.array([["cat", None, "mail"], None]),
        [np.array(["Cat", "mail"]), ()],
    ],
)
def test_text_vectors_accept_nulls_and_token_lists(texts):
    expected = [VECTORS[3:5].mean(0), np.zeros(4)]
    np.testing.assert_allclose(make_model().text_vectors(texts), expected, atol=1e-6)


@pytest.mark.parametrize(
    "query",
    [
        lambda model: model["cat"] in model,
        lambda model: model[None],
        lambda model: model[1.5],
        lambda model: model[True],
        lambda model: model[b"\x01"],
        lambda model: model[[["cat"]]],
        lambda model: model.similarity(["cat"], "mail"),
        lambda model: model.most_similar("cat", topn="3"),
        lambda model: model.most_similar("cat", clip_start=-3),
        lambda model: model.most_similar_cosmul("cat", restrict_vocab=2.5),
        lambda model: model.most_similar([("cat", "mail")]),
        lambda model: model.most_similar([("cat", 1, 2)]),
        lambda model: model.most_similar([("cat", np.nan)]),
        lambda model: model.similar_by_vector(["a", "b", "c", "d"]),
        lambda model: model.neighbours(["cat"], topn=None),
        lambda model: model.doesnt_match(None),
        lambda model: model.text_vectors([3]),
        lambda model: model.text_vectors([[3]]),
        lambda model: model.entailments([0], [-1]),
        lambda model: model.entailments(["cat"], ["mail"]),
        lambda model: model.entailments([0, 1], [0, 1, 2]),
        lambda model: lexmill.Model(WORDS, model.vectors[:3]),
    ],
)
@pytest.mark.parametrize("model_class", [BoxModel, GaussianModel])
def test_a_bad_argument_raises_input_error(model_class, query):
    with pytest.raises(lexmill.InputError):
        query(make_model(model_class))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda model: model.most_similar("mail"), "word 'cat'.*NaN"),
        (lambda model: model.neighbours(["mail"]), "word 'cat'.*NaN"),
        (lambda model: model.similarity("cat", "mail"), "NaN"),
        (lambda model: model.doesnt_match(WORDS), "NaN"),
        (lambda model: lexmill.diff(model, model), "NaN"),
        (lambda model: lexmill.bias(model, groups=[["a"], ["t"]]), "NaN"),
    ],
)
def test_a_non_finite_row_raises_input_error(value, query, message):
    vectors = VECTORS.copy()
    vectors[3, 1] = value
    with pytest.raises(lexmill.InputError, match=message):
        query(make_model(vectors=vectors))


def test_an_unpickled_model_returns_equal_results_and_stays_read_only():
    model = make_subword_model()
    expected = model.most_similar(["New York", "e-mail"])
    restored = pickle.loads(pickle.dumps(model, protocol=4))
    assert restored.most_similar(["New York", "e-mail"]) == expected
    assert not restored["cat"].flags.writeable
    assert not restored["e-mail"].flags.writeable


def test_results_can_be_pickled():
    model = make_subword_model()
    for result in (lexmill.diff(model, model), lexmill.evaluate(model), lexmill.bias(model)):
        assert pickle.loads(pickle.dumps(result)) == result
    aligned = pickle.loads(pickle.dumps(lexmill.align(model, model)))
    np.testing.assert_allclose(aligned.model["e-mail"], model["e-mail"], atol=1e-5)
