"""Reads `gateway.toml` into typed records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta
from msgspec.structs import replace

from softsense.errors import InputError, choose_from, import_extra
from softsense.sensor.upkeep import Upkeep
from softsense.settings.network import Name
from softsense.settings.record import Record
from softsense.settings.toml import convert, convert_value, expect_table, key_path, read_toml, with_paths_from
from softsense.sinks import PlacedError
from softsense.sinks.kinds import SINKS, require_destination
from softsense.sources import PROTOCOLS, Source, SourceSettings, TagSettings
from softsense.times import SECOND, Interval, format_duration

T = TypeVar("T")

MIN_SCAN = 10  # ms; a shorter scan leaves a device no time to answer
REQUIRED_SECTIONS = ("gateway", "sources", "tags")


class GatewaySettings(Record, frozen=True):
    """The `[gateway]` section."""

    name: Name
    scan: Annotated[Interval, Meta(description="How often every tag is read.")] = Interval(SECOND)
    state_dir: Annotated[str, Meta(description="Where the gateway keeps what must survive a restart.")] = "state"
    trusted_keys: Annotated[tuple[str, ...], Meta(description="If given, one must have signed each model.")] = ()

    def __post_init__(self) -> None:
        if self.scan < MIN_SCAN:
            raise InputError(f"scan is {format_duration(self.scan)}; the shortest is {format_duration(MIN_SCAN)}")


class SensorSettings(Upkeep, frozen=True, kw_only=True):
    """One entry of the `[sensors]` section."""

    model: Annotated[str, Meta(description="A .model file from `softsense train`.")]
    update_every: Annotated[Interval, Meta(description="A divisor of the model's period.")] = Interval(0)
    shadow: Annotated[str, Meta(description="A model to score beside it, whenever the file is there.")] = ""


@dataclass(frozen=True)
class Config:
    """A config file whose keys and values have been checked. Its models have not been opened."""

    path: Path
    gateway: GatewaySettings
    sources: Mapping[str, SourceSettings]
    tags: Mapping[str, TagSettings]
    sensors: Mapping[str, SensorSettings]
    sinks: Mapping[str, Record]  # by kind, which is the name of the section

    def locate(self, written: str) -> Path:
        """Give the place of a path that is written in the config. A relative path starts at the config's folder."""
        return self.path.parent / written

    @property
    def state_dir(self) -> Path:
        return self.locate(self.gateway.state_dir)

    @cached_property
    def columns(self) -> dict[str, int]:
        """Give each tag some column, so that a model can be tried without opening any source."""
        return {tag: column for column, tag in enumerate(self.tags)}

    def sensor(self, name: str) -> SensorSettings:
        """Give a sensor's settings, or raise `InputError` if there is no such sensor."""
        if name not in self.sensors:
            raise InputError(f"{self.path} has no sensor {name!r}; {choose_from(self.sensors, name)}.")
        return self.sensors[name]

    def tags_of(self, source: str) -> dict[str, TagSettings]:
        return {name: tag for name, tag in self.tags.items() if tag.source == source}

    def open_source(self, name: str) -> Source:
        settings = self.sources[name]
        source: Source = import_module(PROTOCOLS[settings.protocol]).open_source(settings, self.tags_of(name))
        source.use_state_folder(self.state_dir)
        return source

    @contextmanager
    def blaming(self, *place: str) -> Iterator[None]:
        """Add the config's path, and these keys as the place in it, to any `InputError` that is raised inside."""
        try:
            yield
        except InputError as error:
            cause = str(error) if isinstance(error, PlacedError) else f"{key_path(*place)}: {error}"
            raise InputError(f"{self.path}: {cause.rstrip('.')}.") from None


