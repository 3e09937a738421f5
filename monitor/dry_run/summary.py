"""What the decoder made of a sample: counts, some rows, versions, segments and rejects."""

from collections import Counter
from typing import Any

import numpy as np

from consumers.decoding.cells import has_rows
from consumers.decoding.topic import Decoded
from consumers.schema import BINARY, Schema, Source
from consumers.wall_clock import now_ms
from core.bins import Ints
from core.rows import UNKNOWN, Categories, Rows
from core.times import iso_time
from monitor.dry_run.draft import LABELS, Draft
from monitor.dry_run.probe import Probe
from monitor.dry_run.report import Report, counted, length_of_time, tallied
from monitor.dry_run.sampling import Sample, count_of

_SHOWN = 3


def tell_sample(sample: Sample, report: Report) -> None:
    messages, partitions = sample.fetched.messages, counted(len(sample.held), "partition")
    age = length_of_time(max(0, now_ms() - messages[-1].timestamp()[1]))
    cut = f" The limit on {sample.limit} cut the sample short." * bool(sample.limit)
    held = f"about {count_of(sample.held):,}"
    report.say(f"Sampled {counted(len(messages), 'record')} of {held}, in {partitions}; the newest is {age} old.{cut}")


def tell_decoded(draft: Draft, kind: str, probe: Probe, decoded: Decoded[Any], report: Report, lead: str = "") -> None:
    rows, left_out = decoded.checked.rows, np.setdiff1d(range(len(probe)), [*decoded.taken, *decoded.unsure])
    rejects = sorted(decoded.summary(), key=lambda each: -each[1])
    counts = f"{counted(len(rows), 'row')} read, {sum(count for _, count in rejects):,} rejected"
    report.say(lead + counts + f", {counted(len(left_out), 'message')} filtered out" * bool(len(left_out)) + ".")
    if len(rows):
        report.table(_last_rows(draft, kind, probe, decoded))
        _tell_kinds(draft, kind, rows, report)
    for (place, reason, fault), count in rejects:
        where = f"partition {probe.fetched.partitions[place]} offset {probe.fetched.messages[place].offset()}"
        report.say(f"Rejected as {reason.name.lower()}: {count:,}, such as {where}: {fault}")
    if len(left_out):
        report.say(f"Filtered out: {probe.only(left_out, len(left_out)).decode(draft, kind).mismatch()}")


def id_texts(source: Source, probe: Probe) -> list[str]:
    return probe.texts(source, source.id) or probe.texts(source, "$key" if source.id and source.key_is_id else None)


def _tell_kinds(draft: Draft, kind: str, rows: Any, report: Report) -> None:
    if kind == LABELS:
        report.say(f"Labels: {tallied(Counter(_classes(draft.schema, rows.values)))}")
        return
    if rows.versions:
        report.say(f"Versions: {tallied(Counter(_names(rows.versions)))}")
    for path, segment in zip(draft.schema.segments, rows.segments, strict=True):
        report.say(f"Segment {path}: {tallied(Counter(_names(segment)))}")
    if rows.labels is not None:
        report.say(f"Labels within: {tallied(Counter(_classes(draft.schema, rows.labels)))}")


def _last_rows(draft: Draft, kind: str, probe: Probe, decoded: Decoded[Any]) -> dict[str, list[str]]:
    checked, schema = decoded.checked, draft.schema
    records, rows = np.flatnonzero(checked.reasons == 0)[-_SHOWN:], checked.rows[slice(-_SHOWN, None)]
    indexes = records - np.searchsorted(checked.messages, checked.messages[records])
    ids = [_id(draft.source(kind), probe, *each) for each in zip(checked.messages[records], indexes, strict=True)]
    columns = {"id": ids, "time": [iso_time(int(each)) for each in rows.times_ms]}
    return columns | ({"label": _classes(schema, rows.values)} if kind == LABELS else _prediction_columns(schema, rows))


def _prediction_columns(schema: Schema, rows: Rows) -> dict[str, list[str]]:
    if schema.classes == BINARY:
        columns = {f"P({schema.positive or 1})": [f"{score:.4g}" for score in rows.scores[:, 0]]}
    else:
        columns = {"likeliest": [f"{schema.classes[each.argmax()]} {each.max():.4g}" for each in rows.scores]}
    columns |= {"version": _names(rows.versions)} if rows.versions else {}
    for name, indexes in ("prediction", rows.predicted), ("label", rows.labels):
        columns |= {} if indexes is None else {name: _classes(schema, indexes)}
    columns |= {} if rows.weights is None else {"weight": [f"{weight:g}" for weight in rows.weights]}
    return columns | dict(zip(schema.segments, map(_names, rows.segments), strict=True))


def _id(source: Source, probe: Probe, message: int, index: int) -> str:
    texts = id_texts(source, probe.only([message], 1))
    if source.id and has_rows(source.choice(source.id)) and len(texts) > index:
        return texts[index]
    return texts[0] + f" [{index}]" * bool(index) if texts else ""


def _names(column: Categories) -> list[str]:
    return [column.names[code] for code in column.codes]


def _classes(schema: Schema, indexes: Ints) -> list[str]:
    names = (f"not {schema.positive}", schema.positive) if schema.positive else schema.classes
    return ["" if index == UNKNOWN else names[index] for index in indexes]
