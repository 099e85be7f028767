"""What `train` ends with, in the order that matters: the verdict, the error, the warnings and the next command."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from softsense.bundle import Bundle
from softsense.bundle.manifest import Score, Training
from softsense.bundle.summary import verdict_text
from softsense.text.table import format_cell
from softsense.times import format_duration

_BASELINES = {
    "pls": "a plain linear model (PLS)",
    "mean": "the target's mean",
    "recent level": "the target's recent level",
    "last value": "repeating the last value",
    "last reference": "holding the last one",
}


def inputs_sentence(bundle: Bundle) -> str:
    spec = bundle.spec
    inputs = ", ".join(f"{entry.tag} ({format_duration(entry.delay)})" for entry in spec.selected)
    return format_cell(f"{spec.output.tag} is estimated from these inputs, with their dead times: {inputs}.")


def conclusion(bundle: Bundle) -> list[str]:
    """Give the lines for the verdict, the error and the warnings."""
    training = bundle.manifest.training
    assert training
    errors = list(_errors(bundle, training))
    lines = [f"Verdict: {verdict_text(bundle.spec)}."]
    lines += [f"{'Error:' if not number else '      '} {line}" for number, line in enumerate(errors)]
    lines += [f"Warning: {warning}" for warning in training.warnings]
    return list(map(format_cell, lines))


def next_step(bundle: Bundle, model: Path, report: Path) -> str:
    if not bundle.spec.has_skill:
        return f'Next: read {report} to see what was left out, and "Improve a weak model" in docs/how-to.md.'
    name = f'"{model}"' if " " in str(model) else model
    return f"Next: read {report}, and then run: softsense init {name} --io-list io-list.csv"


def _errors(bundle: Bundle, training: Training) -> Iterator[str]:
    def amount(value: float | None) -> str:
        return f"{value:.3g} {bundle.spec.output.unit}".strip()

    def beside_baseline(scores: Mapping[str, Score]) -> str:
        rmse, name = min((score.rmse or 0, name) for name, score in scores.items() if name != "model")
        return f"against {amount(rmse)} for {_BASELINES[name]}"

    if training.scores["model"].rmse is None:
        return
    yield f"{amount(training.scores['model'].rmse)} (RMSE) on the test data, {beside_baseline(training.scores)}."
    corrected = training.with_references
    if corrected and corrected.scores["model"].rmse is not None:
        yield f"{amount(corrected.scores['model'].rmse)} with references, {beside_baseline(corrected.scores)}."
    if training.forecast and training.forecast[-1].rmse is not None:
        longest = training.forecast[-1]
        yield f"{amount(longest.rmse)} for the forecast {format_duration(longest.lead)} ahead, without references."
    yield f"The true value should lie within {amount(bundle.spec.output.interval)} of the estimate, 95% of the time."
