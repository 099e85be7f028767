"""A runtime is a config that has been made ready to run. Making one touches no device."""

from collections.abc import Callable, Mapping
from functools import partial

from softsense.bundle import Bundle, check_successor
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.poller import Group, Poller, Reading
from softsense.gateway.sensors.fingerprint import fingerprint_tags, tag_identity
from softsense.gateway.sensors.model_files import ModelFiles
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.sensors.shadow import SensorWithShadow
from softsense.sensor.upkeep import Upkeep
from softsense.sinks.kinds import SINKS


class Runtime:
    """Holds a poller for each source, and a running sensor for each model. Pollers give their readings to `deliver`.

    Whatever is the same as in the `earlier` runtime is that runtime's very object, and so runs on undisturbed.
    """

    config: Config
    pollers: dict[str, Poller]
    columns: dict[str, int]  # each tag's place among a scan's values
    group_columns: dict[Group, slice]  # The tags of one group arrive together, and lie side by side.
    model_files: ModelFiles
    sensors: dict[str, SensorWithShadow]
    running_sensors: list[RunningSensor]  # the live sensors and the shadows
    sensors_by_groups: dict[frozenset[Group], list[SensorWithShadow]]  # by the groups that their live models wait for

    def __init__(self, config: Config, deliver: Callable[[Reading], None], earlier: "Runtime | None" = None) -> None:
        if earlier and config.gateway != earlier.config.gateway:
            raise InputError(f"{config.path}: a change to [gateway] needs a restart.")
        self.config = config
        self.pollers = {name: self._poller_for(name, deliver, earlier) for name in config.sources}
        group_of_tag = self._lay_out_columns()
        self.model_files = ModelFiles(config, earlier.model_files if earlier else None)
        self.sensors = {name: self._sensor_for(name, earlier) for name in config.sensors}
        self.running_sensors = []
        self.sensors_by_groups = {}
        for sensor in self.sensors.values():
            self.running_sensors += sensor.running_sensors
            groups = frozenset(group_of_tag[tag] for tag in sensor.live.tags)
            self.sensors_by_groups.setdefault(groups, []).append(sensor)

    def unchanged_columns(self, earlier: "Runtime") -> dict[str, int]:
        """Give the earlier runtime's column of each tag that is read in the same way in both."""
        return {
            tag: column
            for tag, column in earlier.columns.items()
            if tag in self.columns and tag_identity(self.config, tag) == tag_identity(earlier.config, tag)
        }

    def _poller_for(self, name: str, deliver: Callable[[Reading], None], earlier: "Runtime | None") -> Poller:
        if earlier and _is_same_source(earlier.config, self.config, name):
            return earlier.pollers[name]
        with self.config.blaming("sources", name):
            return Poller(name, self.config.open_source(name), deliver)

    def _lay_out_columns(self) -> dict[str, Group]:
        """Set `columns` and `group_columns`, and give the group of each tag."""
        self.columns = {}
        self.group_columns = {}
        group_of_tag = {}
        for poller in self.pollers.values():
            for group, tags in zip(poller.groups, poller.source.groups, strict=True):
                first_column = len(self.columns)
                for tag in tags:
                    self.columns[tag] = len(self.columns)
                    group_of_tag[tag] = group
                self.group_columns[group] = slice(first_column, len(self.columns))
        return group_of_tag

    def _sensor_for(self, name: str, earlier: "Runtime | None") -> SensorWithShadow:
        settings = self.config.sensors[name]
        make = partial(self._running_sensor_for, name, earlier)
        with self.config.blaming("sensors", name):
            live = self.model_files.use(name, settings.model, make)

        def make_shadow(bundle: Bundle) -> RunningSensor:
            check_successor(live.bundle, bundle)
            return make(bundle, is_shadow=True)

        shadow = self.model_files.use_as_shadow(name, settings.shadow, make_shadow) if settings.shadow else None
        if shadow and shadow.correction_key == live.correction_key:  # The shadow's model has become the live one.
            shadow = None
        earlier_sensor = earlier.sensors.get(name) if earlier else None
        if earlier_sensor and earlier_sensor.live is live and earlier_sensor.shadow is shadow:
            return earlier_sensor
        return SensorWithShadow(live, shadow)

    def _running_sensor_for(
        self, name: str, earlier: "Runtime | None", bundle: Bundle, *, is_shadow: bool = False
    ) -> RunningSensor:
        """A new sensor is always made, because that checks the model against this config and gives its keys."""
        new = make_running_sensor(self.config, name, bundle, self.columns, is_shadow=is_shadow)
        if earlier and name in earlier.sensors and _is_same_upkeep(earlier.config, self.config, name):
            for running in earlier.sensors[name].running_sensors:
                has_same_keys = running.correction_key == new.correction_key and running.history_key == new.history_key
                if has_same_keys and running.offer == new.offer:
                    return running
        return new


def make_running_sensor(
    config: Config, name: str, bundle: Bundle, columns: Mapping[str, int], *, is_shadow: bool = False
) -> RunningSensor:
    """Make one of the config's sensors with this model, or raise `InputError` if the model does not suit the config."""
    settings = config.sensors[name]
    for kind, sink_settings in config.sinks.items():
        SINKS[kind].check_model(sink_settings, name, bundle)
    sensor = RunningSensor(
        name,
        bundle,
        scan=config.gateway.scan,
        columns=columns,
        update_every=settings.update_every or None,
        upkeep=settings.for_now_only() if is_shadow else settings,
        fingerprint=fingerprint_tags(config, bundle),
    )
    if not is_shadow:
        for kind, sink_settings in config.sinks.items():
            SINKS[kind].check_offer(sink_settings, name, sensor.offer)
    return sensor


def model_in_use(config: Config, sensor: str) -> Bundle | None:
    """Give the model that the gateway runs. If it refuses the one in the file, that is the last good one."""
    make = partial(make_running_sensor, config, sensor, columns=config.columns)
    try:
        return ModelFiles(config).use(sensor, config.sensors[sensor].model, make).bundle
    except InputError:
        return None


def _is_same_source(earlier: Config, config: Config, name: str) -> bool:
    return earlier.sources.get(name) == config.sources[name] and earlier.tags_of(name) == config.tags_of(name)


def _is_same_upkeep(earlier: Config, config: Config, name: str) -> bool:
    before = earlier.sensors[name]
    after = config.sensors[name]
    return all(getattr(before, key) == getattr(after, key) for key in Upkeep.__struct_fields__)
