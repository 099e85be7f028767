"""What training a sensor leaves on disk: the model, its report, and the recipe that reproduces it."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from softsense.bundle import Bundle
from softsense.files import write_file
from softsense_train.report.page import render_report
from softsense_train.training.pipeline import Trained


class OutputPaths(NamedTuple):
    """The files that one training writes."""

    model: Path
    report: Path
    recipe: Path
    journal: Path  # lets an interrupted search go on, and is deleted at the end


def output_paths(model: Path) -> OutputPaths:
    return OutputPaths(
        model=model,
        report=model.with_suffix(".html"),
        recipe=model.with_suffix(".recipe.toml"),
        journal=model.with_suffix(".journal"),
    )


@dataclass(frozen=True)
class TrainingOutputs:
    """The content of those files. Unlike `Trained` it holds no dataset, so a worker can send it back cheaply."""

    bundle: Bundle
    report: bytes
    recipe: bytes

    def save(self, paths: OutputPaths) -> None:
        self.bundle.save(paths.model)
        write_file(paths.recipe, self.recipe)
        write_file(paths.report, self.report)


def outputs_of(trained: Trained) -> TrainingOutputs:
    return TrainingOutputs(bundle=trained.bundle, report=render_report(trained), recipe=trained.recipe.as_toml())