def load_config(path: Path) -> Config:
    """Read a config, or raise `InputError` with the file, the key and the remedy."""
    document = read_toml(path)
    try:
        _check_sections(document)
        sinks = _convert_sinks(document, path.parent)
        sources = _convert_sources(document["sources"], path.parent)
        if "write_back" in sinks:
            sinks["write_back"] = _with_orders_of_sources(sinks["write_back"], document)
        tags = _convert_tags(document["tags"], sources)
        sensors = _convert_sensors(expect_table(document.get("sensors", {}), "sensors"))
        _check_sensors_named_by_sinks(sinks, sensors)
        gateway = convert(document["gateway"], GatewaySettings, "gateway")
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None
    return Config(path=path, gateway=gateway, sources=sources, tags=tags, sensors=sensors, sinks=sinks)


def _check_sections(document: Mapping[str, Any]) -> None:
    known = (*REQUIRED_SECTIONS, "sensors", *SINKS)
    for section in document:
        if section not in known:
            raise InputError(f"{key_path(section)} is not a known section; {choose_from(known)}")
    required = list(REQUIRED_SECTIONS)
    if not any(SINKS[section].works_without_sensors for section in document if section in SINKS):
        required.append("sensors")
    for section in required:
        if not expect_table(document.get(section, {}), section):
            raise InputError(f"[{section}] is missing or empty; add it")


def _convert_sinks(document: Mapping[str, Any], folder: Path) -> dict[str, Record]:
    sinks = {}
    for kind in SINKS:
        if kind in document:
            module = import_extra(SINKS[kind].module, SINKS[kind].extra or kind)
            sinks[kind] = with_paths_from(convert(document[kind], module.Settings, kind), folder)
    require_destination(sinks)
    return sinks


def _convert_sources(tables: Mapping[str, Any], folder: Path) -> dict[str, SourceSettings]:
    sources = {}
    for name, table in tables.items():
        module_name = _look_up(table, "protocol", PROTOCOLS, "sources", name)
        module = import_extra(module_name, table["protocol"])
        sources[name] = with_paths_from(convert(table, module.Settings, "sources", name), folder)
    return sources


def _convert_tags(tables: Mapping[str, Any], sources: Mapping[str, SourceSettings]) -> dict[str, TagSettings]:
    tag_types = {name: import_module(PROTOCOLS[source.protocol]).Tag for name, source in sources.items()}
    tags = {}
    for name, table in tables.items():
        tag_type = _look_up(table, "source", tag_types, "tags", name)
        tag = convert(table, tag_type, "tags", name)
        inherited = tag.inherited_keys(sources[tag.source])
        tags[name] = replace(tag, **{key: value for key, value in inherited.items() if key not in table})
    return tags


def _with_orders_of_sources(write_back: Any, document: Mapping[str, Any]) -> Any:
    """Give each block that names no byte order the one of its source. Both tables must have been checked."""
    targets = dict(write_back.sensors)
    for sensor, target in write_back.sensors.items():
        source_table = document["sources"].get(target.source, {})
        if "order" in source_table and "order" not in document["write_back"]["sensors"][sensor]:
            targets[sensor] = replace(target, order=source_table["order"])
    return replace(write_back, sensors=targets)


def _convert_sensors(tables: Mapping[str, Any]) -> dict[str, SensorSettings]:
    sensors = {}
    for key, table in tables.items():
        name = convert_value(key, Name, "sensors", key)
        sensors[name] = convert(table, SensorSettings, "sensors", key)
    return sensors


def _check_sensors_named_by_sinks(sinks: Mapping[str, Record], sensors: Mapping[str, SensorSettings]) -> None:
    for kind, settings in sinks.items():
        for key in SINKS[kind].sensor_keys:
            unknown = set(getattr(settings, key)) - sensors.keys()
            if unknown:
                name = min(unknown)
                remedy = choose_from(sensors, name)
                raise InputError(f"{key_path(kind, key)} names {name!r}, which is no sensor; {remedy}")


def _look_up(table: object, key: str, choices: Mapping[str, T], *place: str) -> T:
    """Read the key that decides which other keys a table has, and give that entry of `choices`."""
    chosen = expect_table(table, *place).get(key)
    if not isinstance(chosen, str) or chosen not in choices:
        given = "missing" if chosen is None else f'"{chosen}"'
        raise InputError(f"{key_path(*place, key)} is {given}; {choose_from(choices, str(chosen))}")
    return choices[chosen]
