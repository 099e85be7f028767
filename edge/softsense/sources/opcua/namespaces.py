"""Keeps `ns=2` meaning the same namespace, though a server may number them anew at each start (OPC 10000-5, 6.3.1)."""

import logging
import threading
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

import msgspec

from softsense.errors import InputError
from softsense.files import write_file
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.opcua.node_ids import NodeName, spell_node
from softsense.text.table import format_cell

log = logging.getLogger(__name__)

HASH_DIGITS = 16  # enough to tell a gateway's servers apart
READABLE_BY_ALL = 0o644  # `commission` may write the file as another user than the service's.

_FILE_LOCK = threading.Lock()  # Two sources with one URL share a file.


class SavedTies(msgspec.Struct):
    """The content of the file."""

    format: Literal[1]
    url: str
    uris: dict[int, str]  # by the index that the config gives
    nodes: set[str]  # the node ids that are known to mean those URIs


class NamespaceTies:
    """Ties each index in the config to the URI that the server had there when the index was first used."""

    def __init__(self, url: str) -> None:
        self._ties = SavedTies(format=1, url=url, uris={}, nodes=set())
        self._path: Path | None = None
        self._is_damaged = False
        self._is_unsaved = False
        self._failure_logged = False

    def keep_in(self, folder: Path) -> None:
        """Take up the ties that were saved in this folder, and save new ones there if the folder exists."""
        url_hash = sha256(self._ties.url.encode()).hexdigest()[:HASH_DIGITS]
        self._path = folder / f"opcua-namespaces-{url_hash}.json"
        self._load(self._path)

    def resolve(self, name: NodeName, namespaces: Sequence[str]) -> Any:
        """Return the `NodeId` that a name has on a server with these namespaces, or a `Fault` if that is not sure."""
        if name.uri is not None:
            if name.uri not in namespaces:
                return _fault(f"the server has no namespace {name.uri}")
            return name.at(namespaces.index(name.uri))
        if name.index == 0:  # the standard's own namespace, which never moves
            return name.at(0)
        if self._is_damaged:
            return _fault(f"{self._path} cannot be read, so ns={name.index} has no sure meaning; {self._remedy}")
        if name.text not in self._ties.nodes or name.index not in self._ties.uris:
            fault = self._tie(name, namespaces)
            if fault:
                return fault
        uri = self._ties.uris[name.index]
        if name.index < len(namespaces) and namespaces[name.index] == uri:
            return name.at(name.index)
        if uri not in namespaces:
            return _fault(f"ns={name.index} is tied to {uri}, which the server no longer has; {self._remedy}")
        return name.at(namespaces.index(uri))

    def save(self) -> None:
        """Save any new ties. After a failure, the next call tries again."""
        path = self._path
        if not (self._is_unsaved and path and path.parent.is_dir()):
            return
        try:
            with _FILE_LOCK:
                self._load(path)
                write_file(path, msgspec.json.format(msgspec.json.encode(self._ties)))
                path.chmod(READABLE_BY_ALL)
        except (InputError, OSError) as error:
            if not self._failure_logged:
                log.warning("the namespaces of %s would be forgotten in a restart: %s", self._ties.url, error)
            self._failure_logged = True
        else:
            self._is_unsaved = False

    @property
    def _remedy(self) -> str:
        deletion = f"delete {self._path} and " if self._path else ""
        return f"write the node with nsu=, or check each index, {deletion}restart"

    def _tie(self, name: NodeName, namespaces: Sequence[str]) -> Fault | None:
        """Tie a node that is new in the config. If its index has moved, its author may have meant either namespace."""
        if name.index >= len(namespaces):
            return _fault(f"the server has no namespace index {name.index}")
        uri_now = namespaces[name.index]
        tied_uri = self._ties.uris.setdefault(name.index, uri_now)
        if tied_uri != uri_now:
            example = spell_node(name.at(name.index), namespaces)
            return _fault(
                f"this node is new, and ns={name.index} may mean {tied_uri} as before or {uri_now} as now; "
                f'name the one that you mean, like "{example}"'
            )
        self._ties.nodes.add(name.text)
        self._is_unsaved = True
        return None

    def _load(self, path: Path) -> None:
        """Add the saved ties to those in memory."""
        try:
            saved = msgspec.json.decode(path.read_bytes(), type=SavedTies)
        except (FileNotFoundError, NotADirectoryError):
            return
        except (OSError, ValueError, msgspec.MsgspecError):
            self._is_damaged = not self._ties.nodes
            return
        self._ties.uris = saved.uris | self._ties.uris
        self._ties.nodes |= saved.nodes


def _fault(text: str) -> Fault:
    return Fault(FaultKind.UNKNOWN_NAMESPACE, format_cell(text), of_link=False)
