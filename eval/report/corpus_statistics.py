"""The data of the report's corpus section: record and token totals, and the frequency curve."""

from typing import Any

import numpy as np

from lexmill.storage.prepared_corpus import PreparedCorpus

_CURVE_POINTS = 400


def compute_corpus_statistics(prepared: PreparedCorpus) -> dict[str, Any]:
    """Return the totals, and the frequency curve at log-spaced ranks.

    The discard figures are upper bounds: `trainer.schedule` may lower the stored probabilities.
    """
    vocabulary = prepared.read_vocabulary("word", "count", "discard_probability")
    counts = np.from_dlpack(vocabulary["count"].combine_chunks()).astype(np.int64)
    discard_probabilities = np.from_dlpack(
        vocabulary["discard_probability"].combine_chunks()
    ).astype(np.float64)
    ranks = np.unique(np.geomspace(1, len(counts), _CURVE_POINTS).round().astype(int))
    rows = (-counts).argsort(stable=True)[ranks - 1]
    words = vocabulary["word"]
    return {
        "totals": prepared.manifest.totals,
        "cleaning": prepared.manifest.cleaning,
        "bad_records": prepared.manifest.bad_records,
        "discarded_token_count": round(float(counts @ discard_probabilities)),
        "subsampled_word_count": int(np.count_nonzero(discard_probabilities)),
        "curve": {
            "rank": ranks.tolist(),
            "word": [words[row].as_py()[:60] for row in rows.tolist()],
            "count": counts[rows].tolist(),
            "kept": (counts[rows] * (1 - discard_probabilities[rows]))
            .clip(1e-6)
            .tolist(),  # for a log axis
            "discard": discard_probabilities[rows].round(4).tolist(),
        },
    }
