"""Telling from its heading what a column of an I/O list holds."""

import re
from collections.abc import Sequence

from softsense.commission.init.conventions import Layout
from softsense.commission.init.words import narrow, squeeze


def _spellings(text: str) -> tuple[str, ...]:
    return tuple(squeeze(spelling) for spelling in text.split(","))


def _span_end(spans: str, ends: str) -> tuple[str, ...]:
    """Spell the heading of one end of a span, with the words in either order: Raw Low, or Min Raw."""
    pairs = [(span, end) for span in _spellings(spans) for end in _spellings(ends)]
    return (*(span + end for span, end in pairs), *(end + span for span, end in pairs))


_RAW = "raw, raw value, raw range, raw scale, counts, raw counts, 原始, 原始值, 原始量程, 码值, 裸数据"
_ENGINEERING = (
    "scaled, scaled value, eu, egu, eng, engineering, eu range, eng range, engineering range, eng value, "
    "engineering value, eng units, eng scale, 工程, 工程值, 工程量, 工程量程, 量程"
)
_RANGE = "range, span, scale, measuring range, 范围, 测量范围,"  # the last is empty, for a bare Min or Max
_LOW = "low, lo, min, minimum, zero, 下限, 最小, 最小值"
_HIGH = "high, hi, max, maximum, full, 上限, 最大, 最大值"

# Our name for each column, and the headings that lists give it. If a sheet has several of them, the first one wins.
HEADINGS = {
    "tag": _spellings(
        "tag, tag name, tag no, name, signal, signal name, tag number, point name, variable name, variable, "
        "register name, parameter name, parameter, symbol, 位号, 点名, 测点名称, 点位名称, 变量名, 变量名称, "
        "标签名, 标签, 信号名称, 参数名称, 名称, 测点, 参数"
    ),
    "address": _spellings(
        "modbus address, address, register, register address, modbus register, addr, logical address, plc address, "
        "s7 address, point address, start address, register number, register no, reg address, reg addr, reg, "
        "modbus addr, dec address, address dec, hex address, address hex, 寄存器地址, modbus地址, 通讯地址, 通信地址, "
        "起始地址, plc地址, 变量地址, 地址, 寄存器, 寄存器号, 十进制地址, 十六进制地址"
    ),
    "node": _spellings("node, node id"),
    "table": _spellings(
        "table, register type, function, function code, fc, func, func code, modbus function, read function, "
        "read function code, reg type, modbus table, 功能码, 读功能码, 寄存器类型, 寄存器区"
    ),
    "type": _spellings("data type, type, format, data format, value type, 数据类型, 数据格式, 变量类型, 类型, 格式"),
    "count": _spellings(
        "register count, number of registers, no of registers, num registers, registers, reg count, regs, words, "
        "word count, number of reg, 寄存器个数, 寄存器数量, 寄存器数, 寄存器长度, 字数"
    ),
    "size": _spellings("size, length, len, quantity, qty, count, data length, bytes, 长度, 数据长度, 字节数, 数量"),
    "order": _spellings("order, byte order, word order, endianness, endian, 字节序, 字节顺序"),
    "bit": _spellings("bit, bit no, bit number, bit offset, bit index, 位, 位偏移"),
    "unit": _spellings(
        "unit id, slave, slave id, slave address, device id, device address, station, 从站地址, 从站号, 站号, "
        "从机地址, 设备地址"
    ),
    "host": _spellings("host, ip, ip address, ip地址"),
    "scale": _spellings("scale, scaling, factor, multiplier, resolution, multiply by, 乘数, 分辨率"),
    "gain": _spellings(
        "gain, scale factor, scaling factor, sf, coefficient, 系数, 增益, 倍率, 倍数, 比例, 比例系数, "
        "缩放系数, 缩放因子"
    ),
    "divisor": _spellings("divisor, divider, divide by, gain divisor, gain divide by, 除数"),
    "decimals": _spellings(
        "decimals, decimal places, decimal point, decimal digits, dp, 小数位, 小数位数, 小数点, 小数点位数"
    ),
    "exponent": _spellings("exponent, power of ten, power of 10, scale exponent, 指数"),
    "offset": _spellings("offset, 偏移量, 偏移, 偏置"),
    "curve": _spellings("scaling type, scale type, scaling mode, scale mode, conversion type, 转换类型, 转换方式"),
    "negate": _spellings("negate, negate value"),
    "raw-low": _span_end(_RAW, _LOW),
    "raw-high": _span_end(_RAW, _HIGH),
    "raw-span": _spellings(f"{_RAW}, raw span"),
    "eng-low": (*_span_end(_ENGINEERING, _LOW), "lrv"),
    "eng-high": (*_span_end(_ENGINEERING, _HIGH), "urv"),
    "eng-span": _spellings("eu range, eng range, engineering range, scaled range, eu span, eng span, 工程量程, 量程"),
    "range-low": _span_end(_RANGE, _LOW),
    "range-high": _span_end(_RANGE, _HIGH),
    "range": _spellings("range, span, measuring range, 范围, 测量范围, 量程范围"),
    "remark": (),  # text that may hold a scale, as in "Voltage x0.1"; only the user can say that it does
    "eng-unit": _spellings(
        "unit, units, eng unit, eng units, engineering unit, engineering units, uom, 单位, 工程单位"
    ),
}
# A remark in brackets may change the meaning of these, as in "Offset (bytes)" or "Scale (1/x)".
_NO_REMARKS = ("scale", "gain", "offset", "order", "bit", "count")
_REMARK = re.compile(r"[(\[].*?[)\]]", re.DOTALL)
_CHINESE = re.compile("[\u4e00-\u9fff]+")
_PLACE_SPELLINGS = frozenset((*HEADINGS["address"], *HEADINGS["node"]))


