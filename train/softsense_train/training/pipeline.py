"""Training: history goes in, and a scored, self-testing model comes out. `train` lists the stages."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from pathlib import Path

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from softsense.bundle import Bundle
from softsense.bundle.manifest import LeadScore
from softsense_train.calibration.validated_rows import with_validated_inputs
from softsense_train.dataset.dataset import Dataset
from softsense_train.dataset.prepare import prepare
from softsense_train.dataset.split import Split, split_in_time
from softsense_train.evaluation.corrected import CorrectedHoldout, replay_with_references
from softsense_train.evaluation.forecast import score_leads
from softsense_train.evaluation.holdout import Holdout
from softsense_train.evaluation.record import training_record
from softsense_train.evaluation.testing import replay_holdout, unseen_test_rows
from softsense_train.evaluation.warnings import twins
from softsense_train.historian.table import Table
from softsense_train.models import DEFAULT_FAMILY
from softsense_train.recipe import Recipe
from softsense_train.replaying import predict
from softsense_train.search.space import Tuning
from softsense_train.selection.choose import Selection, choose_inputs
from softsense_train.training.auto import tune_auto
from softsense_train.training.ensemble import TunedEnsemble, check_settings, signed_member_alone, tune_one_family
from softsense_train.training.export import build_bundle
from softsense_train.training.grid_search import GridResult, grid_search
from softsense_train.training.signed_inputs import fit_sign_constrained
from softsense_train.training.validation import Validation, with_test_rows


@dataclass(frozen=True)
class Trained:
    """A model, with all that its report shows."""

    bundle: Bundle
    recipe: Recipe  # complete: with the same data it gives the same model
    searched: GridResult
    selection: Selection
    tuning: Tuning
    holdout: Holdout
    validation: Validation
    dataset: Dataset  # every row
    test_rows: slice  # their places in it
    corrected: CorrectedHoldout | None  # the test rows again, with references

    @property
    def dropped(self) -> dict[str, str]:
        """The tags and rows that were set aside before selection, each with its cause."""
        return {**self.dataset.dropped, **self.searched.dataset.dropped_cells, **self.selection.left_out}


@dataclass(frozen=True)
class _Tested:
    """A model that was fitted on the training rows alone, and its replay on the test rows."""

    ensemble: TunedEnsemble
    bundle: Bundle
    holdout: Holdout


def train(table: Table, recipe: Recipe, journal: Path | None = None) -> Trained:
    """Choose and fit on the training rows, test on the rows after them, and then refit on all of the history.

    With a `journal` file, an interrupted grid search resumes.
    """
    with _on_one_thread(recipe):
        dataset = prepare(table, recipe)
        split = split_in_time(dataset)
        training = with_validated_inputs(split.training)
        selection = choose_inputs(training)
        searched = grid_search(training, selection, journal)
        tested = _fit_and_test(table, split, searched, validate=True)
        bundle = _refit(split, searched, tested.ensemble) if recipe.refit else tested.bundle
        with_twins = _test_with_twins(table, recipe, selection)
        corrected = replay_with_references(tested.bundle, table, split)
        leads = score_leads(tested.bundle, table, split)
        return _with_training_record(bundle, split, searched, tested, with_twins, corrected, leads)


def trial(table: Table, recipe: Recipe, selection: Selection | None = None, journal: Path | None = None) -> Trained:
    """Train only as far as a score needs. The model may have no interval or verdict, and is not for use.

    Give the `selection` of an earlier trial on the same table to try another model on the same inputs.
    """
    with _on_one_thread(recipe):
        dataset = prepare(table, replace(recipe, refit=False, ahead=None))
        split = split_in_time(dataset)
        training = with_validated_inputs(split.training)
        if selection:
            searched = GridResult(training, replace_fields(selection, extra_features=()))
        else:
            searched = grid_search(training, choose_inputs(training), journal)
        tested = _fit_and_test(table, split, searched, validate=False)
        return _with_training_record(tested.bundle, split, searched, tested, with_twins=None, corrected=None)


def each_target(recipe: Recipe) -> list[Recipe]:
    """Give a recipe for each of a recipe's targets, as each is deployed as a sensor of its own."""
    targets = list(dict.fromkeys([recipe.target, *recipe.other_targets]))
    recipes = [recipe]
    for target in targets[1:]:
        others = tuple(tag for tag in targets if tag != target)
        recipes.append(replace(recipe, target=target, other_targets=others, unit=""))
    return recipes


