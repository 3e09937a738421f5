"""What workers write: a stretch of one source partition, with each reader's share of it.

A record is a format mark, a checksum and MessagePack. Shares are carried field by field, whatever columns they have.
"""

from dataclasses import fields
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct, field, msgpack
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from consumers.decoding.topic import Reader
from consumers.kafka.cluster import Partition
from consumers.kafka.seeker import Position
from consumers.share import Share
from core.labels.join import Labels
from core.rows import Rows

LANE = 0  # the only partition of the batch topic that is used, so that a source partition's batches stay in order

_MAGIC, _FORMAT = b"cbpe", 1
_HEAD = _MAGIC + bytes([_FORMAT])
_BODY = len(_HEAD) + 8


class UnreadableBatch(Exception):
    pass


class Batch(Struct, frozen=True):
    """It accounts for every offset from `start` up to `end`. One with no records is a heartbeat."""

    topic: str
    topic_id: str
    number: int
    start: int
    end: Position
    lag: int = 0  # of the worker, from `end`
    is_at_end: bool = False  # no record followed, when the worker last fetched
    records: int = 0
    first: Position | None = None  # the first record's own offset and time
    shares: dict[str, Raw] = field(default_factory=dict)  # by fingerprint
    is_oversized: bool = False  # its shares did not fit a record, and were left out
    is_after_cut: bool = False  # the log had lost its end, and the worker went back
    fault: str = ""  # why the worker cannot go on

    @property
    def partition(self) -> Partition:
        return self.topic, self.number

    def to_bytes(self) -> bytes:
        body = msgpack.encode(self)
        return b"".join([_HEAD, xxh3_64_digest(body), body])

    @classmethod
    def from_bytes(cls, data: bytes) -> "Batch":
        if not data.startswith(_MAGIC) or len(data) < _BODY:
            raise UnreadableBatch("a record that no worker wrote")
        if not data.startswith(_HEAD):
            raise UnreadableBatch(f"a batch in format {data[len(_MAGIC)]}, where this release reads {_FORMAT}")
        if xxh3_64_digest(body := memoryview(data)[_BODY:]) != data[len(_HEAD) : _BODY]:
            raise UnreadableBatch("a damaged batch")
        return _BATCHES.decode(body)


def fingerprint(reader: Reader) -> str:
    """Readers with the same one make the same share of any record."""
    layout = [each.name for kind in (Share, Labels if reader.of_labels else Rows) for each in fields(kind)]
    settings = [layout, reader.schema, reader.schema.fields.preset_settings]
    return xxh3_64_hexdigest(msgspec.json.encode(settings, order="sorted"))


def packed(share: Share[Any]) -> Raw:
    return Raw(msgpack.encode(share, enc_hook=_packed_column))


def unpacked(data: Raw, reader: Reader) -> Share[Any]:
    return _SHARES[reader.of_labels].decode(data)


class _Column(Struct, array_like=True):
    dtype: str
    shape: tuple[int, ...]
    least: int  # whole numbers travel as distances from this, in the fewest bytes that hold them all
    stored_as: str  # empty where they are all the same
    data: memoryview


def _packed_column(array: np.ndarray) -> msgpack.Ext:
    least, stored = 0, array
    if array.dtype.kind in "iu" and array.size:
        lowest, span = int(array.min()), int(array.max()) - int(array.min())
        if not span:
            return _ext(_Column(array.dtype.str, array.shape, lowest, "", memoryview(b"")))
        if (narrow := np.min_scalar_type(span)).itemsize < array.itemsize:
            least, stored = lowest, (array - lowest).astype(narrow)
    return _ext(_Column(array.dtype.str, array.shape, least, stored.dtype.str, memoryview(stored.tobytes())))


def _ext(column: _Column) -> msgpack.Ext:
    return msgpack.Ext(0, msgpack.encode(column))


def _unpacked_column(_: int, data: memoryview) -> np.ndarray:
    column = _COLUMNS.decode(data)
    if not column.stored_as:
        return np.full(column.shape, column.least, column.dtype)
    array = np.frombuffer(column.data, column.stored_as).astype(column.dtype).reshape(column.shape)
    if column.least:
        array += column.least
    return array


_BATCHES, _COLUMNS = msgpack.Decoder(Batch), msgpack.Decoder(_Column)
_SHARES: dict[bool, msgpack.Decoder[Any]] = {
    of_labels: msgpack.Decoder(kind, ext_hook=_unpacked_column, dec_hook=lambda _, array: array)
    for of_labels, kind in ((False, Share[Rows]), (True, Share[Labels]))
}