def find_columns(row: Sequence[str], layout: Layout) -> dict[str, int]:
    """Return the index of each column that the user has named, or that has a known heading."""
    named = {column: find_column(text, row) for column, text in layout.columns.items()}
    columns = {column: index for column, index in named.items() if index is not None}
    taken = {*columns.values(), *(find_column(text, row) for text in layout.ignored)}
    as_written = [{squeeze(cell)} for cell in row]
    for readings, skipped in ((as_written, ()), (list(map(_loose_readings, row)), _NO_REMARKS)):
        for column, spellings in HEADINGS.items():
            if column in columns or column in named or column in skipped:
                continue
            matches = (i for spelling in spellings for i, cell in enumerate(readings) if spelling in cell)
            index = next((i for i in matches if i not in taken), None)
            if index is not None:
                columns[column] = index
                taken.add(index)
    return columns


def may_be_headings(row: Sequence[str], layout: Layout) -> bool:
    """Tell quickly whether a row has a heading for the tags' places."""
    named = layout.columns.get("address") or layout.columns.get("node")
    if named and not is_letter(named):
        return find_column(named, row) is not None
    return any(not _PLACE_SPELLINGS.isdisjoint({squeeze(cell), *_loose_readings(cell)}) for cell in row if cell)


def find_column(text: str, row: Sequence[str]) -> int | None:
    """Find the column that the user means by a heading or, if no heading is like that, by a letter."""
    for spell in (str.strip, squeeze):
        headings = [spell(cell) for cell in row]
        if spell(text) and spell(text) in headings:
            return headings.index(spell(text))
    letters = [column_letter(index) for index in range(len(row))]
    return letters.index(text) if text in letters else None


def is_letter(text: str) -> bool:
    return bool(re.fullmatch("[A-Z]{1,2}", text))


def column_letter(index: int) -> str:
    """Name a column as a spreadsheet does: A for the index 0, and AA for 26."""
    before, last = divmod(index, 26)
    return (column_letter(before - 1) if before else "") + chr(ord("A") + last)


def _loose_readings(heading: str) -> set[str]:
    """Read a heading without its remark in brackets and, if it is in two languages, in each of them."""
    text = _REMARK.sub("", narrow(heading))
    chinese = "".join(_CHINESE.findall(text))
    latin = squeeze(_CHINESE.sub("", text))
    if chinese and any(chinese in spellings and latin in spellings for spellings in HEADINGS.values()):
        return {chinese, latin}
    return {squeeze(text)}