@contextmanager
def _on_one_thread(recipe: Recipe) -> Iterator[None]:
    """The matrices are so small that threads mostly wait on each other, and their number would change last digits."""
    check_settings(recipe)  # This also loads the family's libraries, which the limit could not reach otherwise.
    with threadpool_limits(1):
        yield


def _fit_and_test(table: Table, split: Split, searched: GridResult, *, validate: bool) -> _Tested:
    """Tune and fit the members on the training rows, export them, and replay that very file on the test rows."""
    training = searched.dataset
    signed = fit_sign_constrained(training, searched.selection)
    if signed and training.recipe.signs.keys() >= set(searched.selection.tags):
        ensemble = signed_member_alone(training, searched.selection, signed)
    elif training.recipe.model == "auto":
        ensemble = tune_auto(training, searched.selection, signed)
    else:
        ensemble = tune_one_family(training, searched.selection, signed, validate=validate)
    bundle = build_bundle(training, ensemble, signed)
    holdout = replay_holdout(bundle, table, split, candidates=list(searched.selection.dead_times))
    return _with_final_verdicts(_Tested(ensemble, bundle, holdout), table, split)


def _with_final_verdicts(tested: _Tested, table: Table, split: Split) -> _Tested:
    """Let the test rows have their say in the verdicts. Nothing else in the tested model depends on them."""
    validation = with_test_rows(tested.ensemble.validation, unseen_test_rows(tested.holdout, split))
    verdicts = validation.verdicts
    old_spec = tested.bundle.spec
    bundle = tested.bundle.with_verdicts(verdicts.alone, verdicts.with_references)
    holdout = tested.holdout
    if (verdicts.alone == "no_skill") != (old_spec.verdict == "no_skill"):  # That changes which rows read good.
        holdout = replace_fields(holdout, estimates=predict(bundle, table)[split.test_rows])
    return _Tested(replace_fields(tested.ensemble, validation=validation), bundle, holdout)


def _refit(split: Split, searched: GridResult, ensemble: TunedEnsemble) -> Bundle:
    """Fit the same choices again on the training and test rows together, since the newest rows matter most."""
    dataset = with_validated_inputs(split.training_and_test()).with_recipe(searched.dataset.recipe)
    return build_bundle(dataset, ensemble, fit_sign_constrained(dataset, ensemble.selection))


def _test_with_twins(table: Table, recipe: Recipe, selection: Selection) -> Holdout | None:
    """Score a quick model that may use the target's twins, so that the warning can say how much they flatter.

    A twin is the target's own measurement under another name, which would fail together with the analyser.
    """
    left_out = twins(selection)
    if not left_out:
        return None
    quick = replace(
        recipe, keep=(*recipe.keep, *left_out), model=DEFAULT_FAMILY, settings={}, grid=(), selection="auto"
    )
    return trial(table, quick).holdout


def _with_training_record(
    bundle: Bundle,
    split: Split,
    searched: GridResult,
    tested: _Tested,
    with_twins: Holdout | None,
    corrected: CorrectedHoldout | None,
    leads: tuple[LeadScore, ...] = (),
) -> Trained:
    """Write the tested model's scores and warnings into `bundle`, which may be its refit, and gather the results."""
    ensemble = tested.ensemble
    verdicts = ensemble.validation.verdicts
    skills = (verdicts.skill, verdicts.skill_with_references)
    record = training_record(bundle, split, ensemble.selection, tested.holdout, with_twins, skills)
    record = replace(record, with_references=corrected.record() if corrected else None, forecast=leads)
    if ensemble.validation.folds and (shortfall := verdicts.shortfall()):
        record = replace(record, warnings=(shortfall, *record.warnings))
    return Trained(
        bundle=bundle.with_training(record),
        recipe=split.dataset.recipe,
        searched=searched,
        selection=ensemble.selection,
        tuning=ensemble.tuning,
        holdout=tested.holdout,
        validation=ensemble.validation,
        dataset=split.dataset,
        test_rows=split.test_rows,
        corrected=corrected,
    )
