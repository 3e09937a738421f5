"""From a batch of bodies, in any mix of framings and schemas, to plain values. JSON is handed back unread."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from consumers.records import Reason
from consumers.registry import columns
from consumers.registry.client import Registry
from consumers.registry.columns import Column, Reader
from consumers.registry.framing import Group, SchemaId, by_message_type, grouped, open_otherwise
from consumers.registry.schemas import NoReader, extra_named
from core.errors import InputError

_OPENINGS = (b"{", b"[")
_DUMPED = re.compile(rb'"(?:rawOutputContents|raw_output_contents|contents)"\s*:')
_NO_REGISTRY = "is not that of a JSON body; for Avro or Protobuf, set `url` under [registry]"


@dataclass(eq=False)
class Plucked:
    columns: list[Column]  # [path][message]; None where there is no value, or the message is faulty or JSON
    faults: dict[int, tuple[Reason, str]] = field(default_factory=dict)  # by message
    json: dict[int, bytes | None] = field(default_factory=dict)  # by message, with no framing; also the empty ones

    def reject(self, group: Group, reason: Reason, fault: str) -> None:
        self.faults.update(dict.fromkeys(group.indexes, (reason, fault)))

    def hand_back(self, group: Group) -> None:
        self.json.update(zip(group.indexes, group.payloads, strict=True))


class Payloads:
    def __init__(self, paths: Sequence[Sequence[str | int]], registry: Registry, inference: bool = False) -> None:
        """With `inference`, every body is an Open Inference Protocol response, and no schema is looked up."""
        self._paths, self._registry = [tuple(path) for path in paths], registry
        self._inference: tuple[Reader, Reader] | None = None
        if inference:
            with extra_named("protobuf", "the Open Inference Protocol", InputError):
                from consumers.registry.inference import DumpedInferenceReader, InferenceReader
            self._inference = InferenceReader(), DumpedInferenceReader()

    def pluck(self, bodies: Sequence[bytes | None], schema_headers: Sequence[bytes | None] | None = None) -> Plucked:
        """Raises RegistryUnavailable if a schema cannot be had yet. The same batch can then be offered again."""
        plucked = Plucked([[None] * len(bodies) for _ in self._paths])
        binary: dict[SchemaId, Group] = {}
        for schema_id, group in grouped(bodies, schema_headers).items():
            if self._inference:
                self._read_responses(group, schema_id is not None, plucked, *self._inference)
            elif schema_id is None:
                plucked.hand_back(group)
            elif (rest := group if self._registry.knows(schema_id) else _less_json(group, plucked)).indexes:
                binary[schema_id] = rest
        self._read_framed(binary, plucked)
        return plucked

    def _read_framed(self, groups: dict[SchemaId, Group], plucked: Plucked) -> None:
        counts = {each: len(group.indexes) for each, group in groups.items() if int(each) > 0}
        readers = self._registry.readers(counts) if counts and self._registry.is_configured else {}
        for schema_id, group in groups.items():
            reader = readers.get(schema_id)
            if schema_id not in counts:
                plucked.reject(group, Reason.MALFORMED, f"it starts with a zero byte, but {schema_id} is no schema id")
            elif reader is None:
                plucked.reject(group, Reason.UNKNOWN_SCHEMA, f"schema {schema_id} {_NO_REGISTRY}")
            elif reader is NoReader.JSON:
                plucked.hand_back(group)
            elif isinstance(reader, NoReader):
                plucked.reject(group, Reason.UNKNOWN_SCHEMA, f"schema {schema_id} {reader.value}")
            else:
                self._read(reader, group, plucked)

    def _read_responses(self, group: Group, is_framed: bool, plucked: Plucked, binary: Reader, dumped: Reader) -> None:
        is_binary = open_otherwise(group.payloads, b"{")
        forms = ["binary"] * len(group.payloads) if is_binary else list(map(_form_of, group.payloads))
        for form, at in columns.places(forms).items():
            alike = group.only(at)
            if form == "json":
                plucked.hand_back(alike)
            elif form == "dumped" or not is_framed:
                self._read(dumped if form == "dumped" else binary, alike, plucked)
            else:
                for typed in by_message_type(alike.payloads).values():
                    self._read(binary, Group(columns.taken(alike.indexes, typed.indexes), typed.payloads), plucked)

    def _read(self, reader: Reader, group: Group, plucked: Plucked) -> None:
        found, faults = reader.read(group.payloads, self._paths)
        bad = {group.indexes[index]: (Reason.MALFORMED, fault) for index, fault in faults.items()}
        plucked.faults.update(bad)
        for column, values in zip(plucked.columns, found, strict=True):
            columns.put(column, group.indexes, values)
            for index in bad:
                column[index] = None


def _less_json(group: Group, plucked: Plucked) -> Group:
    """JSON needs no schema. Avro may open with a brace by chance, so one body of the group must be JSON throughout."""
    opens = [payload[:1] in _OPENINGS for payload in group.payloads]
    if not any(is_open and _is_json(payload) for is_open, payload in zip(opens, group.payloads, strict=True)):
        return group
    at = columns.places(opens)
    plucked.hand_back(group.only(at[True]))
    return group.only(at.get(False, ()))


def _is_json(payload: bytes) -> bool:
    try:
        json.loads(payload)
    except (ValueError, RecursionError):
        return False
    return True


def _form_of(response: bytes | None) -> str:
    """Protobuf opens with a newline, which is the tag of the model's name, so JSON must open with its brace."""
    if response and response[0] != ord("{"):
        return "binary"
    return "dumped" if response and _DUMPED.search(response) else "json"
