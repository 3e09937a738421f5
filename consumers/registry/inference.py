"""The Open Inference Protocol's ModelInferResponse in Protobuf, read as if it were that protocol's JSON."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, json_format

from consumers.registry import columns
from consumers.registry.columns import Column, Faults, Path
from consumers.registry.lookalikes import Pattern, lookalikes, spans
from consumers.registry.protobuf import MessageType, plucked

_CONTENTS = {
    "bool": "bool", "int": "int32", "int64": "int64", "uint": "uint32", "uint64": "uint64",
    "fp32": "float", "fp64": "double", "bytes": "bytes",
}  # fmt: skip
_PARAMETERS = ("bool", "int64", "string", "double", "uint64")
_MESSAGES: dict[str, list[tuple[str, str] | None]] = {  # fields are numbered from 1, and * marks a repeated one
    "ModelInferResponse": [
        ("model_name", "string"),
        ("model_version", "string"),
        ("id", "string"),
        ("parameters", "*ModelInferResponse.ParametersEntry"),
        ("outputs", "*Tensor"),
        ("raw_output_contents", "*bytes"),
    ],
    "Tensor": [("name", "string"), ("datatype", "string"), ("shape", "*int64"), None, ("contents", "Contents")],
    "Contents": [(f"{name}_contents", f"*{kind}") for name, kind in _CONTENTS.items()],
    "InferParameter": [(f"{kind}_param", kind) for kind in _PARAMETERS],
}
_DATATYPES = {  # each one's raw form, and its field when typed
    "BOOL": ("?", "bool_contents"),
    **{f"INT{8 * n}": (f"<i{n}", "int64_contents" if n == 8 else "int_contents") for n in (1, 2, 4, 8)},
    **{f"UINT{8 * n}": (f"<u{n}", "uint64_contents" if n == 8 else "uint_contents") for n in (1, 2, 4, 8)},
    "FP16": ("<f2", "fp32_contents"),
    "BF16": ("<u2", "fp32_contents"),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
    "BYTES": ("S", "bytes_contents"),
}
_MEMBERS = "model_name", "model_version", "id", "parameters", "outputs"
_MOST_DIMENSIONS = 32


class _Sample(NamedTuple):
    outputs: Column  # its tensors
    floats: dict[int, slice]  # by tensor: where its values lie in the payload
    others: dict[Path, Any]  # its values at the other paths


class InferenceReader:
    def read(self, payloads: list[bytes], paths: Sequence[Path]) -> tuple[list[Column], Faults]:
        """A model's responses mostly differ in their floats and ids alone, and are then not parsed one by one."""
        found: list[Column] = [[None] * len(payloads) for _ in paths]
        is_left, is_id_read = np.ones(len(payloads), bool), any(path[:1] in ((), ("id",)) for path in paths)
        for places, matrix, sample in () if is_id_read else lookalikes(payloads, partial(_learnt, paths)):
            outputs, is_left[places] = _outputs_like(sample, matrix), False
            for column, path in zip(found, paths, strict=True):
                its = _column([], outputs, path) if path[0] == "outputs" else [sample.others[path]] * len(places)
                columns.put(column, places.tolist(), its)
        left = np.flatnonzero(is_left).tolist()
        parsed, faults = _parsed(columns.taken(payloads, left), paths)
        for column, its in zip(found, parsed, strict=True):
            columns.put(column, left, its)
        return found, {left[index]: fault for index, fault in faults.items()}


class DumpedInferenceReader:
    """Of responses that Protobuf's own JSON mapping wrote."""

    def read(self, payloads: list[bytes], paths: Sequence[Path]) -> tuple[list[Column], Faults]:
        binary, faults = columns.attempted(map(_undumped, payloads), "a ModelInferResponse in JSON")
        found, more_faults = _parsed([each or b"" for each in binary], paths)
        return found, more_faults | faults


def _parsed(payloads: list[bytes], paths: Sequence[Path]) -> tuple[list[Column], Faults]:
    responses, faults = _response_type().parse(payloads)
    outputs = _outputs(responses, faults) if any(path[:1] in ((), ("outputs",)) for path in paths) else []
    return [_column(responses, outputs, path) for path in paths], faults


def _learnt(paths: Sequence[Path], payload: bytes) -> tuple[Pattern, _Sample] | None:
    ((outputs,), *others), faults = _parsed([payload], [("outputs",), *paths])
    if faults:
        return None
    try:
        floats, ids = dict(_float_spans(payload, outputs)), spans(payload, slice(0, len(payload)), _number("id"))
    except KeyError:
        return None
    sample = _Sample(outputs, floats, {path: value for path, (value,) in zip(paths, others, strict=True)})
    return Pattern(list(floats.values()), ids), sample


def _float_spans(payload: bytes, outputs: Column) -> Iterator[tuple[int, slice]]:
    """Of the tensors whose floats lie together, raw or packed."""
    raws, tensors = (spans(payload, slice(0, len(payload)), _number(n)) for n in ("raw_output_contents", "outputs"))
    for place, (output, tensor) in enumerate(zip(outputs, tensors, strict=True)):
        if output["datatype"] in ("FP32", "FP64"):
            form, field = _DATATYPES[output["datatype"]]
            contents = spans(payload, tensor, _number("contents"))
            typed = [span for each in contents for span in spans(payload, each, _number(field))]
            for span in raws[place : place + 1] or typed:
                if span.stop - span.start == len(output["data"]) * np.dtype(form).itemsize > 0:
                    yield place, span


