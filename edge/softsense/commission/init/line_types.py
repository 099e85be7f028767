"""The type of one line of an I/O list."""

from collections.abc import Sequence

from softsense.commission.init.conventions import Conventions
from softsense.commission.init.io_list import ListedTag
from softsense.commission.init.type_names import possible_types
from softsense.errors import InputError


def line_types(line: ListedTag, said: Conventions) -> tuple[str, ...] | None:
    """Return the one or two types that the line may have, or None if it names none."""
    cell = line.cells.get("type", "")
    types = possible_types(said.translate(cell), {other.cells.get("type", "") for other in line.section})
    if types == ():
        raise InputError(
            f"the type is {cell!r}; give --means '{cell}=TYPE' with one such as int16, uint32 or float32, "
            "or name another column with --column type=HEADING"
        )
    return types


def choose_type(line: ListedTag, types: Sequence[str]) -> str:
    """Return the only type that is left for a line, or ask for it."""
    if not types:
        raise InputError(
            "it has no type; name its column with --column type=HEADING, or give --type for all such lines"
        )
    if len(types) > 1:
        cell = line.cells["type"]
        remedies = " or ".join(f"--means '{cell}={name}'" for name in types)
        raise InputError(f"the type {cell!r} has different widths at different vendors; give {remedies}")
    return types[0]
