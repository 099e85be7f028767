"""When the history cannot answer a what-if question, in plain words."""

from collections.abc import Iterator, Sequence

import numpy as np

from softsense.bundle import Bundle
from softsense.sensor.spec import Spec

MAX_OUTSIDE = 0.1  # of the rows; any change pushes a few that were at the edge over it
# Of a tag's standard deviation. If no more of it is apart from the other inputs, a small error in the model's split of
# their joint effect is a large one in its own.
MIN_OWN_MOVEMENT = 0.2


def doubts_about(bundle: Bundle, changed: Sequence[str], outside: float) -> Iterator[str]:
    """`outside` is the share of the rows that the change takes out of the trained region."""
    spec = bundle.spec
    used = [entry.tag for entry in spec.used]
    if not spec.has_skill:
        yield "The model has no skill, so its answer says nothing of the plant."
    if spec.output.tag in used:
        yield "The target's own past is an input, and stays as it was. So this is only the first part of the change."
    changes_an_input = any(tag in used for tag in changed)
    for tag in changed:
        if tag in spec.spares and changes_an_input:  # It is only kept in step with that input.
            continue
        if tag in spec.guards:
            yield f"{tag!r} never moved in training, so the history cannot say what it does."
        elif tag not in used:
            yield f"{tag!r} is not an input of the model, so the history cannot say what it does by itself."
        else:
            yield from _about_input(bundle, tag, [other for other in used if other not in changed])
    if outside > MAX_OUTSIDE:
        yield (
            f"In {outside:.0%} of the rows, the change leaves the region that the model was trained on. "
            "Ask about a smaller one, or also change the tags that move with it."
        )


def _about_input(bundle: Bundle, tag: str, unchanged: Sequence[str]) -> Iterator[str]:
    training = bundle.manifest.training
    if training and tag in training.closed_loop:
        yield (
            f"{tag!r} was moved in answer to the target, so the history may show its effect backwards. "
            "Make a step test, and train with --manipulated."
        )
    if refusal := bundle.spec.hidden_gain(tag):
        yield refusal
    partner = _inseparable_from(bundle.spec, tag, unchanged)
    if partner:
        yield f"{tag!r} hardly moved apart from {partner!r}, so the history cannot tell their effects apart."


def _inseparable_from(spec: Spec, tag: str, others: Sequence[str]) -> str | None:
    """If the other tags explain nearly all of a tag's movement, give the one that is most like it."""
    tags = [relation.tag for relation in spec.relations]
    columns = [tags.index(other) for other in others if other in tags]
    if tag not in tags or not columns:
        return None
    correlations = np.array([relation.correlations for relation in spec.relations])
    with_tag = correlations[tags.index(tag), columns]
    explained = with_tag @ np.linalg.solve(correlations[np.ix_(columns, columns)], with_tag)
    return tags[columns[np.abs(with_tag).argmax()]] if 1 - explained < MIN_OWN_MOVEMENT**2 else None
