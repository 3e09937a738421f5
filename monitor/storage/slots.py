"""Which stored state belongs to which configured model. What no model claims is set aside, and kept for a while."""

import json
import logging
import time
import uuid
from collections.abc import Mapping

from monitor.storage.held import table_names
from monitor.storage.state import State

log = logging.getLogger(__name__)

KEPT_DAYS = 7
MEANING = "meaning"  # the part that holds the settings under which a slot's counts were made


class Slots:
    def __init__(self, state: State) -> None:
        self._state, self._claimed = state, dict[str, str]()
        query = "select key, model, unused_since_s from slots order by unused_since_s desc nulls first"
        with state.explaining("read"):
            self._known = state.database.execute(query).fetchall()
        self._meanings = {key: json.loads(data) for key, data in state.parts_named(MEANING).items()}

    def for_counts(self, model: str, meaning: Mapping[str, object]) -> str:
        """The key of a state that was made under these settings, or else a new one.

        A state names only the settings that it has come to depend on. Of those that fit, the one that names most
        wins, and then the latest: so a state with labels comes back after a spell in which a mistake gave none.
        """
        own = (key for key, of_model, _ in self._known if of_model == model and key in self._meanings)
        changes = {key: [name for name, was in self._meanings[key].items() if meaning.get(name) != was] for key in own}
        fitting = (key for key, changed in changes.items() if not changed)
        key = max(fitting, key=lambda key: len(self._meanings[key]), default=uuid.uuid4().hex)
        if changes and key not in changes:
            said = (
                "model %r has a new `%s`, so it starts afresh from its topics; for %d days, the old one brings all back"
            )
            log.warning(said, model, next(iter(changes.values()))[0], KEPT_DAYS)
        self._claimed[key] = model
        return key

    def for_outbox(self, model: str) -> str:
        """Triggers are owed whatever becomes of the counts."""
        self._claimed[key := f"outbox/{model}"] = model
        return key

    def settle(self) -> None:
        """Within a commit's work, once every model has claimed its own."""
        database, now_s = self._state.database, time.time()
        rows: list[tuple[str, str, float | None]] = [(key, model, None) for key, model in self._claimed.items()]
        for key, model, unused_since_s in (each for each in self._known if each[0] not in self._claimed):
            if unused_since_s is None and key in self._meanings and model not in self._claimed.values():
                log.warning("model %r is no longer configured; its state is kept for %d days", model, KEPT_DAYS)
            if now_s - (unused_since_s or now_s) < KEPT_DAYS * 86_400:
                rows.append((key, model, unused_since_s or now_s))
                continue
            database.execute("delete from parts where key = ?", [key])
            for table in table_names(key):
                database.execute(f"drop table if exists {table}")
        columns = [list(column) for column in zip(*rows, strict=True)]
        database.execute("delete from slots").execute(
            "insert into slots select unnest(?), unnest(?), unnest(?)", columns
        )
