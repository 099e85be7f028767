"""A report may have only times of day in its rows, and the date in a title or in the name of its sheet."""

import re
from collections.abc import Sequence
from itertools import pairwise

from softsense_train.historian.parsing.kinds import WORKBOOK_DAY_ZERO, Kind, kind_of

_DATE = re.compile(r"(?<!\d)\d{1,4}[-/.年](?:\d\d?|[A-Za-z]{3})[-/.月]\d{1,4}日?")
_PRINTED = re.compile(r"(?i)print|export|creat|generat|saved|erstellt|打印|导出|制表|生成")


def named_day(sheet_name: str, title_rows: Sequence[Sequence[str]]) -> str:
    """Give the date in a sheet's name, or else the only one in its titles that is not the day of printing."""
    labelled = [f"{label} {cell}" for row in title_rows for label, cell in pairwise(["", *row]) if cell]
    titles = [title for title in labelled if not _PRINTED.search(title) and WORKBOOK_DAY_ZERO not in title]
    for texts in ([sheet_name], titles):
        days: set[str] = {day for text in texts for day in _DATE.findall(text) if kind_of(day) is Kind.STAMP}
        if len(days) == 1:
            return days.pop()
    return ""
