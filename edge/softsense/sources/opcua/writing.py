"""Writes a control block to its nodes, each in its own type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.common.ua_utils import get_base_data_type

from softsense.sources import ControlBlock
from softsense.sources.opcua.faults import status_name
from softsense.sources.opcua.session import Session, read_item

VALUE, QUALITY, HEARTBEAT, AGE, ALARM = range(5)  # positions in a `ControlBlock`
GOOD_QUALITY = 2
# A block's nodes are written one at a time, which is also within any server's MaxNodesPerWrite. In these orders, a good
# quality or a new heartbeat never stands beside a value that it was not meant for.
WRITE_ORDER_IF_GOOD = (VALUE, AGE, ALARM, QUALITY, HEARTBEAT)
WRITE_ORDER_OTHERWISE = (QUALITY, ALARM, VALUE, AGE, HEARTBEAT)

_TYPES = ua.VariantType
_FLOAT_TYPES: dict[Any, Any] = {_TYPES.Float: np.finfo("float32"), _TYPES.Double: np.finfo("float64")}
_INTEGER_NAMES = ("Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64")
# The types of node that can be written to, each with its lowest and highest value.
_LIMITS = {
    **{node_type: (float(info.min), float(info.max)) for node_type, info in _FLOAT_TYPES.items()},
    **{_TYPES[name]: (np.iinfo(name.lower()).min, np.iinfo(name.lower()).max) for name in _INTEGER_NAMES},
}
# What to write to an empty node of each DataType. The abstract ones would take several types.
_TYPE_FOR_DATA_TYPE = {
    **{node_type.value: node_type for node_type in _LIMITS},
    ua.ObjectIds.BaseDataType: _TYPES.Double,
    ua.ObjectIds.Number: _TYPES.Double,
    ua.ObjectIds.Integer: _TYPES.Int32,
    ua.ObjectIds.UInteger: _TYPES.UInt32,
    ua.ObjectIds.Enumeration: _TYPES.Int32,
}


class Refused(Exception):
    """The block was not written in full, though the session is sound."""


async def write_block(
    session: Session, names: Sequence[str], nodes: Sequence[Any], block: Callable[[], ControlBlock]
) -> None:
    """Write the block to these `NodeId`s, which the config calls `names`. Raise `Refused` if that fails."""
    types = await _read_types(session, names, nodes)
    numbers = block()
    values = [_bare_value(*entry) for entry in zip(names, types, numbers[: len(nodes)], strict=True)]
    order = WRITE_ORDER_IF_GOOD if numbers.quality == GOOD_QUALITY else WRITE_ORDER_OTHERWISE
    for i in order:
        if i == len(nodes):  # This block has no alarm.
            continue
        try:
            (status,) = await session.client.uaclient.write_attributes([nodes[i]], [values[i]])
            status.check()
        except ua.UaStatusCodeError as error:  # If the session itself has ended, the next read finds that out.
            raise Refused(
                f"the server refused to write {names[i]}: {status_name(error.code)}; "
                "check that the node is writable, and that this user may write it"
            ) from None


async def _read_types(session: Session, names: Sequence[str], nodes: Sequence[Any]) -> list[Any]:
    """Return each node's `VariantType`. Many servers refuse any other type."""
    held = await session.read([read_item(node) for node in nodes])
    types = []
    for name, node, answer in zip(names, nodes, held, strict=True):
        if answer.Value.is_array:
            raise Refused(f"{name} holds an array; choose a node for one number")
        node_type = answer.Value.VariantType
        if node_type is _TYPES.Null:
            node_type = await _declared_type(session, name, node)
        if node_type not in _LIMITS:
            raise Refused(f"{name} is not for a number of 16 bits or more; choose another node, or change its type")
        types.append(node_type)
    return types


async def _declared_type(session: Session, name: str, node: Any) -> Any:
    (answer,) = await session.read([read_item(node, ua.AttributeIds.DataType)])
    if not answer.StatusCode.is_good():
        raise Refused(f"{name} cannot be written: the server says {status_name(answer.StatusCode.value)}")
    try:
        base = await get_base_data_type(session.client.get_node(answer.Value.Value))
    except ua.UaError:
        return None
    return _TYPE_FOR_DATA_TYPE.get(base.nodeid.Identifier)


def _bare_value(name: str, node_type: Any, number: float) -> Any:
    """Make a `DataValue` with no status and no timestamps. A server need not take those, and many do not."""
    lowest, highest = _LIMITS[node_type]
    if not lowest <= number <= highest:
        raise Refused(f"{name} cannot hold {number:g}, as its type is {node_type.name}")
    typed = float(number) if node_type in _FLOAT_TYPES else round(number)
    return ua.DataValue(ua.Variant(typed, node_type), StatusCode=None)
