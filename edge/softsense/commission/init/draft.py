"""A first `gateway.toml`, from models and what is known of the site."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from softsense.bundle import Bundle
from softsense.commission.init.io_list import Listed
from softsense.errors import InputError
from softsense.settings.toml import as_toml, convert, key_path
from softsense.sources.modbus.tags import Tag
from softsense.tag_names import find_name
from softsense.text.table import format_cell
from softsense.times import MINUTE, SECOND, Duration

BLANK = "FILL IN"  # no config that holds this loads, so a gap cannot pass for an address


@dataclass(frozen=True)
class Site:
    name: str
    plc: str | None  # a host with any port, a serial port, or an OPC UA URL
    broker: str | None
    listed: Mapping[str, list[Listed]] = field(default_factory=dict)
    first_address: int | None = None
    type: str | None = None


@dataclass(frozen=True)
class Line:
    tag: str
    needed: bool
    note: str
    written: str = ""  # its address in the list
    host: str = ""
    keys: dict[str, Any] | None = None


def tag_lines(bundles: Mapping[str, Bundle], site: Site) -> list[Line]:
    specs = [bundle.spec for bundle in bundles.values()]
    needed = dict.fromkeys(tag for spec in specs for tag in spec.needed)
    entries = {entry.tag: entry for spec in specs for entry in spec.inputs if entry.expression is None}
    lines = []
    for tag in needed | entries:
        entry = entries.get(tag)
        note = (
            f"{format_cell(entry.low)} to {format_cell(entry.high)} {entry.unit}".strip() if entry else "running_when"
        )
        if (name := find_name(tag, site.listed)) is None:
            lines.append(Line(tag, tag in needed, note))
            continue
        listed, *others = site.listed[name]
        try:
            if differing := [own for own in others if own.cells != listed.cells]:
                raise InputError(
                    f"it is listed again, differently, on {differing[0].place.rpartition(': ')[2]}; keep one"
                )
            keys = listed.keys(site.first_address, site.type)
            if "node" not in keys:
                convert({"source": "", **keys}, Tag)
        except InputError as error:
            raise InputError(f"{listed.place}: {name!r}: {error}.") from None
        lines.append(
            Line(tag, tag in needed, note, listed.cells.get("address", ""), listed.cells.get("host", ""), keys)
        )
    return lines


def draft(bundles: Mapping[str, Bundle], paths: Mapping[str, str], lines: list[Line], site: Site) -> str:
    """`bundles` and `paths` are by the sensors' names."""
    usual = (bool(site.plc and site.plc.startswith("opc.tcp://")), "")
    links = [("node" in line.keys, line.host) if line.keys else None for line in lines]
    sources = {link: f"plc{i + 1 if i else ''}" for i, link in enumerate(dict.fromkeys(filter(None, links)) or [usual])}
    scan = min(SECOND, *(bundle.spec.grid.period for bundle in bundles.values()))
    parts = [
        "# Made by `softsense init`. Check it with `softsense commission`. A commented-out value is the default.",
        f"[gateway]\nname = {as_toml(site.name)}  # a level of every topic, so unique on the broker\n"
        f"scan = {as_toml(Duration(scan))}  # how often every tag is read",
        *(f"[sources.{name}]\n{_source(host or site.plc, opcua)}" for (opcua, host), name in sources.items()),
        "# Named as in the training data, with the range that each had there. An address is the zero-based one on the\n"
        '# wire: 40001 is table = "holding", address = 0. Bytes are in the order ABCD, or CDAB, BADC or DCBA.\n'
        "[tags]\n"
        + "\n".join(_tag(line, link or next(iter(sources)), sources) for line, link in zip(lines, links, strict=True)),
        *(_sensor(name, paths[name], bundle) for name, bundle in bundles.items()),
        f"[mqtt]\n{_address(site.broker, 1883)}\n"
        '# For TLS and a login: port = 8883, ca_file = "ca.pem", username = "...", password_file = "mqtt.password"',
        "# To keep tags and estimates on the gateway, for retraining and audits, add a line: [recorder]",
    ]
    return "\n\n".join(parts) + "\n"


def _source(where: str | None, opcua: bool) -> str:
    if opcua:
        url = (
            where if not where or where.startswith("opc.tcp://") else f"opc.tcp://{where}{':4840' * (':' not in where)}"
        )
        return (
            f'protocol = "opcua"\nurl = {as_toml(url or BLANK)}\n'
            'cert_file = "opcua-cert.der"  # from `softsense certificate`\nkey_file = "opcua-key.pem"\n'
            'server_cert_file = "server.der"  # exported from the server'
        )
    if where and (where.startswith("/") or where.upper().rstrip("0123456789") == "COM"):
        return f'protocol = "modbus-rtu"\ndevice = {as_toml(where)}\n# baud = 19200\n# parity = "even"\n# unit = 1'
    return f'protocol = "modbus-tcp"\n{_address(where, 502)}\n# unit = 1'


def _address(where: str | None, usual_port: int) -> str:
    host, _, port = (where or BLANK).rpartition(":")
    if ":" in host or not port.isdecimal() or not host:
        return f"host = {as_toml(where or BLANK)}\n# port = {usual_port}"
    return f"host = {as_toml(host)}\nport = {int(port)}"


def _tag(line: Line, link: tuple[bool, str], sources: Mapping[tuple[bool, str], str]) -> str:
    blank = {"node": BLANK} if link[0] else {"table": "holding", "address": BLANK, "type": "float32"}
    keys = ", ".join(
        f"{key} = {as_toml(own)}" for key, own in ({"source": sources[link]} | (line.keys or blank)).items()
    )
    notes = [line.written and f"{line.written} in the list", line.note, "optional" * (not line.needed)]
    text = f"{key_path(line.tag)} = {{ {keys} }}  # {format_cell('; '.join(filter(None, notes)))}"
    return text if line.needed or line.keys else f"# {text}"


def _sensor(name: str, path: str, bundle: Bundle) -> str:
    text = f"[{key_path('sensors', name)}]  # {format_cell(bundle.spec.output.tag)}\nmodel = {as_toml(path)}"
    period = bundle.spec.grid.period
    often = period > MINUTE and not period % MINUTE and period <= 3_600 * MINUTE
    return text + '\nupdate_every = "1min"  # or it would speak only once in each of its long periods' * often
