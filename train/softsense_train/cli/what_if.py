"""`softsense what-if` says what the estimate would do if an input changed."""

from pathlib import Path

import click
import msgspec
import numpy as np

from softsense.bundle import load
from softsense.cli.options import FILE
from softsense.errors import InputError
from softsense.sensor.spec import Output
from softsense.text.table import Cell, format_cell, format_table
from softsense.times import SECOND, format_duration
from softsense_train.cli.options import data_argument, print_notes, read_for_model, read_options
from softsense_train.historian.options import ReadOptions
from softsense_train.progress import progress_bars
from softsense_train.tools.what_if.answer import WhatIf, what_if

SHOWN_SHARES = (0.1, 0.5, 0.9)  # of the settled change


@click.command()
@click.argument("model", type=FILE)
@data_argument
@click.option(
    "--change",
    "texts",
    metavar="TAG=+1",
    multiple=True,
    required=True,
    help="A lasting change, such as O2=-0.5 or load=+10%. Repeat it for more.",
)
@click.option("--json", "as_json", is_flag=True, help="Give the answer as JSON, with the whole response over time.")
@read_options
def command(model: Path, data: tuple[Path, ...], texts: tuple[str, ...], as_json: bool, reading: ReadOptions) -> None:
    """Say how far and how fast the estimate moves after a change, as a mean over DATA.

    The other inputs stay as they were. It also says when the history cannot answer the question.
    """
    changes = dict(map(_tag_and_change, texts))
    if len(changes) < len(texts):
        raise InputError("--change names a tag twice; give each tag one change.")
    bundle = load(model)
    table = read_for_model(data, reading, bundle)
    print_notes(table.notes)
    with progress_bars():
        answer = what_if(bundle, table, changes)
    click.echo(_as_json(answer, bundle.spec.output) if as_json else _as_text(answer, bundle.spec.output))


def _tag_and_change(text: str) -> tuple[str, str]:
    tag, _, change = text.rpartition("=")
    if not tag or not change.strip().startswith(("+", "-")):  # Without a sign, it might mean the tag's new value.
        raise InputError(f"--change is {text!r}; write the amount with its sign, like O2=+1, O2=-0.5 or load=+10%.")
    return tag.strip(), change


def _as_json(answer: WhatIf, output: Output) -> str:
    points = zip((answer.times / SECOND).tolist(), answer.response.tolist(), strict=True)
    document = {
        "target": output.tag,
        "unit": output.unit,
        "change": answer.change,
        "varies": answer.varies,
        "response": [{"after_s": seconds, "change": change} for seconds, change in points],
        "outside": answer.outside,
        "warnings": answer.doubts,
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def _as_text(answer: WhatIf, output: Output) -> str:
    least, most = map(format_cell, answer.varies)
    amount = f"{answer.change:+.4g} {output.unit}".strip()
    parts = [
        f"{format_cell(output.tag)} changes by {format_cell(amount)} once it has settled. "
        f"In eight rows out of ten, the change lay between {least} and {most}."
    ]
    if answer.response[-1]:
        reached = answer.response / answer.response[-1]
        points = sorted({*(int(np.argmax(reached >= share)) for share in SHOWN_SHARES), len(reached) - 1})
        rows: list[list[Cell]] = [
            [format_duration(int(answer.times[point])), float(answer.response[point]), f"{reached[point]:.0%}"]
            for point in points
        ]
        parts.append(format_table(["After", "Change", "Share"], rows))
    return "\n\n".join([*parts, *(f"Warning: {format_cell(doubt)}" for doubt in answer.doubts)])
