"""What `lexmill run --dry-run` prints."""

import dataclasses

import lexmill
from lexmill.cli import output
from lexmill.cli.status_output import print_fields


def print_plan(plan: lexmill.Plan, as_json: bool) -> None:
    """Print each stage with its reason, then the estimates and the notes."""
    if as_json:
        output.print_json(dataclasses.asdict(plan))
        return
    for stage in plan.stages:
        print_fields({stage.name: stage.reason})
    if conditional := [stage.name for stage in plan.stages if stage.conditional]:
        condition = "a stored model has the resulting shards"
        if conditional == ["report"]:
            condition = "the scores stay the same"
        print_fields({"note": f"{', '.join(conditional)}: skipped if {condition}"})
    for note in plan.notes:
        print_fields({"note": note})
    if plan.stages:
        memory, disk = _format_bytes(plan.memory_bytes), _format_bytes(plan.disk_bytes)
        print_fields({"memory": f"about {memory} at the peak", "disk": f"about {disk} more"})
    else:
        print("no stage would run" if plan.notes else "everything is up to date")


def _format_bytes(byte_count: int) -> str:
    """Round to two significant digits, since `byte_count` is an estimate."""
    scale, unit = (1e9, "GB") if byte_count >= 1e9 else (1e6, "MB")
    return f"{float(f'{byte_count / scale:.2g}'):,g} {unit}"
