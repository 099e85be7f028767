"""A weighted blend of members, each with its own features and scaling."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from softsense.arrays import Arrays, Floats
from softsense.models import load_forward
from softsense.sensor.spec import Member, Spec


class Blend:
    """Maps (rows, spec.features) to (rows,) in the target's units."""

    def __init__(self, spec: Spec, arrays: Sequence[Arrays]) -> None:
        place = {feature: i for i, feature in enumerate(spec.features)}
        self._members = [
            (member.weight, np.array([place[feature] for feature in member.features]), ScaledMember(member, own))
            for member, own in zip(spec.members, arrays, strict=True)
        ]

    def fresh(self) -> "Blend":
        other = copy(self)
        other._members = [(weight, columns, member.fresh()) for weight, columns, member in self._members]
        return other

    def __call__(self, features: Floats) -> Floats:
        total = np.zeros(len(features))
        for weight, columns, member in self._members:
            total += weight * member(features.take(columns, axis=1))
        return total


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