def _outputs_like(sample: _Sample, matrix: Any) -> Column:
    tensors = [[tensor] * len(matrix) for tensor in sample.outputs]
    for place, span in sample.floats.items():
        name, datatype, shape, _ = sample.outputs[place].values()
        numbers = np.ascontiguousarray(matrix[:, span]).view(_DATATYPES[datatype][0])
        data = columns.widened(numbers.ravel()).reshape(numbers.shape) if datatype == "FP32" else numbers
        tensors[place] = [{"name": name, "datatype": datatype, "shape": shape, "data": each} for each in data.tolist()]
    return list(map(list, zip(*tensors, strict=True))) if tensors else [[]] * len(matrix)


def _number(name: str) -> int:
    return next(n for fields in _MESSAGES.values() for n, field in enumerate(fields, 1) if field and field[0] == name)


def _undumped(text: bytes) -> bytes:
    return json_format.Parse(text, _response_type().message(), ignore_unknown_fields=True).SerializeToString()


def _column(responses: Column, outputs: Column, path: Path) -> Column:
    if not path:
        rows = zip(*(_column(responses, outputs, (name,)) for name in _MEMBERS), strict=True)
        return [dict(zip(_MEMBERS, row, strict=True)) for row in rows]
    if path[0] in ("raw_output_contents", "rawOutputContents"):  # they are their tensors' data
        return [None] * len(responses)
    if path[0] != "outputs":
        return plucked(responses, path)
    for step in path[1:]:
        outputs = columns.stepped(outputs, step)
    return outputs


def _outputs(responses: Column, faults: Faults) -> Column:
    """Each response's tensors. A response whose tensors do not add up is given a fault."""
    lists = [response.outputs[:] for response in responses]
    tensors = [tensor for each in lists for tensor in each]
    raw: Column = []
    for response, its in zip(responses, lists, strict=True):
        found = response.raw_output_contents[: len(its)]
        raw += found if len(found) == len(its) else found + [b""] * (len(its) - len(found))
    datatypes = [tensor.datatype for tensor in tensors]
    data: Column = [None] * len(tensors)
    for (datatype, is_raw), at in columns.places(list(zip(datatypes, map(bool, raw), strict=True))).items():
        if datatype in _DATATYPES:
            read = _raw if is_raw else _typed
            columns.put(data, at, read(columns.taken(raw if is_raw else tensors, at), datatype))
    plain = [
        {"name": tensor.name, "datatype": datatype, "shape": tensor.shape[:], "data": values}
        for tensor, datatype, values in zip(tensors, datatypes, data, strict=True)
    ]
    outputs = columns.split(plain, map(len, lists))
    if not all(map(_is_whole, plain)):
        for index, its in enumerate(outputs):
            if bad := next((tensor for tensor in its if not _is_whole(tensor)), None):
                faults[index] = f"the contents of output {bad['name']!r:.60} do not fit its datatype and shape"
    return outputs


def _is_whole(tensor: dict[str, Any]) -> bool:
    shape, data = tensor["shape"], tensor["data"]
    return data is not None and len(shape) <= _MOST_DIMENSIONS and (math.prod(shape) == len(data) or -1 in shape)


def _typed(tensors: Column, datatype: str) -> Column:
    return plucked([tensor.contents for tensor in tensors], (_DATATYPES[datatype][1],))


def _raw(contents: list[bytes], datatype: str) -> Column:
    if datatype == "BYTES":
        return list(map(_raw_strings, contents))
    form = np.dtype(_DATATYPES[datatype][0])

    def read(_: bool, whole: list[bytes]) -> Column:
        numbers = np.frombuffer(b"".join(whole), form)
        if datatype == "BF16":
            numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
        items = columns.shortest(numbers) if datatype == "FP32" else numbers.tolist()
        return columns.split(items, [len(each) // form.itemsize for each in whole])

    return columns.by_kind(contents, [len(each) % form.itemsize == 0 for each in contents], read)


def _raw_strings(content: bytes) -> list[str] | None:
    """Each comes after its length, in four bytes."""
    strings, end = [], 0
    while end < len(content):
        start = end + 4
        end = start + int.from_bytes(content[end:start], "little")
        strings.append(columns.text_of(content[start:end]))
    return strings if end == len(content) else None


@cache
def _response_type() -> MessageType:
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", package="inference", syntax="proto3")
    messages = {name: _declare(file.message_type.add(name=name), fields) for name, fields in _MESSAGES.items()}
    entry = messages["ModelInferResponse"].nested_type.add(name="ParametersEntry", options={"map_entry": True})
    _declare(entry, [("key", "string"), ("value", "InferParameter")])
    messages["InferParameter"].oneof_decl.add(name="choice")
    for field in messages["InferParameter"].field:
        field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return MessageType(pool, "inference.ModelInferResponse")


def _declare(message: Any, fields: list[tuple[str, str] | None]) -> Any:
    for number, declared in enumerate(fields, 1):
        if declared is not None:
            name, kind = declared[0], declared[1].lstrip("*")
            label = "LABEL_OPTIONAL" if kind == declared[1] else "LABEL_REPEATED"
            of_type = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": f".inference.{kind}"}
            message.field.add(name=name, number=number, label=label, **of_type)
    return message
