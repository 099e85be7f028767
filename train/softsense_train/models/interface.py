"""What training needs of a model family."""

from collections.abc import Callable
from dataclasses import dataclass

from softsense.arrays import Arrays
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning

Tune = Callable[[DesignMatrix, Recipe], Tuning]
Fit = Callable[[DesignMatrix, Settings, Recipe], Arrays]


@dataclass(frozen=True, kw_only=True)
class Family:
    """How one kind of model is tuned and fitted, and which features it takes. Both steps work in scaled units."""

    tune: Tune  # chooses the settings on the matrix's forward folds
    fit: Fit  # fits on all of the matrix's rows, and gives the arrays that the forward pass loads
    settings: tuple[str, ...]  # the names of those that a recipe may fix
    filters_drift: bool = False  # it is trained once for each length of high-pass filter, and the fits are averaged
    sequential: bool = False  # it takes each input at the same number of consecutive rows, not in widening windows
    recurrent: bool = False  # it reads its windows from a `SequenceStore`, and a fit is worth a process of its own
    several_outputs: bool = False  # it also learns `DesignMatrix.other_outputs`
    slimmed: Callable[[Arrays, DesignMatrix], Arrays] = lambda arrays, matrix: arrays  # makes a final fit cheap to run
    findings: Callable[[Arrays], Settings] = lambda arrays: {}  # gives what a fit found out, for the manifest
    libraries: tuple[str, ...] = ()  # further libraries whose versions the manifest records
