"""A model described for people and for scripts."""

from collections.abc import Sequence
from typing import Any

from softsense.bundle import Bundle
from softsense.bundle.manifest import LeadScore, Score, Training, WithReferences
from softsense.sensor.spec import Input, Spec
from softsense.text.table import format_cell, format_table
from softsense.times import SECOND, format_duration, format_stamp

_VERDICTS = {
    "usable": "usable: it clearly beats the target's mean and recent level on rows that it had not seen",
    "weak": "weak: it is little better than a plain baseline; look for missing inputs before relying on it",
    "no_skill": "no skill: it has not shown that it beats a plain baseline, so no estimate will read good",
}
_VERDICTS_WITH_REFERENCES = {
    "usable": "usable, and clearly beats holding the last one",
    "weak": "weak, and little better than holding the last one",
    "no_skill": "no better than holding the last one",
}


def verdict_text(spec: Spec) -> str:
    """Word the verdict, and the one for a sensor that lab results or an analyser correct."""
    alone = _VERDICTS[spec.verdict]
    if spec.verdict_with_references is None or not spec.has_skill:
        return alone
    if spec.verdict == "no_skill":
        alone = "no skill alone, so it reads good only while lab results or an analyser correct it"
    return f"{alone}. With references it is {_VERDICTS_WITH_REFERENCES[spec.verdict_with_references]}"


def as_json(bundle: Bundle) -> dict[str, Any]:
    spec = bundle.spec
    return {
        "model": bundle.id,
        "format_version": bundle.manifest.format_version,
        "target": spec.output.tag,
        "target_expression": spec.output.expression,
        "unit": spec.output.unit,
        "verdict": spec.verdict,
        "verdict_with_references": spec.verdict_with_references,
        "interval": spec.output.interval,
        "period_s": spec.grid.period / SECOND,
        "rows": spec.grid.rows,
        "horizon_s": spec.horizon / SECOND,
        "ahead_s": spec.forecast.ahead / SECOND if spec.forecast else 0,
        "look_back_s": spec.look_back / SECOND,
        "tags": spec.needed,
        "guards": spec.guards,
        "spares": spec.spares,
        "modes": {mode.tag: mode.words for mode in spec.modes},
        "running_when": spec.running_when,
        "inputs": [_input_as_json(entry, spec) for entry in spec.selected],
        "members": [
            {"family": member.family, "weight": member.weight, "settings": member.settings} for member in spec.members
        ],
        "training": bundle.manifest.training,
    }


def as_text(bundle: Bundle) -> str:
    spec = bundle.spec
    parts = [_headline(bundle), _inputs_table(spec), _members_table(spec)]
    if spec.output.expression:
        parts.append(f"Its target is {format_cell(spec.output.expression)}.")
    for mode in spec.modes:
        parts.append(
            format_cell(f"It has learned these modes of {mode.tag}: {', '.join(mode.words)}. No other reads good.")
        )
    still_tags = [tag for tag in spec.guards if all(tag != mode.tag for mode in spec.modes)]
    if still_tags:
        guards = format_cell(", ".join(still_tags))
        parts.append(f"It also watches, where they are wired, tags that never moved, or only as noise does: {guards}.")
    if spec.spares:
        spares = format_cell(", ".join(spec.spares))
        parts.append(f"Where wired, these can check an input or stand in for it: {spares}.")
    if spec.running_when:
        parts.append(f"It gives estimates only while {format_cell(spec.running_when)}.")
    training = bundle.manifest.training
    if training:
        parts.append(_scores(training))
        if training.with_references:
            parts.append(_scores_with_references(training.with_references))
        if training.forecast:
            parts.append(_forecast_scores(training.forecast))
        parts += [f"Warning: {format_cell(warning)}" for warning in training.warnings]
    return "\n\n".join(parts)


def _input_as_json(entry: Input, spec: Spec) -> dict[str, Any]:
    windows = [feature for feature in spec.features if feature.tag == entry.tag]
    return {
        "tag": entry.tag,
        "delay_s": entry.delay / SECOND,
        "sure": entry.sure,
        "follows_s": entry.follows / SECOND,
        "low": entry.low,
        "high": entry.high,
        "spike": entry.spike,
        "frozen_after_s": entry.frozen_after / SECOND or None,
        "unit": entry.unit,
        "expression": entry.expression,
        "windows": [{"delay_s": window.delay / SECOND, "width_s": window.width / SECOND} for window in windows],
    }


def _headline(bundle: Bundle) -> str:
    spec = bundle.spec
    ahead = f", {format_duration(spec.horizon)} ahead" if spec.horizon else ""
    if spec.forecast:
        ahead = f", for now and up to {format_duration(spec.forecast.ahead)} ahead"
    interval = f"{format_cell(spec.output.interval)} {spec.output.unit}".strip()
    return (
        f"Model {bundle.id} estimates {format_cell(spec.output.tag)} every {format_duration(spec.grid.period)}{ahead}, "
        f"within {format_cell(interval)} (95%).\n"
        f"After a start it warms up for {format_duration(spec.look_back)}.\n"
        f"Verdict: {verdict_text(spec)}."
    )


def _inputs_table(spec: Spec) -> str:
    rows: list[list[str | float | None]] = []
    for entry in spec.selected:
        dead_time = format_duration(entry.delay)
        frozen_after = format_duration(entry.frozen_after) if entry.frozen_after else None
        rows.append([_name(entry), dead_time, f"{entry.sure:.0%}", entry.low, entry.high, entry.spike, frozen_after])
    return format_table(["Input", "Dead time", "Sure", "Trained from", "to", "Spike over", "Frozen after"], rows)


def _members_table(spec: Spec) -> str:
    rows: list[list[str | float | None]] = []
    for member in spec.members:
        settings = ", ".join(f"{name} {format_cell(value)}" for name, value in member.settings.items())
        rows.append([member.family, member.weight, len(member.features), settings])
    return format_table(["Member", "Weight", "Features", "Settings"], rows)


def _name(entry: Input) -> str:
    return f"{entry.tag} = {entry.expression}" if entry.expression else entry.tag


def _scores(training: Training) -> str:
    table = _scores_table("Test data", training.scores)
    tested = f" ({' to '.join(map(format_stamp, training.tested))})" if training.tested else ""
    return (
        f"{table}\nOf those {training.scored_rows:,} rows{tested}, {training.covered or 0:.0%} lay inside the "
        f"interval and {training.good:.0%} read good.\n"
        f"History: {training.rows:,} rows, {format_stamp(training.first)} to {format_stamp(training.last)}"
        f"{'; refitted on all of them after scoring' if training.refitted else ''}."
    )


def _scores_with_references(corrected: WithReferences) -> str:
    return (
        f"{_scores_table('With references', corrected.scores)}\nWith {corrected.references:,} references in the test "
        f"data, {corrected.covered or 0:.0%} lay inside the interval and {corrected.good:.0%} read good."
    )


def _forecast_scores(scores: Sequence[LeadScore]) -> str:
    rows: list[list[str | float | None]] = [
        [format_duration(score.lead), score.rmse, f"{score.covered or 0:.0%}"] for score in scores
    ]
    return format_table(["Forecast", "RMSE", "Inside the interval"], rows)


def _scores_table(heading: str, scores: dict[str, Score]) -> str:
    rows: list[list[str | float | None]] = [
        [name, score.rmse, score.mae, score.bias, score.r2] for name, score in scores.items()
    ]
    return format_table([heading, "RMSE", "MAE", "Bias", "R2"], rows)
