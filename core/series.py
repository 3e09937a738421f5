"""Which series exist. Their number is capped, idle ones expire, and an id never passes to another."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from core.bins import Ints
from core.durations import LONG_AGO_MS
from core.rows import Rows

REJECTS = 0  # the id under which a window counts its rejected records
OTHER_VERSIONS = "(other)"
NO_SERIES = -1


class Series(NamedTuple):
    """A model version, whole or one segment of it."""

    version: str
    segment: str = ""
    value: str = ""


class SeriesTable:
    def __init__(self, segments: tuple[str, ...], max_versions: int, max_segments: int) -> None:
        self.ids: dict[Series, int] = {}
        self.overflow: Counter[str] = Counter()  # rows that found no room, by "versions" or "segments"
        self.dormant: dict[str, int] = {}  # idle versions, longest idle first; they keep their ids for late labels
        self.segment_since_ms = dict.fromkeys(segments, LONG_AGO_MS)  # one that was added has no earlier rows
        self._segments, self._max_versions, self._max_segments = segments, max_versions, max_segments
        self._idle_segments: dict[Series, int] = {}  # likewise dormant
        self._by_version: dict[str, dict[Series, int]] | None = None
        self._room = {"versions": max_versions, "segments": max_segments}
        self._newest_ms: dict[int, int] = {}
        self._next_id = REJECTS + 1

    def assign(self, rows: Rows, times_ms: Ints) -> list[Ints]:
        """Each row's version, and then its series for each segment, which may be NO_SERIES."""
        versions = rows.versions_or_blank
        codes, places = _distinct(versions.codes)
        names = [versions.names[code] for code in codes]
        assigned = [self._ids_of([Series(name) for name in names], places, times_ms, "versions")]
        names = [name if Series(name) in self.ids else OTHER_VERSIONS for name in names]
        for segment, column in zip(self._segments, rows.segments, strict=True):
            width = len(column.names)
            pairs, pair_places = _distinct(places * width + column.codes)
            wanted = [Series(names[pair // width], segment, column.names[pair % width]) for pair in pairs]
            assigned.append(self._ids_of(wanted, pair_places, times_ms, "segments"))
        return assigned

    @property
    def newest_ms(self) -> int:
        return max(self._newest_ms.values(), default=LONG_AGO_MS)

    def id_of(self, series: Series) -> int:
        return self.ids.get(series) or (NO_SERIES if series.segment else self.dormant.get(series.version, NO_SERIES))

    def versions(self) -> dict[str, int]:
        return self.dormant | {series.version: id_ for series, id_ in self.ids.items() if not series.segment}

    def segments_of(self, version: str) -> Mapping[Series, int]:
        """Idle ones too. What it gives is never changed."""
        if self._by_version is None:
            self._by_version = {}
            for series, id_ in (self._idle_segments | self.ids).items():
                if series.segment:
                    self._by_version.setdefault(series.version, {})[series] = id_
        return self._by_version.get(version, {})

    def expire(self, idle_before_ms: int, forget_before_ms: int) -> None:
        """The latest version stays, so that a model whose traffic has stopped shows as empty."""
        latest = max(self.versions().values(), key=self._newest_ms.__getitem__, default=None)
        for series, id_ in list(self.ids.items()):
            if self._newest_ms[id_] < idle_before_ms and id_ != latest:
                del self.ids[series]
                self._room[_kind(series)] += series != Series(OTHER_VERSIONS)
                if series.segment:
                    self._idle_segments[series] = id_
                else:
                    self.dormant[series.version] = id_
        for version, id_ in list(self.dormant.items()):
            if len(self.dormant) > self._max_versions or self._newest_ms[id_] < forget_before_ms:
                del self.dormant[version], self._newest_ms[id_]
        for series, id_ in list(self._idle_segments.items()):
            if len(self._idle_segments) > self._max_segments or self._newest_ms[id_] < forget_before_ms:
                del self._idle_segments[series], self._newest_ms[id_]
                self._by_version = None

    def to_json(self) -> dict[str, Any]:
        series = [[*each, id_, self._newest_ms[id_]] for each, id_ in self.ids.items()]
        dormant = [[version, id_, self._newest_ms[id_]] for version, id_ in self.dormant.items()]
        idle = [[*each, id_, self._newest_ms[id_]] for each, id_ in self._idle_segments.items()]
        rest = {"next_id": self._next_id, "overflow": self.overflow, "segments": self.segment_since_ms}
        return {"series": series, "dormant": dormant, "idle_segments": idle} | rest

    def restore(self, document: dict[str, Any]) -> None:
        for version, segment, value, id_, newest_ms in document["series"]:
            if not segment or segment in self._segments:
                self._admit(Series(version, segment, value), id_, newest_ms)
        for version, id_, newest_ms in document["dormant"]:
            self.dormant[version], self._newest_ms[id_] = id_, newest_ms
        for version, segment, value, id_, newest_ms in document["idle_segments"]:
            if segment in self._segments:
                self._idle_segments[Series(version, segment, value)], self._newest_ms[id_] = id_, newest_ms
        self._next_id, self.overflow = document["next_id"], Counter(document["overflow"])
        self.segment_since_ms = {name: document["segments"].get(name, self.newest_ms + 1) for name in self._segments}

    def _ids_of(self, wanted: list[Series], places: Ints, times_ms: Ints, kind: str) -> Ints:
        newest = np.full(len(wanted), np.iinfo(np.int64).min)
        if len(wanted) == 1:
            newest[0] = times_ms.max()
        else:
            np.maximum.at(newest, places, times_ms)
        if self._room[kind] > 0 and not all(map(self.ids.__contains__, wanted)):
            self._admit_in_order(wanted, places, newest, kind)
        ids = np.array([self.ids.get(series, NO_SERIES) for series in wanted])
        if (unplaced := ids == NO_SERIES).any():
            self.overflow[kind] += int(unplaced[places].sum())
            if kind == "versions":
                ids[unplaced] = self.ids.get(Series(OTHER_VERSIONS)) or self._create(
                    Series(OTHER_VERSIONS), newest.min()
                )
        for id_, newest_ms in zip(ids[ids >= 0].tolist(), newest[ids >= 0].tolist(), strict=True):
            self._newest_ms[id_] = max(self._newest_ms[id_], newest_ms)
        return ids[places]

    def _admit_in_order(self, wanted: list[Series], places: Ints, newest: Ints, kind: str) -> None:
        """By first appearance, so that who gets the last places does not depend on batching."""
        for place in np.argsort(np.unique(places, return_index=True)[1]).tolist():
            if wanted[place] not in self.ids and self._room[kind] > 0:
                self._create(wanted[place], newest[place])

    def _create(self, series: Series, newest_ms: int) -> int:
        if id_ := self._idle_segments.pop(series, None) if series.segment else self.dormant.pop(series.version, None):
            self._admit(series, id_, self._newest_ms[id_])
        else:
            self._admit(series, self._next_id, int(newest_ms))
            self._next_id += 1
        return self.ids[series]

    def _admit(self, series: Series, id_: int, newest_ms: int) -> None:
        self.ids[series], self._newest_ms[id_], self._by_version = id_, newest_ms, None
        self._room[_kind(series)] -= series != Series(OTHER_VERSIONS)


def _kind(series: Series) -> str:
    return "segments" if series.segment else "versions"


def _distinct(codes: Ints) -> tuple[list[int], Ints]:
    """The codes that occur, and each row's place among them."""
    if not codes.any():
        return [0], np.zeros(len(codes), np.intp)
    if codes.max() > 4 * len(codes):
        distinct, places = np.unique(codes, return_inverse=True)
        return distinct.tolist(), places
    occurs = np.bincount(codes) > 0
    return np.flatnonzero(occurs).tolist(), (occurs.cumsum() - 1)[codes]
