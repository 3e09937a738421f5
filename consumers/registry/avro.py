"""Avro payloads. fastavro reads the bare values, and only those that are asked for get their logical types."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
from fastavro import _read_common

from consumers.registry import columns
from consumers.registry.columns import Column, Faults, Path
from core.durations import DAY_MS

_Type = dict[str, Any]

_DEEPEST = 64
_MOST_EMPTY_ITEMS = 256  # in arrays of null, where fastavro would let five bytes ask for ten million
_PER_MS = {"millis": 1, "micros": 1000, "nanos": 1_000_000}
_LOGICAL = "logical"  # a key that fastavro does not act on, in place of logicalType
_READ_AS = {int: ("int", "long"), float: ("float", "double"), bytes: ("bytes", "fixed"), list: ("array",)}


class AvroReader:
    def __init__(self, schema: str, references: Sequence[str]) -> None:
        """Each reference comes after those that it uses."""
        _read_common.MAX_ZERO_BYTE_ITEMS = _MOST_EMPTY_ITEMS  # its only other setting is read once, at import
        self._named: dict[str, Any] = {}
        for text in (*references, schema):
            parsed = fastavro.parse_schema(_bare(json.loads(text)), self._named)
        # In a record, any schema carries its named types with it, and is not parsed again for each message.
        whole = {"type": "record", "name": "cbpe.Payload", "fields": [{"name": "value", "type": parsed}]}
        is_record = isinstance(parsed, dict) and parsed["type"] == "record"
        self._schema: Any = parsed if is_record else whole | {"__fastavro_parsed": True, "__named_schemas": self._named}
        self._root: Path = () if is_record else ("value",)

    def read(self, payloads: list[bytes], paths: Sequence[Path]) -> tuple[list[Column], Faults]:
        records, faults = columns.attempted(map(self._record, payloads), "Avro of its schema")
        return [self._column(records, self._root + path) for path in paths], faults

    def _record(self, payload: bytes) -> Any:
        stream = BytesIO(payload)
        record = fastavro.schemaless_reader(stream, self._schema)
        if stream.read(1):
            raise ValueError("bytes are left over")
        return record

    def _column(self, values: Column, path: Path) -> Column:
        types = [self._schema]
        for step in path:
            values, types = columns.stepped(values, step), self._inside(types, step)
        return self._plain(values, types, 0)

    def _inside(self, types: list[_Type], step: str | int) -> list[_Type]:
        """Every type that a value one step further in may have."""
        if isinstance(step, int):
            found = [each["items"] for each in types if "items" in each]
        else:
            found = [each["values"] for each in types if "values" in each]
            found += [field["type"] for each in types for field in each.get("fields", ()) if field["name"] == step]
        names = [branch for each in found for branch in (each if isinstance(each, list) else [each])]
        branches = [self._named.get(name, {"type": name}) if isinstance(name, str) else name for name in names]
        return list({id(branch): branch for branch in branches}.values())

    def _plain(self, values: Column, types: list[_Type], depth: int) -> Column:
        def convert(kind: type, alike: Column) -> Column:
            if kind in (list, dict) and depth == _DEEPEST:
                return [None] * len(alike)
            if kind is list:
                return columns.within(alike, lambda items: self._plain(items, self._inside(types, 0), depth + 1))
            if kind is dict:
                return self._plain_dicts(alike, types, depth + 1)
            return _scalars(alike, kind, [each for each in types if each["type"] in _READ_AS.get(kind, ())])

        return columns.by_kind(values, list(map(type, values)), convert)

    def _plain_dicts(self, dicts: Column, types: list[_Type], depth: int) -> Column:
        fields = {field["name"] for each in types for field in each.get("fields", ())}
        names = [name if name in fields else "" for each in dicts for name in each]  # a map's values are all alike

        def convert(items: Column) -> Column:
            return columns.by_kind(items, names, lambda name, its: self._plain(its, self._inside(types, name), depth))

        converted = columns.within([each.values() for each in dicts], convert)
        return list(map(dict, map(zip, dicts, converted)))


def _scalars(values: Column, kind: type, types: list[_Type]) -> Column:
    """A union of two types that read alike, such as float and double, does not say which it held."""
    only = types[0] if types and all(each == types[0] for each in types) else {}
    if only.get("type") == "float":
        return columns.shortest(values)
    convert = _converter(only, kind)
    return values if convert is None else list(map(convert, values))


def _converter(avro_type: _Type, kind: type) -> Callable[[Any], Any] | None:
    logical = str(avro_type.get(_LOGICAL))
    meaning, _, unit = logical.rpartition("-")
    if kind is bytes:
        if logical == "decimal":
            return lambda data: columns.decimal_of(data, avro_type.get("scale", 0))
        is_uuid = logical == "uuid" and avro_type.get("size") == 16
        return (lambda data: str(UUID(bytes=data))) if is_uuid else columns.text_of
    if logical == "date":
        return DAY_MS.__mul__
    if meaning == "timestamp" and _PER_MS.get(unit, 1) > 1:
        return _PER_MS[unit].__rfloordiv__
    if meaning == "local-timestamp" and unit in _PER_MS:
        return lambda ticks: _local_time(ticks // _PER_MS[unit])
    return None


def _local_time(time_ms: int) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(milliseconds=time_ms)).isoformat()
    except OverflowError:
        return "a time that is out of range"


def _bare(schema: Any) -> Any:
    """With no logical types, and none of the defaults that only writers need and that registries check loosely."""
    if isinstance(schema, list):
        return [_bare(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    renamed = {_LOGICAL if key == "logicalType" else key: value for key, value in schema.items() if key != "default"}
    return renamed | {key: _bare(schema[key]) for key in ("type", "fields", "items", "values") if key in schema}
