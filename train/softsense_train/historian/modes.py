"""The operating modes in a table. The reader gives a tag of 1 or 0 for each, and a sensor takes one code."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.modes import Codes, code_of
from softsense.tag_names import find_name, mode_tag, mode_word
from softsense_train.historian.table import Table

UNKNOWN_CODE = 0.5  # for a word that has no code; no whole number can be mistaken for it
MAX_SUM_ERROR = 1e-6  # The tags of a column's modes add up to one, apart from rounding.


def modes_in(table: Table) -> dict[str, tuple[str, ...]]:
    """Give the words of each column of modes that a gateway can read."""
    words = defaultdict(list)
    for tag in table.tags:
        column, _, word = tag.partition("=")
        if column and word and column not in table.tags and tag not in table.not_on_plc:
            words[column].append(word)
    return {column: tuple(found) for column, found in words.items() if _are_modes(_shares(table, column, found))}


def with_whole_modes(table: Table) -> Table:
    """Set a mode's tag to 0 where another mode is on. It is empty in the rows of a file that never had that mode."""
    modes = modes_in(table)
    if not modes:
        return table
    values = table.values.copy()
    for column, words in modes.items():
        places = [table.tags.index(mode_tag(column, word)) for word in words]
        is_known = np.nansum(values[:, places], axis=1, keepdims=True) > 0
        values[:, places] = np.where(is_known, np.nan_to_num(values[:, places]), np.nan)
    return replace(table, values=values)


def words_in(table: Table, column: str) -> list[str]:
    return [word for tag in table.tags if (word := mode_word(tag, column)) is not None]


def with_made_up_codes(words: Sequence[str], codes: Codes) -> dict[str, int]:
    """Give a code for every word, since a replay has no PLC to agree with. Made-up ones lie below all the others."""
    known = {word: code for word in [*codes, *words] if (code := code_of(word, codes)) is not None}
    lowest = min([0, *known.values()])
    missing = [word for word in dict.fromkeys(words) if word not in known]
    return {**codes, **{word: lowest - number for number, word in enumerate(missing, 1)}}


def code_column(table: Table, column: str, codes: Mapping[str, int]) -> Floats:
    """Give the (samples,) codes that a PLC would have held, with NaN where the mode is not known."""
    words = words_in(table, column)
    if not words:
        raise InputError(
            f"{table.name} has no modes of {column!r}; name the column that holds them with --mode-column."
        )
    found = [code_of(find_name(word, codes) or word, codes) for word in words]
    word_codes = np.array([UNKNOWN_CODE if code is None else code for code in found], float)
    shares = np.nan_to_num(_shares(table, column, words))
    return np.where(shares.any(axis=1), word_codes[shares.argmax(axis=1)], np.nan)


def _shares(table: Table, column: str, words: Sequence[str]) -> Floats:
    return table.columns([mode_tag(column, word) for word in words])


def _are_modes(shares: Floats) -> bool:
    """Tell modes from other tags whose names hold an equals sign: exactly one is on wherever any has a value."""
    sums = np.nansum(shares[np.isfinite(shares).any(axis=1)], axis=1)
    return bool(len(sums) and np.abs(sums - 1).max() <= MAX_SUM_ERROR)
