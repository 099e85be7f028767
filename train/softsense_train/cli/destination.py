"""Where `train` and `batch` write a model, with its report and recipe, so that nothing that was there is lost."""

import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from softsense.bundle import load
from softsense.cli.outputs import JOURNAL, MODEL, RECIPE, TRAINING_REPORT, Kind, check_outputs, is_among
from softsense.errors import InputError
from softsense.files import write_file
from softsense_train.report.outputs import TrainingOutputs


class Saved(NamedTuple):
    model: Path
    report: Path
    sentences: list[str]  # that say where everything is


class Destination:
    """The files of one training. `inputs` are all the files that the command reads."""

    def __init__(self, model: Path, inputs: Sequence[str | Path | None]) -> None:
        self._inputs = inputs
        self.model = model
        self.report = model.with_suffix(".html")
        self.journal = model.with_suffix(".journal")  # lets an interrupted search go on, and is deleted at the end
        self._usual_recipe = model.with_suffix(".recipe.toml")
        is_recipe_given = is_among(self._usual_recipe, inputs)
        self.recipe = model.with_suffix(".used.recipe.toml") if is_recipe_given else self._usual_recipe

    @property
    def outputs(self) -> list[tuple[Path, Kind]]:
        return [(self.model, MODEL), (self.report, TRAINING_REPORT), (self.recipe, RECIPE), (self.journal, JOURNAL)]

    def save(self, outputs: TrainingOutputs) -> Saved:
        """Write the files, under other names if they would replace a better model."""
        if not outputs.bundle.spec.has_skill and self._holds_skill():
            beside = Destination(self.model.with_stem(f"{self.model.stem}-no-skill"), self._inputs)
            check_outputs(beside.outputs, self._inputs)
            saved = beside.save(outputs)
            saved.sentences.insert(0, f"{self.model} has skill and the new model has none, so it stays as it was.")
            return saved
        sentences = []
        if _differs(self.model, outputs.bundle.packed()) or _differs(self.recipe, outputs.recipe):
            sentences.append(f"What was there before is kept in {self._keep_present_files()}.")
        write_file(self.recipe, outputs.recipe)
        write_file(self.report, outputs.report)
        outputs.bundle.save(self.model)  # This is last, because a gateway may take it up at once.
        return Saved(self.model, self.report, [f"Wrote {self.model}, {self.report} and {self.recipe}.", *sentences])

    def _holds_skill(self) -> bool:
        try:
            return load(self.model).spec.has_skill
        except InputError:
            return False

    def _keep_present_files(self) -> Path:
        """Copy the files to a new folder, such as so2.replaced/3, and give that folder."""
        folders = (self.model.with_suffix(".replaced") / str(number) for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        try:
            folder.mkdir(parents=True)
            for path in {self.model, self.report, self.recipe, self._usual_recipe}:
                if path.exists():
                    shutil.copy2(path, folder)
        except OSError as error:
            raise InputError(f"{self.model} is not replaced, as {folder} cannot keep it: {error.strerror}.") from None
        return folder


def _differs(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() != content
