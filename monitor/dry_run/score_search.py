"""Finds settings that read scores, by trying each preset and each likely path on the sample."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from consumers import values
from consumers.decoding.topic import Decoded
from consumers.records import Reason, flat
from consumers.schema import BINARY, CLASS, MOST_CLASSES, POSITION
from consumers.vectors import entries_of
from core.bins import Floats, Mask
from monitor.dry_run.draft import PREDICTIONS, Draft
from monitor.dry_run.envelopes import envelopes, is_recognized, telling_filter
from monitor.dry_run.probe import Probe, likeness, texts_of

_NAMES = r"\b(prob\w*|scores?|conf\w*|logits?|p|likelihood|risk|propensity)\b", r"\b(pred\w*|outputs?|results?|frame)\b"
_SCORED = Reason.NONE, Reason.BAD_TIMESTAMP, Reason.FUTURE_TIMESTAMP, Reason.BAD_WEIGHT, Reason.BAD_PREDICTION
_NEARLY_ALL, _FEW = 0.9, 0.1
_MOST_TRIED = 30
_likeness = partial(likeness, _NAMES)


class Trial(NamedTuple):
    merit: tuple[float, ...]
    share: float  # of the records, those that have a score
    draft: Draft


def scored_share(decoded: Decoded[Any]) -> float:
    return float(np.isin(decoded.checked.reasons, _SCORED).mean()) if len(decoded.checked.reasons) else 0


def better_scores(draft: Draft, probe: Probe) -> list[Draft]:
    """The settings that read clearly more than these, the likeliest first."""
    if (share := scored_share(probe.decode(draft, PREDICTIONS))) >= _NEARLY_ALL:
        return []
    trials = [
        _trial(candidate, taken, is_known, is_own=envelope is draft)
        for envelope, taken in envelopes(draft, PREDICTIONS, probe)
        for is_known in [is_recognized(envelope, PREDICTIONS, taken)]
        for candidate in _candidates(envelope, taken, is_known or envelope.source(PREDICTIONS).preset == _preset(draft))
    ]
    ranked = sorted((each for each in trials if each and each.share > _FEW), key=lambda each: each.merit, reverse=True)
    ranked = [each for each in ranked if each.merit[:3] == ranked[0].merit[:3]]  # the others are no real rivals
    drafts = [_filtered(each.draft, probe) if each.share < _NEARLY_ALL else each.draft for each in ranked[:5]]
    is_better = drafts and scored_share(probe.decode(drafts[0], PREDICTIONS)) > share + 0.05
    return drafts if is_better else []


def raw_scores(draft: Draft, probe: Probe) -> Floats:
    """Every number at the score's path, in range or not."""
    paths = dict.fromkeys(filter(None, [*draft.schema.score_paths, draft.schema.vector_path]))
    cells = [cell for path in paths for cell in probe.found(draft.schema.fields, path)]
    found = values.numbers(flat([each for cell in cells for each in entries_of(cell)[1]])[0], decimal_comma=True)
    return found[np.isfinite(found)]


def are_classes(numbers: Floats) -> bool:
    """A few small whole numbers, as `predict` gives."""
    return bool(len(numbers) and (numbers == numbers.round()).all() and numbers.min() >= -1 and numbers.max() <= 10)


def likely_scale(numbers: Floats) -> str | None:
    if not len(numbers) or are_classes(numbers) or ((numbers < 0) | (numbers > 1)).mean() < 0.05:
        return None
    if numbers.min() < 0:
        return "logit" if abs(numbers).max() < 100 and len(set(numbers[(numbers < 0) | (numbers > 1)])) > 1 else None
    return "percent" if numbers.max() <= 100 else None


def _preset(draft: Draft) -> str | None:
    return draft.model.predictions.preset


def _candidates(envelope: Draft, taken: Probe, may_explore: bool) -> Iterator[Draft]:
    fields = envelope.model.predictions
    paths = taken.paths(fields, with_envelope=False) if may_explore else []
    paths += [f"{stem}{CLASS}" for stem in _class_stems(paths)]
    for path in dict.fromkeys([fields.score, *sorted(paths, key=_likeness, reverse=True)[:_MOST_TRIED]]):
        with suppress(ValueError):
            candidate = envelope.amended(PREDICTIONS, score=path)
            if CLASS in path and candidate.schema.classes == BINARY:
                names = [each.removeprefix(path.removesuffix(CLASS)) for each in paths if CLASS not in each]
                names = [name for name in names if path.replace(CLASS, name) in paths]
                candidate = candidate.with_classes(names) if len(names) > 2 else candidate
            if len(numbers := raw_scores(candidate, taken)):
                scale = likely_scale(numbers) if _likeness(path) or path == fields.score else None
                candidate = candidate.amended(PREDICTIONS, scale=scale) if scale else candidate
                yield candidate
                yield from _with_classes(candidate, taken)


def _class_stems(paths: list[str]) -> list[str]:
    """`p_` of `p_cat`, `p_dog` and `p_fox`."""
    stems = [path.rpartition("_")[0] + "_" for path in paths if "_" in path and _likeness(path.rpartition("_")[0])]
    return [stem for stem in dict.fromkeys(stems) if stems.count(stem) > 2]


def _with_classes(draft: Draft, taken: Probe) -> Iterator[Draft]:
    """With the classes that the scores name, or as many as they have entries."""
    entries = [entries_of(cell) for cell in taken.found(draft.schema.fields, draft.schema.vector_path)]
    names = sorted(set(texts_of([name for each, _ in entries for name in each or ()])))
    if not names or all(POSITION.fullmatch(name) and not name.isdigit() for name in names):
        names = [str(n) for n in range(max([len(names), *(len(numbers) for _, numbers in entries)]))]
        if len(names) == len(draft.schema.classes) > 2 and set(names) != set(draft.schema.classes):
            yield draft.amended(PREDICTIONS, score_classes=list(draft.schema.classes))
    if draft.schema.classes != BINARY or not 2 <= len(names) <= MOST_CLASSES or names == list(BINARY):
        return
    if draft.schema.positive is None:
        yield (draft := draft.with_classes(names))
    if len(names) == 2:  # the winner alone says nothing of the other class
        yield draft.amended(PREDICTIONS, score_classes=names)


def _trial(draft: Draft, taken: Probe, is_known: bool, is_own: bool) -> Trial | None:
    try:
        decoded = taken.decode(draft, PREDICTIONS)
    except ValueError:
        return None
    fields, share, rows = draft.model.predictions, scored_share(decoded), max(len(decoded.checked.reasons), 1)
    is_as_set = "score" not in draft.given(PREDICTIONS)
    merit = (
        is_known,
        not are_classes(raw_scores(draft, taken)),
        _likeness(fields.score) > 0 or is_as_set,
        round(share * 4),
        is_own or is_known,
        CLASS in fields.score,
        _likeness(fields.score),
        fields.scale == "probability",
        -rows,  # a list that sums to 1 is one row's classes
        is_as_set,
        -len(fields.score),
    )
    return Trial(merit, share, draft)


def _filtered(draft: Draft, probe: Probe) -> Draft:
    """Where the messages that lack a score are of another kind."""
    decoded = probe.decode(draft, PREDICTIONS)
    is_scored: Mask = np.isin(decoded.taken, decoded.checked.messages[np.isin(decoded.checked.reasons, _SCORED)])
    taken = probe.only(decoded.taken, len(probe))
    found = None if is_scored.all() else telling_filter(draft, PREDICTIONS, taken, is_scored)
    return draft.amended(PREDICTIONS, filter=found) if found else draft
