"""A config made ready to run: a poller for each source, and a post for each sensor. Making one touches no device."""

from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from importlib import import_module

from softsense.bundle import Bundle, check_successor
from softsense.errors import InputError
from softsense.gateway.config.load import Config
from softsense.gateway.poller import Group, Poller, Reading
from softsense.gateway.sensors.model_files import ModelFiles
from softsense.gateway.sensors.running_sensor import RunningSensor, TagFingerprint
from softsense.gateway.sensors.shadow import SensorWithShadow
from softsense.sensor.upkeep import Upkeep
from softsense.settings.toml import inline_table
from softsense.sinks import SINKS
from softsense.sources import device_identity


class Runtime:
    """Whatever is the same as in the `earlier` plan is that plan's very object, and runs on undisturbed."""

    config: Config
    files: ModelFiles

    def __init__(self, config: Config, deliver: Callable[[Reading], None], earlier: "Runtime | None" = None) -> None:
        if earlier and (config.gateway != earlier.config.gateway):
            raise InputError(f"{config.path}: a change to [gateway] needs a restart.")
        self.config, self._earlier = config, earlier
        self.pollers = {name: self._poller(name, deliver) for name in config.sources}
        groups = {
            group: tags
            for own in self.pollers.values()
            for group, tags in zip(own.groups, own.source.groups, strict=True)
        }
        group_of = {tag: group for group, tags in groups.items() for tag in tags}
        self.columns = {tag: i for i, tag in enumerate(group_of)}
        self.places = {group: slice(self.columns[own[0]], self.columns[own[-1]] + 1) for group, own in groups.items()}
        self.files = ModelFiles(config, earlier.files if earlier else None)
        self.posts = {name: self._post(name) for name in config.sensors}
        self.channels = [channel for own in self.posts.values() for channel in own.channels]
        self.waiters: dict[frozenset[Group], list[SensorWithShadow]] = {}  # by the groups that they wait for
        for own in self.posts.values():
            awaited = frozenset(group_of[tag] for channel in own.channels for tag in channel.tags)
            self.waiters.setdefault(awaited, []).append(own)
        self._earlier = None

    def same_columns(self, earlier: "Runtime") -> dict[str, int]:
        """The earlier plan's column of each tag that is read in the same way in both."""
        return {
            tag: column
            for tag, column in earlier.columns.items()
            if tag in self.columns and _reading(self.config, tag) == _reading(earlier.config, tag)
        }

    def _poller(self, name: str, deliver: Callable[[Reading], None]) -> Poller:
        config, earlier = self.config, self._earlier
        now = config.sources[name], config.tags_of(name)
        if earlier and (earlier.config.sources.get(name), earlier.config.tags_of(name)) == now:
            return earlier.pollers[name]
        with config.blaming("sources", name):
            return Poller(name, config.open_source(name), deliver)

    def _post(self, name: str) -> SensorWithShadow:
        settings, make = self.config.sensors[name], partial(self._channel, name)
        with self.config.blaming("sensors", name):
            live = self.files.use(name, settings.model, make)

        def make_shadow(bundle: Bundle) -> RunningSensor:
            check_successor(live.bundle, bundle)
            return make(bundle)

        shadow = self.files.use_if_there(name, settings.shadow, make_shadow) if settings.shadow else None
        post = SensorWithShadow(live, None if shadow and shadow.model == live.model else shadow)
        before = self._earlier and self._earlier.posts.get(name)
        return before if before and before.channels == post.channels else post

    def _channel(self, name: str, bundle: Bundle) -> RunningSensor:
        channel, earlier = make_running_sensor(self.config, name, bundle, self.columns), self._earlier
        if earlier and name in earlier.posts and _same_upkeep(earlier.config, self.config, name):
            for own in earlier.posts[name].channels:
                if (own.model, own.settings) == (channel.model, channel.settings):
                    return own
        return channel


def make_running_sensor(config: Config, name: str, bundle: Bundle, columns: Mapping[str, int]) -> RunningSensor:
    """Raises `InputError` if the model does not suit the config."""
    settings = config.sensors[name]
    for kind, own in config.sinks.items():
        if check := getattr(import_module(SINKS[kind]), "check_model", None):
            check(own, name, bundle)
    inputs = [inline_table(config.tags[entry.tag]) for entry in bundle.spec.used if entry.tag in config.tags]
    whole = [_reading(config, tag) for tag in bundle.spec.tags if tag in config.tags]
    wiring = TagFingerprint(*(sha256(repr(own).encode()).hexdigest()[:16] for own in (inputs, whole)))
    return RunningSensor(name, bundle, settings.update_every or None, config.gateway.scan, columns, settings, wiring)


def _reading(config: Config, tag: str) -> object:
    """What decides which number a tag gives; a timeout or a password does not."""
    source = config.sources[config.tags[tag].source]
    return inline_table(config.tags[tag]), device_identity(source)


def _same_upkeep(first: Config, second: Config, name: str) -> bool:
    return all(
        getattr(first.sensors[name], key) == getattr(second.sensors[name], key) for key in Upkeep.__struct_fields__
    )
