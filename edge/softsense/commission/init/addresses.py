"""The Modbus addresses of an I/O list. One that could mean two things is settled by the other lines, or refused."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from softsense.commission.init.conventions import Conventions
from softsense.commission.init.io_list import ListedTag
from softsense.commission.init.tables import MODICON_TABLES, parse_table
from softsense.commission.init.type_names import names_a_number
from softsense.commission.init.words import narrow, squeeze
from softsense.errors import InputError
from softsense.sources.modbus.tags import LAST_ADDRESS
from softsense.sources.s7.addresses import looks_like_s7

IEC_ADDRESS = re.compile(r"%[MIQ].*", re.IGNORECASE)  # every maker has these, and each counts them in its own way
# PLCs number their input registers from 30001. Devices whose plain addresses only look like that start higher up.
FIRST_DOUBTFUL_INPUT = 31_000

# An address may have a bit, as in 40001.3, 40001:3 or %MW20:X3, or an end, as in 40001-40002.
# A bit has at most two digits, since 40.003 is 40003 with a separator of thousands.
_PARTS = re.compile(r"(?P<start>.+?)(?:(?:\.|:X?)(?P<bit>\d\d?))?(?:\s*(?:-|~|\.\.)\s*(?P<end>\w+))?", re.I | re.S)
# In the Modicon notation, such as 40001, 400001 or 4x0001, the first digit is the table and the rest counts from 1.
_MODICON = re.compile(r"([0134])(?:X(\d{1,5})|(\d{4,5}))", re.IGNORECASE)
_MARKED_HEX = re.compile(r"(?:0X|16#|\$|#|&H)([0-9A-F]{1,8})|([0-9A-F]{1,8})H", re.IGNORECASE)
_BARE_HEX = re.compile(r"[0-9A-F]{1,8}", re.IGNORECASE)
_HEX_WITH_LETTERS = re.compile(r"\d[0-9A-F]{0,3}(?<=[A-F])[0-9A-F]{0,2}", re.IGNORECASE)
_DECIMAL = re.compile(r"\d{1,9}")
_HEX_HEADING = re.compile("hex|十六进制|16进制")
_IEC_PARTS = re.compile(r"(?:%(?P<area>[IQ])|%?M)(?P<width>[WFD]?) *(?P<number>\d{1,5})", re.IGNORECASE)
_PLAIN_OPTIONS = "--table and --first-address"


class Place(NamedTuple):
    table: str
    address: int  # zero-based, as on the wire
    bit: str = ""
    registers: int | None = None  # as a range such as 40001-40002 gives them
    implied_type: str | None = None


class AddressReader:
    """Reads the addresses of one device, in the light of them all."""

    def __init__(self, lines: Sequence[ListedTag], whole_list: Iterable[ListedTag], said: Conventions) -> None:
        self._said = said
        self._lines = lines
        starts = [_start_of(line) for line in lines]
        self._with_letters = next(filter(_HEX_WITH_LETTERS.fullmatch, starts), None)
        self._modicon_doubt = self._find_modicon_doubt(starts)
        self._has_hex = any(map(self._must_be_hex, lines))
        self._has_modicon = any(_is_modicon_register(_start_of(line)) for line in whole_list)

    def place(self, line: ListedTag) -> Place:
        parts = _parts_of(line)
        if not parts:
            raise InputError("it has no address; write it like 40001, or name its column with --column address=HEADING")
        place = self._locate(parts["start"], line)._replace(bit=parts["bit"] or "")
        # An end may be cut short, as in 40001-02. It then says nothing that can be checked.
        if parts["end"] and len(parts["end"]) >= len(parts["start"]):
            return place._replace(registers=self._locate(parts["end"], line).address - place.address + 1)
        return place

    def _locate(self, text: str, line: ListedTag) -> Place:
        table = self._table_of(line)
        is_hex_column = self._said.notation == "hex" or (
            self._said.notation is None and _HEX_HEADING.search(squeeze(line.headings["address"]))
        )
        if iec := _IEC_PARTS.fullmatch(text):
            return self._locate_iec(iec, line)
        if marked := _MARKED_HEX.fullmatch(text):
            if is_hex_column or not self._means_coil(text):
                return self._locate_plain(text, int(marked[1] or marked[2], 16), table)
        elif is_hex_column and _BARE_HEX.fullmatch(text) and not _is_modicon_beyond_hex(text, self._said):
            return self._locate_plain(text, int(text, 16), table)
        elif self._with_letters and self._said.notation is None and _BARE_HEX.fullmatch(text):
            raise InputError(
                f"the address {text} may be hexadecimal, since the list has {self._with_letters}; "
                "give --notation hex, decimal or modicon"
            )
        elif self._is_plain_decimal(text, table):
            return self._locate_plain(text, int(text), table)
        if modicon := _MODICON.fullmatch(text):
            return self._locate_modicon(modicon, line)
        if looks_like_s7(text) or IEC_ADDRESS.fullmatch(text) or looks_like_s7(line.cells["address"]):
            raise _no_one_place(line)
        raise InputError(
            f"the address is {line.cells['address']!r}; write it like 40001, 0x100 or %MW20, give --notation, "
            "or name another column with --column address=HEADING"
        )

    def _table_of(self, line: ListedTag) -> str | None:
        if "table" not in line.cells:
            return self._said.table
        return parse_table(self._said.translate(line.cells["table"]), line.headings["table"])

    def _is_plain_decimal(self, text: str, table: str | None) -> bool:
        if not _DECIMAL.fullmatch(text) or self._said.notation == "modicon":
            return False
        modicon = _MODICON.fullmatch(text)
        if self._said.notation == "decimal" or not modicon:
            return True
        if table is None or int(text) > LAST_ADDRESS + 1:
            return False
        return self._said.first_address is not None or MODICON_TABLES[modicon[1]] != table

    def _means_coil(self, text: str) -> bool:
        """Tell whether an address such as 0x100 is the Modicon coil 100, and not a hexadecimal number."""
        if not _MODICON.fullmatch(text):
            return False
        if self._said.notation is not None:
            return self._said.notation == "modicon"
        if self._has_hex == self._has_modicon:
            if self._has_hex and self._said.first_address is not None:
                return False
            raise InputError(
                f"the address {text} may be hexadecimal, or coil {int(text[2:])}; "
                f"give --notation hex with {_PLAIN_OPTIONS}, or --notation modicon"
            )
        return self._has_modicon

    def _must_be_hex(self, line: ListedTag) -> bool:
        """Tell whether a line has an address that starts with 0x, and that cannot be a Modicon coil."""
        start = _start_of(line)
        if not start.casefold().startswith("0x") or not _MARKED_HEX.fullmatch(start):
            return False
        try:
            table = self._table_of(line)
        except InputError:
            table = None
        return not _MODICON.fullmatch(start) or table not in (None, "coil") or self._holds_number(line)

    def _holds_number(self, line: ListedTag) -> bool:
        return names_a_number(self._said.translate(line.cells.get("type", "")))

    def _locate_plain(self, text: str, number: int, table: str | None) -> Place:
        if table is None:
            raise InputError(
                f"the address {text} does not say its table; give {_PLAIN_OPTIONS}, name the column of tables with "
                "--column table=HEADING, or write it like 40001"
            )
        if self._said.first_address is None:
            raise InputError(f"the address {text} may count from 0 or from 1; give --first-address")
        return _checked_place(text, table, number - self._said.first_address)

    def _locate_modicon(self, modicon: re.Match[str], line: ListedTag) -> Place:
        text = modicon[0]
        table = MODICON_TABLES[modicon[1]]
        number = int(modicon[2] or modicon[3])
        if "table" in line.cells and self._table_of(line) != table:
            raise InputError(
                f"the address {text} is in the {table} table, but the line says {line.cells['table']!r}; "
                f"give --notation decimal, or --ignore-column '{line.headings['table']}'"
            )
        if self._said.notation == "modicon":
            return _checked_place(text, table, number - (0 if self._said.first_address == 0 else 1))
        if self._modicon_doubt:
            remedy = "give --notation modicon, and --first-address 0 only if 40000 is the first holding register"
            other = str(number)
            if text.isdecimal() and int(text) <= LAST_ADDRESS:
                other += f", or else it is the plain address {int(text)}"
                remedy += f"; or give --notation decimal with {_PLAIN_OPTIONS}"
            raise InputError(
                f"{text} is unclear, since {self._modicon_doubt}: in the {table} table its address is {number - 1} "
                f"or {other}; {remedy}"
            )
        return _checked_place(text, table, number - 1)

    def _find_modicon_doubt(self, starts: Sequence[str]) -> str | None:
        """Give a reason to doubt that numbers such as 40001 are in the Modicon notation, if there is one."""
        if self._said.first_address == 0:
            return "--first-address is 0"
        for start, line in zip(starts, self._lines, strict=True):
            modicon = _MODICON.fullmatch(start)
            if modicon and int(start[0]) and not int(modicon[2] or modicon[3]):
                return f"the list has {start}, and the Modicon notation starts at 1"
            if not modicon and _DECIMAL.fullmatch(start) and int(start) and self._holds_number(line):
                return f"the list also has the plain address {start}"
        inputs = [int(start) for start in starts if re.fullmatch(r"3\d{4}", start)]
        if inputs and min(inputs) >= FIRST_DOUBTFUL_INPUT:
            return f"the list's input registers would start only at {min(inputs)}"
        return None

    def _locate_iec(self, iec: re.Match[str], line: ListedTag) -> Place:
        """As at Schneider, %MW20 and %MF20 are the holding register 20, and %M5 is coil 5."""
        text = iec[0]
        width = iec["width"].upper()
        number = int(iec["number"])
        if not width and re.search("[.:]", line.cells["address"]):  # a byte and a bit, as in %M4.7
            raise _no_one_place(line)
        if iec["area"]:
            if width not in ("", "W") or self._table_of(line) is None:
                raise _no_one_place(line, f"if it is number {number} of a table, give {_PLAIN_OPTIONS}; or ")
            return self._locate_plain(text, number, self._table_of(line))
        table = "holding" if width else "coil"
        if "table" in line.cells and self._table_of(line) != table:
            raise InputError(f"{text} is in the {table} table; give --ignore-column '{line.headings['table']}'")
        if width == "D":
            if self._said.md_step is None:
                raise _no_one_place(
                    line, f"give --md-step 1 if it starts at %MW{number}, or 2 if at %MW{2 * number}; or "
                )
            number *= self._said.md_step
        place = _checked_place(text, table, number - (self._said.first_address or 0))
        return place._replace(
            registers=2 if width in ("F", "D") else None, implied_type="float32" if width == "F" else None
        )


def _parts_of(line: ListedTag) -> re.Match[str] | None:
    return _PARTS.fullmatch(narrow(line.cells.get("address", "")))


def _start_of(line: ListedTag) -> str:
    parts = _parts_of(line)
    return parts["start"] if parts else ""


def _is_modicon_register(text: str) -> bool:
    return bool(_MODICON.fullmatch(text)) and text[0] != "0"


def _is_modicon_beyond_hex(text: str, said: Conventions) -> bool:
    """A column headed "Address (hex)" may still hold 40001, which is too large to be hexadecimal."""
    return said.notation is None and _is_modicon_register(text)


def _checked_place(text: str, table: str, address: int) -> Place:
    if not 0 <= address <= LAST_ADDRESS:
        raise InputError(
            f"for {text} the address is {address}, outside 0 to {LAST_ADDRESS}; check --first-address and --notation"
        )
    return Place(table, address)


def _no_one_place(line: ListedTag, remedy: str = "") -> InputError:
    return InputError(
        f"{line.cells['address']} has no one place in Modbus; {remedy}write it as %MW20 or like 40021, "
        "or give --plc as s7://HOST"
    )
