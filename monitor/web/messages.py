"""Requests and responses, apart from any socket."""

import gzip
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from typing import Any

from core.errors import InputError
from monitor.history.selection import Query
from monitor.page.numbers import encoded


@dataclass(frozen=True, eq=False)
class Response:
    body: bytes
    content_type: str
    status: int = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def gzipped(self) -> bytes:
        """Kept, since a script or a rendering of the gauges is sent many times."""
        return gzip.compress(self.body, 3)


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str, headers: Mapping[str, str] | None = None) -> None:
        self.response = json_response({"error": reason}, status, headers)


def json_response(document: Any, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encoded(document), "application/json", status, headers or {})


def parameters(query: Query, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, str]:
    """For a path that takes each at most once."""
    known = [*required, *optional]
    for name, values in query.items():
        if name not in known:
            raise InputError(f"there is no parameter {name!r}; this path takes {', '.join(known) or 'none'}")
        if len(values) > 1:
            raise InputError(f"give `{name}` only once")
    if missing := [name for name in required if name not in query]:
        raise InputError(f"give `{missing[0]}`")
    return {name: values[0] for name, values in query.items()}
