"""Lines of JSON to columns, for plain paths."""

from collections.abc import Sequence

import numpy as np

from consumers.decoding.cells import Cells, plain_paths
from consumers.decoding.json_payload import JsonPayloads
from consumers.decoding.paths import VALUE, choice_of
from consumers.records import Records


class JsonDecoder:
    def __init__(self, paths: Sequence[str]) -> None:
        self._choices = {path: choice_of(path) for path in paths}
        self._payloads = JsonPayloads(plain_paths(self._choices.values(), VALUE))

    def decode(self, lines: Sequence[bytes]) -> Records:
        payload = self._payloads.read(lines)
        cells = Cells.of_values(len(lines), payload.columns)
        columns = {path: cells.first(choice) for path, choice in self._choices.items()}
        records = Records(columns, np.zeros(len(lines), np.int8))
        records.refuse(payload.faults)
        return records
