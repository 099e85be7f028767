"""Copies a config without its secrets, and finds out what they are. The config may be broken in any way.

The copy is made from the values, so no comment gets into it. A value is shown only under a key that softsense knows.
"""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from softsense.errors import InputError
from softsense.gateway.config.load import GatewaySettings, SensorSettings
from softsense.settings.toml import MAX_TOML_BYTES, named_records, nested_record, read_toml
from softsense.sinks.kinds import SINKS
from softsense.sources import PROTOCOLS
from softsense.support.scrubber import HIDDEN, SECRET_NAME

LOGIN_KEYS = ("username", "client_id")  # Some brokers take a token in one of these.
ADDRESS_KEYS = ("host", "url")
MAX_SECRET_BYTES = 2**16  # of a file; a key is much shorter
MIN_GUESSED = 6  # A shorter text is too common to be taken for a secret only because of where it stands.
NAME_DEPTH = 2  # Tables at this depth have the user's names, such as the tag "pass 2 outlet".
MAX_DEPTH = 8  # No setting lies deeper.
_PLAIN_ADDRESS = re.compile(
    r"([a-z.+]+://)?([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?(?=$|[/?#;])|[0-9a-f:]+$", re.IGNORECASE
)
_WORDS = re.compile(r'"([^"]*)"|\'([^\']*)\'|([^\s"\'=,{}\[\]“”]+)')


class ConfigCopy:
    """`content` is the copy, and `secrets` are all the texts that were found to hide."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._known_keys = set(_known_keys())
        self._gateway_name: object = None
        self.secrets: set[str] = set()
        self.state_dir = path.parent / GatewaySettings(name="").state_dir
        self.content: dict[str, Any]
        try:
            document = read_toml(path)
        except InputError:
            self.content = {f"line {number}": self._copy_line(line) for number, line in _lines(path)}
        else:
            gateway = document.get("gateway")
            self._gateway_name = gateway.get("name") if isinstance(gateway, dict) else None
            self.content = self._copy("", document)

    def _copy_line(self, line: str) -> Any:
        """A file that is not TOML is read one line at a time."""
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return self._copy("", tomllib.loads(line))
        key, _, written = line.partition("=")
        self._suspect(written.strip().strip("\"'"))
        for match in _WORDS.finditer(line):
            word = match[match.lastindex or 0]
            if word not in self._known_keys:
                self._suspect(word)
                if SECRET_NAME.search(key):
                    self._follow(word)
        return "[not valid TOML by itself]"

    def _copy(self, key: str, value: Any, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            return HIDDEN
        if isinstance(value, dict) and SECRET_NAME.search(key) and depth != NAME_DEPTH:
            return {name: self._copy(key, item, depth + 1) for name, item in value.items()}
        if isinstance(value, dict):
            return {name: self._copy(name, item, depth + 1) for name, item in value.items()}
        if isinstance(value, list):
            return [self._copy(key, item, depth + 1) for item in value]
        is_known = key in self._known_keys
        if is_known and isinstance(value, bool):
            return value
        if key in LOGIN_KEYS and value == self._gateway_name:
            return value
        if key in LOGIN_KEYS or SECRET_NAME.search(key):
            # A password may stand by mistake where its file or its variable should.
            if key not in LOGIN_KEYS and self._follow(str(value)) and is_known:
                return value
            self.secrets.add(str(value))
            return HIDDEN
        if not is_known:
            self._suspect(str(value))
            return HIDDEN
        if key == "state_dir" and isinstance(value, str):
            self.state_dir = self._folder / value
        if key in ADDRESS_KEYS:
            return self._address_alone(str(value))
        return value if isinstance(value, str | int | float) else str(value)

    def _address_alone(self, written: str) -> str:
        """Keep the scheme, the host and the port. A login, a path or a query may hold a secret."""
        login, at, rest = written.rpartition("@")
        plain = _PLAIN_ADDRESS.match(rest)
        address = plain[0] if plain else ""
        tail = rest.removeprefix(address)
        for part in (login.rpartition("://")[2], tail):
            for piece in (part, *re.split(r"[:/?#&=;]", part), part.partition(":")[2]):
                self._suspect(piece)
        return (f"{HIDDEN}@" if at else "") + address + (HIDDEN if tail.strip("/") else tail)

    def _follow(self, name: str) -> bool:
        """Note the secret in the variable or the file of this name, and tell whether there is such a one."""
        if name in os.environ:
            self.secrets.add(os.environ[name])
            return True
        lines = secrets_in(self._folder / name)
        self.secrets.update(lines)
        return bool(lines)

    def _suspect(self, text: str) -> None:
        if len(text) >= MIN_GUESSED:
            self.secrets.add(text)


def secrets_in(path: Path) -> list[str]:
    """Give the lines of a file that holds a secret, or none if it cannot be read."""
    lines = _read_start(path, MAX_SECRET_BYTES).splitlines()
    return [line for line in lines if line.strip() and not line.startswith("-----")]


def secrets_in_environment() -> list[str]:
    """PWD is the shell's folder, and no password."""
    named = [value for name, value in os.environ.items() if SECRET_NAME.search(name) and name != "PWD"]
    return [value for value in named if len(value) >= MIN_GUESSED]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(_read_start(path, MAX_TOML_BYTES).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield number, line


def _read_start(path: Path, size: int) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                content = file.read(size)
            is_utf_16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # as Windows may save it
            return content.decode("utf-16" if is_utf_16 else "utf-8-sig", "replace")
    return ""


def _known_keys() -> Iterator[str]:
    """The keys of a part whose extra is not installed stay unknown."""
    records: list[Any] = [GatewaySettings, SensorSettings]
    for name in (*PROTOCOLS.values(), *(kind.module for kind in SINKS.values())):
        with suppress(ImportError):
            module = import_module(name)
            records += [module.Settings, getattr(module, "Tag", Struct)]
    while records:
        for field in structs.fields(records.pop()):
            yield field.name
            if inner := named_records(field.type) or nested_record(field.type):
                records.append(inner)
