"""Which columns are statuses, and which values each of them rates."""

import re
from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np
import polars as pl

from softsense.errors import InputError
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.columns import Columns
from softsense_train.historian.parsing.numbers import SWITCH_WORDS
from softsense_train.historian.parsing.statuses import (
    OPC_GOOD_CODES,
    Meaning,
    are_plain_ratings,
    listed,
    meaning_of,
    tells_of_calibration,
    tells_of_fault,
)

MAX_STATUSES = 30  # A column with more different cells holds values or remarks.


def is_status(columns: Columns, column: int, *, is_long: bool) -> bool:
    """Judge a column by its heading and its cells, or ask. In a long table, each row is the sample of one tag."""
    heading = columns.layout.names[column]
    if headings.UNIT.match(heading) and len(columns.labels(column)) == 1:  # "V" and "N" are units too.
        return False
    is_headed = bool(headings.STATUS.match(heading)) and (is_long or not _names_other_thing(columns, column))
    is_headed = is_headed or bool(_tags_named_by(columns, column, range(columns.width)))
    if is_headed and is_long:
        return True
    if columns.has_text(column):
        return _are_status_words(columns, column, is_headed=is_headed)
    if is_long and columns.headed(headings.VALUE, range(columns.width)) and not headings.VALUE.match(heading):
        return _are_opc_codes(columns, column)
    # A measurement is seldom written as "00", so such numbers may be codes under any heading.
    is_padded = re.fullmatch("00+", columns.layout.first_cells[column]) and columns.layout.names.count(heading) == 1
    return bool(is_headed or is_padded) and _are_status_codes(columns, column)


def rated_columns(columns: Columns, statuses: Sequence[int], values: Sequence[int]) -> dict[int, list[int]]:
    """Give the value columns that each status rates: those that it names, those beside it, or else all."""
    named = {status: _tags_named_by(columns, status, values) for status in statuses}
    unnamed = [status for status in statuses if not named[status]]
    is_of_whole_row = len(unnamed) == 1 and (len(statuses) == 1 or columns.headed(headings.STATUS, unnamed))
    beside = _values_beside(statuses, values) if unnamed and values and not is_of_whole_row else {}
    return {status: named[status] or beside.get(status) or list(values) for status in statuses}


def _values_beside(statuses: Sequence[int], values: Sequence[int]) -> dict[int, list[int]]:
    """Give each status its neighbour. If every status has as many values beside it as the others, it rates them all."""
    step = 1 if statuses[0] < values[0] and statuses[-1] < values[-1] else -1
    runs = {status: list(takewhile(values.__contains__, count(status + step, step))) for status in statuses}
    are_alike = len(set(map(len, runs.values()))) == 1
    return {status: run if are_alike else run[:1] for status, run in runs.items()}


def _tags_named_by(columns: Columns, status: int, among: Sequence[int]) -> list[int]:
    """Give the columns that a heading such as "NO status" rates, as "NO (ppm)" and "NO corrected", but not "NOx"."""
    names = columns.layout.names
    subject, status_words = headings.STATUS_WORD.subn("", names[status])
    subject = _bare(subject)
    if not status_words or not subject:
        return []
    # The subject must end where a word does, which in "SO2Avg" is before a capital.
    spelling = r"[\W_]*".join(map(re.escape, subject))
    begins_with_subject = re.compile(rf"\W*(?i:{spelling})(?:(?![A-Za-z0-9])|(?=[A-Z][a-z]))")
    others = [column for column in among if column != status and not headings.STATUS_WORD.search(names[column])]
    same = [column for column in others if _bare(names[column]) == subject]
    longer = [column for column in others if column not in same and begins_with_subject.match(names[column])]
    if same:  # "Flow setpoint" is another tag than "Flow", unless it stands between that and its status.
        return same + [column for column in longer if same[0] < column < status <= same[0] + len(longer) + 1]
    return longer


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
    if len(words) > MAX_STATUSES or not columns.is_words(column) or _explains_status(columns, column):
        return False
    has_good = Meaning.GOOD in meanings or not columns.written(column).all()
    if not headings.MODE.search(heading):
        if are_plain_ratings(words):
            return Meaning.GOOD in meanings
        is_nameless = not heading or columns.layout.names.count(heading) > 1
        if is_nameless and has_good and meanings <= {Meaning.GOOD, Meaning.BAD}:
            return True
    warnings = _warnings(words, heading, has_blanks=not columns.written(column).all())
    # A user who has named the statuses is not asked about every column of remarks as well.
    if warnings and not columns.options.status_columns and (has_good or meanings != {Meaning.BAD}):
        raise _ask(columns, column, warnings, "--mode-column if it is the plant's state, or --ignore-column")
    return False


def _explains_status(columns: Columns, column: int) -> bool:
    has_status = bool(columns.headed(headings.STATUS, range(columns.width)))
    return has_status and bool(headings.REASON.search(columns.layout.names[column]))


def _warnings(words: Sequence[str], heading: str, *, has_blanks: bool) -> list[str]:
    """Give the words that may mark bad values, in a column whose heading is not that of a status."""
    if headings.MODE.search(heading):
        return list(filter(tells_of_calibration, words))
    others = [word for word in words if meaning_of(word) is not Meaning.GOOD]
    if {"ok", "good", "valid"} & {word.casefold() for word in words}:
        return others
    # A single letter may be anything, so letters count only beside one that means good, or among blanks.
    letters_count = len(others) < len(words) or (has_blanks and not headings.REMARK.search(heading))
    return [word for word in others if tells_of_fault(word) and (len(word) > 1 or letters_count)]


def _are_opc_codes(columns: Columns, column: int) -> bool:
    """Beside a long table's values, bytes that are mostly OPC's "good" are its qualities, whatever heads them."""
    codes = columns.numbers(column)
    return bool(np.mean(codes == OPC_GOOD_CODES[0]) > 0.5 and np.nanmax(codes) < OPC_GOOD_CODES.stop)


def _are_status_codes(columns: Columns, column: int) -> bool:
    """Numbers under "Quality" may be a product's, and under "Status" a pump's."""
    names = columns.layout.names
    labels = columns.labels(column)
    codes = labels.cast(pl.Float64, strict=False).to_numpy()
    if len(codes) > MAX_STATUSES or (codes > np.floor(codes)).any():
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
