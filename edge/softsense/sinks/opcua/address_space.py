"""Keeps the server's nodes in step with the gateway's sensors. Only the server's thread uses this.

A sensor's name holds no slash, and a variable's holds no dot. So no two nodes can get the same id.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from asyncua import ua

from softsense.sinks.opcua.variables import Reading, Variable

_IDS = ua.ObjectIds
NO_UNIT_CODE = -1  # A unit is the user's text, for which we know no UNECE code (OPC 10000-8, 5.6.3).


class _Node(NamedTuple):
    parent: str | None  # None for a sensor, which lies in the Objects folder
    name: str
    type_definition: int
    variable: Variable | None = None
    constant: Any = None  # the value of a property


class AddressSpace:
    def __init__(self, server: Any, namespace: int) -> None:
        self._server = server
        self._namespace = namespace
        self._nodes: dict[str, _Node] = {}

    async def arrange(self, sensors: Mapping[str, Mapping[str, Variable]]) -> None:
        """Add and remove nodes. One that stays is not made anew, so subscriptions to it go on."""
        wanted = dict(entry for sensor, variables in sensors.items() for entry in _nodes_of(sensor, variables))
        for identifier, node in reversed(self._nodes.items()):
            if identifier not in wanted:
                await self._remove(identifier, node)
        for identifier, node in wanted.items():
            if identifier not in self._nodes:
                await self._add(identifier, node)
            if node.constant is not None:
                await self._server.write_attribute_value(self._id(identifier), ua.DataValue(ua.Variant(node.constant)))
        self._nodes = wanted

    async def write(self, sensor: str, name: str, reading: Reading, source_time: datetime) -> None:
        identifier = f"{sensor}.{name}"
        variable = self._nodes[identifier].variable
        assert variable
        variant = ua.Variant() if reading.value is None else ua.Variant(reading.value, ua.VariantType[variable.type])
        content = ua.DataValue(
            variant, ua.StatusCode(reading.status), SourceTimestamp=source_time, ServerTimestamp=datetime.now(UTC)
        )
        await self._server.write_attribute_value(self._id(identifier), content)

    def _id(self, identifier: str | None) -> Any:
        return ua.NodeId(_IDS.ObjectsFolder) if identifier is None else ua.NodeId(identifier, self._namespace)

    async def _add(self, identifier: str, node: _Node) -> None:
        is_property = node.type_definition == _IDS.PropertyType
        item = ua.AddNodesItem(
            ParentNodeId=self._id(node.parent),
            ReferenceTypeId=_reference_to(node),
            RequestedNewNodeId=self._id(identifier),
            BrowseName=ua.QualifiedName(node.name, 0 if is_property else self._namespace),
            NodeClass=ua.NodeClass.Variable if node.variable else ua.NodeClass.Object,
            NodeAttributes=_attributes(node),
            TypeDefinition=ua.NodeId(node.type_definition),
        )
        (result,) = await self._server.iserver.isession.add_nodes([item])
        result.StatusCode.check()

    async def _remove(self, identifier: str, node: _Node) -> None:
        """The one reference is named, since asyncua would search every node for it."""
        session = self._server.iserver.isession
        reference = ua.DeleteReferencesItem(
            SourceNodeId=self._id(node.parent),
            ReferenceTypeId=_reference_to(node),
            IsForward=True,
            TargetNodeId=self._id(identifier),
            DeleteBidirectional=False,
        )
        await session.delete_references([reference])
        item = ua.DeleteNodesItem(self._id(identifier), DeleteTargetReferences=False)
        await session.delete_nodes(ua.DeleteNodesParameters([item]))


def _nodes_of(sensor: str, variables: Mapping[str, Variable]) -> Iterator[tuple[str, _Node]]:
    """Give each node of a sensor with its identifier. A parent comes before its children."""
    sensor_id = f"sensors/{sensor}"
    yield sensor_id, _Node(None, sensor, _IDS.BaseObjectType)
    for name, variable in variables.items():
        variable_id = f"{sensor}.{name}"
        kind = _IDS.AnalogItemType if variable.span else _IDS.BaseDataVariableType
        yield variable_id, _Node(sensor_id, name, kind, variable)
        properties = {}
        if variable.span:
            properties["EURange"] = ua.Range(*variable.span)
        if variable.unit:
            text = ua.LocalizedText(variable.unit)
            properties["EngineeringUnits"] = ua.EUInformation(UnitId=NO_UNIT_CODE, DisplayName=text, Description=text)
        for key, value in properties.items():
            holder = Variable(type(value).__name__)
            yield f"{variable_id}/{key}", _Node(variable_id, key, _IDS.PropertyType, holder, value)


def _reference_to(node: _Node) -> Any:
    if node.parent is None:
        return ua.NodeId(_IDS.Organizes)
    return ua.NodeId(_IDS.HasProperty if node.type_definition == _IDS.PropertyType else _IDS.HasComponent)


def _attributes(node: _Node) -> Any:
    name = ua.LocalizedText(node.name)
    if node.variable is None:
        return ua.ObjectAttributes(DisplayName=name)
    return ua.VariableAttributes(
        DisplayName=name,
        DataType=ua.NodeId(getattr(_IDS, node.variable.type)),
        ValueRank=ua.ValueRank.OneDimension if node.variable.is_array else ua.ValueRank.Scalar,
        ArrayDimensions=[0] if node.variable.is_array else None,
        AccessLevel=ua.AccessLevel.CurrentRead.mask,
        UserAccessLevel=ua.AccessLevel.CurrentRead.mask,
    )
