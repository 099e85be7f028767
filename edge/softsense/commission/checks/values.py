"""Each tag's live value against the range that its model was trained on."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from softsense.arrays import Floats
from softsense.commission.checks.links import Heard, remedy_for
from softsense.commission.checks.models import Tried
from softsense.commission.findings import Finding
from softsense.commission.suggestions import Guess, guesses, plausible, swaps
from softsense.gateway.config.load import Config
from softsense.sensor.spec import Input
from softsense.settings.toml import inline_table, key_path
from softsense.sources import TagSettings
from softsense.sources.modbus.tags import Tag
from softsense.text.table import format_cell

GUESSING_TIME = 20.0  # seconds for each source; a slow serial line may not have time for every tag
NEARLY_AS_LIKELY, PLAINER_THAN_A_SWAP, PLAIN_SLIP = 1.0, 2.0, 2.3  # costs of guesses
NO_GUESS = "compare it with the instrument's own display. If that agrees, the model has never seen the plant like this"


def trained_ranges(tried: Sequence[Tried]) -> dict[str, Input]:
    """Where models share a tag, the first has the say."""
    return {entry.tag: entry for own in tried[::-1] for entry in own.sensor.spec.inputs if entry.expression is None}


def check_values(config: Config, heard: Heard, entries: Mapping[str, Input]) -> list[Finding]:
    if heard.down or any(own.result == "fail" for own in heard.findings):
        return []
    values = {tag: own[np.isfinite(own)] for tag, own in heard.samples.items()}
    odd = {tag for tag, own in values.items() if not len(own) or (tag in entries and _suspect(entries[tag], own))}
    read = {tag: float(own[-1]) for tag, own in values.items() if len(own)}
    swapped = swaps(entries, read, odd)
    deadline, found = time.monotonic() + GUESSING_TIME, []
    for name, own in values.items():
        tag, entry = config.tags[name], entries.get(name)
        trained = (
            f"; trained on {format_cell(entry.low)} to {format_cell(entry.high)} {entry.unit}"
            if entry
            else "; no model has a range for it"
        )
        cause = heard.problems.get(name, "")
        detail = f"reads {format_cell(float(own[-1]))}{trained}".strip() if len(own) else cause or "no value"
        if name not in odd:
            flaky = f"{detail}; but the last read failed: {cause}"
            found.append(
                Finding("tag", name, "warn", flaky, remedy_for(cause))
                if cause
                else Finding("tag", name, "pass", detail)
            )
            continue
        unit = getattr(tag, "unit", None)
        sound = [
            config.tags[other] for other in values.keys() - odd if getattr(config.tags[other], "unit", None) == unit
        ]
        source = heard.source if time.monotonic() < deadline else None
        likely = guesses(entry, tag, read.get(name, np.nan), source, sound) if entry else []
        if (other := swapped.get(name)) and not (likely and likely[0].cost < PLAINER_THAN_A_SWAP):
            likely = [Guess(0, f"swapped with {other}", config.tags[other], read[other]), *likely[:1]]
        found.append(_implausible(name, detail, likely, entry, own, cause))
    return found


def check_overlaps(config: Config, tried: Sequence[Tried]) -> Iterator[Finding]:
    """Two models may know one instrument by two names, but one model cannot."""
    by_place: dict[object, list[str]] = {}
    for name, tag in config.tags.items():
        for place in _places(tag):
            by_place.setdefault(place, []).append(name)
    for first, second in dict.fromkeys(pair for names in by_place.values() for pair in combinations(names, 2)):
        together = any({first, second} <= set(own.sensor.tags) for own in tried)
        if together or _places(config.tags[first]) != _places(config.tags[second]):
            detail = f"it is read from the same place as {first}"
            yield Finding("tag", second, "fail", detail, "check both addresses and types against the I/O list")


def _places(tag: TagSettings) -> list[object]:
    if isinstance(tag, Tag):
        return [(tag.source, tag.unit, tag.table, address, tag.bit) for address in range(tag.address, tag.end)]
    return [(tag.source, *(getattr(tag, key, None) for key in ("node", "topic", "field")))]


def _suspect(entry: Input, values: Floats) -> bool:
    """Exact zeros too: that is what an unused register reads. And misread bytes leap about from read to read."""
    zeros = bool(entry.frozen_after) and 0 not in entry.rests_at and not values.any()
    leaps = entry.spike is not None and len(values) > 2 and np.median(np.abs(np.diff(values))) > 3 * entry.spike
    return zeros or bool(leaps) or not plausible(entry, values).all()


def _implausible(
    name: str, detail: str, likely: list[Guess], entry: Input | None, values: Floats, cause: str
) -> Finding:
    in_range = entry is not None and len(values) > 0 and bool(plausible(entry, values).all())
    if in_range or (entry and entry.guard):  # the value may well be true, so only a plain slip is worth naming
        likely = [own for own in likely if own.cost < PLAIN_SLIP and not own.rescaled]
    if entry and entry.guard and len(values) and not likely:
        remedy = "it never moved in training. Check its line; if that is right, the model needs training on this state"
        return Finding("tag", name, "fail", detail, remedy)
    if not likely:
        return Finding(
            "tag", name, "warn" if in_range else "fail", detail, NO_GUESS if len(values) else remedy_for(cause)
        )
    best, *others = likely
    remedy = f"likely {best.what}, which reads {format_cell(best.value)}"
    if rivals := [own.what for own in others[:2] if own.cost < best.cost + NEARLY_AS_LIKELY]:
        remedy += f" (or else {', or '.join(rivals)})"
    line = f"{key_path(name)} = {inline_table(best.tag)}"
    return Finding("tag", name, "fail", detail, f"{remedy}. If the instrument agrees, use this line", line)
