"""A first `gateway.toml`, from models and what is known of the site."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from softsense.bundle import Bundle
from softsense.commission.init.cells import wiring_of
from softsense.commission.init.conventions import Conventions
from softsense.commission.init.io_list import ListedTag
from softsense.commission.init.plc import OPCUA_SCHEME, Kind, Plc, parse_plc
from softsense.errors import InputError
from softsense.mqtt.settings import PLAIN_PORT
from softsense.sensor.modes import code_of
from softsense.sensor.rows import MAX_PHASES
from softsense.sensor.spec import Input
from softsense.settings.toml import as_toml, convert, key_path
from softsense.sinks.recorder.sink import Settings as RecorderSettings
from softsense.sources.modbus.tags import Tag
from softsense.sources.modbus.tcp import MODBUS_PORT
from softsense.sources.s7.settings import S7_PORT
from softsense.sources.s7.tags import Tag as S7Tag
from softsense.tag_names import find_name
from softsense.text.table import format_cell
from softsense.times import MINUTE, SECOND, Duration

NO_BROKER = "none"
BLANK = "FILL IN"  # no config that holds this loads, so a gap cannot pass for an address
OPCUA_PORT = 4840

_HEADER = "# Made by `softsense init`. Check it with `softsense commission`. A commented-out value is the default."
_TAGS_NOTE = "# Named as in the training data, with the range that each had there."
_MODBUS_NOTE = '# A Modbus address is the zero-based one on the wire: 40001 is table = "holding", address = 0.'
_NO_BROKER_NOTE = "# There is no broker. To see the estimates, add [web], [opcua_server] or [modbus_server]."
_TLS_NOTE = '# For TLS and a login: port = 8883, ca_file = "ca.pem", username = "...", password_file = "mqtt.password"'
_RECORDER = "[recorder]  # keeps tags and estimates on the gateway, for retraining and audits"
_TARGET_NOTE = "the analyser"
_BLANK_KEYS: dict[Kind, dict[str, str]] = {
    "modbus": {"table": "holding", "address": BLANK, "type": "float32"},
    "s7": {"address": BLANK, "type": "float32"},
    "opcua": {"node": BLANK},
}


@dataclass(frozen=True)
class Site:
    """What the user has said about the site."""

    name: str
    plc: str | None  # a host with an optional scheme and port, or a serial port
    broker: str | None
    listed: Mapping[str, list[ListedTag]] = field(default_factory=dict)  # the I/O list
    conventions: Conventions = field(default_factory=Conventions)  # of the I/O list
    order: str | None = None  # of the bytes in a Modbus device, for tags that give none


class _Device(NamedTuple):
    """Tags that have the same device share a source."""

    kind: Kind
    host: str  # empty where the list names none, so that the site's PLC is meant


@dataclass(frozen=True)
class TagLine:
    """One line of [tags]."""

    tag: str
    needed: bool  # false for a tag that the models can do without
    note: str
    listed_address: str = ""
    host: str = ""
    keys: dict[str, Any] | None = None  # None if the I/O list does not have the tag
    used_headings: Collection[str] = ()  # of the list's columns that the keys come from


def tag_lines(bundles: Mapping[str, Bundle], site: Site) -> list[TagLine]:
    """Make a line for each tag that the models can use, starting with those that they need.

    A model's target comes last. If it can be read, it is the analyser that corrects the model.
    """
    specs = [bundle.spec for bundle in bundles.values()]
    needed = dict.fromkeys(tag for spec in specs for tag in spec.needed)
    entries = {entry.tag: entry for spec in specs for entry in spec.quantities}
    notes = {tag: _note(entries.get(tag)) for tag in needed | entries}
    for spec in specs:
        notes |= {mode.tag: "the code of the operating mode" for mode in spec.modes}
        notes.setdefault(spec.output.tag, _TARGET_NOTE)
    lines = []
    for tag, note in notes.items():
        line = TagLine(tag, needed=tag in needed, note=note)
        name = find_name(tag, site.listed)
        # A list may name a target that only the laboratory measures, and give it no place.
        if name is not None and (tag in needed or _has_place(site.listed[name])):
            line = _fill_from_list(line, name, site)
        lines.append(line)
    return lines


def draft(bundles: Mapping[str, Bundle], paths: Mapping[str, str], lines: Sequence[TagLine], site: Site) -> str:
    """Return the text of the config. `bundles` and their `paths` are keyed by the sensors' names."""
    source_names = _name_sources(lines, site)
    scan = min(SECOND, *(bundle.spec.grid.period for bundle in bundles.values()))
    has_modbus = any(device.kind == "modbus" for device in source_names)
    tags_notes = [_TAGS_NOTE, _MODBUS_NOTE] if has_modbus else [_TAGS_NOTE]
    wired = {line.tag for line in lines if line.keys}
    sections = [
        _HEADER,
        f"[gateway]\nname = {as_toml(site.name)}  # a level of every topic, so unique on the broker\n"
        f"scan = {as_toml(Duration(scan))}  # how often every tag is read",
        *(_source_section(name, device, site) for device, name in source_names.items()),
        "\n".join([*tags_notes, "[tags]", *(_tag_text(line, source_names) for line in lines)]),
        *(_sensor_section(name, paths[name], bundle, wired) for name, bundle in bundles.items()),
        _NO_BROKER_NOTE if site.broker == NO_BROKER else _broker_section(site),
        _recorder_section(bundles),
    ]
    return "\n\n".join(sections) + "\n"


