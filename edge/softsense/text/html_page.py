"""A page of tables to print and sign. It is plain HTML with no script, and needs only the base install."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from softsense.files import write_file
from softsense.text.table import Cell, format_cell

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 11pt/1.35 system-ui, sans-serif; max-width: 60rem; margin: 1.5rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin: 1.4rem 0 .3rem; break-after: avoid; }
.passed, .failed { border: 2px solid #2e7d32; padding: .5rem .8rem; font-weight: 600; }
.failed { border-color: #c0392b; }
table { border-collapse: collapse; width: 100%; font-size: 10pt; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .2rem .6rem .2rem 0; border-bottom: 1px solid #ccc; }
td { overflow-wrap: break-word; max-width: 34rem; } tr { break-inside: avoid; }
.sign { display: flex; gap: 2rem; margin-top: 3.5rem; break-inside: avoid; }
.sign span { flex: 1; border-top: 1px solid; }
</style>"""
_SIGNING = '<p class="sign"><span>Name</span><span>Date</span><span>Signature</span></p></html>'


class Section(NamedTuple):
    """One table, with a title and an optional paragraph above it."""

    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text: str = ""


def write_page(path: Path, title: str, passed: bool, verdict: str, sections: Sequence[Section]) -> None:
    """Write a page with the verdict in a green or red box, then the sections, then lines to sign on."""
    parts = [_HEAD, _element("title", title), _element("h1", title)]
    style = "passed" if passed else "failed"
    parts.append(f'<div class="{style}">{_element("span", verdict)}</div>')
    for section in sections:
        rows = [_table_row("th", section.heads), *(_table_row("td", row) for row in section.rows)]
        parts += [_element("h2", section.title), _element("p", section.text), "<table>", *rows, "</table>"]
    write_file(path, "\n".join([*parts, _SIGNING]).encode())


def _table_row(kind: str, cells: Sequence[Cell]) -> str:
    return f"<tr>{''.join(_element(kind, cell) for cell in cells)}</tr>"


def _element(kind: str, cell: Cell) -> str:
    return f"<{kind}>{escape(format_cell(cell))}</{kind}>"
