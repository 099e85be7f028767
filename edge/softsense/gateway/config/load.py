"""`gateway.toml`, read into typed records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from softsense.errors import InputError, choose_from, import_extra
from softsense.sensor.upkeep import Upkeep
from softsense.settings.network import Name
from softsense.settings.record import Record
from softsense.settings.toml import convert, convert_value, expect_table, key_path, located, read_toml
from softsense.sinks import SINKS
from softsense.sources import PROTOCOLS, Source, SourceSettings, TagSettings
from softsense.times import SECOND, Interval, format_duration

SHORTEST_SCAN = 10
REQUIRED_SECTIONS = ("gateway", "sources", "tags")


class GatewaySettings(Record, frozen=True):
    name: Name
    scan: Annotated[Interval, Meta(description="How often every tag is read.")] = Interval(SECOND)
    state_dir: Annotated[str, Meta(description="Where the gateway keeps what must survive a restart.")] = "state"
    trusted_keys: Annotated[tuple[str, ...], Meta(description="If given, one must have signed each model.")] = ()

    def __post_init__(self) -> None:
        if self.scan < SHORTEST_SCAN:
            raise InputError(f"scan is {format_duration(self.scan)}; the shortest is {format_duration(SHORTEST_SCAN)}")


class SensorSettings(Upkeep, frozen=True, kw_only=True):
    model: Annotated[str, Meta(description="A .model file from `softsense train`.")]
    update_every: Annotated[Interval, Meta(description="A divisor of the model's period.")] = Interval(0)
    shadow: Annotated[str, Meta(description="A model to score beside it, whenever the file is there.")] = ""


@dataclass(frozen=True)
class Config:
    path: Path
    gateway: GatewaySettings
    sources: Mapping[str, SourceSettings]
    tags: Mapping[str, TagSettings]
    sensors: Mapping[str, SensorSettings]
    sinks: Mapping[str, Record]

    def locate(self, written: str) -> Path:
        """A relative path starts at the config file."""
        return self.path.parent / written

    @property
    def state_dir(self) -> Path:
        return self.locate(self.gateway.state_dir)

    @cached_property
    def columns(self) -> dict[str, int]:
        """A place for each tag, for trying a model without reading any."""
        return {tag: i for i, tag in enumerate(self.tags)}

    def sensor(self, name: str) -> SensorSettings:
        if name not in self.sensors:
            raise InputError(f"{self.path} has no sensor {name!r}; {choose_from(self.sensors, name)}.")
        return self.sensors[name]

    def tags_of(self, source: str) -> dict[str, TagSettings]:
        return {tag: own for tag, own in self.tags.items() if own.source == source}

    def open_source(self, name: str) -> Source:
        settings = self.sources[name]
        source: Source = import_module(PROTOCOLS[settings.protocol]).open_source(settings, self.tags_of(name))
        return source

    @contextmanager
    def blaming(self, *place: str) -> Iterator[None]:
        """Put the file and this place in it to any complaint raised inside."""
        try:
            yield
        except InputError as error:
            cause = str(error) if str(error).startswith(place[0]) else f"{key_path(*place)}: {error}"
            raise InputError(f"{self.path}: {cause.rstrip('.')}.") from None


def load_config(path: Path) -> Config:
    document = read_toml(path)
    try:
        return _convert_document(path, document)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def _convert_document(path: Path, document: dict[str, Any]) -> Config:
    for section in document:
        if section not in (known := (*REQUIRED_SECTIONS, "sensors", *SINKS)):
            raise InputError(f"{key_path(section)} is not a known section; {choose_from(known)}")
    for section in REQUIRED_SECTIONS if "recorder" in document else (*REQUIRED_SECTIONS, "sensors"):
        if not expect_table(document.get(section, {}), section):
            raise InputError(f"[{section}] is missing or empty; add it")
    sinks = {
        kind: convert(document[kind], import_extra(SINKS[kind], kind).Settings, kind)
        for kind in SINKS
        if kind in document
    }
    if not sinks.keys() - {"metrics"}:
        raise InputError("estimates have nowhere to go; add [mqtt] with the broker's host")
    sources = {}
    for name, table in document["sources"].items():
        module = import_extra(_pick(table, "protocol", PROTOCOLS, "sources", name), table["protocol"])
        sources[name] = located(convert(table, module.Settings, "sources", name), path.parent)
    sinks = {kind: located(own, path.parent) for kind, own in sinks.items()}
    tag_types = {name: import_module(PROTOCOLS[source.protocol]).Tag for name, source in sources.items()}
    tags = {
        name: convert(table, _pick(table, "source", tag_types, "tags", name), "tags", name)
        for name, table in document["tags"].items()
    }
    sensors = {
        convert_value(name, Name, "sensors", name): convert(table, SensorSettings, "sensors", name)
        for name, table in expect_table(document.get("sensors", {}), "sensors").items()
    }
    for kind, own in sinks.items():
        for key in ("sensors", "accept_lab"):
            for name in sorted(set(getattr(own, key, ())) - sensors.keys()):
                raise InputError(
                    f"{key_path(kind, key)} names {name!r}, which is no sensor; {choose_from(sensors, name)}"
                )
    return Config(path, convert(document["gateway"], GatewaySettings, "gateway"), sources, tags, sensors, sinks)


def _pick(table: object, key: str, choices: Mapping[str, Any], *place: str) -> Any:
    """Look up the key that decides which other keys a table has."""
    chosen = expect_table(table, *place).get(key)
    if not isinstance(chosen, str) or chosen not in choices:
        found = "missing" if chosen is None else f'"{chosen}"'
        raise InputError(f"{key_path(*place, key)} is {found}; {choose_from(choices, str(chosen))}")
    return choices[chosen]
