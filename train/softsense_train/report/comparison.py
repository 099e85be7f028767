"""The tables of a comparison, as the report, the terminal and the CSV file all show them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from softsense.bundle.manifest import Score
from softsense.text.table import Cell

COMPARISON_HEADS = (
    "RMSE",
    "MAE",
    "MAPE %",
    "MSE",
    "R",
    "R squared",
    "true R2",
    "fold RMSE",
    "training s",
    "gateway us",
    "file kB",
)


@dataclass(frozen=True)
class ComparisonResult:
    """One line of a comparison. A line that needed no training of its own has only its score."""

    table: str  # such as "model" or "training-size"
    label: str
    score: Score  # on the test data
    fold_rmse: float | None = None  # what its tuning reached in cross-validation, in the target's unit
    training_s: float | None = None
    gateway_us: float | None = None  # microseconds for one estimate on this machine
    file_kb: float | None = None

    def cells(self) -> list[Cell]:
        """Give the label, and then a figure for each of `COMPARISON_HEADS`."""
        score = self.score
        accuracy = [score.rmse, score.mae, score.mape, _squared(score.rmse), score.r, _squared(score.r), score.r2]
        return [self.label, *accuracy, self.fold_rmse, self.training_s, self.gateway_us, self.file_kb]


def comparison_tables(results: Sequence[ComparisonResult]) -> Iterator[tuple[str, list[list[Cell]]]]:
    """Yield each table's name in words, and its rows."""
    for table, lines in groupby(results, lambda result: result.table):
        yield table.replace("-", " "), [result.cells() for result in lines]


def _squared(figure: float | None) -> float | None:
    return None if figure is None else figure**2
