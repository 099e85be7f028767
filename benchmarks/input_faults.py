"""Faults injected into each input of each real case, one at a time: how many are named, and what standing in saves."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from cases import cases

from softsense.text.table import format_table
from softsense_train import Recipe, predict, train

PLACES = 8  # for each tag and fault
WITHIN_ROWS = 8  # a frozen tag has its own `frozen_after`, where that is longer
LOST_ROWS = 100
MIN_TEST_ROWS = 95
NAMING = ("frozen", "spike", "out_of_range", "unusual")


def faults(spec, entry, rng):
    """Each as (rows, the faulty values given the true ones). A setpoint may rest, so it cannot be frozen."""
    width = entry.high - entry.low
    sign = rng.choice([-1, 1])
    found = {
        "zero": (WITHIN_ROWS, np.zeros_like),
        "full scale": (WITHIN_ROWS, lambda true: np.full_like(true, entry.high + 0.2 * width)),
        "spike": (1, lambda true: true + sign * width),
    }
    if entry.frozen_after:
        rows = max(entry.frozen_after // spec.grid.period + 1, WITHIN_ROWS)
        found["frozen"] = (rows, lambda true: np.full_like(true, true[0]))
    if any(relation.tag == entry.tag and relation.limit for relation in spec.relations):
        found["offset"] = (WITHIN_ROWS, lambda true: true + sign * width / 3)
    return found


def names(estimates, tag):
    return np.array([any(f"{word}:{tag}" in reasons for word in NAMING) for reasons in estimates.reasons])


def false_alarms(estimates):
    """The share of untouched rows in which a check names a tag. Some of those are real faults of the plant's."""
    words = {*NAMING, "step"}
    return np.mean([any(reason.partition(":")[0] in words for reason in reasons) for reasons in estimates.reasons])


def with_fault(bundle, table, tag, start, rows, fault):
    lead = min(bundle.spec.look_back // bundle.spec.grid.period + 10, start)
    part = table[start - lead : start + rows]
    values = part.values.copy()
    values[lead:, table.tags.index(tag)] = fault(values[lead:, table.tags.index(tag)])
    return predict(bundle, replace(part, values=values))[lead:]


def detection(bundle, table, first, healthy, rng):
    """Faults go only where the tag is not being named already."""
    named = defaultdict(list)
    for entry in bundle.spec.selected:
        already = names(healthy, entry.tag)
        for _ in range(PLACES):
            for kind, (rows, fault) in faults(bundle.spec, entry, rng).items():
                start = int(rng.integers(first, max(len(table.times) - rows, first + 1)))
                if not already[start : start + rows].any():
                    found = with_fault(bundle, table, entry.tag, start, rows, fault)
                    named[kind].append(names(found, entry.tag).any())
    return named


def standing_in(bundle, table, first, healthy, rng):
    """The RMS change in the estimate with one input lost, over that with it held; and the share with an estimate."""
    squares = np.zeros(2)
    rows_known = 0
    rows_lost = 0
    for entry in bundle.spec.selected:
        for start in rng.integers(first, max(len(table.times) - LOST_ROWS, first + 1), PLACES).tolist():
            lost = with_fault(bundle, table, entry.tag, start, LOST_ROWS, lambda true: np.nan)
            if any(f"substituted:{entry.tag}" in reasons for reasons in lost.reasons):
                last = table.columns([entry.tag])[start - 1, 0]
                # A flicker keeps the held value from being called frozen.
                flicker = np.resize([0, 1e-9 * (entry.high - entry.low)], LOST_ROWS)
                held = with_fault(bundle, table, entry.tag, start, LOST_ROWS, lambda _: last + flicker)  # noqa: B023
                changes = np.array([lost.value, held.value]) - healthy.value[start : start + LOST_ROWS]
                known = np.isfinite(changes).all(axis=0)
                squares += (changes[:, known] ** 2).sum(axis=1)
                rows_known += known.sum()
                rows_lost += len(known)
    return (float(np.sqrt(squares[0] / squares[1])), f"{rows_known / rows_lost:.0%}") if rows_lost else (None, None)


def main():
    rng = np.random.default_rng(0)
    lines = []
    totals = defaultdict(list)
    alarm_shares = []
    kinds = ["frozen", "zero", "full scale", "spike", "offset"]
    for name, table, target, first in cases():
        if len(table.times) - first < MIN_TEST_ROWS or np.ptp(np.diff(table.times[first : first + MIN_TEST_ROWS])):
            continue  # A fault needs room, and rows that follow each other evenly.
        bundle = train(table[:first], Recipe(target=target)).bundle
        healthy = predict(bundle, table)
        named = detection(bundle, table, first, healthy, rng)
        frozen = [entry.frozen_after // bundle.spec.grid.period for entry in bundle.spec.selected if entry.frozen_after]
        alarm_shares.append(false_alarms(healthy[first:]))
        lines.append(
            [
                name,
                f"{alarm_shares[-1]:.1%}",
                *(f"{sum(named[kind])}/{len(named[kind])}" for kind in kinds),
                f"{min(frozen)} to {max(frozen)}" if frozen else None,
                *standing_in(bundle, table, first, healthy, rng),
            ]
        )
        for kind in kinds:
            totals[kind] += named[kind]
    lines.append(
        ["all", f"{np.mean(alarm_shares):.1%}", *(f"{np.mean(totals[kind]):.1%}" for kind in kinds), "", "", ""]
    )
    print(format_table(["Case", "False alarms", *kinds, "Rows to freeze", "Stood in / held", "Stood in"], lines))
    everything = [hit for hits in totals.values() for hit in hits]
    print(f"{np.mean(everything):.1%} of {len(everything):,} faults were named.")


if __name__ == "__main__":
    main()
