import json
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import lexmill
from lexmill import bias
from lexmill.eval.datasets.bias import load_built_in_tests
from lexmill.eval.tasks.bias import compute_weat, debias
from tests.support.cli import run_cli

WORDS = [f"word{index}" for index in range(60)]
MODEL = lexmill.Model(WORDS, np.random.default_rng(0).normal(size=(60, 12)).astype(np.float32))
A, B, X, Y = WORDS[:3], WORDS[3:7], WORDS[10:17], WORDS[20:25]


def compute_association(word):
    return np.subtract(*(np.mean([MODEL.similarity(word, w) for w in group]) for group in (A, B)))


def run_audit(*sets, **lists):
    return next(iter(bias(MODEL, sets, **lists)["tests"].values()))


@pytest.mark.parametrize(("x", "y"), [(X, Y), (Y, X), (X[:5], Y)])
def test_weat_matches_a_direct_enumeration(x, y):
    actual, associations = (
        run_audit(groups=[A, B], targets=[x, y])["weat"],
        {w: compute_association(w) for w in x + y},
    )

    def statistic(chosen):
        return sum(
            associations[word] if word in chosen else -associations[word] for word in associations
        )

    partitions = [
        statistic(chosen) >= statistic(x) for chosen in combinations(associations, len(x))
    ]
    assert (actual["p_value"], actual["partitions"]) == (np.mean(partitions), len(partitions))
    difference = np.mean([associations[word] for word in x]) - np.mean(
        [associations[word] for word in y]
    )
    assert actual["effect_size"] == pytest.approx(
        difference / np.std([*associations.values()], ddof=1), abs=1e-6
    )


def test_long_lists_are_sampled_and_p_is_never_zero():
    x, y = np.random.default_rng(1).normal(size=(2, 25))
    expected = stats.permutation_test(
        (x, y), lambda x, y, axis: x.sum(axis), alternative="greater", random_state=0
    )
    assert compute_weat(x, y)["p_value"] == pytest.approx(expected.pvalue, abs=0.02)
    assert (compute_weat(x + 99, y)["p_value"], compute_weat(x, y)["exact"]) == (1e-4, False)


def test_distances_extreme_words_and_missing_words_are_reported():
    groups = {"a": [*A, "absent", "WORD0"], "b": B}
    actual = run_audit(groups=groups, targets={"x": X, "y": ["gone"]}, top=3)
    units = {word: MODEL.get_vector(word, norm=True) for word in WORDS}
    first, second = (np.mean([units[word] for word in group], 0) for group in (A, B))
    distances = [np.linalg.norm(units[w] - first) - np.linalg.norm(units[w] - second) for w in X]
    expected = {"x": pytest.approx(np.mean(distances), abs=1e-6), "y": None}
    assert actual["relative_norm_distance"] == expected
    ranked = sorted(WORDS[7:], key=compute_association)
    furthest = [[entry["word"] for entry in actual["furthest"][group]] for group in "ab"]
    assert furthest == [ranked[::-1][:3], ranked[:3]]
    assert actual["missing"] == {"a": ["absent"], "b": [], "x": [], "y": ["gone"]}
    assert (actual["used"]["a"], actual["weat"]) == (3, None)


def test_a_table_a_weat_file_and_single_lists_agree(tmp_path):
    lists = {"a": A, "b": B, "x": X, "y": Y}
    rows = [[(words + [""] * 7)[index] for words in lists.values()] for index in range(7)]
    lines = ["My lists;;;", *map(";".join, [lists, *rows])]
    (tmp_path / "t.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    parts = zip(("attr1", "attr2", "targ1", "targ2"), lists.items(), strict=True)
    parts = {key: {"category": label, "examples": words} for key, (label, words) in parts}
    (tmp_path / "w.jsonl").write_text(json.dumps(parts, indent=1))
    for (label, words), separator in zip(lists.items(), "\n,\n\t", strict=True):
        (tmp_path / f"{label}.txt").write_text(separator.join(words))
    files = [tmp_path / f"{label}.txt" for label in lists]
    expected = run_audit(groups={"a": ",".join(A), "b": B}, targets={"x": X, "y": Y})
    assert run_audit(tmp_path / "t.csv") == run_audit(tmp_path / "w.jsonl") == expected
    assert run_audit(groups=files[:2], targets=files[2:]) == expected


def test_occupations_are_correlated_with_the_last_census(tmp_path):
    shares = np.linspace(0, 1, 7) ** 2
    census = ["Census year,Occupation,Total Weight,Female,Male"]
    for word, share in zip(X, shares, strict=True):
        census += [f"2015,{word},9,{share},0", f"1990,{word},9,{1 - share},0"]
    files = {"female_pairs.txt": A, "male_pairs.txt": B, "occupations1950.txt": [*X, "word50"]}
    for name, lines in (files | {"occupation_percentages_gender_occ1950.csv": census}).items():
        (tmp_path / name).write_text("\n".join(lines))
    actual, leans = run_audit(tmp_path)["shares"], list(map(compute_association, X))
    assert actual["pearson"] == pytest.approx(stats.pearsonr(leans, shares).statistic, abs=1e-6)
    assert actual["spearman"] == pytest.approx(stats.spearmanr(leans, shares).statistic)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "list,word\nf,she\nf,her\nm,he\nm,him", "repeats itself"),
        ("t.csv", "f,m\nshe,he,nurse", "line 2"),
        ("t.csv", "she\nher", "a heading for each list"),
        ("t.json", '{"targ1": []}', "not a WEAT file"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(lexmill.InputError, match=message):
        run_audit(tmp_path / name)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([A], "two groups"),
        ([A, "lost.txt"], "no file"),
        ([A, ["x"]], "define no direction"),
        ([A, A], "define no direction"),
    ],
)
def test_debiasing_needs_two_groups_that_differ(groups, message):
    with pytest.raises(lexmill.InputError, match=message):
        debias(MODEL, groups=groups)


@pytest.mark.parametrize("tests", load_built_in_tests())
def test_the_built_in_lists_follow_the_model_s_language(tests):
    lists = [words for test in tests.values() for words in (test.groups | test.targets).values()]
    words = sorted({word for words in lists for word in words})
    model = lexmill.Model(words, np.eye(len(words), dtype=np.float32))
    actual = bias(model)["tests"]
    assert bias(model, targets=tests["home-work"].targets)["tests"] == {
        "lists": actual["home-work"]
    }
    assert list(actual) == list(tests)
    assert not any(words for test in actual.values() for words in test["missing"].values())


def test_the_command_takes_words_and_names_the_missing_ones(tmp_path):
    lexmill.export(MODEL, tmp_path / "m.vec", "word2vec")
    lists = zip(["--group"] * 2 + ["--target"] * 2, [A, [*B, "absent"], X, Y], strict=True)
    printed = run_cli(
        "bias", tmp_path / "m.vec", *(f"{flag}={','.join(w)}" for flag, w in lists)
    ).stdout
    effect = run_audit(groups=[A, B], targets=[X, Y])["weat"]["effect_size"]
    assert f"effect size {effect:+.2f}" in printed
    assert "missing from word3 (4 left): absent" in printed
