"""TOML files to typed records, with errors that name the key and the choices."""

import json
import re
import tomllib
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct, inspect

from softsense.errors import InputError, choose_from
from softsense.times import Duration, Interval, format_duration, parse_duration

MAX_BYTES = 16 * 2**20

R = TypeVar("R", bound=Struct)


class Location(str):
    """A path in a TOML file. A relative one starts at that file."""


def located(record: R, folder: Path) -> R:
    """The record with each of its paths made to start at `folder`."""
    paths = {name: own for name, own in msgspec.structs.asdict(record).items() if isinstance(own, Location)}
    return msgspec.structs.replace(record, **{name: Location(folder / own) for name, own in paths.items() if own})


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Is it the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it again with that encoding.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, as do names with spaces or symbols; "
            "write Windows paths with / or in single quotes."
        ) from None


def key_path(*keys: str) -> str:
    """Spell a place as the file does, such as `tags."inlet SO2".order`."""
    return ".".join(key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else as_toml(key) for key in keys)


def inline_table(record: Struct) -> str:
    """Spell a record as the file would, without the keys that have their defaults."""
    given = [(own.name, getattr(record, own.name)) for own in msgspec.structs.fields(record)]
    kept = [entry for entry, own in zip(given, msgspec.structs.fields(record), strict=True) if entry[1] != own.default]
    return f"{{ {', '.join(f'{name} = {as_toml(value)}' for name, value in kept)} }}"


def as_toml(value: object) -> str:
    """A number, a truth value, a duration or text."""
    text = json.dumps(format_duration(value) if isinstance(value, Duration) else value, ensure_ascii=False)
    return text.replace("\x7f", "\\u007f")


def convert(table: object, record: type[R], *place: str) -> R:
    """Build `record` from the table that stands at `place`."""
    table = expect_table(table, *place)
    fields = {field.name: field for field in msgspec.structs.fields(record)}
    for key in table:
        if key == "password" and "password_file" in fields:  # and its value is never repeated
            raise InputError(f"{key_path(*place, key)} has no place in a config; use password_file or password_env")
        if key not in fields:
            raise InputError(f"{key_path(*place, key)} is not a known key; {choose_from(fields, key)}")
    for name, field in fields.items():
        if field.required and name not in table:
            raise InputError(f"{key_path(*place, name)} is missing; add it")
    values = {key: convert_value(value, fields[key].type, *place, key) for key, value in table.items()}
    try:
        return record(**values)
    except InputError as error:
        raise InputError(f"{key_path(*place)}: {error}" if place else str(error)) from None


def expect_table(table: object, *place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"{key_path(*place)} is {_as_written(table)}; it must be a table of keys and values")
    return table


def convert_value(value: object, kind: Any, *place: str) -> Any:
    if named := named_records(kind):
        return {name: convert(own, named, *place, name) for name, own in expect_table(value, *place).items()}
    if nested := nested_record(kind):
        return convert(value, nested, *place)
    try:
        return msgspec.convert(value, kind, dec_hook=_decode_text)
    except msgspec.ValidationError as error:
        raise InputError(f"{key_path(*place)} is {_as_written(value)}; {_remedy(kind, error)}") from None


def nested_record(kind: Any) -> type[Struct] | None:
    """The record, if `kind` is one, or one or None."""
    entry = get_args(kind)[0] if get_origin(kind) is UnionType else kind
    return entry if isinstance(entry, type) and issubclass(entry, Struct) else None


def named_records(kind: Any) -> type[Struct] | None:
    """The record, if `kind` is a table of them by name."""
    return nested_record(get_args(kind)[1]) if get_origin(kind) is dict else None


def _remedy(kind: Any, error: msgspec.ValidationError) -> str:
    match inspect.type_info(kind):
        case inspect.LiteralType(values=values) | inspect.Metadata(type=inspect.LiteralType(values=values)):
            return choose_from(map(str, values))
        case inspect.Metadata(type=inspect.StrType(pattern=str()), extra_json_schema={"description": description}):
            return f"give {description}"
    return str(error).replace("`", "").replace("Expected", "expected")


def _decode_text(kind: type[Duration | Location], value: object) -> Duration | Location:
    if kind is Location:
        if not isinstance(value, str) or "\0" in value:
            raise InputError("give a path in quotes")
        return Location(value)
    length = parse_duration(value)
    if kind is Interval and not length:
        raise InputError("it must be longer than that")
    return kind(length)


def _as_written(value: object) -> str:
    """Without the user and password that a URL or host may hold."""
    return re.sub(r'(?<=[/"])[^/"]*@', "...@", json.dumps(value, ensure_ascii=False, default=str))[:200]
