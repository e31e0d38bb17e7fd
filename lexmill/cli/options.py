"""Arguments and options that several commands share."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast, get_args

from click import (
    Argument,
    Choice,
    Context,
    IntRange,
    UsageError,
    argument,
    get_current_context,
    option,
)

import lexmill
from lexmill.cli.log_setup import configure_logging
from lexmill.errors import InputError, LexmillError

Command = Callable[..., None]
ConfigArguments = tuple[str, ...]
OverrideArguments = dict[str, Any] | None


class _CorpusArgument(Argument):
    """Appends the formats to its help on demand, since importing the settings is slow."""

    def get_help_record(self, ctx: Context) -> tuple[str, str]:
        from lexmill.config import CorpusSettings

        choices = get_args(CorpusSettings.model_fields["format"].annotation)
        formats = ", ".join(choice for choice in choices if choice != "auto")
        return self.make_metavar(ctx), f"{self.help} Formats: {formats}."


corpus = argument(
    "corpus", cls=_CorpusArgument, nargs=-1, required=True, help="Files, directories or globs."
)
out = option("--out", "-o", required=True, metavar="DIR", help="The run directory.")
run_directory = argument("directory", metavar="DIR", help="The run directory.")
words = argument("words", nargs=-1, required=True, metavar="WORD...", help="One or more.")
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
top = option("--top", "-n", type=IntRange(1), default=10, metavar="N", help="How many to list.")
force = option("--force", is_flag=True, help="Publish even if the gate rejects the model.")
publish = option(
    "--publish/--no-publish",
    default=True,
    help="With --no-publish, keep the new version as a candidate for `lexmill promote`.",
)
log_format = option(
    "--log-format",
    type=Choice(["text", "json"]),
    default="text",
    envvar="LEXMILL_LOG_FORMAT",
    expose_value=False,
    is_eager=True,  # so that errors in other arguments are logged in this format
    callback=lambda _context, _option, value: configure_logging(value),
    help="Text, or JSON lines.",
)

metrics_file = option(
    "--metrics-file", metavar="FILE", help="Write timings, counts and scores for Prometheus."
)

DATASET_KEYS = ("eval.analogies", "eval.similarity", "eval.entailment")
TRAINING_KEYS = ("train.dim", "train.window", "train.epochs", "train.seed", "train.device")
_FLAG_ATTRIBUTES: dict[str, dict[str, Any]] = {
    **{key: {"metavar": "PATH", "multiple": True} for key in DATASET_KEYS},
    **{key: {"metavar": "HEADING"} for key in ("taxonomy.child", "taxonomy.parent")},
    "train.device": {"metavar": "cpu|cuda"},
}
_INTEGER_FLAG_ATTRIBUTES: dict[str, Any] = {"metavar": "N", "type": int}


def add_corpus_arguments(command: Command) -> Command:
    """Add `CORPUS...` and `--files-from`. The command receives both as one `corpus`."""

    @argument("corpus", cls=_CorpusArgument, nargs=-1, help="Files, directories or globs.")
    @option("--files-from", metavar="FILE", help="A text file with one more path on each line.")
    @functools.wraps(command)
    def invoke_with_corpus(corpus: tuple[str, ...], files_from: str | None, **rest: Any) -> None:
        if not corpus and files_from is None:
            raise UsageError("Missing argument 'CORPUS...' or option '--files-from'.")
        from lexmill.workflow.corpus_input import PatternCorpus

        command(corpus=PatternCorpus(corpus, files_from), **rest)

    return invoke_with_corpus


def add_metrics_option(command: Command) -> Command:
    """Add `--metrics-file`, which is written after `command` ends, whether or not it fails."""

    @metrics_file
    @functools.wraps(command)
    def invoke_with_metrics(metrics_file: str | None, **arguments: Any) -> None:
        if metrics_file is None or arguments.get("dry_run"):
            return command(**arguments)
        from lexmill.workflow.prometheus import validate_metrics_file, write_metrics

        validate_metrics_file(metrics_file)
        try:
            command(**arguments)
        finally:
            try:
                write_metrics(arguments.get("out") or arguments["directory"], metrics_file)
            except LexmillError as error:  # must not change the exit code of the run
                logging.getLogger(__name__).warning("%s was not written: %s", metrics_file, error)

    return invoke_with_metrics


def add_model_argument(name: str = "path", metavar: str = "MODEL") -> Callable[[Command], Command]:
    """Return a decorator that adds a positional model path as the parameter `name`."""
    return argument(name, metavar=metavar, help="A run directory, or another tool's vector file.")


def add_settings_options(*keys: str) -> Callable[[Command], Command]:
    """Return a decorator that adds `--config`, `--set` and a flag for each setting in `keys`.

    The command receives `config`, and `settings` with the `--set` values and the flags merged.
    """
    names = {key: key.partition(".")[2] for key in keys}
    options = [
        option(
            *("--config", "-c"),
            multiple=True,
            metavar="FILE",
            help="A TOML file, or a name such as best; may be repeated, and later ones win.",
        ),
        option(
            *("--set", "-s", "overrides"),
            multiple=True,
            metavar="SECTION.KEY=VALUE",
            help="Any setting; may be repeated.",
        ),
        *(
            option(
                f"--{name.replace('_', '-')}",
                help=f"Sets {key}.",
                **_FLAG_ATTRIBUTES.get(key, _INTEGER_FLAG_ATTRIBUTES),
            )
            for key, name in names.items()
        ),
    ]

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def invoke_with_settings(overrides: tuple[str, ...], **arguments: Any) -> None:
            from lexmill.config import parse_override

            flags = {key: arguments.pop(name) for key, name in names.items()}
            flags = {key: value for key, value in flags.items() if value not in (None, ())}
            command(settings=(dict(map(parse_override, overrides)) | flags) or None, **arguments)

        for add_option in reversed(options):
            add_option(invoke_with_settings)
        return invoke_with_settings

    return decorate_command


def load_capable_model[T](path: str, capability: Callable[..., T]) -> T:
    """Load the model at `path`; raise `InputError` unless it implements the protocol `capability`.

    mypy does not accept a protocol class as `type[T]`, so the annotation is `Callable`.
    """
    from lexmill.models import list_kinds_with

    model, protocol = lexmill.load(path), cast(type, capability)
    if isinstance(model, protocol):
        return cast(T, model)
    kinds = " or ".join(list_kinds_with(protocol))
    raise InputError(
        f"`lexmill {get_current_context().info_name}` requires a {kinds} model, and {path} holds"
        f" {model.display_name!r}; choose the kind with train.model, or use `lexmill taxonomy`"
    )


@dataclass(frozen=True)
class PathArgument:
    """Marks an argument as a path, never a document. `pathlib` would corrupt `s3://`."""

    text: str

    def __fspath__(self) -> str:
        return self.text

    def __str__(self) -> str:
        return self.text
