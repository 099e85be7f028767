"""The JSON Schemas of `gateway.toml` and of an estimate, from their types: `python -m softsense.gateway.config.schema DIR`."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from softsense.gateway.config.load import REQUIRED_SECTIONS, GatewaySettings, SensorSettings
from softsense.settings.network import Name
from softsense.settings.toml import named_records, nested_record
from softsense.sinks import SINKS, Payload
from softsense.sources import PROTOCOLS
from softsense.times import DURATION_PATTERN, Duration, format_duration


def config_schema() -> dict[str, Any]:
    modules = {name: import_module(module) for name, module in PROTOCOLS.items()}
    sources = [_table(module.Settings, protocol={"const": name}) for name, module in modules.items()]
    tags = [_table(tag) for tag in dict.fromkeys(module.Tag for module in modules.values())]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "softsense gateway.toml",
        "type": "object",
        "properties": {
            "gateway": _table(GatewaySettings),
            "sources": _named({"anyOf": sources}),
            "tags": _named({"anyOf": tags}),
            "sensors": _named(_table(SensorSettings)) | {"propertyNames": msgspec.json.schema(Name)},
            **{section: _table(import_module(module).Settings) for section, module in SINKS.items()},
        },
        "required": list(REQUIRED_SECTIONS),
        "additionalProperties": False,
    }


def _named(entry: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "minProperties": 1, "additionalProperties": entry}


def _table(record: type[msgspec.Struct], **fixed: dict[str, Any]) -> dict[str, Any]:
    fields = msgspec.structs.fields(record)
    return {
        "type": "object",
        "properties": {field.name: _field(field) for field in fields} | fixed,
        "required": [field.name for field in fields if field.required],
        "additionalProperties": False,
    }


def _field(field: msgspec.structs.FieldInfo) -> dict[str, Any]:
    if named := named_records(field.type):
        return _named(_table(named))
    if nested := nested_record(field.type):
        return _table(nested)
    schema = msgspec.json.schema(field.type, schema_hook=_text_schema)
    if isinstance(field.default, Duration):
        return schema | ({"default": format_duration(field.default)} if field.default else {})
    return schema | ({} if field.required or field.default in (None, "", ()) else {"default": field.default})


def _text_schema(kind: type) -> dict[str, Any]:
    return {"type": "string"} | ({"pattern": DURATION_PATTERN} if issubclass(kind, Duration) else {})


def schemas() -> dict[str, dict[str, Any]]:
    return {"gateway.schema.json": config_schema(), "estimate.schema.json": msgspec.json.schema(Payload)}


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], name).write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
