"""Fitting chosen members on a study, and bundling them with all that the sensor needs to look after itself."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Arrays, Floats
from softsense.bundle import Bundle, build
from softsense.models.blend import Blend
from softsense.sensor.expression import condition_tags
from softsense.sensor.spec import Input, Member, Output, Spec
from softsense_train.analysis.inputs import Choice
from softsense_train.analysis.ranges import within
from softsense_train.evaluation.effects import sample_features, steady_gains
from softsense_train.guards.signs import fit_signed
from softsense_train.members import Validation, allowance, fit_member, member_problem
from softsense_train.models import family
from softsense_train.study import Study
from softsense_train.upkeep.drift import adaptation, learn_drift
from softsense_train.upkeep.habits import with_habits
from softsense_train.upkeep.relations import MOST_ROWS, choose_spares, learn_relations

NEGATIVE_NOISE = 0.02
ADAPTATION_ROWS, GAIN_ROWS = 1_000, 100


def assemble(study: Study, choice: Choice, members: tuple[Member, ...], validation: Validation) -> Bundle:
    recipe, problem = study.recipe, member_problem(study, choice)
    arrays = [fit_member(problem, member, recipe) for member in members]
    members = tuple(
        replace(member, settings=member.settings | family(member.family).findings(own))
        for member, own in zip(members, arrays, strict=True)
    )
    free = np.array([member.weight for member in members])
    if signed := fit_signed(study, choice):
        members, arrays, free = (*members, signed.member), [*arrays, signed.arrays], np.append(free, 0)
    output = _output(study, validation.interval)
    spec = Spec(
        study.grid, choice.inputs(study, members), members, output, study.hold, study.horizon, validation.verdict
    )
    typical = {tag: float(np.nanmedian(study.running(tag))) for tag in spec.tags if tag not in spec.guards}
    features, terms = sample_features(spec, study, ADAPTATION_ROWS), None
    spec = _with_checks(spec, arrays, study, choice, features[:: len(features) // GAIN_ROWS + 1])
    if validation.errors and len(features) > 1:
        times, larger = study.rows.time, allowance(np.concatenate([own for _, own in validation.errors]))
        errors = [(times[rows], own * larger) for rows, own in validation.errors]
        drift = learn_drift(errors, study.grid.period, int(times[-1] - times[0]))
        unsigned = np.array([feature.tag not in recipe.manipulated for feature in spec.features])
        spec = replace(spec, drift=drift)
        terms = adaptation(features, Blend(spec, arrays).by_member(features), unsigned, free, drift)
    return build(spec, arrays, typical, terms)


def _output(study: Study, interval: float) -> Output:
    low, middle, high = np.nanquantile(study.target, [0, 0.5, 1])
    # A concentration near zero reads a little negative now and then, but never truly is.
    minimum = 0.0 if low >= 0 or (middle > 0 and low > -NEGATIVE_NOISE * high) else None
    return Output(study.recipe.target, interval, study.recipe.unit, minimum, float(np.nanstd(study.target)))


def _with_checks(spec: Spec, arrays: Sequence[Arrays], study: Study, choice: Choice, features: Floats) -> Spec:
    measured = [entry.tag for entry in spec.used if entry.expression is None]
    taken = {*study.expressions, *spec.guards, *study.own_past}
    offered = study.inputs([tag for tag in dict.fromkeys([*measured, *choice.dead_times]) if tag not in taken])
    ranges = {entry.tag: (entry.low, entry.high) for entry in offered}
    related, every = [tag for tag in measured if tag in ranges], len(study.rows) // MOST_ROWS + 1
    spares = choose_spares({tag: within(study.running(tag)[::every], own) for tag, own in ranges.items()}, related)
    relations = learn_relations({tag: within(study.running(tag), ranges[tag]) for tag in (*related, *spares)})
    spare_inputs = [replace(entry, spare=True) for entry in offered if relations and entry.tag in spares]
    gains = _gains(spec, steady_gains(spec, Blend(spec, arrays), features), study)

    def checked(entry: Input) -> Input:
        if entry.guard or entry.expression:
            return entry
        entry = replace(entry, gain=gains.get(entry.tag, 0.0))
        return with_habits(entry, study.rows.time, study.running(entry.tag), study.grid.period)

    condition = study.recipe.running_when
    return replace(
        spec,
        inputs=tuple(map(checked, (*spec.inputs, *spare_inputs))),
        relations=relations,
        running_when=None if study.off_plc.intersection(condition_tags(condition)) else condition,
    )


def _gains(spec: Spec, sampled: dict[str, Floats], study: Study) -> dict[str, float]:
    """A tag behind a derived one is taken to be able to move that one as far as it moves itself, range for range."""
    gains = {tag: float(np.sqrt(np.mean(own**2))) for tag, own in sampled.items()}
    widths = {entry.tag: entry.high - entry.low for entry in spec.inputs}
    for name in sorted(gains.keys() & study.expressions.keys()):
        for tag in study.expressions[name].tags:
            gains[tag] = gains.get(tag, 0.0) + gains[name] * widths[name] / (widths[tag] or np.inf)
    return gains
