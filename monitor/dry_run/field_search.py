"""The fields beside a score or a label: ids, times and their zone, versions, segments and features."""

import re
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from consumers.records import Reason
from consumers.schema import Source
from core.durations import DAY_MS
from monitor.dry_run.draft import PREDICTIONS, Draft
from monitor.dry_run.probe import Probe, words_of
from monitor.dry_run.report import Report, length_of_time, listed

_ID = re.compile(r"\b(\w*id|key|txn|transaction|request|order|ref\w*)\b")
_TIME = re.compile(r"\b(\w*time\w*|date|at|ts|when|created|ms)\b")
_VERSION = re.compile(r"(?<!schema )(?<!event )(?<!api )(?<!spec )(?<!app )\b(version|revision|variant|modelversion)\b")
_QUARTER_MS, _FAR_MS, _NEAR_MS = 900_000, 600_000, 120_000
_MOST_VERSIONS = 20


def id_paths(source: Source, probe: Probe) -> list[str]:
    """Fields with whole numbers or words that seldom repeat, those named like ids first."""
    paths = [path for path in probe.paths(source) if not _TIME.search(words_of(path))]
    found = {path: probe.texts(source, path) for path in paths if not re.search(r"\(\)\[|output\(", path)}
    varied = [path for path, texts in found.items() if len(set(texts)) > len(probe) / 3]
    whole = [path for path in varied if not any(re.fullmatch(r"-?\d*\.\d+(e-?\d+)?", text) for text in found[path])]
    return sorted(whole, key=lambda path: not _ID.search(words_of(path)))


def with_times(draft: Draft, kind: str, probe: Probe, report: Report) -> Draft:
    source = draft.source(kind)
    is_present = bool(probe.found(source, source.timestamp))
    is_unreadable = (probe.decode(draft, kind).checked.reasons == Reason.BAD_TIMESTAMP).mean() > 0.5
    if source.timestamp and (is_unreadable or not is_present):
        paths = [each for each in probe.paths(source) if _TIME.search(words_of(each)) and probe.texts(source, each)]
        gaps = {path: abs(_gap_ms(draft.amended(kind, timestamp=path), kind, probe)) for path in paths}
        best = min((path for path in gaps if gaps[path] < 30 * DAY_MS), key=gaps.__getitem__, default="")
        if is_unreadable:
            report.say(f"The times at {source.timestamp} cannot be read; {best or 'those of the records'} can.")
        else:
            _note_missing(draft, kind, "timestamp", "the record's time serves", best, report)
        draft = draft.amended(kind, timestamp=best) if best or is_unreadable else draft
    return _with_zone(draft, kind, probe, report)


def with_version(draft: Draft, probe: Probe, report: Report) -> Draft:
    fields = draft.model.predictions
    if not fields.version or probe.found(fields, fields.version):
        return draft
    paths = [path for path in probe.paths(fields) if _VERSION.search(words_of(path))]
    paths = [path for path in paths if 0 < len(set(probe.texts(fields, path))) <= _MOST_VERSIONS]
    best = min(paths, key=lambda path: "model" not in words_of(path), default="")
    _note_missing(draft, PREDICTIONS, "version", "all rows count as one version", best, report)
    return draft.amended(PREDICTIONS, version=best) if best else draft


def note_absent_breakdowns(draft: Draft, probe: Probe, report: Report) -> None:
    fields = draft.model.predictions
    for noun, paths in ("segment", draft.model.segments), ("feature", draft.model.features):
        for path in (each for each in paths if not probe.found(fields, each)):
            known = probe.paths(fields)
            alike = [each for each in known if words_of(each).endswith(words_of(path))] + get_close_matches(path, known)
            advice = f"; they do have {listed(dict.fromkeys(alike), 3)}" * bool(alike)
            report.warn(f"no sampled message has the {noun} {path!r}{advice}")


def _note_missing(draft: Draft, kind: str, setting: str, effect: str, best: str, report: Report) -> None:
    """A default that finds nothing is worth a word only if there is something to find."""
    said = f"no message has {getattr(draft.source(kind), setting)!r}, so {effect}"
    said += f"; {best} would serve as `{setting}`" * bool(best)
    if setting in draft.given(kind):
        report.warn(said)
    elif best:
        report.say(f"note: {said}")


def _with_zone(draft: Draft, kind: str, probe: Probe, report: Report) -> Draft:
    if not abs(gap_ms := _gap_ms(draft, kind, probe)) > _FAR_MS:
        return draft
    said = f"event times are {length_of_time(gap_ms)} {'ahead of' if gap_ms > 0 else 'behind'} their records' times"
    for zone in _zones(draft.source(kind).timezone, gap_ms, probe.fetched.messages[-1].timestamp()[1])[:1]:
        if abs(_gap_ms(zoned := draft.amended(kind, timezone=zone), kind, probe)) < _NEAR_MS:
            advice = "name the producer's own zone instead, so that summer time is followed"
            report.warn(f"{said}, so the zone is likely wrong. {zone} fits today; {advice}")
            return zoned
    report.warn(f"{said}; unless they are backfilled, check `timestamp`, `timezone` and the producer's clock")
    return draft


def _zones(current: str, gap_ms: float, at_ms: int) -> list[str]:
    """Those in which the gap would close, the ones that name no place first."""

    def offset_ms(zone: str) -> float:
        offset = datetime.fromtimestamp(at_ms / 1000, ZoneInfo(zone)).utcoffset()
        return offset.total_seconds() * 1000 if offset else 0

    wanted_ms = offset_ms(current) + round(gap_ms / _QUARTER_MS) * _QUARTER_MS
    zones = [zone for zone in available_timezones() if ("/" in zone or zone == "UTC") and offset_ms(zone) == wanted_ms]
    return sorted(zones, key=lambda zone: (zone != "UTC", not zone.startswith("Etc/"), zone))


def _gap_ms(draft: Draft, kind: str, probe: Probe) -> float:
    """From record to event, at the median; NaN where most have no time."""
    with suppress(ValueError):
        checked = probe.decode(draft, kind).checked
        gaps_ms = checked.times_ms - probe.fetched.times_ms(checked.messages)
        if np.isfinite(gaps_ms).sum() > len(gaps_ms) / 2:
            return float(np.nanmedian(gaps_ms))
    return np.nan
