"""The variations of a trained recipe that make up each table of a comparison."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from softsense_train.dataset.dataset import MIN_TARGET_ROWS
from softsense_train.models import FAMILIES, RECURRENT, family
from softsense_train.recipe import Comparison, Recipe
from softsense_train.search import METHODS
from softsense_train.selection.choose import Selection
from softsense_train.training.pipeline import Trained

EQUAL_EVALUATIONS = 900  # for each optimiser: ten rounds of the mayfly, thirty of the others, or a 30 by 30 grid
MAX_EQUAL_WEIGHT_EVALUATIONS = 5 * EQUAL_EVALUATIONS  # limits the time, as every optimiser spends all of its budget
DEFAULT_WEIGHT_EVALUATIONS = 30_000  # for tuned hidden weights, if the recipe itself does not tune them
MAX_PREFIXES = 10  # each costs a training; there are more only if more inputs were chosen
HISTORY_SHARES = (0.125, 0.5, 1.0)  # of the training rows, newest first


@dataclass(frozen=True)
class Variant:
    """One line of a table, still to be trained."""

    label: str
    recipe: Recipe
    selection: Selection | None  # None if it is to choose its own inputs


def _by_model(base: Trained) -> Iterator[Variant]:
    """Try the recipe's rivals, or else every family. Some are tried only if they are the recipe's own."""
    recipe = base.recipe
    selection = base.selection
    on_request = (*RECURRENT, "sklearn")
    models = recipe.rivals or [name for name in ("auto", *FAMILIES) if name not in on_request or name == recipe.model]
    for model in models:
        yield Variant(model, _with_model(recipe, model), selection)
    if recipe.model in RECURRENT and len(selection.tags) < len(selection.ranked):
        every_input = selection.top(len(selection.ranked), base.searched.dataset)
        yield Variant(f"{recipe.model}, unselected", recipe, every_input)


def _by_optimiser(base: Trained) -> Iterator[Variant]:
    """Tune a RELM with each optimiser. Their patience is as long as the budget, so that each spends the same."""
    weight_evaluations = min(base.recipe.weight_evaluations, MAX_EQUAL_WEIGHT_EVALUATIONS)
    for method in METHODS:
        if method == "grid" and weight_evaluations:
            continue  # no grid can span the hidden weights
        recipe = _with_model(
            base.recipe,
            "textbook-relm",
            search=method,
            evaluations=EQUAL_EVALUATIONS,
            weight_evaluations=weight_evaluations,
            patience=max(weight_evaluations, EQUAL_EVALUATIONS),
        )
        yield Variant(method, recipe, base.selection)


def _by_prefix(base: Trained) -> Iterator[Variant]:
    """Add the inputs one at a time, in the order of their rank. The inputs that must stay are in every line."""
    selection = base.selection
    max_size = max(MAX_PREFIXES, len(selection.tags))
    for size, tag in enumerate(selection.ranked[:max_size], 1):
        if size < len(base.searched.dataset.required):
            continue
        recipe = replace(base.recipe, most_inputs=size)  # Without this, `auto` would add the other tags back.
        yield Variant(f"{size}: +{tag}", recipe, selection.top(size, base.searched.dataset))


def _by_weight_tuning(base: Trained) -> Iterator[Variant]:
    budgets = {"random weights": 0, "tuned weights": base.recipe.weight_evaluations or DEFAULT_WEIGHT_EVALUATIONS}
    for label, budget in budgets.items():
        yield Variant(label, _with_model(base.recipe, "textbook-relm", weight_evaluations=budget), base.selection)


def _by_alignment(base: Trained) -> Iterator[Variant]:
    yield Variant("no dead times", replace(base.recipe, align=False), selection=None)
    yield Variant("dead times", replace(base.recipe, align=True), selection=None)


def _by_training_size(base: Trained) -> Iterator[Variant]:
    """Train on ever more of the newest history, leaving out the shares that have too few rows."""
    training_rows = np.isfinite(base.dataset.target[: base.test_rows.start]).sum()
    for share in HISTORY_SHARES:
        if share * training_rows <= 2 * MIN_TARGET_ROWS:
            continue
        for model in base.recipe.rivals or [base.recipe.model]:
            recipe = base.recipe if model == base.recipe.model else _with_model(base.recipe, model)
            yield Variant(f"{model}, newest {share:.0%}", replace(recipe, history_share=share), base.selection)


def _with_model(recipe: Recipe, model: str, **changes: Any) -> Recipe:
    """Give the recipe with another family of model, and with only those settings that mean the same there."""
    new_family = family(model)
    settings = {}
    # The papers' RNN shares their LSTM's settings. Other families' settings only happen to share names.
    if model == recipe.model or {model, recipe.model} <= set(RECURRENT):
        settings = {key: value for key, value in recipe.settings.items() if key in new_family.settings}
    steps = None if new_family.sequential and recipe.steps == 1 else recipe.steps
    return replace(recipe, model=model, settings=settings, steps=steps, **changes)


VARIANTS: dict[Comparison, Callable[[Trained], Iterator[Variant]]] = {
    "model": _by_model,
    "optimiser": _by_optimiser,
    "prefix": _by_prefix,
    "weight-tuning": _by_weight_tuning,
    "alignment": _by_alignment,
    "training-size": _by_training_size,
}
