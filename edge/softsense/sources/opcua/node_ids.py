"""Node ids as people write them: with the index of their namespace, or with its URI (OPC 10000-6, 5.1.12)."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from asyncua import ua

from softsense.errors import InputError


@dataclass(frozen=True, slots=True)
class NodeName:
    """A node id from the config. The server may have its namespace at any index."""

    text: str
    uri: str | None  # None if the text gives an index
    index: int
    identifier: Any
    identifier_type: Any

    def at(self, index: int) -> Any:
        """Return the `NodeId` to send to a server that has this node's namespace at `index`."""
        return ua.NodeId(self.identifier, index, self.identifier_type)


def parse_node(text: str) -> NodeName:
    try:
        node = ua.NodeId.from_string(text)
        uri = getattr(node, "NamespaceUri", None)
        name = NodeName(text, uri and unquote(uri), node.NamespaceIndex, node.Identifier, node.NodeIdType)
        name.at(name.index).to_binary()  # A number that is too large would otherwise spoil the whole request.
    except (ua.UaError, ValueError, struct.error):
        examples = '"nsu=urn:plant:unit1;s=Load", "ns=2;s=Unit1.Load" or "ns=2;i=1001"'
        raise InputError(f"{text!r} is no node id; write it like {examples}") from None
    if getattr(node, "ServerIndex", None):
        raise InputError(f"{text!r} is on another server; make that server a source, and remove srv=")
    return name


def spell_node(node: Any, namespaces: Sequence[str]) -> str:
    """Write a `NodeId` with the URI of its namespace, so that it means the same after the server has restarted."""
    if not 0 < node.NamespaceIndex < len(namespaces):
        return str(ua.NodeId(node.Identifier, node.NamespaceIndex, node.NodeIdType).to_string())
    uri = namespaces[node.NamespaceIndex].replace("%", "%25").replace(";", "%3B")
    return f"nsu={uri};{ua.NodeId(node.Identifier, 0, node.NodeIdType).to_string()}"
