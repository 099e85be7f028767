"""An ensemble: the weighted sum of a sensor's members, each with its own features and scaling."""

from collections.abc import Mapping, Sequence
from copy import copy

import numpy as np

from softsense.arrays import Arrays, Floats, Ints, as_row
from softsense.models import FAMILIES, Forward, load_forward, network
from softsense.sensor.row_pipeline import ESTIMATE, FIRST_TERM, LEVERAGE, MEMBER_SPREAD
from softsense.sensor.spec import Feature, Member, Spec

MAX_TERM = 8.0  # A term is near 1 in size. Far from the trained rows, it must not carry a correction away.


class Ensemble:
    """Maps (rows, spec.features) to the outputs that `softsense.sensor.row_pipeline` lists.

    `arrays` has each member's weights. `adaptation` has `weights` (features + members, terms) and `offsets` (terms,),
    which make the terms from the features and the members' own estimates. It may also have `whitening`
    (features, directions) and `whitening_offsets` (directions,), whose products have the leverage as their length.
    """

    def __init__(self, spec: Spec, arrays: Sequence[Arrays], adaptation: Arrays | None = None) -> None:
        adaptation = adaptation or {}
        features = len(spec.features)
        members = len(spec.members)
        self._passes, self._member_order = _load_passes(spec, arrays)
        term_offsets = adaptation.get("offsets", np.zeros(0))
        whitening_offsets = adaptation.get("whitening_offsets", np.zeros(0))
        self.features: Sequence[Feature] = spec.features
        self.terms = len(term_offsets)
        self.outputs = FIRST_TERM + self.terms
        self.typical: Mapping[str, float] = _typical_values(spec.members, arrays)

        # Everything is linear in the features and the members' estimates, so one product gives it all: the outputs,
        # and then the parts whose squares add up to the members' variance and to the squared leverage.
        deviations = slice(self.outputs, self.outputs + members)
        whitened = slice(deviations.stop, deviations.stop + len(whitening_offsets))
        mixing = np.zeros((features + members, whitened.stop))
        mixing[features:, ESTIMATE] = [member.weight for member in spec.members]
        mixing[:, FIRST_TERM : self.outputs] = adaptation.get("weights", 0)
        mixing[features:, deviations] = _weighted_deviations(spec.members)
        mixing[:features, whitened] = adaptation.get("whitening", 0)
        self._mixing = np.vstack((mixing[:features], mixing[features:][self._member_order]))
        self._offsets = as_row(np.hstack((np.zeros(FIRST_TERM), term_offsets, np.zeros(members), whitening_offsets)))
        self._part_sums = np.zeros((whitened.stop, 2))
        self._part_sums[deviations, 0] = 1
        self._part_sums[whitened, 1] = 1
        self._upper_limits = as_row([np.inf] * FIRST_TERM + [MAX_TERM] * self.terms)
        self._lower_limits = -self._upper_limits

    def __call__(self, features: Floats) -> Floats:
        estimates = [scaled_pass(features) for scaled_pass in self._passes]
        products = np.concatenate([features, *estimates], axis=1).dot(self._mixing)
        products += self._offsets
        # On one row, these two are quicker than a clip.
        outputs: Floats = np.maximum(np.minimum(products[:, : self.outputs], self._upper_limits), self._lower_limits)
        outputs[:, MEMBER_SPREAD : LEVERAGE + 1] = np.sqrt((products * products).dot(self._part_sums))
        return outputs

    def estimate(self, features: Floats) -> Floats:
        return self(features)[:, ESTIMATE]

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
        self._x_offset, self._x_scale = map(as_row, arrays["x_scaling"])
        self._y_offset, self._y_scale = map(as_row, arrays["y_scaling"])

    def __call__(self, features: Floats) -> Floats:
        """Give (rows, members) estimates for the one or more members that it runs."""
        x = features if self._columns is None else features.take(self._columns, axis=1)
        y = self._forward((x - self._x_offset) / self._x_scale)
        estimates: Floats = (y if y.ndim == 2 else y[:, None]) * self._y_scale + self._y_offset
        return estimates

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


def _typical_values(members: Sequence[Member], member_arrays: Sequence[Arrays]) -> dict[str, float]:
    """Give the middle of each input's training rows, which is what its first window is scaled around."""
    typical: dict[str, float] = {}
    for member, arrays in zip(members, member_arrays, strict=True):
        for feature, offset in zip(member.features, arrays["x_scaling"][0].tolist(), strict=True):
            typical.setdefault(feature.tag, offset)
    return typical


def _is_sigmoid_network(member: Member) -> bool:
    return FAMILIES.get(member.family) == network.__name__ and member.settings["activation"] == "sigmoid"


def _weighted_deviations(members: Sequence[Member]) -> Floats:
    """Give the matrix from the members' estimates to parts whose squares add up to their weighted variance.

    A signed member is added to the others, and is no second opinion, so it has no part.
    """
    weights = np.array([0.0 if member.settings.get("kind") == "signed" else member.weight for member in members])
    shares = weights / (weights.sum() or 1.0)
    deviations: Floats = (np.eye(len(members)) - shares[:, None]) * np.sqrt(shares)
    return deviations
