"""Confluent's framing: which schema wrote a message, named in a header or else in a prefix."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any
from uuid import UUID

from consumers.registry.columns import places, taken

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"

SchemaId = int | UUID

_PREFIX, _GUID = 5, 17  # bytes, with the magic one
_MOST_INDEXES = 32


@dataclass(eq=False)
class Group:
    """Messages of one schema. A Protobuf payload starts with its message indexes, wherever they came from."""

    indexes: list[int] = field(default_factory=list)
    payloads: list[bytes] = field(default_factory=list)

    def only(self, kept: Sequence[int]) -> "Group":
        return Group(taken(self.indexes, kept), taken(self.payloads, kept))


def grouped(bodies: Sequence[bytes | None], headers: Sequence[bytes | None] | None) -> dict[SchemaId | None, Group]:
    """By schema, in order. Unframed bodies come under None, as they are."""
    messages: list[Any] = list(bodies)
    if headers is not None and any(headers):
        frames = {header: header if header and _schema_id(header) is not None else b"" for header in set(headers)}
        messages = [  # an empty body is a Protobuf message whose fields are all zero
            None if body is None else frames[header] + body for header, body in zip(headers, bodies, strict=True)
        ]
        heads = [
            message and message[: _GUID if frames[header][:1] == b"\1" else _PREFIX]
            for header, message in zip(headers, messages, strict=True)
        ]
    elif open_otherwise(messages, b"\0\1"):
        return {None: Group(list(range(len(messages))), messages)}
    else:
        heads = [message and message[:_PREFIX] for message in messages]
    groups: dict[SchemaId | None, Group] = defaultdict(Group)
    for head, indexes in places(heads).items():
        schema_id = _schema_id(head or b"")
        group, payloads, start = groups[schema_id], taken(messages, indexes), len(head or b"")
        group.indexes += indexes
        group.payloads += payloads if schema_id is None else [payload[start:] for payload in payloads]
    if unframed := groups.get(None):
        unframed.indexes.sort()
        unframed.payloads = taken(messages, unframed.indexes)
    return dict(groups)


def open_otherwise(bodies: list[Any], openings: bytes) -> bool:
    """Whether there are bodies, and each has a first byte that is none of these."""
    try:
        firsts = bytes(map(itemgetter(0), bodies))
    except (TypeError, IndexError):
        return False
    return bool(firsts) and not any(opening in firsts for opening in openings)


def by_message_type(payloads: list[bytes]) -> dict[tuple[int, ...] | None, Group]:
    """Protobuf payloads by their message indexes, which are cut off. Unreadable ones are under None."""
    groups = {}
    indexes, start = _message_indexes(payloads[0])
    head = payloads[0][:start]
    if indexes and len(alike := [each[start:] for each in payloads if each[:start] == head]) == len(payloads):
        return {indexes: Group(list(range(len(payloads))), alike)}
    found = [((0,), 1) if payload[:1] == b"\0" else _message_indexes(payload) for payload in payloads]
    for indexes, at in places([indexes for indexes, _ in found]).items():
        groups[indexes] = Group(list(at), [payloads[n][found[n][1] :] for n in at])
    return groups


def _schema_id(frame: bytes) -> SchemaId | None:
    if frame[:1] == b"\0" and len(frame) >= _PREFIX:
        return int.from_bytes(frame[1:_PREFIX], signed=True)
    return UUID(bytes=frame[1:_GUID]) if frame[:1] == b"\1" and len(frame) >= _GUID else None


def _message_indexes(payload: bytes) -> tuple[tuple[int, ...] | None, int]:
    """Zigzag varints: a count, then that many indexes. A count of 0 stands for the first type. Also their length."""
    numbers: list[int] = []
    number = shift = 0
    for length, byte in enumerate(payload[: 3 * _MOST_INDEXES], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), length
    return None, 0
