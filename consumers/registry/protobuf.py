"""Protobuf payloads. Fields are read from the messages themselves, so a proto3 zero is a zero and not a gap."""

import base64
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from operator import attrgetter, methodcaller
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor

from consumers.registry import columns
from consumers.registry.columns import Column, Faults, Path
from consumers.registry.framing import by_message_type

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
_STANDS_FOR = {f"google.protobuf.{name}Value": "value" for name in _WRAPPED} | {
    "google.protobuf.Struct": "fields",
    "google.protobuf.ListValue": "values",
}
_CHOICES = ("google.protobuf.Value", "inference.InferParameter")  # each stands for its one field that is set
_SCALARS: dict[str, Callable[[Column], Column]] = {
    "google.protobuf.Timestamp": lambda times: [each.seconds * 1000 + each.nanos // 1_000_000 for each in times],
    "confluent.type.Decimal": lambda numbers: [columns.decimal_of(each.value, each.scale) for each in numbers],
}


class ProtobufReader:
    """Of one schema, whose payloads start with message indexes."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        """Each is a file descriptor in base64. References are by the name that imports them."""
        self._pool, self._references = descriptor_pool.DescriptorPool(), references
        self._added: set[str] = set()
        self._file = _file_of(schema)
        self._add(self._file, "cbpe/payload.proto")
        self._types: dict[str, MessageType] = {}

    def read(self, payloads: list[bytes], paths: Sequence[Path]) -> tuple[list[Column], Faults]:
        found: list[Column] = [[None] * len(payloads) for _ in paths]
        faults: Faults = {}
        for indexes, group in by_message_type(payloads).items():
            if (message_type := self._type_at(indexes)) is None:
                faults |= dict.fromkeys(group.indexes, "its message indexes name no type in its Protobuf schema")
                continue
            messages, bad = message_type.parse(group.payloads)
            faults |= {group.indexes[index]: fault for index, fault in bad.items()}
            for column, path in zip(found, paths, strict=True):
                columns.put(column, group.indexes, plucked(messages, path))
        return found, faults

    def _add(self, file: Any, name: str) -> None:
        file.name = name
        self._added.add(name)
        for needed in file.dependency:
            if needed not in self._added:
                self._add(
                    _file_of(self._references[needed]) if needed in self._references else _built_in(needed), needed
                )
        self._pool.Add(file)

    def _type_at(self, indexes: tuple[int, ...] | None) -> "MessageType | None":
        if indexes is None:
            return None
        name, choices = self._file.package, self._file.message_type
        for index in indexes:
            if index >= len(choices):
                return None
            name, choices = f"{name}.{choices[index].name}".lstrip("."), choices[index].nested_type
        if name not in self._types:
            self._types[name] = MessageType(self._pool, name)
        return self._types[name]


class MessageType:
    def __init__(self, pool: Any, name: str) -> None:
        """A batch is parsed into one parent message, as most of a lone message's cost is its own arena."""
        descriptor = pool.FindMessageTypeByName(name)
        file = descriptor_pb2.FileDescriptorProto(
            name=f"cbpe/{name}.batch", package=f"cbpe_batch.{name}", dependency=[descriptor.file.name]
        )
        file.message_type.add(name="Batch").field.add(
            name="messages", number=1, label="LABEL_REPEATED", type="TYPE_MESSAGE", type_name=f".{name}"
        )
        pool.Add(file)
        self._batch = message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{file.package}.Batch"))
        self.message = message_factory.GetMessageClass(descriptor)

    def parse(self, payloads: list[bytes]) -> tuple[Column, Faults]:
        add = self._batch().messages.add
        messages = [add() for _ in payloads]
        merging = map(self.message.MergeFromString, messages, payloads)
        _, faults = columns.attempted(merging, "Protobuf of its schema")
        for index in faults:
            messages[index].Clear()
        return messages, faults


def plucked(messages: Column, path: Path) -> Column:
    """The plain value at this path in each message. All are of one type."""
    if not messages:
        return []
    descriptor = messages[0].DESCRIPTOR
    if (name := descriptor.full_name) in _SCALARS:
        return [None] * len(messages) if path else _SCALARS[name](messages)
    if name in _CHOICES:
        chosen = list(map(methodcaller("WhichOneof", descriptor.oneofs[0].name), messages))
        return columns.by_kind(messages, chosen, lambda key, alike: _field(alike, descriptor.fields_by_name[key], path))
    if name in _STANDS_FOR:
        path = (_STANDS_FOR[name], *path)
    if not path:
        names = [field.name for field in descriptor.fields]
        rows = zip(*(_field(messages, field, ()) for field in descriptor.fields), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows] if names else [{} for _ in messages]
    field = next((each for each in descriptor.fields if path[0] in (each.name, each.json_name)), None)
    return [None] * len(messages) if field is None else _field(messages, field, path[1:])


def _field(messages: Column, field: Any, path: Path) -> Column:
    values = list(map(attrgetter(field.name), messages))
    if field.is_repeated:
        is_map = field.message_type is not None and field.message_type.GetOptions().map_entry
        return (
            _maps(values, field.message_type.fields_by_name["value"], path) if is_map else _lists(values, field, path)
        )
    if field.has_presence:
        is_set = list(map(methodcaller("HasField", field.name), messages))
        return columns.by_kind(values, is_set, lambda _, present: _plain(present, field, path))
    return _plain(values, field, path)


def _lists(repeated: Column, field: Any, path: Path) -> Column:
    lists = [each[:] for each in repeated]  # far faster than iterating over one
    if path:
        return _inner(columns.stepped(lists, path[0]), field, path[1:])
    return columns.within(lists, lambda items: _plain(items, field, ()))


def _maps(maps: Column, field: Any, path: Path) -> Column:
    dicts = [{str(key): each[key] for key in each} for each in maps]
    if path:
        return _inner(columns.stepped(dicts, path[0]), field, path[1:])
    converted = columns.within([each.values() for each in dicts], lambda items: _plain(items, field, ()))
    return list(map(dict, map(zip, dicts, converted)))


def _inner(values: Column, field: Any, path: Path) -> Column:
    return columns.by_kind(values, [each is not None for each in values], lambda _, found: _plain(found, field, path))


def _plain(values: Column, field: Any, path: Path) -> Column:
    if field.message_type is not None:
        return plucked(values, path)
    if path or (field.enum_type is not None and field.enum_type.full_name == "google.protobuf.NullValue"):
        return [None] * len(values)
    if field.enum_type is not None:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return list(map(names.get, values, values))
    if field.type == FieldDescriptor.TYPE_BYTES:
        return list(map(columns.text_of, values))
    return columns.shortest(values) if field.type == FieldDescriptor.TYPE_FLOAT else values


def _file_of(schema: str) -> Any:
    try:
        return descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    except ValueError:
        raise ValueError("the registry must support `format=serialized` for Protobuf") from None


def _built_in(name: str) -> Any:
    """Registries leave out the imports that come with Protobuf and with Confluent's clients."""
    if not name.startswith(("google/", "confluent/")):
        raise ValueError(f"it imports {name}, which is not among its references")
    package = "confluent_kafka.schema_registry." if name.startswith("confluent/") else ""
    module = import_module(package + name.removesuffix(".proto").replace("/", ".") + "_pb2")
    return descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
