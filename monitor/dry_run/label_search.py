"""Finds settings that read labels, by trying each preset and each likely path on the sample."""

import re
from contextlib import suppress
from functools import partial

import numpy as np

from consumers.schema import BINARY
from consumers.values import NO_LABEL, canonical_label
from core.rows import UNKNOWN
from monitor.dry_run.draft import LABELS, Draft
from monitor.dry_run.envelopes import envelopes, is_recognized
from monitor.dry_run.field_search import id_paths
from monitor.dry_run.probe import Probe, likeness, words_of

_NAMES = r"\b(labels?|truth|target|outcomes?|actuals?|y|class|verdict)\b", r"\b(is|has|was|did|result)\b"
_NO_LABEL = re.compile(r"\b(deleted|op|snapshot|reward|pred\w*|response|schema|version|id)\b")
_MOST_TRIED = 20
_likeness = partial(likeness, _NAMES)


def better_labels(draft: Draft, probe: Probe) -> Draft | None:
    """Settings that read more labels than these, or that know the producer's envelope, if these read under half."""
    decoded = probe.decode(draft, LABELS)
    known = _known(draft, probe)
    if known > len(decoded.checked.reasons) - len(decoded.checked.rows):
        return None
    trials = []
    for envelope, taken in envelopes(draft, LABELS, probe):
        is_known = is_recognized(envelope, LABELS, taken)
        if not (is_known or envelope.model.labels.preset == draft.model.labels.preset):
            continue
        own = envelope.model.labels.label or ""
        paths = [each for each in taken.paths(envelope.model.labels, False) if not _NO_LABEL.search(words_of(each))]
        with_id = _with_id(envelope, taken)
        for path in dict.fromkeys([own, *sorted(paths, key=_likeness, reverse=True)[:_MOST_TRIED]]):
            with suppress(ValueError):
                candidate = with_id.amended(LABELS, label=path)
                if (path == own or _likeness(path)) and (pair := unnamed_pair(candidate, LABELS, taken)):
                    candidate = candidate.with_classes(pair)
                if (count := _known(candidate, taken)) > known:
                    is_sound = len((checked := taken.decode(candidate, LABELS).checked).rows) > len(checked.reasons) / 2
                    trials += [((is_known, path == own, _likeness(path), count, -len(path)), candidate)] * is_sound
    return max(trials, key=lambda trial: trial[0])[1] if trials else None


def unnamed_pair(draft: Draft, kind: str, probe: Probe) -> list[str]:
    """A binary model's two labels, where they are not 0 and 1 and no setting says which is positive."""
    source = draft.source(kind)
    names = {canonical_label(text): text for text in probe.texts(source, source.label)}
    names = {label: text for label, text in names.items() if label not in NO_LABEL}
    is_open = draft.schema.classes == BINARY and draft.schema.positive is None
    return sorted(names.values()) if is_open and len(names) == 2 and names.keys() != set(BINARY) else []


def _known(draft: Draft, probe: Probe) -> int:
    return int(np.count_nonzero(probe.decode(draft, LABELS).checked.rows.values != UNKNOWN))


def _with_id(draft: Draft, taken: Probe) -> Draft:
    source = draft.model.labels
    has_id = taken.found(source, source.id) or (source.key_is_id and any(taken.fetched.keys()))
    paths = [] if has_id else id_paths(source, taken)
    return draft.amended(LABELS, id=paths[0]) if paths else draft
