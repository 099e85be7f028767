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

# The parser needs a few hundred bytes for each table, and the square of a key's parts. These limits keep it within the
# service's memory, and are several times what 10,000 tags need.
MAX_TOML_BYTES = 4 * 2**20
MAX_TABLE_MARKS = 200_000  # dots and opening brackets, each of which may start a table
MAX_KEY_PARTS = 32
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
MAX_CHARACTERS_SHOWN = 200  # of a bad value in a message

R = TypeVar("R", bound=Struct)


class Location(str):
    """A path in a TOML file. A relative one starts at that file."""


def with_paths_from(record: R, folder: Path) -> R:
    """Return a copy of the record in which each relative path starts at `folder`. An empty path stays empty."""
    values = msgspec.structs.asdict(record)
    paths = {name: Location(folder / value) for name, value in values.items() if isinstance(value, Location) and value}
    return msgspec.structs.replace(record, **paths)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_TOML_BYTES // 2**20} MiB. Is it the right file?")
        text = path.read_text(encoding="utf-8-sig")
        if sum(map(text.count, ".[{")) > MAX_TABLE_MARKS:
            raise InputError(f"{path} has over {MAX_TABLE_MARKS:,} dots and brackets. Is it the right file?")
        if re.search(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}", text):
            raise InputError(f"{path} has a name of over {MAX_KEY_PARTS} parts between dots. Is it the right file?")
        return tomllib.loads(text)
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
    """Spell a record as the file would, without the keys that have their defaults.

    Saved state holds a hash of this text for each tag, so its form must not change.
    """
    entries = []
    for field in msgspec.structs.fields(record):
        value = getattr(record, field.name)
        if value != field.default:
            entries.append(f"{field.name} = {as_toml(value)}")
    return "{ " + ", ".join(entries) + " }"


def as_toml(value: object) -> str:
    """Spell a number, a truth value, a duration or text as a TOML value."""
    text = json.dumps(format_duration(value) if isinstance(value, Duration) else value, ensure_ascii=False)
    return text.replace("\x7f", "\\u007f")  # JSON allows a bare DEL character, but TOML does not


def convert(table: object, record: type[R], *place: str) -> R:
    """Build `record` from the table that stands at `place`."""
    table = expect_table(table, *place)
    fields = {field.name: field for field in msgspec.structs.fields(record)}
    _check_keys(table, fields, *place)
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
    """Convert the value that stands at `place` to the type `kind`, which may hold further records."""
    if named := named_records(kind):
        tables = expect_table(value, *place)
        return {name: convert(table, named, *place, name) for name, table in tables.items()}
    if nested := nested_record(kind):
        return convert(value, nested, *place)
    try:
        return msgspec.convert(value, kind, dec_hook=_decode_text)
    except msgspec.ValidationError as error:
        raise InputError(f"{key_path(*place)} is {_as_written(value)}; {_remedy(kind, error)}") from None


def nested_record(kind: Any) -> type[Struct] | None:
    """Return `R` if `kind` is a record type `R` or `R | None`. Otherwise return None."""
    entry = get_args(kind)[0] if get_origin(kind) is UnionType else kind
    return entry if isinstance(entry, type) and issubclass(entry, Struct) else None


def named_records(kind: Any) -> type[Struct] | None:
    """Return `R` if `kind` is `dict[str, R]` for a record type `R`. Otherwise return None."""
    return nested_record(get_args(kind)[1]) if get_origin(kind) is dict else None


def _check_keys(table: dict[str, Any], fields: dict[str, msgspec.structs.FieldInfo], *place: str) -> None:
    """Refuse a table that has an unknown key, or lacks a required one."""
    for key in table:
        if key == "password" and "password_file" in fields:  # the message must not repeat the password
            raise InputError(f"{key_path(*place, key)} has no place in a config; use password_file or password_env")
        if key not in fields:
            raise InputError(f"{key_path(*place, key)} is not a known key; {choose_from(fields, key)}")
    for name, field in fields.items():
        if field.required and name not in table:
            raise InputError(f"{key_path(*place, name)} is missing; add it")


def _remedy(kind: Any, error: msgspec.ValidationError) -> str:
    """Say what a value of type `kind` must look like. A list of choices or a description is clearer than a pattern."""
    match inspect.type_info(kind):
        case inspect.LiteralType(values=values) | inspect.Metadata(type=inspect.LiteralType(values=values)):
            return choose_from(map(str, values))
        case inspect.Metadata(type=inspect.StrType(pattern=str()), extra_json_schema={"description": description}):
            return f"give {description}"
    return str(error).replace("`", "").replace("Expected", "expected")


def _decode_text(kind: type[Duration | Location], value: object) -> Duration | Location:
    """Decode the types that msgspec does not know."""
    if kind is Location:
        if not isinstance(value, str) or "\0" in value:
            raise InputError("give a path in quotes")
        return Location(value)
    length = parse_duration(value)
    if kind is Interval and not length:
        raise InputError("it must be longer than that")
    return kind(length)


def _as_written(value: object) -> str:
    """Spell a value for a message, without the user and password that a URL or host may hold."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    if "@" in text:  # A password may hold any character, so all goes from the start to the last of these.
        text = re.sub(r'"([\w.+]+://)?.*@', r'"\1...@', text, count=1)
    return text[:MAX_CHARACTERS_SHOWN]
