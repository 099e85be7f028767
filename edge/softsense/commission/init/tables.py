"""The four Modbus tables, by their names and by the function codes that reach them."""

import re

from softsense.commission.init.words import narrow, squeeze
from softsense.errors import InputError

MODICON_TABLES = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}  # by an address's first digit

_FULL_NAMES = {
    "holding": re.compile("holding|holdreg|保持"),
    "input": re.compile("inputreg|输入寄存器"),
    "coil": re.compile("coil|线圈"),
    "discrete": re.compile("discreteinput|inputstatus|离散"),
}
_SHORT_NAMES = {"hr": "holding", "input": "input", "ir": "input", "discrete": "discrete", "di": "discrete"}
_MAX_NAME_LENGTH = 32  # the longest usual one, "analog output holding registers", is shorter; a sentence is no name
_FUNCTION_CODE = re.compile(r"(?:fc? ?)?(?:0x(?P<hex>\w\w?)|(?P<suffixed>\w\w?)h|(?P<decimal>\d\d?)(?:\.0+)?)")
_FUNCTION_TABLES = {
    **dict.fromkeys(("1", "5", "15", "0xf"), "coil"),
    **dict.fromkeys(("3", "6", "16", "23", "0x10", "0x17"), "holding"),
    "2": "discrete",
    "4": "input",
}
_KIND_OF_REGISTER = re.compile("type|类型|区")  # under such a heading, 3 may stand for the 3xxxx registers


def parse_table(cell: str, heading: str) -> str:
    """Return the table that a cell names, or that all its function codes reach."""
    word = squeeze(cell)
    if word in ("3", "4") and _KIND_OF_REGISTER.search(squeeze(heading)):
        raise InputError(
            f"its {heading} is {cell}, which may be a function code or the first digit of an address such as "
            f"{word}0001; give --means {cell}=holding or --means {cell}=input"
        )
    tables = _tables_by_name(word) or set(map(_table_of_code, re.split(r"\s*[/,;、]\s*", narrow(cell).casefold())))
    table = tables.pop() if len(tables) == 1 else None
    if table is None:
        raise InputError(
            f"the table is {cell!r}; give --means '{cell}=TABLE' with holding, input, coil or discrete, "
            f"or --ignore-column '{heading}'"
        )
    return table


def names_a_table(cell: str) -> bool:
    """Tell whether a cell is a table's full name and no more. "Input" alone may be a signal's direction."""
    rest = re.sub("hold(ing)?|input|discrete|coil|status|register|保持|输入|离散|线圈|寄存器|s", "", squeeze(cell))
    return not rest and any(name.search(squeeze(cell)) for name in _FULL_NAMES.values())


def _tables_by_name(word: str) -> set[str | None]:
    if word.removesuffix("s") in _SHORT_NAMES:
        return {_SHORT_NAMES[word.removesuffix("s")]}
    if re.fullmatch("[0134](x+|区)", word):
        return {MODICON_TABLES[word[0]]}
    return {table for table, name in _FULL_NAMES.items() if len(word) <= _MAX_NAME_LENGTH and name.search(word)}


def _table_of_code(text: str) -> str | None:
    match = _FUNCTION_CODE.fullmatch(text)
    if not match:
        return None
    digits = (match["hex"] or match["suffixed"] or match["decimal"]).lstrip("0")
    is_decimal = match["decimal"] or (len(digits) == 1 and digits.isdigit())
    return _FUNCTION_TABLES.get(digits if is_decimal else f"0x{digits}")
