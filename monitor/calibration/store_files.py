"""The few file operations that the calibrator store needs, on a folder or any fsspec URL.

Every failure is a one-line StoreError, and none shows a credential.
"""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from core.errors import InputError

_S3_PROTOCOLS = "s3", "s3a"
_S3_OPTIONS = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}  # s3fs has retries of its own


class StoreError(InputError):
    """The store could not be read or written."""


def without_credentials(url: str) -> str:
    return re.sub(r"(://.*?)[?#].*", r"\1", re.sub(r"://.*@", "://***@", url, flags=re.DOTALL), flags=re.DOTALL)


class StoreFiles:
    """Paths are relative to the store. Nothing connects until the first operation."""

    def __init__(self, location: str | Path) -> None:
        self._location = str(location)
        self.shown = without_credentials(self._location)
        self._connection: tuple[Any, str] | None = None
        self._is_s3 = fsspec.core.split_protocol(self._location)[0] in _S3_PROTOCOLS
        if self._is_s3 and not find_spec("s3fs"):
            raise StoreError(f"the calibrator store {self.shown} needs an extra: pip install 'cbpe-monitor[s3]'")
        with self._explained():
            for link in self._location.split("::"):
                fsspec.get_filesystem_class(fsspec.core.split_protocol(link)[0])

    def stamps(self, folder: str) -> dict[str, str]:
        """Each name in a folder, with a text that changes when its file does. A missing folder is empty."""
        with self._at(folder) as (system, path):
            system.invalidate_cache()
            try:
                entries = system.ls(path, detail=True)
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error.__cause__):
                    raise
                return {}
        return {entry["name"].rstrip("/").rpartition("/")[2]: repr(entry) for entry in entries}

    def read(self, name: str) -> bytes:
        with self._at(name) as (system, path):
            return system.cat_file(path)

    def touch(self, name: str) -> None:
        with self._at(name) as (system, path):
            if not self._is_s3:  # there, it would make a bucket
                system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.pipe_file(path, b"")

    def write(self, name: str, content: bytes, may_replace: bool) -> None:
        """A reader sees all of it or none of it. On S3, the server itself refuses to replace what must stay."""
        with self._at(name) as (system, path):
            if self._is_s3:
                system.pipe_file(path, content, mode="overwrite" if may_replace else "create")
                return
            draft = f"{path}.{uuid.uuid4().hex}.tmp"
            with system.open(draft, "wb") as file:
                file.write(content)
                if isinstance(system, LocalFileSystem):
                    file.flush()
                    os.fsync(file.fileno())
            system.mv(draft, path)

    def remove(self, name: str) -> None:
        with self._at(name) as (system, path):
            system.rm_file(path)

    @contextmanager
    def _at(self, name: str) -> Iterator[tuple[Any, str]]:
        with self._explained():
            options = _S3_OPTIONS if self._is_s3 else {}
            system, root = self._connection or fsspec.url_to_fs(self._location, skip_instance_cache=True, **options)
            self._connection = system, root
            yield system, f"{root.rstrip('/')}/{name}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each backend has its own exceptions
            self._connection = None  # some never reconnect by themselves
            raise StoreError(f"cannot use the calibrator store {self.shown}: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        """A backend's message may quote any piece of the URL, so it is dropped where the URL holds a secret."""
        if self.shown == self._location or isinstance(error, ImportError):
            return " ".join(str(error).split()) or type(error).__name__
        return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
