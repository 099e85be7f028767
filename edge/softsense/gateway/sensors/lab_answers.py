"""The words in which the sender of a lab result is told what became of it."""

import math

from softsense.sensor.correction.references import ReferenceResult, ReferenceStatus

_EFFECTS = {
    ReferenceStatus.USED: "It is used in full.",
    ReferenceStatus.LIMITED: "It is limited: it lies far from the estimate, and counts for less.",
    ReferenceStatus.DOUBTED: "It is doubted: it is very far from the estimate, and is used only if the next agrees.",
    ReferenceStatus.REPEATED: "It is repeated: the sensor has it already, and nothing changes.",
    ReferenceStatus.CHECKED: "It is checked against the estimate, and corrects nothing: the analyser is newer.",
    ReferenceStatus.SUPERSEDED: "It is superseded: too many newer results have arrived, so it corrects nothing.",
}
DISAGREEMENT = (
    "It lies far outside the interval, so the estimate is now uncertain. The wider interval may raise a pre-alarm. "
    "If the result is a mistake, give the right one for the same time, or retract it."
)


def word_answer(when: str, value: float, raw: float | None, result: ReferenceResult | None, *, corrects: bool) -> str:
    """Word the answer to a result that is taken. `result` is None if its estimate is yet to be made."""
    if math.isnan(value):
        return f"The result for {when} is retracted."
    if result is None:
        return f"The result for {when} is {value:g}. Its estimate is yet to be made; the log will say how they compare."
    beside = "" if raw is None or math.isnan(raw) else f", beside a raw estimate of {raw:.4g}"
    sentences = [f"The result for {when} is {value:g}{beside}.", _EFFECTS[result.status]]
    if not corrects:
        sentences.append("Correction is turned off, so it changes no number.")
    if result.disagrees:
        sentences.append(DISAGREEMENT)
    return " ".join(sentences)
