"""The part of the Sparkplug B protobuf schema that the gateway needs, with the specification's field numbers.

The message class is built when this module loads, so no generated code has to be kept.
"""

from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# These are the specification's codes for the data type of a metric or a property.
INT32 = 3
INT64 = 4
DOUBLE = 10
BOOLEAN = 11
STRING = 12

# The field that carries a value depends on its data type.
VALUE_FIELDS = {
    INT32: "int_value",
    INT64: "long_value",
    DOUBLE: "double_value",
    BOOLEAN: "boolean_value",
    STRING: "string_value",
}


class _Field(NamedTuple):
    number: int
    type: str  # one of protobuf's scalar types, or one of `_MESSAGES`
    repeated: bool = False


_MESSAGES = {
    "PropertyValue": {
        "type": _Field(1, "uint32"),
        "int_value": _Field(3, "uint32"),
        "string_value": _Field(8, "string"),
    },
    "PropertySet": {
        "keys": _Field(1, "string", repeated=True),
        "values": _Field(2, "PropertyValue", repeated=True),
    },
    "Metric": {
        "name": _Field(1, "string"),
        "timestamp": _Field(3, "uint64"),
        "datatype": _Field(4, "uint32"),
        "is_historical": _Field(5, "bool"),
        "is_null": _Field(7, "bool"),
        "properties": _Field(9, "PropertySet"),
        "long_value": _Field(11, "uint64"),
        "double_value": _Field(13, "double"),
        "boolean_value": _Field(14, "bool"),
        "string_value": _Field(15, "string"),
    },
    "Payload": {
        "timestamp": _Field(1, "uint64"),
        "metrics": _Field(2, "Metric", repeated=True),
        "seq": _Field(3, "uint64"),
        "uuid": _Field(4, "string"),
    },
}


def _build_payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for field_name, field in fields.items():
            _add_field(message, field_name, field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def _add_field(message: Any, name: str, field: _Field) -> None:
    codes = descriptor_pb2.FieldDescriptorProto
    label = codes.LABEL_REPEATED if field.repeated else codes.LABEL_OPTIONAL
    descriptor = message.field.add(name=name, number=field.number, label=label)
    if field.type in _MESSAGES:
        descriptor.type = codes.TYPE_MESSAGE
        descriptor.type_name = f".{field.type}"
    else:
        descriptor.type = getattr(codes, f"TYPE_{field.type.upper()}")


SparkplugPayload = _build_payload_class()
