"""Each tag's live value against the range that its model was trained on."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import fields, replace

from softsense.arrays import Floats
from softsense.commission.checks.links import SourceCheck
from softsense.commission.checks.models import LoadedModel
from softsense.commission.checks.remedies import read_remedy
from softsense.commission.findings import Finding
from softsense.commission.raw_values import line_with_no_value, raw_counts_remedy
from softsense.commission.suggestions import Suggestion, find_swaps, plausible, suggest_lines
from softsense.gateway.config.load import Config
from softsense.sensor.spec import Input
from softsense.settings.toml import as_toml, inline_table, key_path
from softsense.sources import SourceSettings, TagSettings
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.modbus.settings import ModbusSettings
from softsense.sources.modbus.tags import Tag
from softsense.text.table import format_cell

MAX_SEARCH_TIME = 20.0  # seconds for each source; a slow serial line may not have time for every tag
MAX_STEP_IN_SPIKES = 3  # a tag whose typical step is this many times its spike limit is leaping, not just noisy
MIN_READS_FOR_LEAPS = 3  # with fewer, one real step would look like leaping
MAX_RIVALS = 2  # further suggestions that a remedy names
# These three are costs of suggestions.
RIVAL_MARGIN = 1.0  # a suggestion that is this close to the best one is named too
COST_OF_A_SWAP = 2.0  # only a cheaper suggestion is preferred to a swap with another tag
MAX_PLAIN_COST = 2.3  # admits one wrong byte order, type or table, or an address that is off by one

NO_SUGGESTION = (
    "compare it with the instrument's own display. If that agrees, the model has never seen the plant like this"
)


class _LiveTag(NamedTuple):
    """What is known of one tag after its source was read."""

    name: str
    settings: TagSettings
    source: SourceSettings
    entry: Input | None  # None if no model has a range for it
    values: Floats  # shape (reads that gave a value,)
    fault: Fault | None  # in the last read

    @property
    def has_value(self) -> bool:
        return len(self.values) > 0

    @property
    def newest(self) -> float:
        return float(self.values[-1]) if self.has_value else np.nan

    @property
    def in_range(self) -> bool:
        return self.entry is not None and self.has_value and bool(plausible(self.entry, self.values).all())


def trained_ranges(models: Sequence[LoadedModel]) -> dict[str, Input]:
    """Collect the measured inputs of all the models by tag. Where models share a tag, the first model's counts."""
    return {entry.tag: entry for model in reversed(models) for entry in model.sensor.spec.quantities}


def check_values(config: Config, check: SourceCheck, entries: Mapping[str, Input]) -> list[Finding]:
    """Give one finding for each tag of a source whose link works. `entries` come from `trained_ranges`."""
    if check.link_fault or any(finding.result == "fail" for finding in check.findings):
        return []
    tags = [
        _LiveTag(
            name=name,
            settings=config.tags[name],
            source=config.sources[check.name],
            entry=entries.get(name),
            values=samples[np.isfinite(samples)],
            fault=check.faults.get(name),
        )
        for name, samples in check.samples.items()
    ]
    suspects = {tag.name for tag in tags if _is_suspect(tag)}
    good_tags = [config.tags[tag.name] for tag in tags if tag.name not in suspects]
    newest = {tag.name: tag.newest for tag in tags if tag.has_value}
    swaps = find_swaps(entries, newest, suspects)
    deadline = time.monotonic() + MAX_SEARCH_TIME
    findings = []
    for tag in tags:
        fault_remedy = read_remedy(tag.fault, config.sources[check.name])
        code_finding = _judge_code(tag)
        if code_finding:
            findings.append(code_finding)
            continue
        if tag.name not in suspects:
            findings.append(_judge_good_tag(tag, fault_remedy))
            continue
        suggestions = []
        says_no_value = tag.fault is not None and tag.fault.kind is FaultKind.NO_VALUE_CODE
        if tag.entry and not says_no_value:
            source = check.source if time.monotonic() < deadline else None
            suggestions = suggest_lines(tag.entry, tag.settings, tag.newest, source, good_tags)
        partner = swaps.get(tag.name)
        if partner and not any(suggestion.cost < COST_OF_A_SWAP for suggestion in suggestions):
            swap = Suggestion(0, f"swapped with {partner}", tag=config.tags[partner], value=newest[partner])
            suggestions = [swap, *suggestions[:1]]
        findings.append(_judge_suspect(tag, suggestions, fault_remedy))
    return findings


def check_overlaps(config: Config, models: Sequence[LoadedModel]) -> Iterator[Finding]:
    """Fail each tag that is read from the same place as another.

    Two models may know one instrument by two names. So tags with exactly the same place pass, unless one model
    uses both.
    """
    names_by_origin: dict[Hashable, list[str]] = defaultdict(list)
    origins = {name: _origins(tag, config.sources[tag.source]) for name, tag in config.tags.items()}
    for name, tag_origins in origins.items():
        for origin in tag_origins:
            names_by_origin[origin].append(name)
    pairs = [pair for names in names_by_origin.values() for pair in combinations(names, 2)]
    for first, second in dict.fromkeys(pairs):
        in_one_model = any({first, second} <= set(model.sensor.tags) for model in models)
        if in_one_model or origins[first] != origins[second]:
            detail = f"it is read from the same place as {first}"
            yield Finding("tag", second, "fail", detail, remedy="check both addresses and types against the I/O list")


