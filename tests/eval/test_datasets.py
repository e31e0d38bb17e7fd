import pytest

import lexmill
from lexmill.config import EvalSettings
from lexmill.eval.datasets.analogy import AnalogyQuestion, read_analogies
from lexmill.eval.datasets.entailment import EntailmentPair, read_entailment
from lexmill.eval.datasets.similarity import RatedPair, read_similarity
from lexmill.eval.suite import Suite
from lexmill.io.path import StoragePath


def write_dataset(tmp_path, content, name="set.txt"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


def read_entailment_pairs(path):
    return read_entailment(path)


@pytest.mark.parametrize(
    "content",
    [
        "cat\tdog\t7.5\n물\tsun\t1\n",
        "# a comment\ncat dog 7.5\n\n물   sun 1",
        "\ufeffword 1,word 2,score\r\ncat,dog,7.5\r\n,,\r\n물,sun,1\r\n",
        'My ratings;;\n;;\nWord1;Word2;Score\n"cat";dog;7,5\n물;sun;1\n',
        "#W1:W2:GOLD:POS1:POS2\rcat:dog:7.5:n:n\r물:sun:1:n:n",
        "word1\tword2\tPOS\tSimLex999\tSD\ncat\tdog\tN\t7.5\t2\n물\tsun\tN\t1\t3",
        ",score,word1,word2\n0,7.5,cat,dog\n1,1,물,sun",
        "word 1, word 2, score\ncat, dog, 7.5\n물, sun, 1",
        "Word 1 Word 2 Score\ncat dog 7.5\n물 sun 1",
        "cat\tdog\t7.5\n물\tsun\t1\n".encode("utf-16"),
        "cat dog 7.5 7 8\n물 sun 1 0 2",
        "1,cat,dog,7,8,7.5\n2,물,sun,0,2,1",
        'sep=,\nword1,word2,score,note\ncat,dog,7.5,"pets,\nboth"\n물,sun,1,',
    ],
)
def test_similarity_files_in_every_layout_parse_alike(tmp_path, content):
    pairs = read_similarity(StoragePath.parse_path(write_dataset(tmp_path, content)))
    assert pairs == [RatedPair("cat", "dog", 7.5), RatedPair("물", "sun", 1)]


@pytest.mark.parametrize(
    "content",
    [
        ": family\nman woman king queen\nboy girl he she\n",
        "These are my questions\n\n: family\r\nman\twoman\tking\tqueen\r\nboy\tgirl\the\tshe",
        ": family;;;\nman;woman;king;queen\n;;;\nboy;girl;he;she\n",
        ",type,word1,word2,word3,target\n0,family,man,woman,king,queen\n1,family,boy,girl,he,she",
        "Section,a,b,c,d\nfamily,man,woman,king,queen\n,boy,girl,he,she",
        "Title\nAnswer,A,B,C,Section\nqueen,man,woman,king,family\nshe,boy,girl,he,family",
    ],
)
def test_analogy_files_in_every_layout_parse_alike(tmp_path, content):
    assert read_analogies(StoragePath.parse_path(write_dataset(tmp_path, content))).questions == [
        AnalogyQuestion("family", "man", "woman", "king", ("queen",)),
        AnalogyQuestion("family", "boy", "girl", "he", ("she",)),
    ]


def test_section_names_ignore_case_and_unicode_form(tmp_path):
    table = "type,word1,word2\nCafé,tea,cup\nCAFE\u0301,soup,bowl"
    questions = read_analogies(StoragePath.parse_path(write_dataset(tmp_path, table))).questions
    assert [question.section for question in questions] == ["Café", "Café"]


def test_word_pairs_combine_into_questions(tmp_path):
    assert read_analogies(
        StoragePath.parse_path(write_dataset(tmp_path, "My pairs\n\ncat\tpet/animal\noak\ttree"))
    ).questions == [
        AnalogyQuestion("all", "cat", "pet", "oak", ("tree",)),
        AnalogyQuestion("all", "oak", "tree", "cat", ("pet", "animal")),
    ]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_analogies, "p q r s\np q r\np q r s", "line 2"),
        (read_analogies, "p q r\np q r s\np q r s", "line 1.*begin it with #"),
        (read_analogies, "p,q,r,\np,q,r,s\np,q,r,s", "line 1"),
        (read_analogies, "section,word2,word3,target\ns,p,q,r", "two or four words"),
        (read_similarity, "word1,word2,score\na,b,about 7\na,c,1\na,d,2", "line 2"),
        (read_similarity, "a,b,about 7\na,c,1\na,d,2", "line 1"),
        (read_similarity, "Word 1 Word 2 Score", "only a header"),
        (read_entailment_pairs, "pet 1\ntree 0", "head the columns"),
        (read_analogies, b"PK\x03\x04", "save the table as CSV"),
        (read_similarity, "a b 1 5\na c 2 3", "unclear which cells"),
        (read_entailment_pairs, "cat pet maybe\noak tree 1\noak pet 0", "line 1"),
        (read_entailment_pairs, "cat pet 1\noak tree 1\noak pet maybe", "line 3"),
        (read_entailment_pairs, "cat pet kind 1\noak pet other 0", "head the columns"),
        (read_entailment_pairs, "word1,word2,label", "line 1|has no pair"),
        (read_analogies, "cat dog 7.5\ncat sun 1", "not four words"),
        (read_analogies, "word1,word2,word3,target", "has no question"),
        (read_similarity, "a b n/a\na c 1\na d 2", "line 1"),
        (read_analogies, "\n\n", "is empty"),
        (read_similarity, "a b 1\na b high\na c 2", "line 2"),
        (read_similarity, "a,b,1\na,c,7,5\na,d,2", "line 2"),
        (read_similarity, "1 bank n shore n 7.5\n2 cat n dog n 3", "unclear which cells"),
        (read_similarity, "물 불 1".encode("cp949"), "save it as UTF-8"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(tmp_path, reader, content, message):
    with pytest.raises(lexmill.InputError, match=message):
        reader(StoragePath.parse_path(write_dataset(tmp_path, content)))


def test_a_number_may_be_the_first_word(tmp_path):
    pairs = read_similarity(
        StoragePath.parse_path(write_dataset(tmp_path, "2020 year 5\na b 1\nc d 2"))
    )
    assert pairs[0] == RatedPair("2020", "year", 5)


def test_a_directory_without_a_dataset_is_rejected(tmp_path):
    write_dataset(tmp_path, "notes", "README.md")
    with pytest.raises(lexmill.InputError, match="only documentation"):
        Suite.read(EvalSettings(analogies=tmp_path))


@pytest.mark.parametrize("title", ["My questions\n\n", "My questions,,,\n", "# p q r\n"])
def test_a_title_is_skipped(tmp_path, title):
    questions = read_analogies(
        StoragePath.parse_path(write_dataset(tmp_path, title + "p,q,r,s\nt,u,v,w"))
    ).questions
    assert [question.a for question in questions] == ["p", "t"]


def test_pairs_in_context_keep_their_contexts_and_quotes(tmp_path):
    line = '1\tbank\tn\tshore\tn\t" The <b> bank </b> " is\ta <b> shore </b>\t7.5\t7.0\t8.0'
    contexts = ('" The  bank  " is', "a  shore ")
    pairs = read_similarity(StoragePath.parse_path(write_dataset(tmp_path, line)))
    assert pairs == [RatedPair("bank", "shore", 7.5, contexts)]


@pytest.mark.parametrize(
    "content",
    [
        "child parent 1\noak pet 0",
        "IsA\tchild\tparent\t1\nIsA\toak\tpet\t0",
        "7,child-n,parent-n,yes\n8,oak-n,pet-n,no",
        "My pairs;;\nLabel;Hypernym;Hyponym\nTRUE;parent;child\n;;\nFALSE;pet;oak",
        "word1\tword2\trelation\tlabel\nchild\tparent\thyper\t1\noak\tpet\trhyper\t-1",
        "word1,word2,correct\nchild,parent,1\noak,pet,0",
    ],
)
def test_entailment_files_in_every_layout_parse_alike(tmp_path, content):
    pairs = read_entailment_pairs(StoragePath.parse_path(write_dataset(tmp_path, content)))
    assert pairs == [EntailmentPair("child", "parent", True), EntailmentPair("oak", "pet", False)]


def test_label_files_and_split_files_merge_into_one_dataset(tmp_path):
    write_dataset(tmp_path, "cat-n\tpet-n", "nouns/positive-examples.txt")
    write_dataset(tmp_path, "oak-n\tpet-n", "nouns/negative-examples.txt")
    for split in ("train", "dev", "test"):
        write_dataset(tmp_path, f"{split} word 1", f"tree/tree_{split}.txt")
    write_dataset(tmp_path, "word1 word2 label fold\na b True val\nc d False test", "pos.tsv")
    assert Suite.read(EvalSettings(entailment=tmp_path)).datasets["entailment"] == {
        "nouns": [EntailmentPair("oak", "pet", False), EntailmentPair("cat", "pet", True)],
        "tree_test": [
            EntailmentPair("dev", "word", True, is_dev=True),
            EntailmentPair("test", "word", True),
        ],
        "pos": [EntailmentPair("a", "b", True, is_dev=True), EntailmentPair("c", "d", False)],
    }


def test_a_directory_of_pair_lists_is_one_dataset_with_sections(tmp_path):
    write_dataset(tmp_path, "cat\tpet/animal/\noak\ttree", "lists_3.0/meaning/L1 [kinds].txt")
    write_dataset(tmp_path, "cat\tcats\noak\toaks", "lists_3.0/form/I1.txt")
    write_dataset(tmp_path, "p q r s", "other.txt")
    datasets = Suite.read(EvalSettings(analogies=tmp_path)).datasets["analogies"]
    assert list(datasets) == ["lists_3.0", "other"]
    assert len(datasets["lists_3.0"]) == 4
    assert datasets["lists_3.0"][-1] == AnalogyQuestion(
        "L1 [kinds]", "oak", "tree", "cat", ("pet", "animal")
    )


def test_validated_datasets_are_not_parsed_again_but_a_changed_one_is(tmp_path):
    settings = EvalSettings(analogies=write_dataset(tmp_path, "p q r s"))
    checked = Suite.read(settings).fingerprint
    assert "datasets" not in vars(Suite.read(settings, checked))
    write_dataset(tmp_path, "p q r")
    with pytest.raises(lexmill.InputError, match="line 1"):
        Suite.read(settings, checked)
