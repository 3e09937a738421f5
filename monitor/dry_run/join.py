"""How many sampled labels find their prediction, and why not where few do."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from os.path import commonprefix
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa

from consumers.ids import hashed_ids
from core.bins import Ints
from core.durations import LONG_AGO_MS
from core.labels.join import Index, Keys, Labels
from core.rows import NO_ID, UNKNOWN
from core.times import iso_time
from monitor.dry_run.agreement import check_agreement
from monitor.dry_run.draft import LABELS, PREDICTIONS, Draft
from monitor.dry_run.field_search import id_paths
from monitor.dry_run.join_search import FEW, Search, search
from monitor.dry_run.probe import Probe
from monitor.dry_run.report import Report, counted, length_of_time, listed
from monitor.dry_run.sampling import Limits, Sample, Sampler
from monitor.dry_run.summary import id_texts

_MOST_FIELDS = 4
_HEX = "one side writes ids in decimal, and the other in hexadecimal"
_RESPELLINGS: dict[str, Callable[[str], str]] = {
    "the predictions' ids are in lower case": str.lower,
    "the predictions' ids are in upper case": str.upper,
    "the predictions' ids have no dashes": lambda text: text.replace("-", ""),
    "the predictions' ids have dashes": lambda text: str(UUID(text)),
    "the predictions' ids have no leading zeros": lambda text: text.lstrip("0"),
}


class Way(NamedTuple):
    """Another way to read one side's ids."""

    cause: str
    path: str | None = None  # the setting that does it, if one can


def check_join(
    draft: Draft, sampler: Sampler, sample: Sample, probes: dict[str, Probe], limits: Limits, report: Report
) -> Draft:
    """`probes` hold the messages that the filters take. Gives the draft with any id that joins better."""
    labels = _labels(draft, probes[LABELS])
    ours = [Way(""), *_other_paths(draft, PREDICTIONS, probes[PREDICTIONS])]
    theirs = {Way(""): labels.ids, **dict(_other_label_ids(draft, probes))}
    readers = [_with(draft, PREDICTIONS, way).reader(PREDICTIONS) for way in ours]
    found = search(sampler, sample, readers, list(theirs.values()), limits, probes[LABELS].registry)
    if (share := _tell_share(draft, labels, found, report)) >= FEW or not found.searched:
        return draft
    for kind, probe in probes.items():
        examples = dict.fromkeys(reversed(id_texts(draft.source(kind), probe)))
        report.say(f"Ids of {kind}: {listed(list(examples)[:3]) or 'none'}")
    shares = {
        (ours[number], way): np.isin(ids, np.concatenate(hits)).sum() / len(labels)
        for number, hits in found.other_ids.items()
        for way, ids in theirs.items()
    }
    (our_way, their_way), best = max(shares.items(), key=lambda item: item[1])
    if best < max(FEW, 3 * share) or not (causes := "; ".join(filter(None, (our_way.cause, their_way.cause)))):
        causes = "the ids may be of different things, or only some requests are logged"
        later = "the predictions may have left the topic" if found.is_whole else "they may be in what was not searched"
        report.warn(f"few labels find their prediction: {causes}, or {later}")
        return draft
    advice = "" if their_way.path or not their_way.cause else "; have both producers write them alike"
    report.warn(f"the ids do not match: {causes}. Allowing for that, {best:.0%} are found{advice}")
    return _with(_with(draft, PREDICTIONS, our_way), LABELS, their_way)


def _tell_share(draft: Draft, labels: Labels, found: Search, report: Report) -> float:
    """Gives the share whose id was found, in time or not."""
    keys = Keys.joined([Keys(*np.zeros((4, 0), np.int64)), *found.keys])
    seen = np.isin(labels.ids, keys.ids)
    matches = Index(keys).match(labels, -LONG_AGO_MS) if len(keys) else None
    delays_ms = labels.times_ms[matches.labels] - keys.times_ms[matches.predictions] if matches else np.zeros(0)
    joined = int((delays_ms <= (horizon_ms := draft.model.labels.policy(is_joined=True).horizon_ms)).sum())
    late = f", {length_of_time(max(0, np.median(delays_ms)))} later at the median" if len(delays_ms) else ""
    report.say(
        f"{joined:,} of {counted(len(labels), 'label')} ({joined / len(labels):.0%}) find their prediction{late}."
    )
    if not seen.all():
        report.say(_extent(found))
    if (too_late := len(delays_ms) - joined) > 0:
        report.warn(f"{too_late:,} come later than `horizon`, which is {length_of_time(horizon_ms)}; raise it")
    if (too_early := int(seen.sum()) - len(delays_ms)) > 0:
        report.warn(f"{too_early:,} are dated over a day before their prediction; `timestamp` is when a label arrived")
    if matches and matches.is_ambiguous.mean() > FEW:
        report.warn("many predictions share their id, and a label joins only the latest before it")
    if matches and not draft.undecided:
        scores = np.concatenate(found.scores)[matches.predictions]
        check_agreement(draft.schema, scores, labels.values[matches.labels], report)
    return float(seen.mean())


def _extent(found: Search) -> str:
    if found.is_whole:
        return "All that the topic of predictions holds was searched."
    since = f", with all since {iso_time(found.unbroken_ms)}" if found.unbroken_ms else ""
    return (
        f"Only {found.searched:,} of the topic's {found.offsets:,} records were searched{since}, "
        "so more labels may have a prediction. Raise --search and --seconds to see."
    )


def _labels(draft: Draft, probe: Probe) -> Labels:
    labels: Labels = probe.decode(draft, LABELS).checked.rows
    return labels[labels.values != UNKNOWN]


def _with(draft: Draft, kind: str, way: Way) -> Draft:
    return draft.amended(kind, id=way.path) if way.path else draft


def _other_paths(draft: Draft, kind: str, probe: Probe) -> Iterator[Way]:
    source, few = draft.source(kind), probe.only(range(len(probe)), 100)
    texts = id_texts(source, few)
    if texts and all(re.fullmatch(r"(0x)?[0-9a-fA-F]+", text) for text in texts) and not "".join(texts).isdigit():
        paths = re.split(r"\s*(?<!\\)\|\s*", source.id if few.found(source, source.id) else "$key")
        yield Way(_HEX, " | ".join(f"{path}.hex()" for path in paths))
    for path in [each for each in id_paths(source, few) if few.texts(source, each) != texts][:_MOST_FIELDS]:
        yield Way(f"the {kind} have the shared id at {path}", path)


def _other_label_ids(draft: Draft, probes: dict[str, Probe]) -> Iterator[tuple[Way, Ints]]:
    for way in _other_paths(draft, LABELS, probes[LABELS]):
        yield way, _labels(_with(draft, LABELS, way), probes[LABELS]).ids
    ours, theirs = (id_texts(draft.source(kind), probes[kind]) for kind in (PREDICTIONS, LABELS))
    our_start, their_start = (re.sub(r"\d+$", "", commonprefix(texts)) for texts in (ours, theirs))  # noqa: RUF071
    width = max(map(len, ours), default=0)
    respellings = _RESPELLINGS | {
        f"the predictions' ids start with {our_start!r}, and the labels' with {their_start!r}": (
            lambda text: our_start + text.removeprefix(their_start)
        ),
        "the predictions' ids have leading zeros": lambda text: text.zfill(width),
    }
    for cause, respelt in respellings.items():
        with suppress(ValueError):
            if (texts := list(map(respelt, theirs))) != theirs:
                ids = hashed_ids(pa.array(texts, pa.string()))
                yield Way(cause), ids[ids != NO_ID]
