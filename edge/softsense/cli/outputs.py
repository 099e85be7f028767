"""The rule for every command's output: it may replace only an earlier output of its own kind, and never an input.

A kind is known by how the file begins, and never by its name. The writing itself is in `softsense.files`.
"""

import codecs
import csv
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from softsense.errors import InputError
from softsense.text.table import as_cell_text

HEAD_BYTES = 2**22  # This holds the header of a table with tens of thousands of tags.
_FIRST_STAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z\b")


class Kind(NamedTuple):
    """One kind of output. `recognises` is given the first bytes of a file."""

    name: str
    recognises: Callable[[bytes], object]


def _beginning(name: str, pattern: bytes) -> Kind:
    return Kind(name, re.compile(pattern, re.DOTALL).match)


def _page(name: str, title: bytes) -> Kind:
    return _beginning(name, rb"<!doctype html>.{0,4000}?<title>" + title)


# The name of a zip's first entry lies 30 bytes in, so even a model that was cut short is known.
MODEL = _beginning("a model", rb"PK\x03\x04.{26}(self_test/|members/|adaptation/|manifest\.)")
SUPPORT_FILE = _beginning("a support file", rb"PK\x03\x04.{26}softsense-support\.txt")
RECIPE = _beginning("a recipe", rb"(.*\n)?target *=")
JOURNAL = _beginning("the journal of a search", rb"\r?\n[0-9a-f]|[0-9a-f]{64} ")
TRAINING_REPORT = _page("a training report", rb"[^<]*: soft sensor report<")
COMPARISON_REPORT = _page("the report of a comparison", rb"[^<]*: soft sensor comparison<")
REPLAY_REPORT = _page("the report of `predict`", rb"[^<]*: soft sensor replay<")
HISTORY_REPORT = _page("the report of `inspect`", rb".*?: plant history<")
AUDIT_REPORT = _page("an audit's report", rb"PS-16-style audit<")
ACCEPTANCE_REPORT = _page("an acceptance report", rb"Acceptance of the gateway ")
SERVED_IO_LIST = _beginning("an I/O list of the simulator", codecs.BOM_UTF8 + rb"Tag,(Address,Type|Node),Served by\r")
COMPARISON = _beginning("a comparison", codecs.BOM_UTF8 + rb"table,variant,")
# What a gateway recorded begins with a byte order mark, and what the desktop worked out does not.
_ESTIMATES_HEADER = rb"time,value,low,high,quality,reasons,raw\b"
PREDICTED_ESTIMATES = _beginning("an output of `predict`", _ESTIMATES_HEADER)
RECORDED_ESTIMATES = _beginning("an export of a gateway's estimates", codecs.BOM_UTF8 + _ESTIMATES_HEADER)
RECORDED_LAB_RESULTS = _beginning(
    "an export of a gateway's lab results", codecs.BOM_UTF8 + rb"time,value,reported\r\n(\Z|[\dT:.-]+Z,)"
)


def tag_table(tags: Iterable[str], *, from_gateway: bool) -> Kind:
    """Give the kind of a table of these tags. A historian's export may look alike, so no other tag may be in it."""
    columns = {"time", *map(as_cell_text, tags)}

    def recognises(head: bytes) -> bool:
        header, _, rows = head.decode("utf-8-sig", "replace").partition("\n")
        if head.startswith(codecs.BOM_UTF8) != from_gateway or not header.startswith("time"):
            return False
        try:
            has_these_tags = columns.issuperset(next(csv.reader([header])))
        except csv.Error:
            return False
        return has_these_tags and (not rows or bool(_FIRST_STAMP.match(rows)))

    return Kind("a table that this command wrote of the same tags", recognises)


def check_outputs(outputs: Sequence[tuple[Path, Kind]], inputs: Sequence[str | Path | None]) -> None:
    """Raise `InputError` unless each output can be written with no loss. Call this before any long work."""
    places: set[Path] = set()
    for path, kind in outputs:
        if not path.parent.is_dir():
            raise InputError(f"{path} cannot be written: there is no folder {path.parent}.")
        if path.resolve() in places:
            raise InputError(f"{path} would be written twice, as two different outputs; give one another name.")
        places.add(path.resolve())
        if is_among(path, inputs):
            raise InputError(f"{path} is also an input, and would be lost; give the output another name.")
        if path.exists() and not _is_replaceable(path, kind):
            raise InputError(
                f"{path} exists and is not {kind.name}, so it would be lost; "
                "give the output another name, or move that file away."
            )


def is_among(path: Path, others: Sequence[str | Path | None]) -> bool:
    """Tell whether a file exists and is one of the others, by whatever name or link."""
    return path.exists() and any(other and Path(other).exists() and path.samefile(other) for other in others)


def _is_replaceable(path: Path, kind: Kind) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path} exists and cannot be read: {error.strerror}. Close it, or name another.") from None
    return not head or bool(kind.recognises(head))
