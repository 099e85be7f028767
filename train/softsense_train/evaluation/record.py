"""What a model file records of its training: the data, the scores and the warnings."""

from importlib.metadata import version

from softsense import __version__
from softsense.bundle import Bundle
from softsense.bundle.manifest import Training
from softsense_train.dataset.dataset import Dataset
from softsense_train.evaluation import warnings
from softsense_train.evaluation.holdout import Holdout
from softsense_train.models import family
from softsense_train.selection.choose import Selection


def training_record(
    bundle: Bundle,
    dataset: Dataset,
    selection: Selection,
    holdout: Holdout,
    with_twins: Holdout | None,
    skills: tuple[float, float],
) -> Training:
    """`with_twins` is the test of a model that could also use the target's twins, if there are any.

    The `skills` are the model's alone and with references.
    """
    recipe = dataset.recipe
    libraries = ("numpy", "scipy", "scikit-learn", *family(recipe.model).libraries)
    texts = [
        *warnings.about_twins(selection, holdout, with_twins),
        *warnings.about_closed_loops(dataset, selection),
        *warnings.about_kept_tags(bundle, recipe.keep, selection),
        *warnings.about_stops(dataset),
        *warnings.about_signs(bundle, recipe.signs),
        *warnings.about_scores(holdout),
        *warnings.about_limit(holdout, recipe.limit),
    ]
    return Training(
        first=int(dataset.rows.time[0]),
        last=int(dataset.rows.time[-1]),
        rows=len(dataset.rows),
        scored_rows=int(holdout.scored.sum()),
        refitted=recipe.refit,
        skill=skills[0],
        skill_with_references=skills[1],
        scores=holdout.scores(),
        covered=holdout.covered(),
        good=holdout.good(),
        libraries={"softsense": __version__} | {name: version(name) for name in libraries},
        warnings=tuple(texts),
        closed_loop=warnings.closed_loop(dataset, selection),
        manipulated=dict(recipe.signs),
        exceedances=None if recipe.limit is None else holdout.exceedances(recipe.limit),
    )
