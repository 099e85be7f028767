"""Makes the JSON Schemas of `gateway.toml` and of an estimate from their types.

`python -m softsense.gateway.config.schema DIR` writes them to a folder.
"""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from softsense.gateway.config.load import REQUIRED_SECTIONS, GatewaySettings, SensorSettings
from softsense.settings.network import Name
from softsense.settings.toml import named_records, nested_record
from softsense.sinks import Payload
from softsense.sinks.kinds import SINKS
from softsense.sources import PROTOCOLS
from softsense.times import DURATION_PATTERN, Duration, format_duration

Schema = dict[str, Any]


def schemas() -> dict[str, Schema]:
    """Give each schema under the name of its file."""
    return {"gateway.schema.json": config_schema(), "estimate.schema.json": msgspec.json.schema(Payload)}


def config_schema() -> Schema:
    modules = {protocol: import_module(module) for protocol, module in PROTOCOLS.items()}
    sources = [_table(module.Settings, protocol={"const": protocol}) for protocol, module in modules.items()]
    tag_types = dict.fromkeys(module.Tag for module in modules.values())  # Several protocols may share one.
    sinks = {section: _table(import_module(kind.module).Settings) for section, kind in SINKS.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "softsense gateway.toml",
        "type": "object",
        "properties": {
            "gateway": _table(GatewaySettings),
            "sources": _named_entries({"anyOf": sources}),
            "tags": _named_entries({"anyOf": [_table(tag_type) for tag_type in tag_types]}),
            "sensors": _named_entries(_table(SensorSettings)) | {"propertyNames": msgspec.json.schema(Name)},
            **sinks,
        },
        "required": list(REQUIRED_SECTIONS),
        "additionalProperties": False,
    }


def _named_entries(entry: Schema) -> Schema:
    """Describe a table whose keys are names that the user chooses."""
    return {"type": "object", "minProperties": 1, "additionalProperties": entry}


def _table(record: type[msgspec.Struct], **overrides: Schema) -> Schema:
    """Describe the table of a record. `overrides` replace the schemas of single keys."""
    fields = msgspec.structs.fields(record)
    return {
        "type": "object",
        "properties": {field.name: _field(field) for field in fields} | overrides,
        "required": [field.name for field in fields if field.required],
        "additionalProperties": False,
    }


def _field(field: msgspec.structs.FieldInfo) -> Schema:
    """Describe one key. A default that only means "not given" is not shown."""
    entry_record = named_records(field.type)
    if entry_record:
        return _named_entries(_table(entry_record))
    inner_record = nested_record(field.type)
    if inner_record:
        return _table(inner_record)
    schema = msgspec.json.schema(field.type, schema_hook=_text_schema)
    if isinstance(field.default, Duration):
        if field.default:
            schema["default"] = format_duration(field.default)
    elif field.default not in (msgspec.NODEFAULT, None, "", ()):
        schema["default"] = field.default
    return schema


def _text_schema(custom_type: type) -> Schema:
    """Describe a type that msgspec does not know. The config spells each of those as text."""
    if issubclass(custom_type, Duration):
        return {"type": "string", "pattern": DURATION_PATTERN}
    return {"type": "string"}


if __name__ == "__main__":
    for file_name, content in schemas().items():
        Path(sys.argv[1], file_name).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
