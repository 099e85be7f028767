"""Reads the model files that a config names, notices a new one, and goes on with the last good one if it is refused.

A file is known here by its path as it is `written` in the config.
"""

import logging
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypeVar

from softsense.bundle import Bundle, check_successor, load
from softsense.errors import InputError, import_extra
from softsense.gateway.config.load import Config

log = logging.getLogger(__name__)

T = TypeVar("T")

COPY_NAME_DIGITS = 16  # A spare copy is named by this much of the hash of the written path.


class _FileVersion(NamedTuple):
    """When any of these differs, a file has been written or replaced."""

    inode: int
    size: int
    changed_ns: int
    modified_ns: int


class _ReadFile(NamedTuple):
    version: _FileVersion | None  # None if there was no such file
    outcome: Bundle | str  # A refusal is kept as text, since its traceback would keep the whole file in memory.


def load_trusted(config: Config, path: Path) -> Bundle:
    """Load a model. If the config lists trusted keys, one of them must have signed it."""
    bundle = load(path)
    if config.gateway.trusted_keys:
        key_paths = [config.locate(key) for key in config.gateway.trusted_keys]
        import_extra("softsense.bundle.signatures", "signing").check_signature(bundle, key_paths)
    return bundle


def check_takeover(old: Bundle, new: Bundle) -> None:
    """Raise `InputError` unless the new model may take the place of one that is live."""
    check_successor(old, new)
    if old.spec.has_skill and not new.spec.has_skill:
        raise InputError(f"model {new.id} has no skill, so it may not replace one that has; train it again")


class ModelFiles:
    """One look at the files. Those that have not changed since the `earlier` look are not read again."""

    def __init__(self, config: Config, earlier: "ModelFiles | None" = None) -> None:
        self._config = config
        self._locate = cache(config.locate)  # `changed` asks for every path again, every few seconds.
        self._read: dict[str, _ReadFile] = {}
        self._in_use: dict[str, Bundle] = {}
        self._read_earlier: dict[str, _ReadFile] = earlier._read if earlier else {}
        self._in_use_earlier: dict[str, Bundle] = earlier._in_use if earlier else {}
        self.problems: dict[str, str] = {}  # by sensor

    def use(self, sensor: str, written: str, make: Callable[[Bundle], T]) -> T:
        """Call `make` with the model in a file, and give what it gives. `make` refuses a model by `InputError`.

        If the model is refused, note the problem and use the one that was last in use under that path. If there is
        none, raise the refusal.
        """
        try:
            new = self._load(written)
            predecessor = self._last_good(written, except_copy_of=new)
            if predecessor:
                check_takeover(predecessor, new)
            made = make(new)
        except InputError as refusal:
            fallback = self._last_good(written)
            if fallback is None:
                raise
            made = make(fallback)
            self._in_use[written] = fallback
            self.problems[sensor] = f"{str(refusal).rstrip('.')}. Model {fallback.id} runs instead."
            return made
        self._in_use.setdefault(written, new)
        return made

    def use_as_shadow(self, sensor: str, written: str, make: Callable[[Bundle], T]) -> T | None:
        """Nothing depends on a shadow, so a refused one gives None. It is a problem only if its file is there."""
        try:
            return make(self._load(written))
        except InputError as refusal:
            if self._read[written].version is not None:
                self.problems.setdefault(sensor, f"its shadow does not run: {refusal}")
            return None

    def changed(self) -> bool:
        return any(self._version_of(written) != file.version for written, file in self._read.items())

    def keep_copies(self) -> None:
        """Copy each model in use to the state folder, so that a gateway that restarts beside a bad file has one."""
        for written, bundle in self._in_use.items():
            if bundle is self._in_use_earlier.get(written):
                continue
            copy = self._copy_path(written)
            try:
                if self._id_of_copy(written) != bundle.id:
                    copy.parent.mkdir(exist_ok=True)
                    bundle.save(copy)
                    copy.with_suffix(".id").write_text(bundle.id)
            except (InputError, OSError) as error:
                log.warning("no spare copy of %s can be kept: %s", written, error)

    def _load(self, written: str) -> Bundle:
        """Give the model in a file, or raise `InputError`. Sensors that share a file share one reading of it."""
        if written not in self._read:
            self._read[written] = self._read_if_changed(written)
        outcome = self._read[written].outcome
        if isinstance(outcome, str):
            raise InputError(outcome)
        return outcome

    def _read_if_changed(self, written: str) -> _ReadFile:
        version = self._version_of(written)
        earlier = self._read_earlier.get(written)
        if earlier and earlier.version == version and isinstance(earlier.outcome, Bundle):
            return earlier
        try:
            return _ReadFile(version, load_trusted(self._config, self._config.locate(written)))
        except InputError as error:
            return _ReadFile(version, str(error))

    def _last_good(self, written: str, except_copy_of: Bundle | None = None) -> Bundle | None:
        """Give the model that was last in use under a path: the one in memory, or else the spare copy.

        To save time at the start, a spare copy of `except_copy_of` is not loaded.
        """
        if written in self._in_use_earlier:
            return self._in_use_earlier[written]
        if except_copy_of is not None and self._id_of_copy(written) == except_copy_of.id:
            return None
        try:
            return load_trusted(self._config, self._copy_path(written))
        except InputError:
            return None

    def _copy_path(self, written: str) -> Path:
        name = sha256(written.encode()).hexdigest()[:COPY_NAME_DIGITS]
        return self._config.state_dir / "models" / f"{name}.model"

    def _id_of_copy(self, written: str) -> str:
        """Read the id that is noted beside a spare copy, which is much quicker than loading the copy."""
        try:
            return self._copy_path(written).with_suffix(".id").read_text("ascii", "replace")
        except OSError:
            return ""

    def _version_of(self, written: str) -> _FileVersion | None:
        try:
            stat = self._locate(written).stat()
        except (OSError, ValueError):
            return None
        return _FileVersion(
            inode=stat.st_ino, size=stat.st_size, changed_ns=stat.st_ctime_ns, modified_ns=stat.st_mtime_ns
        )
