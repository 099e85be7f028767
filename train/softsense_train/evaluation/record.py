"""What a model file records of its training: the data, the scores and the warnings."""

from importlib.metadata import version

from softsense import __version__
from softsense.bundle import Bundle
from softsense.bundle.manifest import Training
from softsense_train.dataset.split import Split
from softsense_train.evaluation import warnings
from softsense_train.evaluation.closed_loops import dosed_by_target
from softsense_train.evaluation.hints import about_weakness
from softsense_train.evaluation.holdout import Holdout
from softsense_train.models import family
from softsense_train.selection.choose import Selection


def training_record(
    bundle: Bundle,
    split: Split,
    selection: Selection,
    holdout: Holdout,
    with_twins: Holdout | None,
    skills: tuple[float, float],
) -> Training:
    """`with_twins` is the test of a model that could also use the target's twins, if there are any.

    The `skills` are the model's alone and with references.
    """
    dataset = split.dataset
    recipe = dataset.recipe
    dosed = dosed_by_target(split.training, selection)
    libraries = ("numpy", "scipy", "scikit-learn", *family(recipe.model).libraries)
    is_judged = bundle.spec.drift is not None  # A trial has no skill that could be weak.
    hints = about_weakness(split.training, selection, skills[0]) if is_judged else ()
    texts = [
        *warnings.about_twins(selection, holdout, with_twins),
        *warnings.about_closed_loops(dataset, selection, dosed),
        *warnings.about_kept_tags(bundle, recipe.keep, selection),
        *warnings.about_stops(dataset),
        *warnings.about_signs(bundle, recipe.signs),
        *warnings.about_scores(holdout),
        *hints,
        *warnings.about_limit(holdout, recipe.limit),
    ]
    return Training(
        first=int(dataset.rows.time[0]),
        last=int(dataset.rows.time[-1]),
        rows=len(dataset.rows),
        scored_rows=int(holdout.scored.sum()),
        tested=(int(holdout.estimates.time[0]), int(holdout.estimates.time[-1])),
        refitted=recipe.refit,
        skill=skills[0],
        skill_with_references=skills[1],
        scores=holdout.scores(),
        covered=holdout.covered(),
        good=holdout.good(),
        libraries={"softsense": __version__} | {name: version(name) for name in libraries},
        warnings=tuple(texts),
        closed_loop=tuple(tag for tag in selection.tags if tag in dosed),
        manipulated=dict(recipe.signs),
        exceedances=None if recipe.limit is None else holdout.exceedances(recipe.limit),
    )
