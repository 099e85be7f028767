"""Looks at a server for which there is no config yet: what it offers, and which nodes it has."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from asyncua import ua

from softsense.errors import InputError
from softsense.settings.toml import convert
from softsense.sources.faults import Fault
from softsense.sources.opcua.certificates import OUR_CERTIFICATE, OUR_KEY, SERVER_CERTIFICATE
from softsense.sources.opcua.endpoints import Endpoint, discover, list_offers
from softsense.sources.opcua.faults import fault_of_error
from softsense.sources.opcua.namespaces import NamespaceTies
from softsense.sources.opcua.node_ids import parse_node
from softsense.sources.opcua.session import Session, Unreachable
from softsense.sources.opcua.settings import Settings, with_port
from softsense.sources.opcua.walk import MAX_DEPTH, MAX_NODES, MAX_SECONDS, Tree, Variable, walk
from softsense.tag_names import normalise_name

DISCOVERY_SECONDS = 5.0  # A server that is there answers at once, and a person is waiting.
REQUEST_TIMEOUT = "15s"  # A PLC may take some seconds to list a thousand nodes.
OBJECTS = f"i={ua.ObjectIds.ObjectsFolder}"
WALK_LIMITS = f"{MAX_NODES:,} nodes, {MAX_DEPTH} levels or {MAX_SECONDS} s"
_MODES_BEST_FIRST = ("SignAndEncrypt", "Sign", "")


def list_endpoints(url: str) -> list[Endpoint]:
    """Ask a server what it offers, or raise `InputError`."""
    with_port(url)
    try:
        return asyncio.run(discover(url, DISCOVERY_SECONDS))
    except Exception as error:  # Whatever listens there may send anything.
        raise InputError(f"{fault_of_error(error, url).text}; check the URL, and that the server is running") from None


def choose_settings(url: str, endpoints: Sequence[Endpoint], folder: Path, **login: object) -> Settings:
    """Choose the best security that the server offers if `folder` has its pinned certificate, and otherwise none."""
    is_pinned = (folder / SERVER_CERTIFICATE).exists()
    usable = [entry for entry in endpoints if entry.is_supported and bool(entry.mode) == is_pinned]
    if not usable:
        remedy = (
            f"turn on security there, or move {folder / SERVER_CERTIFICATE} away"
            if is_pinned
            else "run `softsense certificate`, have the server trust that, and run `softsense browse` with --pin"
        )
        raise InputError(f"{url} offers only {list_offers(endpoints)}; {remedy}")
    best = min(usable, key=lambda entry: _MODES_BEST_FIRST.index(entry.mode))
    if "password_file" in login and best.mode != "SignAndEncrypt":
        raise InputError("a password is sent only over an encrypted link; pin the server's certificate with --pin")
    keys: dict[str, Any] = {"protocol": "opcua", "url": url, "security": best.security, "timeout": REQUEST_TIMEOUT}
    if is_pinned:
        if not (folder / OUR_CERTIFICATE).exists():
            raise InputError(f"{folder / OUR_CERTIFICATE} is missing; run `softsense certificate`")
        keys["mode"] = best.mode
        keys["cert_file"] = str(folder / OUR_CERTIFICATE)
        keys["key_file"] = str(folder / OUR_KEY)
        keys["server_cert_file"] = str(folder / SERVER_CERTIFICATE)
    return convert(keys | login, Settings, "login")


def list_variables(settings: Settings, under: str = OBJECTS) -> Tree:
    """List the variables below a node, or raise `InputError`."""
    name = parse_node(under)

    async def walk_from_start() -> Tree | Fault:
        start = NamespaceTies(settings.url).resolve(name, session.namespaces)
        return start if isinstance(start, Fault) else await walk(session, start)

    with closing(Session(settings)) as session:
        try:
            tree = session.ask(walk_from_start)
        except Unreachable as error:
            raise InputError(f"{error}; check the login, and that the server trusts our certificate") from None
    if isinstance(tree, Fault):
        raise InputError(tree.text)
    return tree


def find_nodes(url: str, names: Sequence[str], folder: Path) -> dict[str, list[str]]:
    """Give for each name the ids of all the variables that are called so, with `nsu=`.

    `folder` may hold the certificates, as for `choose_settings`. Raise `InputError` if the server cannot be searched.
    """
    tree = list_variables(choose_settings(url, list_endpoints(url), folder))
    if not tree.is_complete:  # A match might not be the only one.
        raise InputError(f"{url} was not searched in full within {WALK_LIMITS}; use `softsense browse` with --under")
    nodes_by_name: dict[str, list[str]] = {normalise_name(name): [] for name in names}
    for variable in tree.variables:
        for name in names_of(variable) & nodes_by_name.keys():
            nodes_by_name[name].append(variable.node)
    return {name: nodes_by_name[normalise_name(name)] for name in names}


def names_of(variable: Variable) -> set[str]:
    """Give what a historian may call a variable: its own names, its id's text, or the end of its path."""
    names = [variable.display_name, variable.node.partition(";s=")[2]]
    for first in range(len(variable.path)):
        names += [separator.join(variable.path[first:]) for separator in "./"]
    return {normalise_name(name) for name in names if name}
