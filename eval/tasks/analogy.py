"""Analogy accuracy by 3CosAdd and 3CosMul on unit vectors. a, b and c are never the answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lexmill.eval.datasets.analogy import AnalogyQuestion
from lexmill.eval.statistics import compare_proportions, compute_mean, compute_proportion_interval
from lexmill.eval.tasks.analogy_search import solve_analogies
from lexmill.eval.vocabulary_lookup import VocabularyLookup, factorize
from lexmill.numerics.types import BoolArray, IndexArray

METRICS = ("accuracy", "accuracy_3cosmul", "coverage")


@dataclass(frozen=True)
class AnalogyResult:
    correct: BoolArray
    """(2, questions): by 3CosAdd, and by 3CosMul."""
    answered: BoolArray
    """The questions with a, b, c and a correct answer among the candidates."""
    with_unknown: BoolArray | None
    """For a subword model, also those whose a, b or c is rarer, or known only by its n-grams."""
    pair_ids: IndexArray
    """(questions, 2): the ids of the two word pairs."""
    sections: dict[str, IndexArray]
    """The indices of each section's questions."""
    max_words: int

    def summarize(self) -> dict[str, Any]:
        """Return the accuracies and counts, overall and for each section."""
        indices = np.arange(len(self.answered))
        summary = self._summarize_subset(self.answered, indices) | {"max_words": self.max_words}
        if self.with_unknown is not None:
            summary["with_unknown"] = self._summarize_subset(self.with_unknown, indices)
        summary["sections"] = {
            name: self._summarize_subset(self.answered, subset)
            for name, subset in self.sections.items()
        }
        return summary

    def compare(self, second: AnalogyResult) -> dict[str, Any]:
        """Test the change in 3CosAdd accuracy, overall and for each section."""

        def compare_subset(subset: IndexArray | slice) -> dict[str, Any]:
            shared = self.answered[subset] & second.answered[subset]
            correct = self.correct[0, subset], second.correct[0, subset]
            comparison = compare_proportions(*correct, shared, self.pair_ids[subset])
            return {"measure": "accuracy"} | comparison

        sections = {name: compare_subset(subset) for name, subset in self.sections.items()}
        return compare_subset(slice(None)) | {"sections": sections}

    def _summarize_subset(self, answered: BoolArray, subset: IndexArray) -> dict[str, Any]:
        """Summarize the questions at the indices `subset`, scoring those that are `answered`."""
        scored = subset[answered[subset]]
        by_cosadd, by_cosmul = self.correct[:, scored]
        return {
            "accuracy": compute_mean(by_cosadd),
            "interval": compute_proportion_interval(by_cosadd, self.pair_ids[scored]),
            "accuracy_3cosmul": compute_mean(by_cosmul),
            "correct": int(by_cosadd.sum()),
            "correct_3cosmul": int(by_cosmul.sum()),
            "answered": len(scored),
            "total": len(subset),
            "coverage": len(scored) / len(subset),
        }


def evaluate_analogies(
    lookup: VocabularyLookup, questions: list[AnalogyQuestion], max_words: int
) -> AnalogyResult:
    """Answer `questions`, with the `max_words` most frequent words as the candidates."""
    model, candidate_count = lookup.model, min(max_words, len(lookup.model))
    words, word_codes = factorize(word for q in questions for word in (q.a, q.b, q.c))
    rows, (queries, has_vector) = lookup.get_indices(words), lookup.get_unit_vectors(words)
    # Two spellings of one word become one query. Unknown words, with row -1, write the extra slot.
    query_by_row = np.full(len(model) + 1, -1)
    query_by_row[rows] = np.arange(len(words))
    query_by_word = np.where(rows < 0, np.arange(len(words)), query_by_row[rows])
    triples = query_by_word[word_codes].reshape(-1, 3)

    canonical_rows = lookup.get_canonical_indices(candidate_count)
    answers = _find_correct_candidates(lookup, questions, canonical_rows)
    has_answer = np.bincount(answers[:, 0], minlength=len(questions)) > 0
    answered = has_answer & ((rows >= 0) & (rows < candidate_count))[triples].all(1)
    searched = has_answer & has_vector[triples].all(1) if model.subwords else answered
    answers = answers[searched[answers[:, 0]]]
    answers[:, 0] = (searched.cumsum() - 1)[answers[:, 0]]  # index among the searched questions
    candidates, correct = model.vectors[:candidate_count], np.zeros((2, len(questions)), bool)
    correct[:, searched] = solve_analogies(
        candidates, query_by_row[canonical_rows], queries, triples[searched], answers
    )

    pairs, pair_codes = factorize(p for q in questions for p in ((q.a, q.b), (q.c, q.answers[0])))
    pair_ids = factorize(map(frozenset, pairs))[1][pair_codes].reshape(-1, 2)
    names, section_codes = factorize(question.section for question in questions)
    boundaries = np.bincount(section_codes).cumsum()[:-1]
    subsets = np.split(section_codes.argsort(kind="stable"), boundaries)
    sections = dict(zip(names, subsets, strict=True))
    with_unknown = searched if model.subwords else None
    return AnalogyResult(correct, answered, with_unknown, pair_ids, sections, candidate_count)


def _find_correct_candidates(
    lookup: VocabularyLookup, questions: list[AnalogyQuestion], canonical_rows: IndexArray
) -> IndexArray:
    """Return (n, 2) indices: a question, and a candidate that is a case variant of an answer."""
    answer_lists, codes = factorize(question.answers for question in questions)
    words = list({word for answers in answer_lists for word in answers})
    rows = dict(zip(words, lookup.get_indices(words).tolist(), strict=True))
    variants: dict[int, list[int]] = {row: [] for row in rows.values()}
    for row in np.flatnonzero(np.isin(canonical_rows, list(variants))).tolist():
        variants[canonical_rows[row]].append(row)
    accepted = [{v for word in answers for v in variants[rows[word]]} for answers in answer_lists]
    matches = [(index, row) for index, code in enumerate(codes.tolist()) for row in accepted[code]]
    return np.array(matches, np.intp).reshape(-1, 2)
