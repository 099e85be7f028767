"""The model families, each in a module or a folder of its own.

`interface.py` says what a family provides, and `tuning.py` holds what their tuning shares. A family's forward pass has
the same name in `softsense.models.FAMILIES`.
"""

from importlib import import_module

from softsense.errors import InputError, choose_from, needs_extra
from softsense_train.models.interface import Family

# The module that holds each `Family`, under the name `FAMILY` unless another follows a colon. A module is imported
# only when it is asked for, because some need libraries that are slow to load or may be missing.
FAMILIES = {
    "relm": "softsense_train.models.relm",
    "ard": "softsense_train.models.ard",
    "textbook-relm": "softsense_train.models.textbook_relm.family",
    "elm": "softsense_train.models.elm",
    "bp": "softsense_train.models.bp",
    "svr": "softsense_train.models.svr",
    "lssvm": "softsense_train.models.lssvm",
    "atnn": "softsense_train.models.atnn.family",
    "linear": "softsense_train.models.linear",
    "pls": "softsense_train.models.pls",
    "trees": "softsense_train.models.trees",
    "extra-trees": "softsense_train.models.extra_trees",
    "sklearn": "softsense_train.models.estimator",
    "lstm": "softsense_train.models.recurrent.family:LSTM",
    "rnn": "softsense_train.models.recurrent.family:RNN",
}
RECURRENT = ("lstm", "rnn")  # used only when asked for, so that no result depends on what is installed
DEFAULT_FAMILY = "relm"


def family(name: str) -> Family:
    """Load a family by its name. "auto" gives that of its first members, which take a recipe's settings and search."""
    if name == "auto":
        name = DEFAULT_FAMILY
    if name not in FAMILIES:
        raise InputError(f"there is no model {name!r}; {choose_from(['auto', *FAMILIES], name)}.")
    module_name, _, attribute = FAMILIES[name].partition(":")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if name not in RECURRENT:
            raise
        raise needs_extra(name, "tensorflow", error) from None
    loaded: Family = getattr(module, attribute or "FAMILY")
    return loaded
