"""The steps of a path that are written as calls. Each takes one message's value, or the members that it names.

None means that the value is not of the kind that the step reads. A ValueError says why it is unfit.
"""

import csv
import struct
from binascii import a2b_base64
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from consumers.decoding.json_payload import parsed
from consumers.lists import kinds_of
from consumers.records import Fault

_RAW_FORMATS = {"FP16": "e", "FP32": "f", "FP64": "d"}
_DECIMAL = "org.apache.kafka.connect.data.Decimal"


class Conversion(NamedTuple):
    convert: Callable[..., Any]  # takes the call's arguments first
    members: tuple[str, ...] = ()
    might_give: Callable[[list[Any]], bool] = bool  # a quick look at a whole column; False if all would give None

    @property
    def reads_text(self) -> bool:
        return self.might_give in (_has_text, _has_json)


def _text(value: Any) -> str | None:
    return value if type(value) is str else value.decode() if type(value) is bytes else None


def _has_text(cells: list[Any]) -> bool:
    return not kinds_of(cells).isdisjoint((str, bytes, Fault))


def _is_bracketed(text: str) -> bool:
    return "{" in text or "[" in text


def _has_json(cells: list[Any]) -> bool:
    try:
        return _is_bracketed("".join(filter(None, cells)))
    except TypeError:
        return _has_text(cells)


def _json(_: tuple[str, ...], value: Any) -> Any:
    text = value if type(value) is str else _text(value)
    return parsed(text) if text and _is_bracketed(text) else None


def _base64(_: tuple[str, ...], value: Any) -> bytes | None:
    return a2b_base64(value, strict_mode=True) if type(value) in (str, bytes) else None


def _csv(_: tuple[str, ...], value: Any) -> list[list[str]] | None:
    try:
        return None if (text := _text(value)) is None else list(filter(None, csv.reader(text.splitlines())))
    except csv.Error as error:
        raise ValueError(error) from None


def _column(_: tuple[str, ...], value: Any) -> list[str] | None:
    if (text := value if type(value) is str else _text(value)) is None:
        return None
    if "," in text:
        raise ValueError(
            "a line has several values, so say what they are: csv()[*] for classes, csv()[*][1] for the second "
            "of each line, csv()[0][*] for rows, or a path such as json().scores[*]"
        )
    return text.strip().splitlines()


def _hex(_: tuple[str, ...], value: Any) -> str | None:
    return None if (text := _text(value)) is None else str(int(text, 16))


def _decimal(arguments: tuple[str, ...], value: Any) -> Any:
    """Kafka Connect's: the base64 of a big-endian integer, which has this many decimal places."""
    if type(value) is not str:
        return value
    whole, places = int.from_bytes(a2b_base64(value, strict_mode=True), signed=True), int(arguments[0])
    if whole.bit_length() > 1000 or not 0 <= places < 300:
        raise ValueError("a decimal is out of range")
    return whole / 10**places if places else whole


def _connect(_: tuple[str, ...], schema: Any, payload: Any) -> Any:
    """The payload of Kafka Connect's envelope, with its decimals as numbers."""
    for field in schema["fields"] if schema and type(payload) is dict else ():
        if "parameters" in field and field.get("name") == _DECIMAL:
            payload = payload | {field["field"]: _decimal((field["parameters"]["scale"],), payload.get(field["field"]))}
        elif "fields" in field:
            payload = payload | {field["field"]: _connect((), field, payload.get(field["field"]))}
    return payload


def _frame(_: tuple[str, ...], names: Any, rows: Any, tensor: Any) -> Any:
    """The rows of Seldon's `data`, as maps where it names the columns."""
    rows = rows if tensor is None else _shaped(tensor["values"], tensor["shape"])
    if rows is None or not names or len(names) == 1 or names[0] == "t:0":
        return rows
    if rows and type(rows[0]) is not list:
        rows = [rows]
    if len(names) * len(rows) != sum(map(len, rows)):
        raise ValueError(f"the rows do not have {len(names)} values, one for each name")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _output(names: tuple[str, ...], outputs: Any, raw: Any) -> Any:
    """The rows of the Open Inference Protocol tensor that has the first of these names."""
    for name in names if type(outputs) is list else ():
        for tensor in outputs:
            if tensor["name"] == name:
                data = tensor["data"] if "data" in tensor else _dumped(tensor, raw and raw[outputs.index(tensor)])
                shape = tensor["shape"]
                return (
                    [data]
                    if shape == [1, len(data)] and type(data) is list and type(data[0]) is float
                    else _shaped(data, shape)
                )
    return None


def _dumped(tensor: dict[str, Any], raw: str | None) -> list[Any]:
    """The values of a protobuf tensor that was written as JSON."""
    if raw is None:
        (values,) = tensor["contents"].values()
        return values
    try:
        return [value for (value,) in struct.iter_unpack(f"<{_RAW_FORMATS[tensor['datatype']]}", a2b_base64(raw))]
    except struct.error as error:
        raise ValueError(error) from None


def _shaped(data: list[Any], shape: list[Any]) -> list[Any]:
    if type(data) is not list or len(shape) > 8:
        raise ValueError("a tensor needs a list of values, and at most 8 dimensions")
    if not data or type(data[0]) is list:
        return data
    rows, *others = map(int, shape or [1])
    width = prod(others)
    if width < 1 or rows * width != len(data):
        raise ValueError(f"a tensor's shape does not fit its {len(data)} values")
    return data if width == 1 else [data[start : start + width] for start in range(0, len(data), width)]


CONVERSIONS = {
    "base64": Conversion(_base64, might_give=_has_text),
    "column": Conversion(_column, might_give=_has_text),
    "connect": Conversion(_connect, ("schema", "payload")),
    "csv": Conversion(_csv, might_give=_has_text),
    "decimal": Conversion(_decimal),
    "frame": Conversion(_frame, ("names", "ndarray", "tensor")),
    "hex": Conversion(_hex, might_give=_has_text),
    "json": Conversion(_json, might_give=_has_json),
    "output": Conversion(_output, ("outputs", "rawOutputContents")),
}
