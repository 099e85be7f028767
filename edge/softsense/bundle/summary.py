"""A model described for people and for scripts."""

from typing import Any

from softsense.bundle import Bundle
from softsense.bundle.manifest import Training
from softsense.sensor.spec import Input
from softsense.text.table import format_cell, format_table
from softsense.times import SECOND, format_duration, format_stamp

VERDICTS = {
    "usable": "usable: it clearly beats the target's mean on rows that it had not seen",
    "weak": "weak: it is little better than the target's mean; look for missing inputs before relying on it",
    "no_skill": "no skill: it does not beat the target's mean, so no estimate will read good",
}


def as_json(bundle: Bundle) -> dict[str, Any]:
    spec = bundle.spec
    return {
        "model": bundle.id,
        "format_version": bundle.manifest.format_version,
        "target": spec.output.tag,
        "unit": spec.output.unit,
        "verdict": spec.verdict,
        "interval": spec.output.interval,
        "period_s": spec.grid.period / SECOND,
        "rows": spec.grid.rows,
        "horizon_s": spec.horizon / SECOND,
        "look_back_s": spec.look_back / SECOND,
        "tags": spec.needed,
        "guards": spec.guards,
        "spares": spec.spares,
        "running_when": spec.running_when,
        "inputs": [
            {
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
                "windows": [
                    {"delay_s": f.delay / SECOND, "width_s": f.width / SECOND}
                    for f in spec.features
                    if f.tag == entry.tag
                ],
            }
            for entry in spec.selected
        ],
        "members": [{"family": m.family, "weight": m.weight, "settings": m.settings} for m in spec.members],
        "training": bundle.manifest.training,
    }


def as_text(bundle: Bundle) -> str:
    spec, output = bundle.spec, bundle.spec.output
    ahead = f", {format_duration(spec.horizon)} ahead" if spec.horizon else ""
    parts = [
        f"Model {bundle.id} estimates {format_cell(output.tag)} every {format_duration(spec.grid.period)}{ahead}, "
        f"within {format_cell(f'{format_cell(output.interval)} {output.unit}'.strip())} (95%).\n"
        f"After a start it warms up for {format_duration(spec.look_back)}.\n"
        f"Verdict: {VERDICTS[spec.verdict]}.",
        format_table(
            ["Input", "Dead time", "Sure", "Trained from", "to", "Spike over", "Frozen after"],
            [
                [
                    _name(entry),
                    format_duration(entry.delay),
                    f"{entry.sure:.0%}",
                    entry.low,
                    entry.high,
                    entry.spike,
                    format_duration(entry.frozen_after) if entry.frozen_after else None,
                ]
                for entry in spec.selected
            ],
        ),
        format_table(
            ["Member", "Weight", "Features", "Settings"],
            [
                [m.family, m.weight, len(m.features), ", ".join(f"{k} {format_cell(v)}" for k, v in m.settings.items())]
                for m in spec.members
            ],
        ),
    ]
    if spec.guards:
        parts.append(
            f"It also watches, where they are wired, tags that never moved: {format_cell(', '.join(spec.guards))}."
        )
    if spec.spares:
        parts.append(
            f"Where wired, these can check an input or stand in for it: {format_cell(', '.join(spec.spares))}."
        )
    if spec.running_when:
        parts.append(f"It gives estimates only while {format_cell(spec.running_when)}.")
    if training := bundle.manifest.training:
        parts += [_scores(training), *(f"Warning: {format_cell(warning)}" for warning in training.warnings)]
    return "\n\n".join(parts)


def _name(entry: Input) -> str:
    return f"{entry.tag} = {entry.expression}" if entry.expression else entry.tag


def _scores(training: Training) -> str:
    table = format_table(
        ["Last fifth", "RMSE", "MAE", "Bias", "R2"],
        [[name, score.rmse, score.mae, score.bias, score.r2] for name, score in training.scores.items()],
    )
    return (
        f"{table}\nOf those {training.scored_rows:,} rows, {training.covered or 0:.0%} lay inside the interval and "
        f"{training.good:.0%} read good.\n"
        f"History: {training.rows:,} rows, {format_stamp(training.first)} to {format_stamp(training.last)}"
        f"{'; refitted on all of them after scoring' if training.refitted else ''}."
    )