def _recorder_section(bundles: Mapping[str, Bundle]) -> str:
    """`why` is exact only if each model's row is a whole number of recorded rows."""
    usual = RecorderSettings().every
    every = math.gcd(usual, *(bundle.spec.grid.period for bundle in bundles.values()))
    return _RECORDER if every == usual else f"{_RECORDER}\nevery = {as_toml(Duration(every))}"


def _broker_section(site: Site) -> str:
    heading = "[mqtt]  # If the site has no broker, delete this section."
    return "\n".join([heading, _host_and_port(site.broker, PLAIN_PORT), _TLS_NOTE])


def _note(entry: Input | None) -> str:
    """Give an input's trained range. A tag that is no input is needed only by the model's `running_when`."""
    if entry is None:
        return "running_when"
    if entry.guard:
        return "it hardly moved, and is only watched"
    return f"{format_cell(entry.low)} to {format_cell(entry.high)} {entry.unit}".strip()


def _has_place(listed: Sequence[ListedTag]) -> bool:
    return any("address" in line.cells or "node" in line.cells for line in listed)


def _fill_from_list(line: TagLine, name: str, site: Site) -> TagLine:
    """Complete a line from the I/O list, in which the tag is called `name`."""
    listed, *repeats = site.listed[name]
    try:
        for repeat in repeats:
            if repeat.cells != listed.cells:
                raise InputError(
                    f"it is listed again, differently, on {repeat.place}; choose with --sheet or --skip-line"
                )
        plc = parse_plc(listed.cells.get("host") or site.plc)
        keys, used_headings = wiring_of(listed, chain(*site.listed.values()), plc.kind, site.conventions)
        kind = _kind_of(keys)
        if kind != "opcua":  # checking a node would need the opcua extra
            convert({"source": "", **keys}, S7Tag if kind == "s7" else Tag)
    except InputError as error:
        raise InputError(f"{listed.path}: {listed.place}: {name!r}: {error}.") from None
    line = replace(line, used_headings=used_headings)
    return replace(line, listed_address=listed.cells.get("address", ""), host=listed.cells.get("host", ""), keys=keys)


def _kind_of(keys: Mapping[str, Any]) -> Kind:
    if "node" in keys:
        return "opcua"
    return "modbus" if "table" in keys else "s7"


def _device_of(line: TagLine) -> _Device | None:
    return _Device(kind=_kind_of(line.keys), host=line.host) if line.keys else None


def _name_sources(lines: Sequence[TagLine], site: Site) -> dict[_Device, str]:
    """Name the devices plc, plc2, plc3 and so on. If no tag is listed, the site's PLC is the only one."""
    devices = list(dict.fromkeys(filter(None, map(_device_of, lines))))
    if not devices:
        devices = [_Device(kind=parse_plc(site.plc).kind or "modbus", host="")]
    return {device: "plc" if number == 1 else f"plc{number}" for number, device in enumerate(devices, 1)}


