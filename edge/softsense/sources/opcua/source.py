"""OPC UA nodes as tags. They are read at each scan: a subscription is silent whether a value or the link is."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from asyncua import ua
from msgspec import Meta

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sources import ControlBlock, Source, TagSettings, WriteFailed, WriteTarget, as_number
from softsense.sources.opcua.session import Session, Settings, Unreachable

__all__ = ["Settings", "Tag", "open_source"]

VALUE, QUALITY, HEARTBEAT, AGE = range(4)
GOOD = 2
_LIMITS = dict.fromkeys(("Float", "Double"), (-np.inf, np.inf)) | {
    name: (np.iinfo(name.lower()).min, np.iinfo(name.lower()).max)
    for name in ("Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64")
}


def node_id(text: str) -> Any:
    try:
        return ua.NodeId.from_string(text)
    except (ua.UaError, ValueError):
        raise InputError(f'{text!r} is no node id; write it like "ns=2;s=Unit1.Load" or "ns=2;i=1001"') from None


class Tag(TagSettings, frozen=True):
    node: Annotated[str, Meta(description='Such as "ns=2;s=Unit1.Load".')]
    scale: float = 1.0
    offset: float = 0.0

    def __post_init__(self) -> None:
        node_id(self.node)
        self.check_scaling(self.scale, self.offset)


class OpcUaSource(Source):
    def __init__(self, settings: Settings, tags: Mapping[str, Tag]) -> None:
        self._session, self._settings, self._tags = Session(settings), settings, tags
        self._nodes = [node_id(tag.node) for tag in tags.values()]
        self._requests = self._asking_for(self._nodes)
        self.groups = [list(tags)] if tags else []

    def read(self) -> Iterator[tuple[int, Floats]]:
        if not self._tags:
            return
        values, problems = np.full(len(self._nodes), np.nan), {}
        try:
            found = self._session.ask(lambda client: _read(client, self._requests))
        except Unreachable as error:
            problems = dict.fromkeys(self._tags, str(error))
        else:
            for i, ((name, tag), own) in enumerate(zip(self._tags.items(), found, strict=True)):
                value = as_number(own.Value.Value if own.Value else None) * tag.scale + tag.offset
                if not _is_good(own):  # such a status often comes with the last good value
                    problems[name] = f"the server says {own.StatusCode.name}"
                elif not math.isfinite(value):
                    problems[name] = "the node holds no finite number"
                else:
                    values[i] = value
        self._problems = problems
        yield 0, values

    def describe(self) -> list[str]:
        return [f"{len(self._nodes)} nodes from {self._settings.url}, security {self._settings.security}"]

    def places(self, outlet: WriteTarget) -> list[Hashable]:
        if not all(texts := _outlet_nodes(outlet)):
            raise InputError("give value_node, quality_node, heartbeat_node and age_node")
        return [(self._settings.url, node_id(text)) for text in texts]

    def tag_places(self) -> Mapping[Hashable, str]:
        return {(self._settings.url, node): name for name, node in zip(self._tags, self._nodes, strict=True)}

    def write(self, outlet: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        texts = _outlet_nodes(outlet)

        async def write_nodes(client: Any) -> str | None:
            nodes = list(map(node_id, texts))
            # Many servers refuse a write that is not of the node's very type, or that carries timestamps.
            kinds = [
                own.Value.VariantType if own.Value else ua.VariantType.Null
                for own in await _read(client, self._asking_for(nodes))
            ]
            given, writes = block(), []
            for text, kind, number in zip(texts, kinds, given, strict=True):
                if kind.name not in _LIMITS:
                    return f"{text} is missing, or holds no number of 16 bits or more"
                if not _LIMITS[kind.name][0] <= number <= _LIMITS[kind.name][1]:
                    return f"{text} cannot hold {number:g}"
                typed = float(number) if kind.name in ("Float", "Double") else round(number)
                writes.append(ua.DataValue(ua.Variant(typed, kind), SourceTimestamp=None))
            # One at a time, so that at no moment does a good quality or a heartbeat vouch for something else.
            for i in (VALUE, AGE, QUALITY, HEARTBEAT) if given.quality == GOOD else (QUALITY, VALUE, AGE, HEARTBEAT):
                (answer,) = await client.uaclient.write_attributes([nodes[i]], [writes[i]], ua.AttributeIds.Value)
                if not answer.is_good():
                    return f"{texts[i]}: {answer.name}"
            return None

        try:
            problem = self._session.ask(write_nodes)
        except Unreachable as error:
            problem = str(error)
        if problem:
            raise WriteFailed(problem)

    def close(self) -> None:
        self._session.close()

    def _asking_for(self, nodes: Sequence[Any]) -> list[Any]:
        """Without timestamps, which nothing here uses and which take longer to decode than the values."""
        wanted, most = [ua.ReadValueId(node, ua.AttributeIds.Value) for node in nodes], self._settings.max_nodes
        return [
            ua.ReadParameters(0, ua.TimestampsToReturn.Neither, wanted[start : start + most])
            for start in range(0, len(wanted), most)
        ]


async def _read(client: Any, requests: Sequence[Any]) -> list[Any]:
    found = []
    for request in requests:
        found += (answers := await client.uaclient.read(request))
        if len(answers) != len(request.NodesToRead):
            raise ua.UaError("the server answered for other nodes than were asked for")
    return found


def _is_good(value: Any) -> bool:
    return value.StatusCode is None or not value.StatusCode.value >> 30


def _outlet_nodes(outlet: WriteTarget) -> list[str]:
    return [outlet.value_node, outlet.quality_node, outlet.heartbeat_node, outlet.age_node]


open_source = OpcUaSource
