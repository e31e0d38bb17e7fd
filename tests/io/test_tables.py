"""The rules that all table readers share: headers, comments, and ids written as floats."""

import pytest

import lexmill
from lexmill.comparison.bilingual_dictionary import read_bilingual_dictionary
from lexmill.config import EvalSettings
from lexmill.config.sections.boxes import TaxonomySettings
from lexmill.eval.datasets import analogy as analogy_sets
from lexmill.eval.datasets.bias import build_bias_test, read_bias_tests
from lexmill.eval.datasets.entailment import read_entailment
from lexmill.eval.datasets.similarity import read_similarity
from lexmill.eval.suite import Suite
from lexmill.io.edge_list import read_edges
from lexmill.io.path import StoragePath


def read_analogy_pairs(path):
    questions = analogy_sets.read_analogies(path).questions
    return list(dict.fromkeys((question.a, question.b) for question in questions))


def read_entailment_pairs(path):
    return [pair[:2] for pair in read_entailment(path)]


def read_rated_pairs(path):
    return [pair[:2] for pair in read_similarity(path)]


def read_edge_pairs(path):
    names, parents = read_edges(path, TaxonomySettings(), lowercase=True)
    return [(name, names[row]) for name, rows in zip(names, parents, strict=True) for row in rows]


# Each reader, with a header and the further cells of each record.
READERS = [
    (read_analogy_pairs, ["source", "target"], []),
    (read_bilingual_dictionary, ["source", "target"], []),
    (read_entailment_pairs, ["source", "target"], []),
    (read_entailment_pairs, ["word1", "word2", "label"], ["1"]),
    (read_rated_pairs, ["word1", "word2", "score"], ["7.5"]),
    (read_edge_pairs, ["child", "parent"], []),
]


@pytest.fixture
def write_table(tmp_path):
    def write(rows, separator=",", name="table.csv"):
        lines = (row if isinstance(row, str) else separator.join(row) for row in rows)
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
        return StoragePath.parse_path(tmp_path / name)

    return write


@pytest.mark.parametrize(("reader", "header", "extra_cells"), READERS)
@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("header_prefix", [None, "", "#", "# "])
def test_a_hashtag_is_a_word_and_a_header_or_comment_is_not(
    write_table, reader, header, extra_cells, separator, header_prefix
):
    pairs = [("#love", "tag"), ("#war", "tag"), ("cat", "#love"), ("dog", "#war")]
    rows = [[*pair, *extra_cells] for pair in pairs]
    rows[2:2] = ["# a comment, with a comma", "#comment", "#####"]
    if header_prefix is not None:
        rows.insert(0, header_prefix + separator.join(header))
    assert sorted(reader(write_table(rows, separator))) == pairs


@pytest.mark.parametrize(("reader", "header", "extra_cells"), READERS)
def test_a_record_that_resembles_a_header_is_kept(write_table, reader, header, extra_cells):
    for pairs in (
        [("w1", "w2"), ("w2", "w3"), ("w4", "w3")],
        [("cat", header[0]), (header[0], header[1]), ("dog", header[0])],
    ):
        rows = [[*pair, *extra_cells] for pair in pairs]
        assert sorted(reader(write_table(rows))) == sorted(pairs)


