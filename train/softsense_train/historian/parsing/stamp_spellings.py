"""The ways in which stamps are spelled. Each odd one is rewritten as a plain one, which `timestamps` then reads.

Every pattern here is run by both `re` and polars, so it uses only what both know.
"""

import re

import polars as pl

PADDING = " \t\"'="  # A spreadsheet is told to keep a cell as text by a leading apostrophe, or by ="...".
SAMPLE_CELLS = 1000  # A column's spellings are looked for in this many cells, because `re` is slow.
SHORTEST_STAMP = 6  # characters
COMPACT_LENGTHS = (14, 17)  # digits of a stamp to the second, and to the millisecond

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)
# How the months begin in German, French, Spanish, Italian, Portuguese, Dutch and Chinese
_FOREIGN_MONTHS = {
    "Jan": "jan|jän|ene|gen|一月",
    "Feb": "feb|f[eé]v|二月",
    "Mar": "m[aä]r|mr[zt]|三月",
    "Apr": "a[pvb]r|四月",
    "May": "ma[iyg]|mei|五月",
    "Jun": "jun|juin|giu|六月",
    "Jul": "jul|juil|lug|七月",
    "Aug": "aug|ao[uû]|ago|八月",
    "Sep": "se[pt]|九月",
    "Oct": "o[cktu]t|十月",
    "Nov": "nov|十一月",
    "Dec": "d[eéi][cz]|十二月",
}
_CLOCK = (
    r"(?P<clock>\d{1,2}:\d\d(?P<seconds>:\d\d(?P<fraction>[.,:]\d+)?)?)"
    r"(?P<am_pm> ?[ap]m)?(?P<zone> ?(?:z|utc|[-+]\d\d:?(?:\d\d)?))?"
)
_DATE = (
    rf"(?P<first>\d{{4}}|\d\d?|{_MONTH})(?P<first_mark>[-/. 年]|\. )"
    rf"(?P<second>\d\d?|{_MONTH})(?P<second_mark>[-/. 月]|[,.] )"
    r"(?P<third>\d{4}|\d\d?)(?P<third_mark>日?)"
)
CLOCK = re.compile(f"{_CLOCK}$", re.IGNORECASE)
STAMP = re.compile(rf"{_DATE}(?:(?P<gap>[ t_]+|, ){_CLOCK})?$", re.IGNORECASE)

TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d)?"
SPAN_END = rf" ?(?:-|~|–|to|至) ?(?P<end>{TIME_OF_DAY})$"
MIDNIGHT = r"[ T]0?0:00(:00(\.0+)?)?$"  # A workbook gives one to every bare date.
ZONE_NAME = r" ([A-Z]{3,5})$"

_ANY_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
_COMPACT_CLOCK = r"([0-2]\d):?([0-5]\d):?([0-5]\d)"

# Each is a pattern and its replacement. They are applied in this order.
REWRITES = [
    (r"\s\s+|[\u00a0\u202f]", " "),
    (r"：", ":"),
    *(
        (rf"(?i)^(\d\d?)[-/. ]+(?:de )?(?:{starts})[a-zç]*[-/. ]+(?:de )?(\d)", rf"\1-{month}-\2")
        for month, starts in _FOREIGN_MONTHS.items()
    ),
    (r"(?i)^sept\b\.?", "Sep"),
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? | ?(?:星期|周)[一二三四五六日天]", ""),
    (rf"(?i)^({_MONTH} \d\d?) (\d\d?:\d\d:\S+(?: \S+)?) (\d{{4}})$", r"\1 \3 \2"),  # Mar 16 08:00:00 UTC 2026
    (rf"(?i)^(\d\d?)({_MONTH})(\d{{4}}|\d\d)[: ]", r"\1-\2-\3 "),  # 16MAR2026:08:00:00
    (rf"^.*\d(?: - | ?~ ?| to | ?至 ?)({_ANY_DATE}.*)$", r"\1"),  # a span of two whole stamps
    (rf"(?i)^({TIME_OF_DAY}(?: ?[ap]m)?)[ ,]+({_ANY_DATE})$", r"\2 \1"),
    (rf"{_COMPACT_DATE}{_COMPACT_CLOCK}(\d{{3}})$", r"\1-\2-\3 \4:\5:\6.\7"),
    (rf"{_COMPACT_DATE}[T_ -]?{_COMPACT_CLOCK}((?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?)$", r"\1-\2-\3 \4:\5:\6\7"),
    (rf"{_COMPACT_DATE}[T_ ]([0-2]\d):?([0-5]\d)$", r"\1-\2-\3 \4:\5"),
    (rf"{_COMPACT_DATE} (\d\d?:\d\d)", r"\1-\2-\3 \4"),
    (rf"^({_ANY_DATE})[ T_-](\d\d?)[.-](\d\d)[.-](\d\d)", r"\1 \2:\3:\4"),  # 2026-03-16-08.00.00
    (rf"^({_ANY_DATE}) (\d\d?)\.(\d\d)$", r"\1 \2:\3"),
    (rf"(?i)^(\d\d?-{_MONTH}-\d+) (\d\d?)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # 16-MAR-26 08.00.00
    (r"日(\d)", r"日 \1"),
    (r"(^| )([01]?\d|2[0-3])[~～](\d\d?)$", r"\1\2:00-\3:00"),  # 08~09
    (r"(\d\d?)时?[~-](\d\d?)时$", r"\1:00-\2:00"),
    (r"(\d\d?)[时点](\d\d)分(\d\d)秒", r"\1:\2:\3"),
    (r"(\d\d?)[时点](\d\d)分", r"\1:\2"),
    (r"(\d\d?)[时点]$", r"\1:00"),
    (rf"^({_ANY_DATE})[ T](\d\d?)$", r"\1 \2:00"),
    (rf"上午 ?({TIME_OF_DAY})", r"\1 AM"),
    (rf"下午 ?({TIME_OF_DAY})", r"\1 PM"),
    (r"(?i)([ap])\. ?m\.", r"\1m"),
    (r"(?i)(^| )(\d\d?) ?([ap]m)$", r"\1\2:00 \3"),
    (r"(\d) ?(?:\[[A-Za-z_/]+\]|\([A-Za-z ]+\))$", r"\1"),  # a zone's name, after its offset
    (r" ?(?:GMT|UTC)([-+]\d\d)", r"\1"),
    (r" ?(?:GMT|UTC)([-+])(\d)$", r"\g<1>0\2"),
    (r"([-+]\d\d:?\d\d) [A-Z]{3,5}$", r"\1"),  # 08:00:00 +0100 CET
]
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in REWRITES]
_DIGIT = re.compile(r"\d")
_ENDING = re.compile(f"{SPAN_END}|{ZONE_NAME}")

