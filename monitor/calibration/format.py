"""The calibrator store's files: JSON with a format number and a checksum."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import msgspec

from core.calibrator import Calibrator
from core.errors import InputError
from core.learning import Reference

FORMAT = 1


class UnusableFileError(InputError):
    """The file was read, but is damaged, too new or for another model. Reading it again will not help."""


@dataclass(frozen=True, eq=False)
class StoredCalibrator:
    model: str
    version: str  # of the model
    number: int  # counts up from 1 for each model version; 0 is an offer that the store does not hold yet
    created_ms: int
    reason: str
    digest: str | None  # of the reference that it was fitted on
    calibrator: Calibrator
    reference: Reference | None = None  # a summary, from which drift is learned and refits start
    seen_until_ms: int | None = None  # the end of the last period whose labels it was fitted on


class _Record(msgspec.Struct):
    model: str
    version: str
    number: int
    created_ms: int
    reason: str
    digest: str | None
    calibrator: dict[str, Any]
    reference: dict[str, Any] | None
    seen_until_ms: int | None


class _Pin(msgspec.Struct):
    number: int


def encode(stored: StoredCalibrator) -> bytes:
    reference = stored.reference and stored.reference.to_json()
    return _seal({**vars(stored), "calibrator": stored.calibrator.to_json(), "reference": reference})


def decode(content: bytes, source: str) -> StoredCalibrator:
    fields = _unseal(content, source)
    try:
        record = msgspec.structs.asdict(msgspec.convert(fields, _Record))
        calibrator = Calibrator.from_json(record.pop("calibrator"))
        reference = (summary := record.pop("reference")) and Reference.from_json(summary)
        return StoredCalibrator(**record, calibrator=calibrator, reference=reference)
    except (msgspec.ValidationError, ValueError, TypeError) as error:
        raise UnusableFileError(f"{source} is damaged: {error}") from None


def encode_pin(number: int) -> bytes:
    return _seal({"number": number})


def decode_pin(content: bytes, source: str) -> int:
    try:
        return msgspec.convert(_unseal(content, source), _Pin).number
    except msgspec.ValidationError as error:
        raise UnusableFileError(f"{source} is damaged: {error}") from None


def _seal(fields: dict[str, Any]) -> bytes:
    return json.dumps({"format": FORMAT, "checksum": _checksum(fields), **fields}, allow_nan=False).encode()


def _unseal(content: bytes, source: str) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError):
        raise UnusableFileError(f"{source} is damaged: it is not JSON") from None
    if not isinstance(fields, dict) or not isinstance(written := fields.pop("format", None), int):
        raise UnusableFileError(f"{source} is damaged: it has no format number")
    if written > FORMAT:
        raise UnusableFileError(f"{source} has format {written} and this release reads {FORMAT}: upgrade cbpe-monitor")
    if fields.pop("checksum", None) != _checksum(fields):
        raise UnusableFileError(f"{source} is damaged: its checksum does not match")
    return fields


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
