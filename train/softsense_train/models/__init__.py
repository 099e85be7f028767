"""Fitting, one module a family. Its forward pass has the same name in `softsense.models.FAMILIES`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from softsense.arrays import Arrays
from softsense.errors import InputError, choose_from, needs_extra
from softsense.sensor.spec import Settings
from softsense_train.dataset.design_matrix import DesignMatrix
from softsense_train.recipe import Recipe
from softsense_train.search.space import Tuning

# Where each `Family` is: in the module, as `FAMILY` unless another name follows.
FAMILIES = {
    "relm": "softsense_train.models.relm",
    "ard": "softsense_train.models.ard",
    "textbook-relm": "softsense_train.models.textbook_relm",
    "elm": "softsense_train.models.elm",
    "bp": "softsense_train.models.bp",
    "svr": "softsense_train.models.svr",
    "lssvm": "softsense_train.models.lssvm",
    "atnn": "softsense_train.models.atnn.family",
    "linear": "softsense_train.models.linear",
    "pls": "softsense_train.models.pls",
    "trees": "softsense_train.models.trees",
    "lstm": "softsense_train.models.recurrent.family:LSTM",
    "rnn": "softsense_train.models.recurrent.family:RNN",
}
RECURRENT = ("lstm", "rnn")  # used only when asked for, so that no result depends on what is installed
DEFAULT_FAMILY = "relm"

Fit = Callable[[DesignMatrix, Settings, Recipe], Arrays]


@dataclass(frozen=True)
class Family:
    tune: Callable[[DesignMatrix, Recipe], Tuning]  # chooses settings on the problem's forward folds
    fit: Fit  # on all of the problem's rows; gives the arrays that the forward pass loads
    settings: tuple[str, ...]  # those that a recipe may fix
    filters_drift: bool = False  # it heeds `Problem.drift`
    sequential: bool = False  # it takes each input at the same number of consecutive rows, not in widening windows
    recurrent: bool = False  # it reads windows off a tape, and a fit is slow enough to be worth its own process
    several_outputs: bool = False  # it also learns `Problem.other_outputs`
    findings: Callable[[Arrays], Settings] = lambda arrays: {}  # what a fit found out, for the manifest
    libraries: tuple[str, ...] = ()  # further ones whose versions the manifest records


def family(name: str) -> Family:
    """For `auto`, that of its first members, which take a recipe's settings and search."""
    name = DEFAULT_FAMILY if name == "auto" else name
    if name not in FAMILIES:
        raise InputError(f"there is no model {name!r}; {choose_from(['auto', *FAMILIES], name)}.")
    module, _, attribute = FAMILIES[name].partition(":")
    try:
        found: Family = getattr(import_module(module), attribute or "FAMILY")
    except ModuleNotFoundError as error:
        if name not in RECURRENT:
            raise
        raise needs_extra(name, "tensorflow", error) from None
    return found
