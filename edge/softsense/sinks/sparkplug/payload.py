"""The part of the Sparkplug B protobuf schema that we need, with the specification's field numbers."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

INT32, INT64, DOUBLE, BOOLEAN, STRING = 3, 4, 10, 11, 12
VALUE_FIELDS = {
    INT32: "int_value",
    INT64: "long_value",
    DOUBLE: "double_value",
    BOOLEAN: "boolean_value",
    STRING: "string_value",
}

# Each field's number and type; a type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32"), "string_value": (8, "string")},
    "PropertySet": {"keys": (1, ["string"]), "values": (2, ["PropertyValue"])},
    "Metric": {
        "name": (1, "string"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "long_value": (11, "uint64"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
    },
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, ["Metric"]), "seq": (3, "uint64")},
}


def _payload_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for own, (number, written) in fields.items():
            kind, label = (
                (written[0], field.LABEL_REPEATED) if isinstance(written, list) else (written, field.LABEL_OPTIONAL)
            )
            typed = (
                {"type": field.TYPE_MESSAGE, "type_name": f".{kind}"}
                if kind in _MESSAGES
                else {"type": getattr(field, f"TYPE_{kind.upper()}")}
            )
            message.field.add(name=own, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


SparkplugPayload = _payload_class()
