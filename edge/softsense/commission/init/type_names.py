"""The names that vendors give to types and byte orders."""

import re
from collections.abc import Collection

from softsense.commission.init.words import squeeze
from softsense.errors import InputError

# The config's words, each with the other words that lists use for it. Names with a width, such as U16, need no entry.
TYPES = {
    "float32": "float real single floatingpoint ieee754 ieeefloat 浮点 单精度 单精度浮点",
    "float64": "double lreal 双精度 双精度浮点",
    "int16": "int short signedshort signedint sword signedword 短整 有符号短整",
    "uint16": "uint word ushort unsignedshort unsignedint uword unsignedword 字 无符号短整",
    "int32": "dint 双整",
    "uint32": "udint dword doubleword 双字",
    "int64": "lint llong longlong",
    "uint64": "ulint lword qword",
    "int8": "sint",
    "uint8": "usint byte 字节",
    "bcd16": "bcd bcd码",
    "bcd32": "lbcd",
    "bool": "bit boolean ebool digital 布尔 位 开关量",
}
# These have one width at some vendors, and another at others.
_TWO_WIDTHS = {
    ("int32", "int64"): "long signedlong slong 长整 有符号长整",
    ("uint32", "uint64"): "ulong unsignedlong 无符号长整",
    ("int16", "int32"): "integer signed signedinteger 整 有符号 有符号整",
    ("uint16", "uint32"): "unsigned unsignedinteger 无符号 无符号整",
}
_NO_TYPE = ("ai", "ao", "di", "do", "", "na", "analog", "模拟量")  # a kind of signal says nothing of its bytes
# What is left of a name such as U16, FLOAT32 or 16位无符号 without its width.
_FAMILIES = {
    "uint": "u ui uint unsigned unsignedint unsignedinteger word dword 无符号 无符号整",
    "int": "i s int sint integer signed signedint signedinteger 有符号 有符号整",
    "float": "f fp float real floatingpoint ieeefloat 浮点",
    "bcd": "bcd bcd码",
}
_WIDTH = re.compile(r"(\D*)(8|16|32|64)(?:bits?|位)?(\D*)")
_ORDERS = {
    "ABCD": "bigendian 大端",
    "CDAB": "wordswap wordswapped",
    "BADC": "byteswap",
    "DCBA": "littleendian 小端",
}
_ORDER_IN_TYPE = re.compile("(abcd|cdab|badc|dcba)$")  # as in "Float CD AB"


def possible_types(cell: str, list_types: Collection[str] = ()) -> tuple[str, ...] | None:
    """Return the types that a name may stand for: none if it is unknown, and None if the cell gives no type.

    `list_types` are all the names in the list. They show whose names these are.
    """
    word = _ORDER_IN_TYPE.sub("", squeeze(cell))
    if word in _NO_TYPE:
        return None
    word = re.sub("[型数]", "", word)
    others = set(map(squeeze, list_types))
    for name, synonyms in TYPES.items():
        if word == name or {word, word.removesuffix("s")} & set(synonyms.split()):
            # Where 16 bits are called Short, as in C, an Int has 32.
            is_c_int = word in ("int", "uint", "signedint", "unsignedint") and others & {"short", "ushort"}
            return (name, name.replace("16", "32")) if is_c_int else (name,)
    for names, synonyms in _TWO_WIDTHS.items():
        if word in synonyms.split():
            # A Long has 64 bits in Java and C#, which have no Word.
            is_32_bits = "64" in names[1] and others & {"word", "dword", "llong"}
            return names[:1] if is_32_bits else names
    if parts := _WIDTH.fullmatch(word):
        named = (family + parts[2] for family, stems in _FAMILIES.items() if parts[1] + parts[3] in stems.split())
        return tuple(name for name in named if name in TYPES)
    return ()


def names_a_number(cell: str) -> bool:
    return possible_types(cell) not in (None, (), ("bool",))


def order_in_type(cell: str) -> str | None:
    match = _ORDER_IN_TYPE.search(squeeze(cell))
    return match[1].upper() if match else None


def parse_order(cell: str, heading: str) -> str:
    word = squeeze(cell)
    is_about_words = squeeze(heading) == "wordorder" and word == "littleendian"  # its bytes may be swapped, or not
    for order, synonyms in _ORDERS.items():
        if word == order.casefold() or (word in synonyms.split() and not is_about_words):
            return order
    raise InputError(f"the order is {cell!r}; give --means '{cell}=ORDER' with ABCD, CDAB, BADC or DCBA")
