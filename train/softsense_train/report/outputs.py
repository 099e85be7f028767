"""What training a sensor leaves on disk: the model, its report, and the recipe that reproduces it."""

from dataclasses import dataclass
from pathlib import Path

from softsense.bundle import Bundle
from softsense.files import write_file
from softsense_train.report.page import render_report
from softsense_train.training.pipeline import Trained

REPORT, RECIPE, JOURNAL = ".html", ".recipe.toml", ".journal"


@dataclass(frozen=True)
class TrainingOutputs:
    bundle: Bundle
    report: bytes
    recipe: bytes

    def save(self, model: Path) -> None:
        self.bundle.save(model)
        write_file(model.with_suffix(RECIPE), self.recipe)
        write_file(model.with_suffix(REPORT), self.report)


def outputs_of(trained: Trained) -> TrainingOutputs:
    return TrainingOutputs(trained.bundle, render_report(trained), trained.recipe.as_toml())


def paths_beside(model: Path) -> list[Path]:
    return [model, *map(model.with_suffix, (REPORT, RECIPE, JOURNAL))]