@pytest.mark.parametrize(("reader", "header", "extra_cells"), READERS)
def test_ids_written_as_floats_are_integers(write_table, reader, header, extra_cells):
    pairs = [(str(number), str(number // 2)) for number in range(2, 9)]
    rows = [[child, f"{parent}.0", *extra_cells] for child, parent in pairs]
    assert reader(write_table([header, *rows])) == pairs
    assert reader(write_table(rows)) == pairs


@pytest.mark.parametrize(("reader", "header", "extra_cells"), READERS)
def test_the_index_and_column_numbers_of_pandas_are_skipped(
    write_table, reader, header, extra_cells
):
    pairs = [("cat", "pet"), ("dog", "pet")]
    rows = [[*pair, *extra_cells] for pair in pairs]
    assert reader(write_table([map(str, range(len(header))), *rows])) == pairs
    indexed = [[str(index), *row] for index, row in enumerate(rows)]
    assert reader(write_table([["", *header], *indexed])) == pairs


def test_parent_ids_choose_the_id_column_although_they_are_floats(write_table):
    rows = ["id,name,parent_id", "1,root,", "2,animal,1.0", "3,cat,2.0"]
    assert read_edge_pairs(write_table(rows)) == [("2", "1"), ("3", "2")]


def test_version_numbers_stay_as_they_are(write_table):
    pairs = [("1.0", "1"), ("1.1", "1"), ("1.1-beta", "1.0")]
    assert read_edge_pairs(write_table([("child", "parent"), *pairs])) == pairs


@pytest.mark.parametrize(
    "lines",
    [
        ["word1,word2,score_sd,score", "cat,dog,1.5,7"],
        ["word1,word2,rating_count,rating_std,mean_rating", "cat,dog,12,1.5,7"],
        ["word1,word2,SD(similarity),similarity", "cat,dog,1.5,7"],
        ["left,right,scoreSD,relatedness", "cat,dog,1.5,7"],
        ["word1,word2,rating1,rating2,overall", "cat,dog,6,8,7"],
        ["word1,word2,sim_rank,judgement", "cat,dog,1,7"],
        ["word1,word2,mean_frequency,similarity", "cat,dog,300,7"],
        ["Word 1,Word 2,Human (mean),1,2", "cat,dog,7,6,8"],
    ],
)
def test_the_rating_is_not_another_statistic(write_table, lines):
    assert read_similarity(write_table(lines)) == [("cat", "dog", 7, ())]


@pytest.mark.parametrize(
    ("reader", "lines", "message"),
    [
        (read_similarity, ["word1,word2,score_sd", "cat,dog,1.5"], "unclear which cells"),
        (read_similarity, ["word1,word2,score_a,score_b", "cat,dog,1,7"], "unclear which cells"),
        (read_similarity, ["word2,score_sd,score", "dog,1.5,7"], "unclear which cells"),
        (read_similarity, ["cat,dog,1e999"], "line 1"),
        (read_similarity, ["cat,dog,1", "#love,#war,n/a", "a,b,2"], "line 2"),
        (read_similarity, ["x,y,z", "cat,dog,1"], "line 1.*begin it with #"),
        (read_entailment, ["left,right,label", "cat,pet,1"], "line 1.*begin it with #"),
        (read_edge_pairs, ["id,parent", "5,1.2345678901234568e+17"], "line 2.*rounded"),
        (read_analogy_pairs, ["land,city", *["Peru,Lima"] * 4], "line 1.*begin it with #"),
        (read_analogy_pairs, [": pairs", "p q", ": questions", "p q r s", "t u v w"], "line 2"),
        (read_analogy_pairs, ["a,a*,b,b*", "p,q,r,s"], "two or four words"),
        (read_bilingual_dictionary, ["c\0a\0t\0,\0K\0"], "NUL bytes"),
    ],
)
def test_an_ambiguous_table_is_rejected(write_table, reader, lines, message):
    with pytest.raises(lexmill.InputError, match=message):
        reader(write_table(lines))


def test_bias_lists_keep_hashtags_and_the_word_word(write_table):
    column = write_table(["# my tags", "word", "#metoo", "she"], name="column.txt")
    row = write_table(["word,term"], name="row.txt")
    groups = build_bias_test([str(column), str(row)], []).groups
    assert groups == {"column": ["#metoo", "she"], "row": ["word", "term"]}
    table = write_table(["left,right", "#a,#b", "c,d", "#e"])
    expected = {"left": ["#a", "c", "#e"], "right": ["#b", "d"]}
    assert read_bias_tests(str(table))["table"].groups == expected


@pytest.mark.parametrize(
    ("file_count", "pair_count", "answers", "message"),
    [(1, 1001, "x", "over 1000 pairs"), (3, 600, "x", "1,078,200"), (1, 600, "x/" * 6, "answers")],
)
def test_too_many_questions_are_rejected_before_any_is_generated(
    write_table, tmp_path, monkeypatch, file_count, pair_count, answers, message
):
    monkeypatch.delattr(analogy_sets, "AnalogyQuestion")
    for index in range(file_count):
        write_table([(f"k{n}", answers) for n in range(pair_count)], name=f"{index}.csv")
    with pytest.raises(lexmill.InputError, match=message):
        Suite.read(EvalSettings(analogies=tmp_path))
