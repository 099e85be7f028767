"""Walks a server's tree of nodes, breadth first, and lists its variables."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from asyncua import ua

from softsense.sources.opcua.limits import OperationLimit
from softsense.sources.opcua.node_ids import spell_node
from softsense.sources.opcua.session import Session, read_item

# A large DCS has some ten thousand tags. Beyond these limits, the walk would be a burden to the server.
MAX_NODES = 200_000
MAX_SECONDS = 120
MAX_DEPTH = 50
NODES_A_REQUEST = 100
REFERENCES_AN_ANSWER = 1_000  # for one node; the server keeps the rest until it is asked again

_MAX_NODES_PER_BROWSE = ua.NodeId(ua.ObjectIds.Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse)
_DIAGNOSTICS = ua.NodeId(ua.ObjectIds.Server)  # hundreds of nodes about the server, and none about the plant


class Variable(NamedTuple):
    node: str  # as the config takes it
    path: tuple[str, ...]  # the browse names from the start of the walk down to it
    display_name: str


class Tree(NamedTuple):
    variables: list[Variable]
    is_complete: bool  # false if a limit ended the walk


class _Branch(NamedTuple):
    node: Any
    path: tuple[str, ...]


async def walk(session: Session, start: Any) -> Tree:
    """List the variables below the `NodeId` `start`. A node that has several parents is listed once."""
    limit = OperationLimit(NODES_A_REQUEST)
    (stated,) = await session.read([read_item(_MAX_NODES_PER_BROWSE)])
    limit.lower_to(stated.Value.Value)
    deadline = time.monotonic() + MAX_SECONDS
    variables = []
    branches = [_Branch(start, ())]
    seen = {start, _DIAGNOSTICS}
    browsed = 0
    while browsed < len(branches):
        batch = branches[browsed : browsed + NODES_A_REQUEST]
        browsed += len(batch)
        results = await limit.send([branch.node for branch in batch], partial(_browse, session, deadline))
        for branch, result in zip(batch, results, strict=True):
            for reference in result.References:
                node = _local_node(reference.NodeId, session.namespaces)
                if node is None or node in seen:
                    continue
                seen.add(node)
                path = (*branch.path, reference.BrowseName.Name or "")
                branches.append(_Branch(node, path))
                if reference.NodeClass == ua.NodeClass.Variable:
                    name = reference.DisplayName.Text or ""
                    variables.append(Variable(spell_node(node, session.namespaces), path, name))
        if len(branches) > MAX_NODES or len(branches[-1].path) > MAX_DEPTH or time.monotonic() > deadline:
            return Tree(variables, is_complete=False)
    return Tree(variables, is_complete=True)


async def _browse(session: Session, deadline: float, nodes: list[Any]) -> list[Any]:
    """Return a `BrowseResult` for each node, with all its children, even where they take several answers."""
    descriptions = [
        ua.BrowseDescription(
            NodeId=node,
            BrowseDirection=ua.BrowseDirection.Forward,
            ReferenceTypeId=ua.NodeId(ua.ObjectIds.HierarchicalReferences),
            IncludeSubtypes=True,
            NodeClassMask=ua.NodeClass.Object | ua.NodeClass.Variable,
            ResultMask=ua.BrowseResultMask.All,
        )
        for node in nodes
    ]
    parameters = ua.BrowseParameters(RequestedMaxReferencesPerNode=REFERENCES_AN_ANSWER, NodesToBrowse=descriptions)
    results: list[Any] = await session.client.uaclient.browse(parameters)
    for result in results:
        await _fetch_rest(session, deadline, result)
    # A server can hold only a few unfinished lists at once. They are finished now, so it has room again.
    for i, result in enumerate(results):
        if result.StatusCode.value == ua.StatusCodes.BadNoContinuationPoints:
            if len(nodes) == 1:
                result.StatusCode.check()
            (results[i],) = await _browse(session, deadline, [nodes[i]])
    return results


async def _fetch_rest(session: Session, deadline: float, result: Any) -> None:
    result.References = result.References or []
    point = result.ContinuationPoint
    while point and len(result.References) <= MAX_NODES and time.monotonic() <= deadline:
        parameters = ua.BrowseNextParameters(ReleaseContinuationPoints=False, ContinuationPoints=[point])
        (more,) = await session.client.uaclient.browse_next(parameters)
        more.StatusCode.check()
        result.References += more.References or []
        point = more.ContinuationPoint


def _local_node(target: Any, namespaces: Sequence[str]) -> Any:
    """Return the plain `NodeId` of a reference's target, or None if that is on another server."""
    uri = getattr(target, "NamespaceUri", None)
    if getattr(target, "ServerIndex", 0) or (uri and uri not in namespaces):
        return None
    return ua.NodeId(target.Identifier, namespaces.index(uri) if uri else target.NamespaceIndex)
