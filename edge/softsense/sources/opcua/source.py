"""OPC UA nodes as tags.

They are read at each scan, because with a subscription a steady value and a dead link are equally silent.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from asyncua import ua
from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sources import ControlBlock, Source, TagSettings, WriteFailed, WriteTarget, as_number
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.opcua.faults import kind_of_status
from softsense.sources.opcua.session import Session, Unreachable
from softsense.sources.opcua.settings import Settings

__all__ = ["Settings", "Tag", "open_source"]

VALUE, QUALITY, HEARTBEAT, AGE = range(4)  # positions in a `ControlBlock`
GOOD_QUALITY = 2
# A block's nodes are written one at a time. In these orders, a good quality or a new heartbeat never stands beside a
# value that it was not meant for.
WRITE_ORDER_IF_GOOD = (VALUE, AGE, QUALITY, HEARTBEAT)
WRITE_ORDER_OTHERWISE = (QUALITY, VALUE, AGE, HEARTBEAT)

_FLOAT_TYPES = ("Float", "Double")
_INTEGER_TYPES = ("Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64")
# The types of node that can be written to, each with its lowest and highest value.
_LIMITS = {
    **dict.fromkeys(_FLOAT_TYPES, (-np.inf, np.inf)),
    **{name: (np.iinfo(name.lower()).min, np.iinfo(name.lower()).max) for name in _INTEGER_TYPES},
}
_SEVERITY_SHIFT = 30  # the top two bits of a status are its severity, and zero means good
_NO_NUMBER = Fault(FaultKind.OTHER, "the node holds no finite number", of_link=False)


def node_id(text: str) -> Any:
    try:
        return ua.NodeId.from_string(text)
    except (ua.UaError, ValueError):
        raise InputError(f'{text!r} is no node id; write it like "ns=2;s=Unit1.Load" or "ns=2;i=1001"') from None


class Tag(TagSettings, frozen=True):
    """The value of one node, which must be a number or a truth value."""

    node: Annotated[str, Meta(description='Such as "ns=2;s=Unit1.Load".')]
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        node_id(self.node)
        self.check_scaling(self.scale, self.offset)

    @property
    def origins(self) -> list[Hashable]:
        return [(self.source, self.node)]


class OpcUaSource(Source):
    """Reads every node at each scan. All the tags are one group."""

    def __init__(self, settings: Settings, tags: Mapping[str, Tag]) -> None:
        self.groups = [list(tags)] if tags else []
        self._session = Session(settings)
        self._settings = settings
        self._tags = tags
        self._nodes = [node_id(tag.node) for tag in tags.values()]
        self._requests = self._read_requests(self._nodes)

    def read(self) -> Iterator[tuple[int, Floats]]:
        if not self._tags:
            return
        try:
            answers = self._session.ask(lambda client: _read(client, self._requests))
        except Unreachable as error:
            values = np.full(len(self._nodes), np.nan)
            self._faults = dict.fromkeys(self._tags, error.fault)
        else:
            values, self._faults = self._decode(answers)
        yield 0, values

    def describe(self) -> list[str]:
        return [f"{len(self._nodes)} nodes from {self._settings.url}, security {self._settings.security}"]

    def places(self, target: WriteTarget) -> list[Hashable]:
        names = _node_names(target)
        if not all(names):
            raise InputError("give value_node, quality_node, heartbeat_node and age_node")
        return [(self._settings.url, node_id(name)) for name in names]

    def tag_places(self) -> Mapping[Hashable, str]:
        return {(self._settings.url, node): name for name, node in zip(self._tags, self._nodes, strict=True)}

    def write(self, target: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        try:
            problem = self._session.ask(lambda client: self._write_nodes(client, _node_names(target), block))
        except Unreachable as error:
            problem = str(error)
        if problem:
            raise WriteFailed(problem)

    def close(self) -> None:
        self._session.close()

    def _decode(self, answers: Sequence[Any]) -> tuple[Floats, dict[str, Fault]]:
        """Turn the server's `DataValue` for each tag into a scaled value, or else into NaN and a fault."""
        values = np.full(len(self._nodes), np.nan)
        faults = {}
        for i, ((name, tag), answer) in enumerate(zip(self._tags.items(), answers, strict=True)):
            value = as_number(answer.Value.Value if answer.Value else None) * tag.scale + tag.offset
            status = answer.StatusCode
            if not _is_good(status):  # such a status often comes with the last good value
                faults[name] = Fault(kind_of_status(status.value), f"the server says {status.name}", of_link=False)
            elif not math.isfinite(value):
                faults[name] = _NO_NUMBER
            else:
                values[i] = value
        return values, faults

    async def _write_nodes(self, client: Any, names: Sequence[str], block: Callable[[], ControlBlock]) -> str | None:
        """Write a control block, and return what went wrong, if anything. An exception would end the session."""
        nodes = [node_id(name) for name in names]
        # Many servers refuse a write that is not of the node's exact type, or that carries timestamps.
        answers = await _read(client, self._read_requests(nodes))
        types = [answer.Value.VariantType if answer.Value else ua.VariantType.Null for answer in answers]
        numbers = block()
        writes = []
        for name, node_type, number in zip(names, types, numbers, strict=True):
            if node_type.name not in _LIMITS:
                return f"{name} is missing, or holds no number of 16 bits or more"
            lowest, highest = _LIMITS[node_type.name]
            if not lowest <= number <= highest:
                return f"{name} cannot hold {number:g}"
            typed = float(number) if node_type.name in _FLOAT_TYPES else round(number)
            writes.append(ua.DataValue(ua.Variant(typed, node_type), SourceTimestamp=None))
        order = WRITE_ORDER_IF_GOOD if numbers.quality == GOOD_QUALITY else WRITE_ORDER_OTHERWISE
        for i in order:
            (status,) = await client.uaclient.write_attributes([nodes[i]], [writes[i]], ua.AttributeIds.Value)
            if not status.is_good():
                return f"{names[i]}: {status.name}"
        return None

    def _read_requests(self, nodes: Sequence[Any]) -> list[Any]:
        """Make the requests for these nodes' values, with at most `max_nodes` in each.

        They ask for no timestamps, which nothing here uses and which take longer to decode than the values.
        """
        items = [ua.ReadValueId(node, ua.AttributeIds.Value) for node in nodes]
        size = self._settings.max_nodes
        return [
            ua.ReadParameters(0, ua.TimestampsToReturn.Neither, items[start : start + size])
            for start in range(0, len(items), size)
        ]


async def _read(client: Any, requests: Sequence[Any]) -> list[Any]:
    """Send the requests one after another, and return a `DataValue` for each node."""
    all_answers = []
    for request in requests:
        answers = await client.uaclient.read(request)
        if len(answers) != len(request.NodesToRead):
            raise ua.UaError("the server answered for other nodes than were asked for")
        all_answers += answers
    return all_answers


def _is_good(status: Any) -> bool:
    return status is None or status.value >> _SEVERITY_SHIFT == 0


def _node_names(target: WriteTarget) -> list[str]:
    """List the target's nodes in the order of a `ControlBlock`."""
    return [target.value_node, target.quality_node, target.heartbeat_node, target.age_node]


open_source = OpcUaSource
