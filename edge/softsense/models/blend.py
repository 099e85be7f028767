"""A weighted blend of members, each with its own features and scaling."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models import load_forward
from softsense.sensor.spec import Member, Spec

MOST_TERM = 8.0  # a term is near 1 in size; far from the trained rows it must not carry a correction away


class Blend:
    """Maps (rows, spec.features) to the estimate in the target's units, and to the terms that references re-weight.

    `adaptation` has `weights` (features + members, terms) and `offsets` (terms,), which make the terms from the
    features and the members' own estimates.
    """

    def __init__(self, spec: Spec, arrays: Sequence[Arrays], adaptation: Arrays | None = None) -> None:
        place = {feature: i for i, feature in enumerate(spec.features)}
        self._members = [
            (np.array([place[feature] for feature in member.features]), ScaledMember(member, own))
            for member, own in zip(spec.members, arrays, strict=True)
        ]
        self._weights = np.array([member.weight for member in spec.members])
        self._adaptation = adaptation
        self.terms = len(adaptation["offsets"]) if adaptation else 0

    def fresh(self) -> "Blend":
        other = copy(self)
        other._members = [(columns, member.fresh()) for columns, member in self._members]
        return other

    def by_member(self, features: Floats) -> Floats:
        """(rows, members)"""
        return np.column_stack([member(features.take(columns, axis=1)) for columns, member in self._members])

    def estimate(self, features: Floats) -> Floats:
        return self(features)[:, 0]

    def __call__(self, features: Floats) -> Floats:
        members, outputs = self.by_member(features), np.empty((len(features), 1 + self.terms))
        outputs[:, 0] = members @ self._weights
        if self._adaptation:
            terms = np.hstack((features, members)) @ self._adaptation["weights"] + self._adaptation["offsets"]
            outputs[:, 1:] = terms.clip(-MOST_TERM, MOST_TERM)
        return outputs


class ScaledMember:
    """A family's forward pass between engineering units. `x_scaling` and `y_scaling` each hold (offset, scale)."""

    def __init__(self, member: Member, arrays: Arrays) -> None:
        self._forward = load_forward(member.family, member.settings, arrays)
        self._x_offset, self._x_scale = arrays["x_scaling"]
        self._y_offset, self._y_scale = arrays["y_scaling"].tolist()

    def fresh(self) -> "ScaledMember":
        other = copy(self)
        if hasattr(self._forward, "fresh"):
            other._forward = self._forward.fresh()
        return other

    def __call__(self, features: Floats) -> Floats:
        estimate: Floats = self._forward((features - self._x_offset) / self._x_scale) * self._y_scale + self._y_offset
        return estimate
