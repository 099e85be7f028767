"""An ensemble: the weighted sum of a sensor's members, each with its own features and scaling."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.models import FAMILIES, Forward, load_forward, network
from softsense.sensor.spec import Member, Spec

MAX_TERM = 8.0  # A term is near 1 in size. Far from the trained rows, it must not carry a correction away.


class Ensemble:
    """Maps (rows, spec.features) to the estimate in the target's units, and to the terms that references re-weight.

    `arrays` has each member's weights. `adaptation` has `weights` (features + members, terms) and `offsets` (terms,),
    which make the terms from the features and the members' own estimates.
    """

    def __init__(self, spec: Spec, arrays: Sequence[Arrays], adaptation: Arrays | None = None) -> None:
        features = len(spec.features)
        self._passes, self._member_order = _load_passes(spec, arrays)
        self.terms = len(adaptation["offsets"]) if adaptation else 0

        # One product with the features and the members' estimates gives the estimate and every term.
        mixing = np.zeros((features + len(spec.members), 1 + self.terms))
        mixing[features:, 0] = [member.weight for member in spec.members]
        self._offsets = np.zeros(1 + self.terms)
        if adaptation:
            mixing[:, 1:] = adaptation["weights"]
            self._offsets[1:] = adaptation["offsets"]
        self._mixing = np.vstack((mixing[:features], mixing[features:][self._member_order]))
        self._upper_limits = np.append(np.inf, np.full(self.terms, MAX_TERM))
        self._lower_limits = -self._upper_limits

    def __call__(self, features: Floats) -> Floats:
        """Give (rows, 1 + terms): the estimate, and then the terms."""
        estimates = [scaled_pass(features) for scaled_pass in self._passes]
        outputs: Floats = np.concatenate([features, *estimates], axis=1).dot(self._mixing)
        outputs += self._offsets
        np.minimum(outputs, self._upper_limits, out=outputs)  # On one row, these two are quicker than a clip.
        np.maximum(outputs, self._lower_limits, out=outputs)
        return outputs

    def estimate(self, features: Floats) -> Floats:
        return self(features)[:, 0]

    def by_member(self, features: Floats) -> Floats:
        """Give the (rows, members) estimates of each member by itself."""
        estimates = np.hstack([scaled_pass(features) for scaled_pass in self._passes])
        return estimates[:, np.argsort(self._member_order)]

    def fresh(self) -> "Ensemble":
        """Give the same ensemble, sharing no cache with this one."""
        other = copy(self)
        other._passes = [scaled_pass.fresh() for scaled_pass in self._passes]
        return other


class ScaledPass:
    """A forward pass between engineering units, on the features in `columns` or else on all of them.

    In `arrays`, `x_scaling` and `y_scaling` each hold the offsets and then the scales.
    """

    def __init__(self, forward: Forward, arrays: Arrays, columns: Ints | None) -> None:
        self._forward = forward
        self._columns = columns
        self._x_offset, self._x_scale = arrays["x_scaling"]
        self._y_offset, self._y_scale = arrays["y_scaling"]

    def __call__(self, features: Floats) -> Floats:
        """Give (rows, members) estimates for the one or more members that it runs."""
        x = features if self._columns is None else features.take(self._columns, axis=1)
        estimates: Floats = self._forward((x - self._x_offset) / self._x_scale) * self._y_scale + self._y_offset
        return estimates if estimates.ndim == 2 else estimates[:, None]

    def fresh(self) -> "ScaledPass":
        other = copy(self)
        if hasattr(self._forward, "fresh"):
            other._forward = self._forward.fresh()
        return other


def _load_passes(spec: Spec, member_arrays: Sequence[Arrays]) -> tuple[list[ScaledPass], list[int]]:
    """Give the forward passes, and which member each of their outputs is.

    The networks that scale their features alike are joined, and run as one pass at hardly the cost of one.
    """
    column_of = {feature: column for column, feature in enumerate(spec.features)}
    shared_scaling = np.full((2, len(column_of)), np.nan)
    passes = []
    separate = []
    joined: dict[int, tuple[Ints, Arrays]] = {}
    for number, (member, arrays) in enumerate(zip(spec.members, member_arrays, strict=True)):
        columns = np.array([column_of[feature] for feature in member.features])
        scaling_so_far = shared_scaling[:, columns]
        scales_alike = ((scaling_so_far == arrays["x_scaling"]) | np.isnan(scaling_so_far)).all()
        if scales_alike and _is_sigmoid_network(member):
            shared_scaling[:, columns] = arrays["x_scaling"]
            joined[number] = (columns, arrays)
        else:
            passes.append(ScaledPass(load_forward(member.family, member.settings, arrays), arrays, columns))
            separate.append(number)

    if joined:
        forward = network.load({"activation": "sigmoid"}, network.side_by_side(list(joined.values()), len(column_of)))
        scaling = {
            "x_scaling": np.nan_to_num(shared_scaling, nan=1.0),
            "y_scaling": np.transpose([arrays["y_scaling"] for _, arrays in joined.values()]),
        }
        passes.append(ScaledPass(forward, scaling, columns=None))
    return passes, [*separate, *joined]


def _is_sigmoid_network(member: Member) -> bool:
    return FAMILIES.get(member.family) == network.__name__ and member.settings["activation"] == "sigmoid"
