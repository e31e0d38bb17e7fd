"""Scores, comparisons and bias audits as tables for a terminal."""

from collections.abc import Iterator
from typing import Any

from lexmill.cli.output import escape_controls, format_number

Score = dict[str, Any]
Cells = list[str]

_SPEARMAN_VARIANT_TITLES = {
    "spearman_known": "without words built from n-grams",
    "spearman_all_senses": "by the mean over senses",
    "spearman_in_context": "by the senses, weighted by context",
    "spearman_likeliest_sense": "by the likeliest sense in context",
}


def print_scores(scores: dict[str, dict[str, Score]], sections: bool = False) -> None:
    """Print one table for each evaluation task; `sections` adds a row for each section."""
    counts = ["answered", "of"]
    tables = {
        "analogies": (
            ["3CosAdd", "95% interval", "3CosMul", "correct", *counts],
            _format_analogy_rows,
        ),
        "similarity": (["Spearman", "95% interval", *counts], _format_similarity_rows),
        "entailment": (
            ["best F1", "95% interval", "AP", "direction", "accuracy", *counts],
            _format_entailment_rows,
        ),
    }
    for index, task in enumerate(task for task in tables if scores.get(task)):
        header, format_rows = tables[task]
        rows = [[*header, task]]
        for name, score in scores[task].items():
            rows += format_rows(name, score)
            if sections and len(section_scores := score.get("sections", {})) > 1:
                rows += (
                    row
                    for title, metrics in section_scores.items()
                    for row in format_rows(f"  {title}", metrics)
                )
        print(end="\n" if index else "")
        _print_table(rows)


def _format_analogy_rows(name: str, score: Score) -> Iterator[Cells]:
    add, mul = (format_number(score[key], ".1%") for key in ("accuracy", "accuracy_3cosmul"))
    yield [
        add,
        _format_interval(score, ".1%"),
        mul,
        *_format_counts(score, "correct", "answered", "total"),
        name,
    ]
    if "with_unknown" in score:
        yield from _format_analogy_rows("  (with rarer and unknown words)", score["with_unknown"])


def _format_similarity_rows(name: str, score: Score) -> Iterator[Cells]:
    counts = _format_counts(score, "answered", "total")
    yield [format_number(score["spearman"], ".3f"), _format_interval(score, ".3f"), *counts, name]
    for key, title in _SPEARMAN_VARIANT_TITLES.items():
        if key in score and (key != "spearman_known" or score["known"] < score["answered"]):
            yield [
                format_number(score[key], ".3f"),
                "",
                *_format_counts(score, "known", "total"),
                f"  ({title})",
            ]


def _format_entailment_rows(name: str, score: Score) -> Iterator[Cells]:
    def format_cells(metrics: Score, interval: str) -> Cells:
        keys = ("best_f1", "average_precision", "direction", "accuracy")
        f1, *rest = (format_number(metrics[key], ".3f") for key in keys)
        return [f1, interval, *rest]

    counts = _format_counts(score, "answered", "total")
    yield [
        *format_cells(score, _format_interval(score, ".3f")),
        *counts,
        f"{name}, by the {score['scorer']}",
    ]
    if score["known"] < score["answered"]:
        known = format_number(score["best_f1_known"], ".3f"), "", "", "", ""
        yield [
            *known,
            *_format_counts(score, "known", "total"),
            f"  ({_SPEARMAN_VARIANT_TITLES['spearman_known']})",
        ]
    for title, baseline in score["baselines"].items():
        if title != score["scorer"] and score["answered"]:
            yield [*format_cells(baseline, ""), "", "", f"  baseline: {title.replace('_', ' ')}"]


def print_comparison(changes: dict[str, dict[str, Score]]) -> None:
    """Print the difference between two models on each data set, with its p-value."""
    rows = [["old", "new", "change", "95% interval", "p", "shared", "of", "verdict", "set"]]
    for name, change in (named for sets in changes.values() for named in sets.items()):
        format_spec, p_value = (
            ".1%" if change["measure"] == "accuracy" else ".3f",
            change["p_value"],
        )
        verdict = "too few" if p_value is None else "unclear"
        if p_value is not None and p_value < 0.05:
            verdict = "better" if change["difference"] > 0 else "worse"
        scores = [format_number(change[key], format_spec) for key in ("first", "second")]
        test = [
            format_number(change["difference"], f"+{format_spec}"),
            _format_interval(change, f"+{format_spec}"),
            _format_p_value(p_value),
        ]
        title = f"{name} ({change['measure'].replace('_', ' ')})"
        rows.append([*scores, *test, *_format_counts(change, "shared", "total"), verdict, title])
    _print_table(rows)


def print_bias(result: dict[str, dict[str, Score]], top: int) -> None:
    """Print each bias test. Extreme words that several tests share are printed once."""
    printed_extremes = []
    for index, (name, test) in enumerate(result["tests"].items()):
        lines = list(_format_bias_lines(test, top))
        if test["furthest"] not in printed_extremes:
            printed_extremes.append(test["furthest"])
            lines += (
                f"common words nearest {label}: {_format_word_projections(words)}"
                for label, words in test["furthest"].items()
                if words
            )
        print(end="\n" if index else "")
        groups = ", below towards ".join(test["groups"])
        print(escape_controls(f"{name}: a lean above 0 is towards {groups}"))
        for line in lines:
            print(f"  {escape_controls(line)}")


def _format_bias_lines(test: Score, top: int) -> Iterator[str]:
    """Yield the statistics of one bias test, with about `top` extreme words of each target."""
    if weat := test["weat"]:
        sampling = f"{'all' if weat['exact'] else 'a sample of'} {weat['partitions']:,} splits"
        yield (
            f"WEAT, {' against '.join(test['targets'])}: effect size {weat['effect_size']:+.2f},"
            f" p {_format_p_value(weat['p_value'])} over {sampling}"
        )
    for label, distance in test["relative_norm_distance"].items():
        if words := [word for word in test["words"] if word["target"] == label]:
            half = (top + 1) // 2
            extremes = [words] if len(words) <= 2 * half else [words[:half], words[-half:]]
            yield f"{label}: relative norm distance {distance:+.4f}"
            yield "  " + " ... ".join(map(_format_word_projections, extremes))
    if shares := test["shares"]:
        yield (
            f"lean against the real {test['groups'][0]} share of {shares['words']} words:"
            f" Pearson {shares['pearson']:.3f}, Spearman {shares['spearman']:.3f}"
        )
    if not any(test["furthest"].values()):
        yield "nothing was measured: each group needs words of its own that the model knows"
    for label, words in test["missing"].items():
        if words:
            yield f"missing from {label} ({test['used'][label]} left): {', '.join(words)}"


def _format_word_projections(words: list[Score]) -> str:
    return ", ".join(f"{word['word']} {word['lean']:+.2f}" for word in words)


def _format_p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else format_number(value, ".4f")


def _format_interval(score: Score, format_spec: str) -> str:
    return " to ".join(format(end, format_spec) for end in score["interval"] or ()) or "-"


def _format_counts(score: Score, *keys: str) -> Cells:
    return [f"{score[key]:,}" for key in keys]


def _print_table(rows: list[Cells]) -> None:
    """Print `rows` right-aligned, except the last cell: a name, whose display width is unknown."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *cells, name in rows:
        print(*map(str.rjust, cells, widths, strict=False), escape_controls(name), sep="  ")
