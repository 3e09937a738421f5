"""The files that a path stands for, and the bytes and text in each."""

import io
import logging
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from functools import lru_cache, partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from core.errors import InputError

log = logging.getLogger(__name__)

BATCH_ROWS = 100_000
READ_ERRORS = OSError, EOFError, UnicodeDecodeError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error
_CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}
_DATA = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".log", ".parquet", ".pq", ".xz", ".zip", *_CODECS}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# A few names among numbers are too little to tell one code page from another, so only the commonest is offered.
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"
_BLOCK_BYTES = 1 << 14


def files_of(path: Path) -> list[Path]:
    """A file itself, or a folder's data files at any depth, in order of name."""
    if not path.is_dir():
        if not path.is_file():
            fault = "is a pipe or a device, which can be read only once; save its content to a file"
            raise InputError(f"{path} {fault if path.exists() else 'does not exist'}")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty")
        return [path]
    if (path / "_delta_log").exists() or any(path.glob("metadata/*.metadata.json")):
        raise InputError(f"{path} is a Delta or Iceberg table, whose files may hold deleted rows; export it to Parquet")
    found = _data_files(path, {os.path.realpath(path)})
    if not found:
        raise InputError(f"{path} has no CSV, JSON Lines or Parquet file")
    return found


def partition_of(file: Path, root: Path) -> dict[str, str | None]:
    """The columns that Hive's folders, such as `version=7`, give each row of a file."""
    pairs = (folder.split("=", 1) for folder in file.relative_to(root).parent.parts if "=" in folder)
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def open_bytes(path: Path) -> IO[bytes]:
    suffix = "" if _is_bare_parquet(path) else path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if not (each.is_dir() or "/." in f"/{each.filename}")]
            if len(members) != 1:
                raise InputError(f"{path} holds {len(members)} files; unzip it, and give the folder")
            try:
                return archive.open(members[0])
            except RuntimeError:
                raise InputError(f"{path} has a password, or a compression that we lack; unzip it") from None
    return lzma.open(path) if suffix == ".xz" else io.BufferedReader(pa.input_stream(path, _CODECS.get(suffix)))


def open_seekable(path: Path) -> Path | IO[bytes]:
    """Parquet is read from its end, so a file that was compressed whole is first unpacked."""
    if _is_bare_parquet(path):
        return path
    with open_bytes(path) as stream:
        shutil.copyfileobj(stream, unpacked := tempfile.TemporaryFile())  # noqa: SIM115
    return unpacked


def open_text(path: Path) -> IO[str]:
    """A byte that does not fit the file's encoding raises. Lines end in a line feed."""
    status = path.stat()
    encoding = _encoding(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    return io.TextIOWrapper(open_bytes(path), encoding)


def unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, UnicodeDecodeError):
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        return InputError(f"{path} changes its encoding, or is not text, at {near!r}; save it as UTF-8")
    return InputError(f"cannot read {path}: {' '.join(str(error).split())[:300]}")


@lru_cache(10_000)  # a file is opened several times
def _encoding(path: Path, _revision: object) -> str:
    """The detector holds all that it is fed, so it is spared the later blocks that are plain ASCII."""
    from chardet import UniversalDetector  # slow to import, and Parquet does without it

    detector = UniversalDetector(include_encodings=_ENCODINGS, compat_names=False)
    with open_bytes(path) as stream:
        blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
        for block in chain(islice(blocks, 1), filterfalse(bytes.isascii, blocks)):
            detector.feed(block)
            if detector.done:
                break
    if (encoding := detector.close()["encoding"] or "utf-8") == "cp1252":
        log.warning("%s is not Unicode, and is read as Windows-1252; if its names look wrong, save it as UTF-8", path)
    return encoding


def _is_bare_parquet(path: Path) -> bool:
    """A name such as rows.parquet.gzip usually tells how the pages inside are compressed."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _is_empty(path: Path) -> bool:
    """Spark compresses even the parts that have no rows."""
    try:
        with open_bytes(path) as stream:
            return not stream.read(1000).strip() and not stream.read(1)
    except READ_ERRORS as error:
        raise unreadable(path, error) from None


def _data_files(folder: Path, seen: set[str]) -> list[Path]:
    """A link such as `latest` would otherwise give its rows twice."""
    found = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "_", "~$")) and not (entry.name[0] == "_" and "=" in entry.name):
            continue
        if (real := os.path.realpath(entry)) in seen:
            continue
        seen.add(real)
        if entry.is_dir():
            found += _data_files(entry, seen)
        elif entry.suffix.lower() in _DATA or not entry.suffix[1:].isalpha():  # Hive adds no suffix, rotation a number
            found += [entry] if entry.stat().st_size and not _is_empty(entry) else []
        else:
            log.warning("%s is left out: by its name, it is not CSV, JSON Lines or Parquet", entry)
    return found