# The zones whose abbreviation means one thing. CST, IST and BST each mean several, so they say nothing.
ZONE_OFFSETS = {
    **dict.fromkeys(["UTC", "GMT", "WET"], "+00:00"),
    **dict.fromkeys(["CET", "MEZ", "WEST"], "+01:00"),
    **dict.fromkeys(["CEST", "MESZ", "EET", "SAST"], "+02:00"),
    **dict.fromkeys(["EEST", "MSK"], "+03:00"),
    **dict.fromkeys(["HKT", "SGT", "AWST"], "+08:00"),
    **dict.fromkeys(["JST", "KST"], "+09:00"),
    "AEST": "+10:00",
    "AEDT": "+11:00",
    "NZST": "+12:00",
    "NZDT": "+13:00",
    "EDT": "-04:00",
    "EST": "-05:00",
    "CDT": "-05:00",
    "MDT": "-06:00",
    "MST": "-07:00",
    "PDT": "-07:00",
    "PST": "-08:00",
}
# Beside the other name of its year, such a name is clear after all.
ZONE_PAIRS = {"CDT": {"CST": "-06:00"}, "GMT": {"BST": "+01:00"}}


def is_stamp(cell: str, *, is_number: bool) -> bool:
    """Tell whether a cell holds a date, with or without a time of day."""
    if len(cell) < SHORTEST_STAMP or not _DIGIT.search(cell):
        return False
    if STAMP.match(cell):
        return True
    if is_number and len(cell.strip(PADDING)) not in COMPACT_LENGTHS:
        return False
    return bool(STAMP.match(_ENDING.sub("", _rewritten(cell))))


def is_clock(cell: str) -> bool:
    """Tell whether a cell holds a time of day alone, or a span of the day."""
    return bool(_DIGIT.search(cell)) and bool(CLOCK.match(_ENDING.sub("", _rewritten(cell))))


def is_bare_date(cell: str) -> bool:
    """Tell whether a stamp has no time of day."""
    return ":" not in re.sub(MIDNIGHT, "", _rewritten(cell))


def sample_of(cells: pl.Series) -> list[str]:
    filled = cells.drop_nulls()
    sample: list[str] = filled.gather_every(len(filled) // SAMPLE_CELLS + 1).to_list()
    return sample


def plainly_spelled(cells: pl.Series) -> pl.Series:
    """Apply to a column those rewrites that its cells need."""
    odd_cells = [cell for cell in sample_of(cells) if not STAMP.match(cell)]
    for pattern, replacement in _COMPILED:
        if any(map(pattern.search, odd_cells)):
            odd_cells = [pattern.sub(replacement, cell) for cell in odd_cells]
            cells = cells.str.replace_all(pattern.pattern, re.sub(r"\\(?:g<)?(\d)>?", r"${\1}", replacement))
    return cells


def without_zone_names(cells: pl.Series) -> pl.Series:
    """Turn names such as CEST into offsets. If any name is unclear, all are dropped, and the stamps are local."""
    if not any(re.search(ZONE_NAME, cell) for cell in sample_of(cells)):
        return cells
    names = cells.str.extract(ZONE_NAME)
    present = set(names.drop_nulls().unique())
    offsets = dict(ZONE_OFFSETS)
    for name in present & set(ZONE_PAIRS):
        offsets |= ZONE_PAIRS[name]
    bare = cells.str.replace(ZONE_NAME, "")
    return bare + names.replace_strict(offsets, default="") if present <= set(offsets) else bare


def _rewritten(cell: str) -> str:
    cell = cell.strip(PADDING)
    for pattern, replacement in _COMPILED:
        cell = pattern.sub(replacement, cell)
    return cell
