"""As much of a reference as is worth holding in memory."""

from collections import Counter

import numpy as np

from core.errors import InputError
from core.rows import Rows

_MOST_VERSIONS = 100
_THINNED_TO = 0.75


class Sample:
    """Each version's rows, in order. Past the limit, the largest version is thinned at random."""

    def __init__(self, most: int) -> None:
        self._most, self._random = most, np.random.default_rng(0)
        self.offered: Counter[str] = Counter()
        self._held: Counter[str] = Counter()
        self._shares: dict[str, float] = {}
        self._parts: dict[str, list[Rows]] = {}

    def add(self, rows: Rows) -> None:
        versions = rows.versions_or_blank
        for code in np.flatnonzero(np.bincount(versions.codes)):
            name, part = versions.names[code], rows[np.flatnonzero(versions.codes == code)]
            self.offered[name] += len(part)
            self._keep(name, part, self._shares.setdefault(name, 1))
            if len(self.offered) > _MOST_VERSIONS:
                raise InputError(f"the reference names over {_MOST_VERSIONS} versions; is `version` something else?")
        while self._held.total() > self._most:
            ((name, _),) = self._held.most_common(1)
            self._shares[name] *= _THINNED_TO
            self._held[name] = 0
            self._keep(name, Rows.joined(self._parts.pop(name)), _THINNED_TO)

    def by_version(self) -> dict[str, Rows]:
        return {name: Rows.joined(self._parts[name]) for name in self.offered}

    def _keep(self, name: str, rows: Rows, share: float) -> None:
        kept = rows if share == 1 else rows[np.flatnonzero(self._random.random(len(rows)) < share)]
        self._parts.setdefault(name, []).append(kept)
        self._held[name] += len(kept)
