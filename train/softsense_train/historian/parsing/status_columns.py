"""Which columns are statuses, and which values each of them rates."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.numbers import SWITCH_WORDS
from softsense_train.historian.parsing.statuses import OPC_GOOD_CODES, Meaning, are_plain_ratings, listed, meaning_of

MAX_STATUSES = 30  # A column with more different cells holds values or remarks.


def is_status(columns: Columns, column: int, *, is_long: bool) -> bool:
    """Judge a column by its heading and its cells, or ask. In a long table, each row is the sample of one tag."""
    heading = columns.layout.names[column]
    is_headed = bool(headings.STATUS.match(heading)) and (is_long or not _names_other_thing(columns, column))
    is_headed = is_headed or bool(_tags_named_by(columns, column, range(columns.width)))
    if is_headed and is_long:
        return True
    if columns.has_text(column):
        return _are_status_words(columns, column, is_headed=is_headed)
    return is_headed and _are_status_codes(columns, column)


def rated_columns(columns: Columns, statuses: Sequence[int], values: Sequence[int]) -> dict[int, list[int]]:
    """Give the value columns that each status rates: the one that it names, the one beside it, or else all."""
    rated = {}
    precedes_values = bool(statuses and values) and statuses[0] < values[0] and statuses[-1] < values[-1]
    for status in statuses:
        beside = status + 1 if precedes_values else status - 1
        has_neighbour_of_its_own = len(statuses) > 1 and beside in values
        rated[status] = _tags_named_by(columns, status, values) or (
            [beside] if has_neighbour_of_its_own else list(values)
        )
    return rated


def _tags_named_by(columns: Columns, status: int, among: Sequence[int]) -> list[int]:
    """Give the columns that a heading such as "SO2 status" rates, as "SO2 (mg/m3)" or "SO2 Value"."""
    names = columns.layout.names
    subject, count = headings.STATUS_WORD.subn("", names[status])
    subject = _bare(subject)
    if not count or not subject:
        return []
    others = [column for column in among if column != status and not headings.STATUS_WORD.search(names[column])]
    same = [column for column in others if _bare(names[column]) == subject]
    return same or [column for column in others if column < status and _bare(names[column]).startswith(subject)][-1:]


def _names_other_thing(columns: Columns, column: int) -> bool:
    """A heading such as "pump.status" has a prefix, which may be a vendor's but is more likely a tag's."""
    return bool(re.match(r"[^\W_]\w*[._]\D", columns.layout.names[column])) and not columns.has_text(column)


def _bare(heading: str) -> str:
    return re.sub(r"(?i)[\[(（].*|value|[\W_]", "", heading).casefold()


def _are_status_words(columns: Columns, column: int, *, is_headed: bool) -> bool:
    words = columns.labels(column).head(MAX_STATUSES + 1).to_list()
    heading = columns.layout.names[column]
    is_switch = any(word.casefold() in SWITCH_WORDS for word in words) and not headings.RATING.search(heading)
    meanings = set(map(meaning_of, words))
    if is_headed:
        return Meaning.GOOD in meanings or not is_switch
    if len(words) > MAX_STATUSES or not columns.is_words(column) or headings.MODE.search(heading):
        return False
    has_good = Meaning.GOOD in meanings or not columns.written(column).all()
    if are_plain_ratings(words):
        return Meaning.GOOD in meanings
    is_nameless = not heading or columns.layout.names.count(heading) > 1
    if is_nameless and has_good and meanings <= {Meaning.GOOD, Meaning.BAD}:
        return True
    # A single letter may be anything, so letters count only beside one that means good.
    warns = [word for word in words if meaning_of(word) is Meaning.BAD and (len(word) > 1 or Meaning.GOOD in meanings)]
    if warns and (has_good or meanings != {Meaning.BAD}):
        raise _ask(columns, column, warns, "--mode-column if it is the plant's state, or --ignore-column")
    return False


def _are_status_codes(columns: Columns, column: int) -> bool:
    """Numbers under "Quality" may be a product's, and under "Status" a pump's."""
    names = columns.layout.names
    labels = columns.labels(column)
    codes = labels.cast(pl.Float64, strict=False).to_numpy()
    if len(codes) > MAX_STATUSES or (codes % 1 > 0).any():
        return False
    if not len(codes) or names.count(names[column]) > 1 or np.isin(codes, OPC_GOOD_CODES).any():
        return True
    follows_bare_value = column > 0 and bool(headings.BARE_VALUE.fullmatch(names[column - 1]))
    is_rating_of_tag = headings.RATING.search(names[column]) and _tags_named_by(columns, column, range(columns.width))
    if follows_bare_value or is_rating_of_tag:
        return True
    if len(codes) > 1:
        raise _ask(columns, column, [f"{code:g}" for code in codes], "or --value-column if it is a tag")
    return False


def _ask(columns: Columns, column: int, statuses: Sequence[str], other_choices: str) -> InputError:
    return InputError(
        f"{columns.name(column)} holds {listed(statuses)}, which may mark bad values; give --status-column if it does, "
        f"{other_choices}"
    )