def _origins(tag: TagSettings, source: SourceSettings) -> list[Hashable]:
    """A Modbus tag that names no unit is in the same place as one that names its source's."""
    if isinstance(tag, Tag) and isinstance(source, ModbusSettings):
        tag = replace(tag, unit=source.unit_or_default(tag.unit))
    return tag.origins


def _config_line(tag: _LiveTag, settings: TagSettings) -> str:
    """Spell the tag's line with these settings. A default is spelled too where the source would override it."""
    overridden = settings.inherited_keys(tag.source)
    defaults = "".join(
        f", {field.name} = {as_toml(field.default)}"
        for field in fields(settings)
        if getattr(settings, field.name) == field.default != overridden.get(field.name, field.default)
    )
    return f"{key_path(tag.name)} = {inline_table(settings).removesuffix(' }')}{defaults} }}"


def _judge_code(tag: _LiveTag) -> Finding | None:
    """Suggest `no_value` if any reading outside the trained range is a usual code for that."""
    odd_values = tag.values[~plausible(tag.entry, tag.values)] if tag.entry else tag.values
    for value in odd_values.tolist():
        with_code = line_with_no_value(tag.settings, value)
        if with_code:
            remedy = (
                f'{format_cell(value)} is likely the device\'s code for "no value", so look at the instrument. '
                "If its manual agrees, use this line, and the code is never taken for a reading"
            )
            line = _config_line(tag, with_code)
            return Finding("tag", tag.name, "fail" if tag.entry else "warn", _describe(tag), remedy=remedy, line=line)
    return None


def _is_suspect(tag: _LiveTag) -> bool:
    """Tell whether the tag has no value, is out of range, or looks misread although it is in range."""
    if not tag.has_value:
        return True
    if tag.entry is None:
        return False
    return not tag.in_range or _looks_unused(tag.entry, tag.values) or _leaps(tag.entry, tag.values)


def _looks_unused(entry: Input, values: Floats) -> bool:
    """An unused register reads exactly zero. That is suspect, unless the tag may rest at zero."""
    return bool(entry.frozen_after) and 0 not in entry.rests_at and not values.any()


def _leaps(entry: Input, values: Floats) -> bool:
    """Misread bytes make a value leap about from one read to the next."""
    if entry.spike is None or len(values) < MIN_READS_FOR_LEAPS:
        return False
    return bool(np.median(np.abs(np.diff(values))) > MAX_STEP_IN_SPIKES * entry.spike)


def _describe(tag: _LiveTag) -> str:
    if not tag.has_value:
        return tag.fault.text if tag.fault else "no value"
    reads = f"reads {format_cell(tag.newest)}"
    if tag.entry is None:
        return f"{reads}; no model has a range for it"
    kind = "it hardly moved in training, and is allowed" if tag.entry.guard else "trained on"
    return f"{reads}; {kind} {format_cell(tag.entry.low)} to {format_cell(tag.entry.high)} {tag.entry.unit}".strip()


def _judge_good_tag(tag: _LiveTag, fault_remedy: str) -> Finding:
    if tag.fault:
        detail = f"{_describe(tag)}; but the last read failed: {tag.fault.text}"
        return Finding("tag", tag.name, "warn", detail, remedy=fault_remedy)
    return Finding("tag", tag.name, "pass", _describe(tag))


def _judge_suspect(tag: _LiveTag, suggestions: Sequence[Suggestion], fault_remedy: str) -> Finding:
    """Give the likeliest line for a suspect tag if there is one, and otherwise the next thing to check."""
    detail = _describe(tag)
    is_guard = tag.entry is not None and tag.entry.guard
    if tag.in_range or is_guard:  # the value may well be true, so only a plain mistake is worth naming
        suggestions = [
            suggestion for suggestion in suggestions if suggestion.cost < MAX_PLAIN_COST and not suggestion.rescaled
        ]
    counts_remedy = None
    if tag.entry and not tag.in_range:
        counts_remedy = raw_counts_remedy(tag.settings, tag.newest, tag.entry.high)
    if suggestions:
        remedy = _word_suggestions(suggestions)
        if counts_remedy:  # some other way of reading the counts is often plausible by chance
            remedy += f". If it does not, {counts_remedy}"
        return Finding("tag", tag.name, "fail", detail, remedy=remedy, line=_config_line(tag, suggestions[0].tag))
    if counts_remedy:
        return Finding("tag", tag.name, "fail", detail, remedy=counts_remedy)
    if not tag.has_value:
        return Finding("tag", tag.name, "fail", detail, remedy=fault_remedy)
    if is_guard:
        remedy = "it never moved in training. Check its line; if that is right, the model needs training on this state"
        return Finding("tag", tag.name, "fail", detail, remedy=remedy)
    return Finding("tag", tag.name, "warn" if tag.in_range else "fail", detail, remedy=NO_SUGGESTION)


def _word_suggestions(suggestions: Sequence[Suggestion]) -> str:
    best, *others = suggestions
    text = f"likely {best.description}, which reads {format_cell(best.value)}"
    rivals = [other.description for other in others[:MAX_RIVALS] if other.cost < best.cost + RIVAL_MARGIN]
    if rivals:
        text += f" (or else {', or '.join(rivals)})"
    return f"{text}. If the instrument agrees, use this line"
