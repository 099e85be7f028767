"""What training a sensor leaves on disk: the model, its report, and the recipe that reproduces it."""

from dataclasses import dataclass

from softsense.bundle import Bundle
from softsense_train.report.page import render_report
from softsense_train.training.pipeline import Trained


@dataclass(frozen=True)
class TrainingOutputs:
    """The content of those files. Unlike `Trained` it holds no dataset, so a worker can send it back cheaply."""

    bundle: Bundle
    report: bytes
    recipe: bytes


def outputs_of(trained: Trained) -> TrainingOutputs:
    return TrainingOutputs(bundle=trained.bundle, report=render_report(trained), recipe=trained.recipe.as_toml())
