"""The schemas that the reading thread knows. It waits only briefly for a new one, and garbage cannot hold it up."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from consumers.registry.columns import Reader
from consumers.registry.framing import SchemaId
from consumers.registry.schemas import NoReader, RegistryUnavailable, SchemaSource
from consumers.registry.settings import RegistrySettings

__all__ = ["Registry", "RegistryUnavailable"]

log = logging.getLogger(__name__)

MOST_SCHEMAS = 1000
MOST_MISSES = 30  # at once, of each of the two kinds of id; after that, one a second
_ASK_AGAIN_S = 5  # a replica may not have heard of a new schema yet
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.5, 10
_USUAL_IDS = 1_000_000  # registries count up from 1, or from 100,001
_FORGET_S = 60


@dataclass
class _Allowance:
    """How many more ids may turn out not to exist."""

    left: float = MOST_MISSES

    def grow(self, seconds: float) -> None:
        self.left = min(self.left + seconds, MOST_MISSES)


@dataclass
class _Lookup:
    allowance: _Allowance
    started_s: float
    backoff_s: float
    fault: str  # of the attempt before, until this one has its own
    answer: Future[Reader | NoReader] = field(default_factory=Future)
    retry_s: float | None = None  # once it has failed


class Registry:
    """For one thread. Each lookup runs in a thread of its own."""

    def __init__(
        self, settings: RegistrySettings | None, patience_s: float = 0.25, now_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._source = SchemaSource(settings) if settings else None
        self._patience_s, self._now_s = patience_s, now_s
        self._readers: OrderedDict[SchemaId, Reader | NoReader] = OrderedDict()  # the least recently used first
        self._missing_s: OrderedDict[SchemaId, float] = OrderedDict()  # when the registry last said so
        self._lookups: dict[SchemaId, _Lookup] = {}
        self._likely, self._unlikely, self._grown_s = _Allowance(), _Allowance(), now_s()

    @property
    def is_configured(self) -> bool:
        return self._source is not None

    @property
    def fault(self) -> str:
        """Why reading waits, or the empty string."""
        return next((lookup.fault for lookup in list(self._lookups.values()) if lookup.fault), "")

    def knows(self, schema_id: SchemaId) -> bool:
        return schema_id in self._readers

    def readers(self, counts: Mapping[SchemaId, int]) -> dict[SchemaId, Reader | NoReader]:
        """Given how many of a batch's records have each id. Raises RegistryUnavailable until all have an answer."""
        deadline_s = self._now_s() + self._patience_s
        self._catch_up()
        for schema_id in sorted(counts.keys() - self._readers.keys(), key=lambda each: (-counts[each], int(each))):
            if schema_id not in self._lookups and (allowance := self._allowance_for(schema_id, counts[schema_id])):
                self._start(schema_id, _Lookup(allowance, self._now_s(), _FIRST_BACKOFF_S, ""))
            if schema_id in self._lookups:
                self._await(schema_id, deadline_s)
        answers = {schema_id: self._answer(schema_id) for schema_id in counts}
        for cache in self._readers, self._missing_s:
            while len(cache) > MOST_SCHEMAS:
                cache.popitem(last=False)
        return answers

    def _answer(self, schema_id: SchemaId) -> Reader | NoReader:
        if schema_id in self._readers:
            self._readers.move_to_end(schema_id)
            return self._readers[schema_id]
        return NoReader.NOT_FOUND if schema_id in self._missing_s else NoReader.NOT_ASKED

    def _allowance_for(self, schema_id: SchemaId, count: int) -> _Allowance | None:
        """Random bytes give large ids that never recur. They must not use up the lookups that a new schema needs."""
        missing_s = self._missing_s.get(schema_id)
        if missing_s is not None and self._now_s() - missing_s < _ASK_AGAIN_S:
            return None
        is_likely = missing_s is None and (count > 1 or not isinstance(schema_id, int) or schema_id < _USUAL_IDS)
        allowance = self._likely if is_likely else self._unlikely
        return allowance if allowance.left >= 1 else None

    def _catch_up(self) -> None:
        """Allowances grow only between lookups, so that a batch gets through however slow the registry is."""
        now_s = self._now_s()
        if all(lookup.fault for lookup in self._lookups.values()):
            self._likely.grow(now_s - self._grown_s)
            self._unlikely.grow(now_s - self._grown_s)
        self._grown_s = now_s
        for schema_id, lookup in list(self._lookups.items()):
            if lookup.retry_s is None and lookup.answer.done():
                self._settle(schema_id)
            elif lookup.retry_s is not None and now_s > lookup.retry_s + _FORGET_S:  # no batch needs it any more
                del self._lookups[schema_id]

    def _start(self, schema_id: SchemaId, lookup: _Lookup) -> None:
        def fetch(source: SchemaSource) -> None:
            try:
                lookup.answer.set_result(source.fetch(schema_id))
            except RegistryUnavailable as error:
                lookup.answer.set_exception(error)

        self._lookups[schema_id] = lookup
        threading.Thread(target=fetch, args=[self._source], name="schema-lookup", daemon=True).start()

    def _await(self, schema_id: SchemaId, deadline_s: float) -> None:
        last = self._lookups[schema_id]
        if last.retry_s is not None and self._now_s() >= last.retry_s:
            backoff_s = min(2 * last.backoff_s, _LONGEST_BACKOFF_S)
            self._start(schema_id, _Lookup(last.allowance, self._now_s(), backoff_s, last.fault))
        lookup = self._lookups[schema_id]
        patience_s = min(deadline_s, lookup.started_s + self._patience_s) - self._now_s()
        if lookup.retry_s is None and wait([lookup.answer], max(patience_s, 0)).done:
            self._settle(schema_id)
        if schema_id in self._lookups:
            raise RegistryUnavailable(lookup.fault or f"the registry has not yet answered for schema {schema_id}")

    def _settle(self, schema_id: SchemaId) -> None:
        lookup = self._lookups[schema_id]
        self._grown_s = self._now_s()
        if error := lookup.answer.exception():
            if str(error) != lookup.fault:
                log.warning("reading waits, and loses nothing: %s", error)
            lookup.fault, lookup.retry_s = str(error), self._now_s() + lookup.backoff_s
            return
        del self._lookups[schema_id]
        if lookup.fault:
            log.info("the schema registry answers again")
        self._missing_s.pop(schema_id, None)
        if (answer := lookup.answer.result()) is NoReader.NOT_FOUND:
            self._missing_s[schema_id] = self._now_s()
            lookup.allowance.left -= 1
        else:
            self._readers[schema_id] = answer
