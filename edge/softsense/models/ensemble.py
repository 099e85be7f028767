"""A weighted blend of members, each with its own features and scaling."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.models import FAMILIES, Forward, load_forward, network
from softsense.sensor.spec import Spec

MAX_TERM = 8.0  # a term is near 1 in size; far from the trained rows it must not carry a correction away


class Ensemble:
    """Maps (rows, spec.features) to the estimate in the target's units, and to the terms that references re-weight.

    `adaptation` has `weights` (features + members, terms) and `offsets` (terms,), which make the terms from the
    features and the members' own estimates.
    """

    def __init__(self, spec: Spec, arrays: Sequence[Arrays], adaptation: Arrays | None = None) -> None:
        features, count = len(spec.features), len(spec.members)
        self._parts, self._order = _parts(spec, arrays)
        self.terms = len(adaptation["offsets"]) if adaptation else 0
        # One product with the features and the parts' estimates gives the blend and every term.
        mixing, self._offsets = np.zeros((features + count, 1 + self.terms)), np.zeros(1 + self.terms)
        mixing[features:, 0] = [member.weight for member in spec.members]
        if adaptation:
            mixing[:, 1:], self._offsets[1:] = adaptation["weights"], adaptation["offsets"]
        self._mixing = np.vstack((mixing[:features], mixing[features:][self._order]))
        self._most = np.append(np.inf, np.full(self.terms, MAX_TERM))
        self._least = -self._most

    def fresh(self) -> "Ensemble":
        other = copy(self)
        other._parts = [part.fresh() for part in self._parts]
        return other

    def by_member(self, features: Floats) -> Floats:
        """(rows, members)"""
        return np.hstack([part(features) for part in self._parts])[:, np.argsort(self._order)]

    def estimate(self, features: Floats) -> Floats:
        return self(features)[:, 0]

    def __call__(self, features: Floats) -> Floats:
        outputs: Floats = np.concatenate([features, *(part(features) for part in self._parts)], axis=1).dot(
            self._mixing
        )
        outputs += self._offsets
        np.maximum(np.minimum(outputs, self._most, out=outputs), self._least, out=outputs)
        return outputs


def _parts(spec: Spec, arrays: Sequence[Arrays]) -> tuple[list["Part"], list[int]]:
    """The networks that scale their features alike run as one. Also gives which member each output is."""
    place = {feature: i for i, feature in enumerate(spec.features)}
    scaling, networks, parts, order = np.full((2, len(place)), np.nan), {}, [], []
    for i, (member, own) in enumerate(zip(spec.members, arrays, strict=True)):
        places = np.array([place[feature] for feature in member.features])
        alike = ((scaling[:, places] == own["x_scaling"]) | np.isnan(scaling[:, places])).all()
        if alike and FAMILIES.get(member.family) == network.__name__ and member.settings["activation"] == "sigmoid":
            scaling[:, places], networks[i] = own["x_scaling"], (places, own)
        else:
            parts.append(Part(load_forward(member.family, member.settings, own), own, places))
            order.append(i)
    if networks:
        forward = network.load({"activation": "sigmoid"}, network.side_by_side(list(networks.values()), len(place)))
        y_scaling = np.transpose([own["y_scaling"] for _, own in networks.values()])
        parts.append(Part(forward, {"x_scaling": np.nan_to_num(scaling, nan=1.0), "y_scaling": y_scaling}, None))
    return parts, [*order, *networks]


class Part:
    """A forward pass between engineering units, on the features at `places` or on all of them.

    `x_scaling` and `y_scaling` each hold (offset, scale).
    """

    def __init__(self, forward: Forward, arrays: Arrays, places: Ints | None) -> None:
        self._forward, self._places = forward, places
        self._x_offset, self._x_scale = arrays["x_scaling"]
        self._y_offset, self._y_scale = arrays["y_scaling"]

    def fresh(self) -> "Part":
        other = copy(self)
        if hasattr(self._forward, "fresh"):
            other._forward = self._forward.fresh()
        return other

    def __call__(self, features: Floats) -> Floats:
        """(rows, its members)"""
        own = features if self._places is None else features.take(self._places, axis=1)
        estimates: Floats = self._forward((own - self._x_offset) / self._x_scale) * self._y_scale + self._y_offset
        return estimates if estimates.ndim == 2 else estimates[:, None]
