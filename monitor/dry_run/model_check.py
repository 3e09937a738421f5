"""One model's dry run. Where its settings read too little, the rest is judged with those that would work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from consumers.decoding.topic import Decoded
from consumers.schema import CLASS
from core.rows import NO_ID, UNKNOWN, Rows
from monitor.dry_run.agreement import check_both_classes, check_rows
from monitor.dry_run.draft import LABELS, PREDICTIONS, Draft
from monitor.dry_run.field_search import id_paths, note_absent_breakdowns, with_times, with_version
from monitor.dry_run.label_search import better_labels, unnamed_pair
from monitor.dry_run.probe import Probe
from monitor.dry_run.report import Report, listed
from monitor.dry_run.score_search import are_classes, better_scores, likely_scale, raw_scores
from monitor.dry_run.summary import tell_decoded

_MOST_TRIED = 100  # messages
_SUGGESTED = "With the settings below: "
_SCALES = {"logit": "logits", "percent": "percentages"}


def check_predictions(
    draft: Draft, probe: Probe, decoded: Decoded[Rows], report: Report, calibrate: Callable[[Rows], None]
) -> Draft:
    tell_decoded(draft, PREDICTIONS, probe, decoded, report)
    configured = draft
    if failure := _failure(decoded):
        report.problem(f"{failure}, so there would be no estimates")
    elif (rejected := np.mean(decoded.checked.reasons != 0)) > 0.05:
        report.warn(f"{rejected:.0%} of the records are rejected, and estimates would leave them out")
    few = probe.only(decoded.taken if len(decoded.taken) else range(len(probe)), _MOST_TRIED)
    if drafts := better_scores(draft, few):
        draft = drafts[0]
        tell_decoded(draft, PREDICTIONS, probe, probe.decode(draft, PREDICTIONS), report, _SUGGESTED)
        _tell_rivals(drafts, report)
        _doubt_order(configured, draft, report)
    if not len(taken := taken_by(draft, PREDICTIONS, probe)):
        return draft
    _check_scores(configured, draft, taken, report)
    few, found = taken.only(range(len(taken)), _MOST_TRIED), probe.decode(draft, PREDICTIONS).checked
    if not len(found.rows) and not len(raw_scores(draft, few)):
        report.say(
            f"No preset or path gives a score. Fields seen: {listed(few.paths(draft.schema.fields), 20) or 'none'}"
        )
        return draft
    if len(found.rows) and not (draft.undecided or draft.added):
        calibrate(found.rows)
        check_rows(draft.schema, found.rows, report)
    note_absent_breakdowns(draft, taken, report)
    draft = with_version(with_times(draft, PREDICTIONS, few, report), few, report)
    if found.bad_labels[0]:
        report.warn(f"{found.bad_labels[0]:,} labels within predictions cannot be read: {found.bad_labels[1]}")
        draft = _with_pair(draft, PREDICTIONS, taken, report)
    return _with_ids(draft, few, report) if draft.model.labels.topic else draft


def check_labels(draft: Draft, probe: Probe, decoded: Decoded[Any], report: Report, configured: Draft) -> Draft:
    tell_decoded(configured, LABELS, probe, decoded, report)
    is_blank = bool((decoded.checked.rows.values == UNKNOWN).all())
    if failure := _failure(decoded) or "no record has a label" * is_blank:
        report.warn(f"{failure}, so there would be no realized metrics and no refits")
    few, before = probe.only(decoded.taken if len(decoded.taken) else range(len(probe)), _MOST_TRIED), draft
    draft = better_labels(draft, few) or draft
    if draft.undecided and not before.undecided:
        _ask_positive(draft, report)
    if not len(taken := taken_by(draft, LABELS, probe)):
        return draft
    draft = _with_pair(draft, LABELS, taken, report)
    found = probe.decode(draft, LABELS)
    if draft is not before:
        tell_decoded(draft, LABELS, probe, found, report, _SUGGESTED)
    elif failure and not draft.undecided:
        report.say(
            "No preset or path gives a label; if labels are words, set `positive` or `classes`. "
            f"Fields seen: {listed(few.paths(draft.model.labels), 20) or 'none'}"
        )
    if (positive := draft.schema.positive) and (values := found.checked.rows.values).max(initial=-1) == 0:
        seen = listed(dict.fromkeys(taken.texts(draft.model.labels, draft.model.labels.label)))
        report.warn(f"none of {len(values):,} labels is the positive one, {positive!r}; they are {seen}")
    if not draft.model.labels.positives_only:
        check_both_classes(draft.schema, found.checked.rows.values, report)
    return with_times(draft, LABELS, taken.only(range(len(taken)), _MOST_TRIED), report)


def taken_by(draft: Draft, kind: str, probe: Probe) -> Probe:
    return probe.only(probe.decode(draft, kind).taken, len(probe))


def _failure(decoded: Decoded[Any]) -> str:
    if not len(decoded.taken):
        return "no sampled message passes the filter (if this model's are rare, raise --records)"
    if not len(decoded.checked.rows):
        return "no record can be read"
    return "most records are rejected" * (len(decoded.checked.rows) * 2 < len(decoded.checked.reasons))


def _tell_rivals(drafts: list[Draft], report: Report) -> None:
    """A trial shows that a field reads as a score, and not that it is the model's."""
    best = drafts[0].model.predictions
    others = (each.schema.fields for each in drafts[1:])
    paths = dict.fromkeys(each.score for each in others if (each.preset, each.scale) == (best.preset, best.scale))
    rivals = [path for path in paths if not path.startswith(best.score.partition(CLASS)[0])]
    if rivals and "score" in drafts[0].given(PREDICTIONS):
        report.say(f"These also read as scores, so make sure of the choice: {listed(rivals)}")
    if drafts[0].undecided:
        _ask_positive(drafts[0], report)


