"""Asks the site's OPC UA server for the node ids of the tags that the I/O list lacks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from softsense.commission.init.draft import TagLine
from softsense.commission.init.plc import OPCUA_SCHEME
from softsense.errors import InputError, import_extra
from softsense.text.table import format_cell

MAX_MATCHES_NAMED = 5  # `softsense browse --find` lists them all.


def fill_node_ids(lines: Sequence[TagLine], plc: str | None, folder: Path) -> tuple[list[TagLine], list[str]]:
    """Complete each blank line whose tag is the name of exactly one node. Give all the lines, and notes for the user.

    `folder` is the config's, and may hold the certificates.
    """
    blank_tags = [line.tag for line in lines if not line.keys]
    if not (blank_tags and plc and plc.startswith(OPCUA_SCHEME)):
        return list(lines), []
    try:
        matches = import_extra("softsense.sources.opcua.browsing", "opcua").find_nodes(plc, blank_tags, folder)
    except InputError as error:
        return list(lines), [format_cell(f"No node ids were filled in: {str(error).rstrip('.')}.")]
    clear_matches = {tag: nodes[0] for tag, nodes in matches.items() if len(nodes) == 1}
    filled = [
        replace(line, keys={"node": clear_matches[line.tag]}) if line.tag in clear_matches else line for line in lines
    ]
    return filled, [format_cell(_note(tag, nodes, plc)) for tag, nodes in matches.items() if len(nodes) != 1]


def _note(tag: str, nodes: Sequence[str], url: str) -> str:
    if not nodes:
        return f"The server has no node called {tag!r}; `softsense browse {url}` lists its nodes."
    listed = ", ".join(nodes[:MAX_MATCHES_NAMED])
    if len(nodes) > MAX_MATCHES_NAMED:
        listed += f" and {len(nodes) - MAX_MATCHES_NAMED} more"
    return f"The server has {len(nodes)} nodes called {tag!r}; choose one of {listed}."
