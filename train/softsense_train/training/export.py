"""Fitting chosen members on a study, and bundling them with all that the sensor needs to look after itself."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Arrays, Floats
from softsense.bundle import Bundle, build
from softsense.models.ensemble import Ensemble
from softsense.sensor.expression import condition_tags
from softsense.sensor.spec import Input, Member, Output, Spec
from softsense_train.calibration.cross_check import MAX_RELATION_ROWS, choose_spares, learn_relations
from softsense_train.calibration.error_model import adaptation, fit_error_model
from softsense_train.calibration.gains import sample_features, steady_gains
from softsense_train.calibration.spike_freeze import with_spike_freeze_limits
from softsense_train.dataset.dataset import Dataset
from softsense_train.models import family
from softsense_train.numerics.ranges import within
from softsense_train.selection.choose import Selection
from softsense_train.training.ensemble import Validation, fit_member, member_matrix, small_sample_factor
from softsense_train.training.signed_inputs import fit_signed

NEGATIVE_NOISE = 0.02
ADAPTATION_ROWS, GAIN_ROWS = 1_000, 100


def build_bundle(dataset: Dataset, selection: Selection, members: tuple[Member, ...], validation: Validation) -> Bundle:
    recipe, matrix = dataset.recipe, member_matrix(dataset, selection)
    arrays = [fit_member(matrix, member, recipe) for member in members]
    members = tuple(
        replace(member, settings=member.settings | family(member.family).findings(own))
        for member, own in zip(members, arrays, strict=True)
    )
    free = np.array([member.weight for member in members])
    if signed := fit_signed(dataset, selection):
        members, arrays, free = (*members, signed.member), [*arrays, signed.arrays], np.append(free, 0)
    output = _output(dataset, validation.interval)
    spec = Spec(
        dataset.grid,
        selection.inputs(dataset, members),
        members,
        output,
        dataset.hold,
        dataset.horizon,
        validation.verdict,
    )
    typical = {tag: float(np.nanmedian(dataset.running(tag))) for tag in spec.tags if tag not in spec.guards}
    features, terms = sample_features(spec, dataset, ADAPTATION_ROWS), None
    spec = _with_checks(spec, arrays, dataset, selection, features[:: len(features) // GAIN_ROWS + 1])
    if validation.errors and len(features) > 1:
        times, larger = dataset.rows.time, small_sample_factor(np.concatenate([own for _, own in validation.errors]))
        errors = [(times[rows], own * larger) for rows, own in validation.errors]
        drift = fit_error_model(errors, dataset.grid.period, int(times[-1] - times[0]))
        unsigned = np.array([feature.tag not in recipe.manipulated for feature in spec.features])
        spec = replace(spec, drift=drift)
        terms = adaptation(features, Ensemble(spec, arrays).by_member(features), unsigned, free, drift)
    return build(spec, arrays, typical, terms)


def _output(dataset: Dataset, interval: float) -> Output:
    low, middle, high = np.nanquantile(dataset.target, [0, 0.5, 1])
    # A concentration near zero reads a little negative now and then, but never truly is.
    minimum = 0.0 if low >= 0 or (middle > 0 and low > -NEGATIVE_NOISE * high) else None
    return Output(dataset.recipe.target, interval, dataset.recipe.unit, minimum, float(np.nanstd(dataset.target)))


def _with_checks(
    spec: Spec, arrays: Sequence[Arrays], dataset: Dataset, selection: Selection, features: Floats
) -> Spec:
    measured = [entry.tag for entry in spec.used if entry.expression is None]
    taken = {*dataset.expressions, *spec.guards, *dataset.own_past}
    offered = dataset.inputs([tag for tag in dict.fromkeys([*measured, *selection.dead_times]) if tag not in taken])
    ranges = {entry.tag: (entry.low, entry.high) for entry in offered}
    related, every = [tag for tag in measured if tag in ranges], len(dataset.rows) // MAX_RELATION_ROWS + 1
    spares = choose_spares({tag: within(dataset.running(tag)[::every], own) for tag, own in ranges.items()}, related)
    relations = learn_relations({tag: within(dataset.running(tag), ranges[tag]) for tag in (*related, *spares)})
    spare_inputs = [replace(entry, spare=True) for entry in offered if relations and entry.tag in spares]
    gains = _gains(spec, steady_gains(spec, Ensemble(spec, arrays), features), dataset)

    def checked(entry: Input) -> Input:
        if entry.guard or entry.expression:
            return entry
        entry = replace(entry, gain=gains.get(entry.tag, 0.0))
        return with_spike_freeze_limits(entry, dataset.rows.time, dataset.running(entry.tag), dataset.grid.period)

    condition = dataset.recipe.running_when
    return replace(
        spec,
        inputs=tuple(map(checked, (*spec.inputs, *spare_inputs))),
        relations=relations,
        running_when=None if dataset.off_plc.intersection(condition_tags(condition)) else condition,
    )


def _gains(spec: Spec, sampled: dict[str, Floats], dataset: Dataset) -> dict[str, float]:
    """A tag behind a derived one is taken to be able to move that one as far as it moves itself, range for range."""
    gains = {tag: float(np.sqrt(np.mean(own**2))) for tag, own in sampled.items()}
    widths = {entry.tag: entry.high - entry.low for entry in spec.inputs}
    for name in sorted(gains.keys() & dataset.expressions.keys()):
        for tag in dataset.expressions[name].tags:
            gains[tag] = gains.get(tag, 0.0) + gains[name] * widths[name] / (widths[tag] or np.inf)
    return gains