def _doubt_order(configured: Draft, draft: Draft, report: Report) -> None:
    if len(draft.schema.classes) > 2 and draft.schema.fields.score_classes != configured.schema.fields.score_classes:
        report.warn("the scores name no classes, so the order of `score_classes` is a guess; it must be the model's")


def _check_scores(configured: Draft, draft: Draft, taken: Probe, report: Report) -> None:
    numbers, scale = raw_scores(draft, taken), draft.schema.fields.scale
    if not len(numbers):
        return
    extent = f"scores run from {numbers.min():.3g} to {numbers.max():.3g}"
    if are_classes(numbers) and len(numbers) >= 10:
        seen = ", ".join(f"{each:g}" for each in np.unique(numbers))
        advice = "have the server send probabilities (predict_proba; in KServe, PREDICT_PROBA=true)"
        report.warn(
            f"every score is one of {seen}: these look like class labels, which give no sound estimate; {advice}"
        )
    elif configured.schema.fields.scale == "probability" and (likely := likely_scale(numbers)):
        report.warn(f'{extent}, and look like {_SCALES[likely]}; set scale = "{likely}", and save the reference so too')
    elif scale != "probability" and len(numbers) >= 30 and numbers.min() >= 0 and numbers.max() <= 1:
        report.warn(f"{extent}, and look like probabilities, but `scale` is {scale!r}")


def _with_pair(draft: Draft, kind: str, taken: Probe, report: Report) -> Draft:
    if pair := unnamed_pair(draft, kind, taken):
        _ask_positive(draft := draft.with_classes(pair), report)
    return draft


def _ask_positive(draft: Draft, report: Report) -> None:
    report.warn(f"the positive class is ambiguous: set `positive` to one of {listed(draft.undecided)}")


def _with_ids(draft: Draft, few: Probe, report: Report) -> Draft:
    rows = few.decode(draft, PREDICTIONS).checked.rows
    if not len(rows) or (rows.ids is not None and (rows.ids != NO_ID).mean() > 0.5):
        return draft
    paths = id_paths(draft.schema.fields, few)
    report.warn("predictions have no id, so no label can find them" + (f"; {paths[0]} may be one" if paths else ""))
    return draft.amended(PREDICTIONS, id=paths[0]) if paths else draft
