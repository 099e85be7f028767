"""The model files that a config names: noticing a new one, and going on with the last good one if it is refused."""

import logging
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from softsense.bundle import Bundle, check_successor, load
from softsense.errors import InputError, import_extra
from softsense.gateway.config.load import Config

log = logging.getLogger(__name__)

T = TypeVar("T")
Mark = tuple[int, int, int] | None


def load_trusted(config: Config, path: Path) -> Bundle:
    bundle = load(path)
    if keys := config.gateway.trusted_keys:
        import_extra("softsense.bundle.signatures", "signing").check_signature(bundle, list(map(config.locate, keys)))
    return bundle


class ModelFiles:
    """One look at the files. Those that have not changed since the `earlier` look are not read again."""

    def __init__(self, config: Config, earlier: "ModelFiles | None" = None) -> None:
        self._config, self._locate = config, cache(config.locate)
        self._read: dict[str, tuple[Mark, Bundle | InputError]] = {}
        self._used: dict[str, Bundle] = {}
        self._read_before, self._used_before = (earlier._read, earlier._used) if earlier else ({}, {})
        self.problems: dict[str, str] = {}  # by sensor

    def use(self, sensor: str, written: str, make: Callable[[Bundle], T]) -> T:
        """Make something of the model in a file, or else of the one that was last in use under that name."""
        new = self._load(written)
        try:
            if isinstance(new, InputError):
                raise new
            if old := self._last_good(written, new):
                check_successor(old, new)
            made = make(new)
        except InputError as refusal:
            if (old := self._last_good(written)) is None:
                raise
            made, self._used[written] = make(old), old
            self.problems[sensor] = f"{str(refusal).rstrip('.')}. Model {old.id} runs instead."
            return made
        self._used.setdefault(written, new)
        return made

    def use_if_there(self, sensor: str, written: str, make: Callable[[Bundle], T]) -> T | None:
        """For a shadow, which nothing depends on."""
        bundle = self._load(written)
        try:
            if isinstance(bundle, InputError):
                raise bundle
            return make(bundle)
        except InputError as refusal:
            if self._read[written][0]:
                self.problems.setdefault(sensor, f"its shadow does not run: {refusal}")
            return None

    def changed(self) -> bool:
        return any(self._mark(written) != mark for written, (mark, _) in self._read.items())

    def keep_copies(self) -> None:
        """So that a gateway that restarts beside a bad file still has a model."""
        for written, bundle in self._used.items():
            copy = self._copy_of(written)
            try:
                if bundle is not self._used_before.get(written) and self._id_of(written) != bundle.id:
                    copy.parent.mkdir(exist_ok=True)
                    bundle.save(copy)
                    copy.with_suffix(".id").write_text(bundle.id)
            except (InputError, OSError) as error:
                log.warning("no spare copy of %s can be kept: %s", written, error)

    def _load(self, written: str) -> Bundle | InputError:
        if written not in self._read:
            mark, (marked, found) = self._mark(written), self._read_before.get(written, (None, None))
            if mark != marked or not isinstance(found, Bundle):
                try:
                    found = load_trusted(self._config, self._config.locate(written))
                except InputError as error:
                    found = error
            self._read[written] = mark, found
        return self._read[written][1]

    def _last_good(self, written: str, unless: Bundle | None = None) -> Bundle | None:
        if written in self._used_before:
            return self._used_before[written]
        try:
            same = unless is not None and self._id_of(written) == unless.id
            return None if same else load_trusted(self._config, self._copy_of(written))
        except InputError:
            return None

    def _copy_of(self, written: str) -> Path:
        return self._config.state_dir / "models" / f"{sha256(written.encode()).hexdigest()[:16]}.model"

    def _id_of(self, written: str) -> str:
        try:
            return self._copy_of(written).with_suffix(".id").read_text("ascii", "replace")
        except OSError:
            return ""

    def _mark(self, written: str) -> Mark:
        try:
            found = self._locate(written).stat()
        except (OSError, ValueError):
            return None
        return found.st_ino, found.st_size, found.st_ctime_ns ^ found.st_mtime_ns << 1
