"""Fitting a tuned ensemble, and bundling it with all that the sensor needs to look after itself."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from softsense.arrays import Arrays, Floats
from softsense.bundle import Bundle, build
from softsense.models.ensemble import Ensemble
from softsense.sensor.spec import ErrorModel, Member, Output, QuietRanges, Spec
from softsense_train.calibration.dose_gain import judge_doses
from softsense_train.calibration.error_model import adaptable_terms, fit_error_model
from softsense_train.calibration.familiarity import usual_novelty, whitening
from softsense_train.calibration.forecast import fit_forecast
from softsense_train.calibration.gains import fitted_features, sample_features
from softsense_train.calibration.input_checks import with_input_checks
from softsense_train.calibration.spike_freeze import quiet_ranges
from softsense_train.dataset.dataset import Dataset
from softsense_train.models import family
from softsense_train.training.ensemble import TunedEnsemble
from softsense_train.training.members import fit_member, for_each_member, member_matrix
from softsense_train.training.signed_inputs import SignConstrainedMember
from softsense_train.training.validation import Validation

NEGATIVE_NOISE = 0.02  # of the highest value: a concentration near zero reads a little negative now and then
MIN_ANALYSER_SHARE = 0.5  # of the rows; a target with fewer values is a lab's, and shows nothing of an analyser
SAMPLED_ROWS = 1_000  # enough to find the features' main directions


def build_bundle(dataset: Dataset, ensemble: TunedEnsemble, signed: SignConstrainedMember | None) -> Bundle:
    """Fit the members on the dataset, learn the input checks and the correction, and seal them as a bundle.

    The bundle is the model file in memory. `report.outputs` saves it.
    """
    members, arrays = _fit_members(dataset, ensemble, signed)
    validation = ensemble.validation
    bare_spec = Spec(
        grid=dataset.grid,
        inputs=ensemble.selection.inputs(dataset, members),
        members=members,
        output=_describe_output(dataset, validation.interval),
        hold=dataset.hold,
        horizon=dataset.horizon,
        verdict=validation.verdicts.alone,
        verdict_with_references=validation.verdicts.with_references,
        modes=ensemble.selection.modes,
        history=(int(dataset.rows.time[0]), int(dataset.rows.time[-1])),
    )
    typical = {tag: float(np.nanmedian(dataset.running(tag))) for tag in bare_spec.tags if tag not in bare_spec.guards}
    model = Ensemble(bare_spec, arrays)
    features = sample_features(bare_spec, dataset, SAMPLED_ROWS)
    spec = with_input_checks(bare_spec, model, features, dataset, candidates=list(ensemble.selection.dead_times))
    spec = replace(spec, doses=judge_doses(spec, model, dataset))
    if dataset.recipe.ahead:
        spec = replace(spec, forecast=fit_forecast(spec, model, dataset))
    if not validation.parts or len(features) < 2:
        return build(spec, arrays, typical)

    error_model = _fit_error_model(dataset, validation)
    terms = _adaptable_terms(spec, model, features, error_model, ensemble.members, list(dataset.recipe.signs))
    fitted = fitted_features(spec, dataset)
    adaptation = {**terms, **whitening(spec, fitted)}
    familiarity = usual_novelty(Ensemble(spec, arrays, adaptation), fitted)
    return build(replace(spec, drift=error_model, familiarity=familiarity), arrays, typical, adaptation)


def _fit_members(
    dataset: Dataset, ensemble: TunedEnsemble, signed: SignConstrainedMember | None
) -> tuple[tuple[Member, ...], list[Arrays]]:
    """Give the members, with what their fits found out, and each one's arrays. A signed member comes last."""
    if signed and not ensemble.members:
        return (signed.member,), [signed.arrays]
    matrix = member_matrix(dataset, ensemble.selection, signed)

    def final_fit(member: Member) -> Arrays:
        arrays = fit_member(matrix, member, dataset.recipe)
        return family(member.family).slimmed(arrays, matrix.of(member.features))

    member_arrays = for_each_member(final_fit, ensemble.members, "Fitting")
    members = [
        replace(member, settings=member.settings | family(member.family).findings(arrays))
        for member, arrays in zip(ensemble.members, member_arrays, strict=True)
    ]
    if signed:
        members.append(signed.member)
        member_arrays.append(signed.arrays)
    return tuple(members), member_arrays


def _describe_output(dataset: Dataset, interval: float) -> Output:
    lowest, median, highest = np.nanquantile(dataset.target, [0, 0.5, 1])
    is_never_negative = lowest >= 0 or (median > 0 and lowest > -NEGATIVE_NOISE * highest)
    return Output(
        tag=dataset.recipe.target,
        interval=interval,
        unit=dataset.recipe.unit,
        minimum=0.0 if is_never_negative else None,
        spread=float(np.nanstd(dataset.target)),
        low=float(lowest),
        high=float(highest),
        expression=dataset.recipe.derived.get(dataset.recipe.target),
        quiet_ranges=_quiet_ranges_of_analyser(dataset),
    )


def _quiet_ranges_of_analyser(dataset: Dataset) -> QuietRanges:
    """A sensor passes over a reading that repeats the last, so these are of the new readings alone."""
    readings = dataset.present_target[np.isfinite(dataset.present_target)]
    if len(readings) < MIN_ANALYSER_SHARE * len(dataset.rows):
        return ()
    return quiet_ranges(readings[np.diff(readings, prepend=np.nan) != 0])


def _fit_error_model(dataset: Dataset, validation: Validation) -> ErrorModel:
    times = dataset.rows.time
    by_fold = [(part.times, part.errors * validation.error_scale) for part in validation.parts]
    return fit_error_model(by_fold, dataset.grid.period, span=int(times[-1] - times[0]))


def _adaptable_terms(
    spec: Spec,
    model: Ensemble,
    features: Floats,
    error_model: ErrorModel,
    free_members: Sequence[Member],
    signed_tags: Sequence[str],
) -> Arrays:
    """References may re-weight anything but the signed inputs and their member, whose sign must hold."""
    if not free_members:
        return {}
    is_free_feature = np.array([feature.tag not in signed_tags for feature in spec.features])
    free_weights = np.zeros(len(spec.members))
    free_weights[: len(free_members)] = [member.weight for member in free_members]
    return adaptable_terms(features, model.by_member(features), is_free_feature, free_weights, error_model)
