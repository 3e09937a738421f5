"""The lines or rows of a file through the layers that messages take. A file has no keys and no headers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from consumers.decoding.cells import Cells, plain_paths
from consumers.decoding.json_payload import JsonPayloads
from consumers.decoding.paths import VALUE
from consumers.decoding.rows import RowReader
from consumers.decoding.selection import Condition, Selector, mismatch
from consumers.records import Fault, Records
from consumers.schema import Schema


class Documents:
    def __init__(self, schema: Schema, of_labels: bool = False) -> None:
        self._rows = RowReader(schema, of_labels)
        self._conditions = [
            each if all(path[0] == VALUE for path in each.choice) else each.or_missing()
            for each in Condition.each(schema.fields.conditions, schema.fields)
        ]
        self._selector = Selector([self._conditions])
        paths = plain_paths([*self._rows.choices, *self._selector.choices], VALUE)
        self._json = JsonPayloads(paths)
        self.names = list(dict.fromkeys(str(path[0]) for path in paths)) if all(paths) else None
        self.mismatch = ""  # why the filter left nothing of the latest batch

    def of_json(self, lines: Sequence[bytes]) -> Records:
        payload = self._json.read(lines)
        return self._records(len(lines), payload.columns, payload.faults)

    def of_table(self, table: pa.Table) -> Records:
        if self.names is None:
            return self._records(len(table), {(): table.to_pylist(maps_as_pydicts="lossy")}, {})
        columns = {(name,): _cells(table[name]) for name in self.names if name in table.column_names}
        return self._records(len(table), columns, {})

    def _records(self, count: int, columns: Mapping[Any, list[Any]], faults: Mapping[int, Fault]) -> Records:
        cells = Cells.of_values(count, columns)
        ((taken, unsure),) = self._selector.select(cells, faults)
        self.mismatch = "" if len(taken) else mismatch(self._conditions, cells)
        return self._rows.read(cells, faults, np.union1d(taken, unsure) if len(unsure) else taken)


def _cells(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python's times have no nanoseconds
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column.to_pylist(maps_as_pydicts="lossy")
