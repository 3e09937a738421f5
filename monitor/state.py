"""The state folder. Whatever is written in one transaction is there after a crash, or none of it is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from core.errors import InputError

FORMAT = 1
RAW = "using compression uncompressed"  # for hashes and packed bytes, on which trying would only cost time


class State:
    """Named parts of bytes, for each model. A write stores only those that differ from the last."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "state.duckdb"
        self._committed: dict[str, Mapping[str, bytes]] = {}
        with self._explaining("open"):
            folder.mkdir(parents=True, exist_ok=True)
            settings = {"threads": "1", "memory_limit": "192MB", "autoinstall_known_extensions": "false"}
            self.database = duckdb.connect(self._path, config={**settings})
            self._check_format()

    def load(self, model: str) -> dict[str, bytes]:
        with self._explaining("read"):
            parts = dict(self.database.execute("select name, data from parts where model = ?", [model]).fetchall())
        self._committed[model] = parts
        return parts

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explaining("write"):
            self.database.begin()
            yield
            self.database.commit()

    def write(self, parts_by_model: Mapping[str, Mapping[str, bytes]]) -> None:
        """Each model that is named has exactly these parts afterwards."""
        changes: list[tuple[str, str, bytes | None]] = []
        for model, parts in parts_by_model.items():
            before = self._committed.get(model, {})
            changes += [(model, name, data) for name, data in parts.items() if before.get(name) != data]
            changes += [(model, name, None) for name in before.keys() - parts.keys()]
        if not changes:
            return
        columns = zip(zip(*changes, strict=True), (pa.string(), pa.string(), pa.large_binary()), strict=True)
        table = pa.table([pa.array(column, kind) for column, kind in columns], ["model", "name", "data"])
        self.database.register("changes", table).execute(
            """delete from parts using changes c where parts.model = c.model and parts.name = c.name;
            insert into parts select * from changes where data is not null"""
        ).unregister("changes")
        self._committed |= parts_by_model

    def close(self) -> None:
        self.database.close()

    def _check_format(self) -> None:
        if not self.database.execute("show tables").fetchall():
            self.database.execute(
                f"""begin;
                create table format as select {FORMAT} as version;
                create table parts (model varchar, name varchar, data blob {RAW});
                commit"""
            )
        ((found,),) = self.database.execute("select version from format").fetchall()
        if found != FORMAT:
            raise InputError(f"{self._path} has format {found}, from a newer cbpe-monitor; upgrade, or move it away")

    @contextmanager
    def _explaining(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (OSError, duckdb.Error) as error:
            cause = "another monitor is using it" if "Conflicting lock" in str(error) else str(error).splitlines()[0]
            raise InputError(f"cannot {doing} the state in {self._path.parent}: {cause}") from None
