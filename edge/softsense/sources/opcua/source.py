"""OPC UA nodes as tags.

They are read at each scan, because with a subscription a steady value and a dead link are equally silent.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sources import ControlBlock, Doubt, Source, WriteFailed, WriteTarget
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.opcua.faults import fault_of_status, link_failure
from softsense.sources.opcua.namespaces import NamespaceTies
from softsense.sources.opcua.node_ids import NodeName, parse_node
from softsense.sources.opcua.session import Session, Unreachable, read_item
from softsense.sources.opcua.settings import Settings
from softsense.sources.opcua.tags import Tag, doubt_of
from softsense.sources.opcua.writing import Refused, write_block
from softsense.text.numbers import as_number

__all__ = ["Settings", "Tag", "open_source"]

MAX_TRIES = 2  # If the namespaces change during a read, it is made once more.
_SEVERITY_SHIFT = 30  # the top two bits of a status are its severity, and zero means good


class _ReadPlan(NamedTuple):
    """What to ask of a server that has these namespaces. Tags that share a node share one item."""

    namespaces: Sequence[str]
    items: list[Any]
    places: list[int | Fault]  # for each tag, the position of its item, or why it has none
    tag_of_node: dict[Any, str]


class OpcUaSource(Source):
    """Reads every node at each scan. All the tags are one group."""

    def __init__(self, settings: Settings, tags: Mapping[str, Tag]) -> None:
        self.groups = [list(tags)] if tags else []
        self._session = Session(settings)
        self._settings = settings
        self._tags = tags
        self._names = {name: parse_node(tag.node) for name, tag in tags.items()}
        self._ties = NamespaceTies(settings.url)
        self._plan: _ReadPlan | None = None

    def use_state_folder(self, folder: Path) -> None:
        self._ties.keep_in(folder)

    def read(self) -> Iterator[tuple[int, Floats]]:
        if not self._tags:
            return
        try:
            plan, answers = self._session.ask(self._read_nodes)
        except Unreachable as error:
            values = np.full(len(self._tags), np.nan)
            self._faults = dict.fromkeys(self._tags, error.fault)
            self._doubts = {}
        else:
            values, self._faults, self._doubts = self._decode(plan, answers)
        self._ties.save()
        yield 0, values

    def describe(self) -> list[str]:
        return [f"{len(self._tags)} nodes from {self._settings.url}, security {self._settings.security}"]

    def places(self, target: WriteTarget) -> list[Hashable]:
        texts = _node_texts(target)
        if not all(texts):
            raise InputError("give value_node, quality_node, heartbeat_node and age_node, and for the alarm alarm_node")
        return [self._place(parse_node(text)) for text in texts]

    def tag_places(self) -> Mapping[Hashable, str]:
        return {self._place(name): tag for tag, name in self._names.items()}

    def write(self, target: WriteTarget, block: Callable[[], ControlBlock]) -> None:
        try:
            problem = self._session.ask(lambda: self._write_nodes(_node_texts(target), block))
        except Unreachable as error:
            problem = str(error)
        self._ties.save()
        if problem:
            raise WriteFailed(problem)

    def read_heartbeat(self, target: WriteTarget) -> float:
        async def read_node() -> float:
            node = self._ties.resolve(parse_node(target.heartbeat_node), self._session.namespaces)
            if isinstance(node, Fault):
                return math.nan
            (answer,) = await self._session.read([read_item(node)])
            return as_number(answer.Value.Value)

        try:
            return self._session.ask(read_node)
        except Unreachable:
            return math.nan

    def close(self) -> None:
        self._session.close()

    def _place(self, name: NodeName) -> Hashable:
        return (self._settings.url, name.uri or name.index, name.identifier)

    def _current_plan(self) -> _ReadPlan:
        namespaces = self._session.namespaces
        if self._plan is None or self._plan.namespaces != namespaces:
            self._plan = self._make_plan(namespaces)
        return self._plan

    def _make_plan(self, namespaces: Sequence[str]) -> _ReadPlan:
        positions: dict[Any, int] = {}
        places: list[int | Fault] = []
        tag_of_node = {}
        for tag, name in self._names.items():
            node = self._ties.resolve(name, namespaces)
            if isinstance(node, Fault):
                places.append(node)
            else:
                places.append(positions.setdefault(node, len(positions)))
                tag_of_node[node] = tag
        return _ReadPlan(namespaces, [read_item(node) for node in positions], places, tag_of_node)

    async def _read_nodes(self) -> tuple[_ReadPlan, list[Any]]:
        for _ in range(MAX_TRIES):
            plan = self._current_plan()
            answers = await self._session.read_and_check(plan.items)
            if self._session.namespaces == plan.namespaces:
                return plan, answers
        raise link_failure(FaultKind.SERVER_UNREACHABLE, "the server keeps changing its namespaces")

    def _decode(self, plan: _ReadPlan, answers: Sequence[Any]) -> tuple[Floats, dict[str, Fault], dict[str, Doubt]]:
        """Turn the server's `DataValue` for each tag into a scaled value, or else into NaN and a fault."""
        values = []
        faults = {}
        doubts = {}
        for (name, tag), place in zip(self._tags.items(), plan.places, strict=True):
            status = 0
            if isinstance(place, Fault):
                outcome: float | Fault = place
            else:
                status = answers[place].StatusCode.value
                # A status that is not good often comes with the last good value.
                outcome = fault_of_status(status) if status >> _SEVERITY_SHIFT else tag.value_in(answers[place].Value)
            if isinstance(outcome, Fault):
                faults[name] = outcome
                values.append(math.nan)
                continue
            values.append(outcome)
            if status and (doubt := doubt_of(status)):
                doubts[name] = doubt
        return np.array(values), faults, doubts

    async def _write_nodes(self, texts: Sequence[str], block: Callable[[], ControlBlock]) -> str | None:
        """Write a control block, and return what went wrong, if anything. An exception would end the session."""
        await self._session.read_and_check()
        try:
            nodes = [self._node_to_write(text) for text in texts]
            await write_block(self._session, texts, nodes, block)
        except Refused as refusal:
            return str(refusal)
        return None

    def _node_to_write(self, text: str) -> Any:
        node = self._ties.resolve(parse_node(text), self._session.namespaces)
        if isinstance(node, Fault):
            raise Refused(f"{text} cannot be written: {node.text}")
        # Only the server can tell that a node with ns= and one with nsu= are the same.
        tag = self._current_plan().tag_of_node.get(node)
        if tag is not None:
            raise Refused(f"{text} is the node of the tag {tag!r}, and would overwrite it")
        return node


def _node_texts(target: WriteTarget) -> list[str]:
    """List the target's nodes in the order of a `ControlBlock`."""
    texts = [target.value_node, target.quality_node, target.heartbeat_node, target.age_node]
    return [*texts, target.alarm_node] if target.has_alarm else texts


open_source = OpcUaSource
