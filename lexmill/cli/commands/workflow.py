"""Commands that write, inspect and maintain a run directory."""

import dataclasses
from typing import TYPE_CHECKING

import click

import lexmill
from lexmill.cli import options, output
from lexmill.cli.plan_output import print_plan
from lexmill.cli.status_output import print_health, print_run_scores, print_status

if TYPE_CHECKING:
    from lexmill.workflow.corpus_input import Corpus

commands = click.Group()


@commands.command("run")
@options.add_corpus_arguments
@options.out
@options.add_settings_options(
    "vocab.min_count", *options.TRAINING_KEYS, "run.threads", *options.DATASET_KEYS
)
@options.force
@options.publish
@click.option("--dry-run", is_flag=True, help="Show which stages would run and why; write nothing.")
@click.option("--json", "as_json", is_flag=True, help="With --dry-run: print JSON.")
@options.log_format
@options.add_metrics_option
def run_stages(
    corpus: Corpus,
    out: str,
    config: options.ConfigArguments,
    settings: options.OverrideArguments,
    force: bool,
    publish: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Prepare, train, evaluate and publish what is stale."""
    if dry_run:
        plan = lexmill.plan_run(corpus, out, config, settings, force=force, publish=publish)
        print_plan(plan, as_json)
        return
    if as_json:
        raise click.UsageError("--json requires --dry-run; after a run, use `status --json`.")
    with output.show_progress_bar() as on_progress:
        result = lexmill.run(
            corpus,
            out,
            config,
            settings,
            force=force,
            publish=publish,
            on_progress=on_progress,
        )
    print_run_scores(result, publish)


@commands.command("prepare")
@options.add_corpus_arguments
@options.out
@options.add_settings_options("vocab.min_count", "run.threads")
@options.log_format
@options.add_metrics_option
def prepare_corpus(
    corpus: Corpus,
    out: str,
    config: options.ConfigArguments,
    settings: options.OverrideArguments,
) -> None:
    """Write the vocabulary, token shards and TF-IDF shards."""
    print_status(lexmill.prepare(corpus, out, config, settings))


@commands.command("train")
@options.run_directory
@click.option("--out", "-o", metavar="OTHER", help="Publish in OTHER, which shares the shards.")
@options.add_settings_options(*options.TRAINING_KEYS, "run.threads", *options.DATASET_KEYS)
@options.force
@options.publish
@options.log_format
@options.add_metrics_option
def train_model(
    directory: str,
    out: str | None,
    config: options.ConfigArguments,
    settings: options.OverrideArguments,
    force: bool,
    publish: bool,
) -> None:
    """Train on prepared shards, evaluate and publish."""
    with output.show_progress_bar() as on_progress:
        result = lexmill.train(
            directory,
            config,
            settings,
            force=force,
            publish=publish,
            publish_to=out,
            on_progress=on_progress,
        )
    print_run_scores(result, publish)


@commands.command("status")
@options.run_directory
@click.option("--check", is_flag=True, help="Exit 1 if the last run or the model is not healthy.")
@click.option("--max-age", metavar="AGE", help="With --check: the oldest valid model, such as 36h.")
@options.metrics_file
@options.as_json
def show_status(
    directory: str, check: bool, max_age: str | None, metrics_file: str | None, as_json: bool
) -> None:
    """Show the last run, the model's age, counts and timings."""
    if max_age is not None and not check:
        raise click.UsageError("--max-age requires --check.")
    health = lexmill.check_health(directory, max_age)
    if metrics_file is not None:
        lexmill.write_metrics(directory, metrics_file, health)
    try:
        result = lexmill.status(directory)
    except lexmill.InputError as error:
        is_empty = not (health.model_version or isinstance(error, lexmill.DamagedError))
        if not ((check and health.problems) or (is_empty and health.last_run)):
            raise
        result = lexmill.Status()  # `health` reports why there is nothing to count
    if as_json:
        output.print_json(dataclasses.asdict(result) | dataclasses.asdict(health))
    else:
        print_health(health)
        print_status(result)
    if check and health.problems:
        raise lexmill.LexmillError("\n".join(health.problems))


@commands.command("verify")
@options.run_directory
@options.as_json
def verify_files(directory: str, as_json: bool) -> None:
    """Check every checksum; exits 1 if a file is corrupt."""
    result = lexmill.verify(directory)
    if as_json:
        output.print_json(dataclasses.asdict(result))
    elif not result.faults:
        print(f"all {result.files:,} files are intact")
    if result.faults:
        raise lexmill.LexmillError("\n".join(result.faults))


@commands.command("rollback")
@options.run_directory
@click.option("--to", metavar="VERSION", help="Such as v000002.")
def roll_back_model(directory: str, to: str | None) -> None:
    """Publish the previous model again, and print its path."""
    print(output.escape_controls(lexmill.rollback(directory, to)))


@commands.command("report")
@options.run_directory
@options.add_settings_options()
def write_report(
    directory: str, config: options.ConfigArguments, settings: options.OverrideArguments
) -> None:
    """Rewrite the model's HTML report, and print its path."""
    print(output.escape_controls(lexmill.report(directory, config, settings)))