def _source_section(name: str, device: _Device, site: Site) -> str:
    plc = parse_plc(device.host or site.plc)
    order = f"order = {as_toml(site.order)}" if site.order else '# order = "ABCD"'
    modbus_keys = f"# unit = 1\n{order}  # of the bytes, for each tag that gives none: ABCD, CDAB, BADC or DCBA"
    if device.kind == "opcua":
        keys = (
            f'protocol = "opcua"\nurl = {as_toml(_opcua_url(plc))}\n'
            'cert_file = "opcua-cert.der"  # from `softsense certificate`\nkey_file = "opcua-key.pem"\n'
            'server_cert_file = "server.der"  # exported from the server'
        )
    elif device.kind == "s7":
        slot = "# slot = 1  # 2 for an S7-300"
        keys = f'protocol = "s7"\n{_host_and_port(plc.where, S7_PORT)}\n# rack = 0\n{slot}'
    elif plc.is_serial:
        line = '# baud = 19200\n# parity = "even"'
        keys = f'protocol = "modbus-rtu"\ndevice = {as_toml(plc.where)}\n{line}\n{modbus_keys}'
    else:
        keys = f'protocol = "modbus-tcp"\n{_host_and_port(plc.where, MODBUS_PORT)}\n{modbus_keys}'
    return f"[sources.{name}]\n{keys}"


def _opcua_url(plc: Plc) -> str:
    if not plc.where or plc.kind not in (None, "opcua"):
        return BLANK
    is_complete = plc.kind == "opcua" or ":" in plc.where
    return f"{OPCUA_SCHEME}{plc.where}" if is_complete else f"{OPCUA_SCHEME}{plc.where}:{OPCUA_PORT}"


def _host_and_port(where: str | None, default_port: int) -> str:
    """Write HOST or HOST:PORT as two keys. Text with several colons is an IPv6 address without a port."""
    where = where or BLANK
    host, _, port = where.rpartition(":")
    if host and ":" not in host and port.isdecimal():
        return f"host = {as_toml(host)}\nport = {int(port)}"
    return f"host = {as_toml(where)}\n# port = {default_port}"


def _tag_text(line: TagLine, source_names: Mapping[_Device, str]) -> str:
    """Write a tag's line. An unlisted tag gets the first source and a blank, and is commented out if it is optional."""
    device = _device_of(line) or next(iter(source_names))
    keys = {"source": source_names[device]} | (line.keys or _BLANK_KEYS[device.kind])
    table = ", ".join(f"{key} = {as_toml(value)}" for key, value in keys.items())
    notes = [line.note]
    if line.listed_address:
        notes.insert(0, f"{line.listed_address} in the list")
    if not line.needed:
        notes.append("optional")
    text = f"{key_path(line.tag)} = {{ {table} }}  # {format_cell('; '.join(notes))}"
    return text if line.needed or line.keys else f"# {text}"


def _sensor_section(name: str, path: str, bundle: Bundle, wired: Collection[str]) -> str:
    """Write a sensor's section. `wired` are the tags that have a place."""
    text = f"[{key_path('sensors', name)}]  # {format_cell(bundle.spec.output.tag)}\nmodel = {as_toml(path)}"
    minutes, remainder = divmod(bundle.spec.grid.period, MINUTE)
    if remainder == 0 and 1 < minutes <= MAX_PHASES:
        text += '\nupdate_every = "1min"  # without this, it publishes only once in each long period'
    for mode in bundle.spec.modes:
        if any(code_of(word, {}) is None for word in mode.words):
            codes = ", ".join(f"{as_toml(word)} = ?" for word in mode.words)
            text += f"\n# Give the PLC's code for each mode: {key_path('modes', mode.tag)} = {{ {codes} }}"
    target = bundle.spec.output.tag
    analyser = f"analyser = {{ tag = {as_toml(target)} }}"
    if target in wired:
        return f"{text}\n{analyser}  # it corrects the estimate; remove this if the tag only holds the last lab result"
    return f"{text}\n# To let an analyser correct the estimate, give it a line in [tags] and add: {analyser}"
