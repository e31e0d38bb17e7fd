"""Rendering the report from Jinja templates, with its data, scripts and styles inlined."""

import base64
import functools
import hashlib
import importlib.metadata
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from lexmill.eval.report.corpus_statistics import compute_corpus_statistics
from lexmill.eval.report.payload import build_payload, encode_json
from lexmill.eval.report.score_tables import build_score_tables
from lexmill.eval.tasks.bias import audit_bias
from lexmill.io.path import StoragePath
from lexmill.models.base import StoredModel
from lexmill.models.capabilities import SupportsHierarchy
from lexmill.models.keyed_vectors import Model
from lexmill.storage.prepared_corpus import PreparedCorpus

_MAX_BYTES = 5_000_000
_RESERVED_BYTES = 100_000  # for the markup of the sections that need the embeddings
_MAX_LOSS_POINTS = 1000
_ASSETS_DIRECTORY = Path(__file__).parent / "assets"
_SCRIPTS = ["common", "curves", "vector_index", "word_plot", "explorer", "capabilities", "main"]
# Each section's template, and the key in the context or the embeddings that it requires.
_SECTIONS = {
    "words": "embeddings",
    "senses": "senses",
    "containment": "widths",
    "spread": "spreads",
    "scores": "scores",
    "bias": "bias",
    "corpus": "corpus",
    "training": "settings",
}
_MAIN_SETTINGS = re.compile(
    r"\w+\.(model|dim|window|negatives|epochs|learning_rate)"
    r"|vocab\.(min_count|subsample)|tokenizer\.kind"
)


def write_report(
    path: StoragePath,
    model: StoredModel,
    *,
    title: str,
    prepared: PreparedCorpus | None,
    losses: Sequence[float | None],
    scores: Mapping[str, Any] | None,
    change: Mapping[str, Any] | None = None,
    max_words: int = 20_000,
) -> None:
    """Write the report to `path` in under 5 MB, with the sections that `model` has data for.

    `scores` comes from `Suite.score`, and `change` from `Suite.compare`. The embeddings get the
    bytes that the rest of the page leaves.
    """
    word_vectors = model if isinstance(model, Model) else None
    context: dict[str, Any] = {
        "title": title,
        "display_name": model.display_name,
        "is_hierarchy": isinstance(model, SupportsHierarchy),
        "word_vectors": word_vectors,
        "settings": _flatten_settings(model),
        "corpus": compute_corpus_statistics(prepared) if prepared else None,
        "losses": _sample_loss_curve(losses),
        "scores": build_score_tables(scores or {}, change or {}),
        "has_baseline": bool(change),
        "bias": audit_bias(word_vectors) if word_vectors and model.is_trained_on_text else None,
        "embeddings": None,
    }
    if word_vectors:
        free_bytes = _MAX_BYTES - _RESERVED_BYTES - len(_render_page(context))
        context["embeddings"] = build_payload(word_vectors, max_words, free_bytes)
    path.write_bytes(_render_page(context))


def _render_page(context: dict[str, Any]) -> bytes:
    """Render the sections whose data is in `context`, and embed the charts' data as JSON."""
    embeddings, curve = context["embeddings"], context["corpus"] and context["corpus"]["curve"]
    data = encode_json({"curve": curve, "losses": context["losses"], "embeddings": embeddings})
    available = context | (embeddings or {})
    sections = [name for name, required_key in _SECTIONS.items() if available.get(required_key)]
    return _load_template().render(context, sections=sections, data=data.decode()).encode()


def _flatten_settings(model: StoredModel) -> dict[str, str]:
    """Return the model's non-null settings by dotted name, as truncated JSON."""
    return {
        f"{section}.{key}": json.dumps(value, ensure_ascii=False)[:100]
        for section, values in model.settings.items()
        for key, value in values.items()
        if value is not None
    }


def _sample_loss_curve(losses: Sequence[float | None]) -> dict[str, Any] | None:
    """Return about `_MAX_LOSS_POINTS` evenly spaced epochs and losses, including the last."""
    points = [(epoch, loss) for epoch, loss in enumerate(losses, 1) if loss is not None]
    sample = points[: -1 : math.ceil(len(points) / _MAX_LOSS_POINTS) or 1] + points[-1:]
    return dict(zip(("epoch", "loss"), zip(*sample, strict=True), strict=True)) if sample else None


def _format_count(number: int, noun: str = "") -> str:
    """Return, for example, `1,000 words` or `1 word`."""
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


@functools.cache
def _load_template() -> jinja2.Template:
    """Return the page's template, with autoescaping on and the static assets bound."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = _format_count
    script = _bundle_scripts()
    constants = {
        "is_main_setting": _MAIN_SETTINGS.fullmatch,
        "css": (_ASSETS_DIRECTORY / "page.css").read_text("utf-8"),
        "script": script,
        # The content security policy allows only the script with this hash.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("page.html", globals=constants)


def _bundle_scripts() -> str:
    """Concatenate BokehJS and `_SCRIPTS`. Avoids importing Bokeh, which is slow."""
    bokeh = importlib.metadata.distribution("bokeh")
    directory = Path(str(bokeh.locate_file("bokeh/server/static/js")))
    files = [directory / "bokeh.min.js", directory / "bokeh-api.min.js"]
    files += [_ASSETS_DIRECTORY / f"{name}.js" for name in _SCRIPTS]
    return "\n".join(file.read_text("utf-8") for file in files)
