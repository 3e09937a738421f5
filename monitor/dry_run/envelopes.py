"""Which messages to read, and through which preset."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from consumers.decoding.paths import VALUE
from consumers.decoding.presets import presets
from consumers.decoding.selection import Condition
from core.bins import Mask
from monitor.dry_run.draft import PREDICTIONS, Draft, Settings
from monitor.dry_run.probe import Probe, texts_of, words_of

_NODE = "$headers.modelid | $headers.ce_modelid"
_KIND = re.compile(r"\b(type|kind|event|model|name|action|category|stream|source)\b")
_MOST_KINDS = 5


def envelopes(draft: Draft, kind: str, probe: Probe) -> Iterator[tuple[Draft, Probe]]:
    """The settings as they are, and then with each preset, if they take any message. With each, what it takes."""
    fresh = dict.fromkeys(("score", "route", "served_as") if kind == PREDICTIONS else ("route", "served_as"))
    own: list[Settings] = [{}]
    if not len(probe.decode(draft, kind).taken):
        own, fresh = [{}, {"filter": None}], fresh | {"filter": None}
    others = (fresh | {"preset": name} | need for name in presets()[kind] for need in _needs(name, draft, kind, probe))
    for changes in (*own, *others):
        with suppress(ValueError):  # such as a preset whose extra is not installed
            amended = _routed(draft.amended(kind, **changes), kind, probe)
            if len(taken := probe.decode(amended, kind).taken):
                yield amended, probe.only(taken, len(taken))


def is_recognized(draft: Draft, kind: str, taken: Probe) -> bool:
    """Whether the messages bear the marks of this preset's producer, and do not merely happen to fit."""
    source = draft.source(kind)
    preset, bare = source.preset_settings, type(source)()
    if preset.get("filter") or preset.get("route"):
        return True
    if "$headers" in preset.get("id", "") and taken.found(source, source.id):
        return True
    if preset.get("inference"):
        return not taken.found(bare, VALUE)  # nothing else reads the bytes
    is_wrapped = any(taken.found(bare, root) for root in preset.get("within", ()))
    return is_wrapped and bool("id" in preset or taken.found(bare, "schema"))


def telling_filter(draft: Draft, kind: str, probe: Probe, is_wanted: Mask) -> Settings | None:
    """A field that names the kind of each message, and whose value tells the wanted ones from nearly all others."""
    source = draft.source(kind)
    for path in (each for each in probe.paths(source) if _KIND.search(words_of(each)) and "[*]" not in each):
        texts = np.array(texts_of(probe.by_message(source, path)), object)
        wanted = sorted(set(texts[is_wanted]))
        if 0 < len(wanted) <= _MOST_KINDS and all(wanted) and np.isin(texts[~is_wanted], wanted).mean() < 0.1:
            return source.filter | {path: wanted if len(wanted) > 1 else wanted[0]}
    return None


def _needs(name: str, draft: Draft, kind: str, probe: Probe) -> list[Settings]:
    """The settings to try for what a preset cannot know. One that needs a zone is no help in finding a field."""
    needs = presets()[kind][name].get("needs", {})
    if "filter" not in needs:
        return [] if needs else [{}]
    nodes = Counter(probe.texts(draft.source(kind), _NODE)).most_common(_MOST_KINDS)
    return [{"filter": {_NODE: node}} for node, _ in nodes]


def _routed(draft: Draft, kind: str, probe: Probe) -> Draft:
    """Where no message names this model, the one that most do."""
    source = draft.source(kind)
    names = Counter(probe.texts(source, source.route))
    if not names or Condition.each({source.route: source.served_as}, source)[0].wanted & names.keys():
        return draft
    return draft.amended(kind, served_as=names.most_common(1)[0][0])
