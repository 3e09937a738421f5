"""Which path gives what. Scrapes and probes are answered at once, whoever asks; the page and the API are guarded."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from core.errors import InputError
from monitor.history.database import HistoryError
from monitor.page.assets import LIVE_POLICY, live_page, scripts
from monitor.running.snapshot import Snapshot
from monitor.web.api import OF_PAST, OF_PRESENT, Asked
from monitor.web.exposition import Exposition
from monitor.web.messages import Refusal, Response, json_response
from monitor.web.ration import Ration

_STUCK_AFTER_S = 120
_SHARE, _SHARE_WHEN_BEHIND = 0.2, 0.02  # of one core, for each ration
_BEHIND_AFTER_RECORDS = 20_000
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class Site:
    def __init__(self, latest: Callable[[], Snapshot], state: Path | None, is_private: bool) -> None:
        """A private site listens on loopback alone. One with no state, a worker's, has no page and no API."""
        self._latest, self._state, self._is_private = latest, state, is_private
        self._exposition, self._lock = Exposition(), threading.Lock()
        rations = {Ration(): OF_PRESENT, Ration(): OF_PAST}
        self._api = {path: (answer, ration) for ration, paths in rations.items() for path, answer in paths.items()}
        self._rendered: tuple[Snapshot, Response] | None = None
        self._unguarded = {"/metrics": self._metrics, "/healthz": _liveness, "/readyz": _readiness}

    def get(self, target: str, host: str) -> Response:
        path, _, query = target.partition("?")
        try:
            if path in self._unguarded:
                return self._unguarded[path](self._latest())
            if self._state is None:
                raise Refusal(HTTPStatus.NOT_FOUND, f"no such path; there are {', '.join(self._unguarded)}")
            self._check(host)
            return self._answer(path, query, self._state) if path in self._api else self._file(path)
        except Refusal as refusal:
            return refusal.response

    def _check(self, host: str) -> None:
        """Another site's script can reach loopback by pointing its own name there, but it must send that name."""
        if self._is_private and not _names_loopback(host):
            said = "this monitor listens on loopback, and shows its page and API only as localhost, 127.0.0.1 or [::1]"
            raise Refusal(HTTPStatus.FORBIDDEN, said)

    def _answer(self, path: str, query: str, state: Path) -> Response:
        answer, ration = self._api[path]
        with ration.turn(_share(self._latest())):
            try:
                asked = Asked(parse_qs(query, keep_blank_values=True), self._latest(), state)
                return json_response(answer(asked))
            except HistoryError as error:
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
            except InputError as error:
                raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None

    def _file(self, path: str) -> Response:
        if (path == "/" or path.startswith("/static/")) and path in _files():
            return _files()[path]
        raise Refusal(HTTPStatus.NOT_FOUND, f"no such path; there are /, {', '.join([*self._unguarded, *self._api])}")

    def _metrics(self, snapshot: Snapshot) -> Response:
        with self._lock:
            if not self._rendered or self._rendered[0] is not snapshot:
                text = self._exposition.render(snapshot.evaluations, snapshot.samples)
                self._rendered = snapshot, Response(text, _TEXT)
            return self._rendered[1]


def _share(snapshot: Snapshot) -> float:
    lag = sum(each.value for each in snapshot.samples if each.name == "cbpe_kafka_lag_records")
    return _SHARE_WHEN_BEHIND if lag > _BEHIND_AFTER_RECORDS else _SHARE


def _liveness(snapshot: Snapshot) -> Response:
    is_stuck = snapshot.is_ready and time.monotonic() - snapshot.taken_s > _STUCK_AFTER_S
    return Response(b"stuck\n", _TEXT, HTTPStatus.SERVICE_UNAVAILABLE) if is_stuck else Response(b"ok\n", _TEXT)


def _readiness(snapshot: Snapshot) -> Response:
    if snapshot.is_ready:
        return Response(b"ready\n", _TEXT)
    return Response(b"starting\n", _TEXT, HTTPStatus.SERVICE_UNAVAILABLE)


@cache
def _files() -> dict[str, Response]:
    policy, for_ever = {"Content-Security-Policy": LIVE_POLICY}, {"Cache-Control": "max-age=31536000, immutable"}
    return {"/": Response(live_page().encode(), "text/html; charset=utf-8", headers=policy)} | {
        f"/static/{name}": Response(text.encode(), "text/javascript; charset=utf-8", headers=for_ever)
        for name, text in scripts().items()
    }


def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name.removesuffix(".").rpartition(".")[2] == "localhost" or ip_address(name).is_loopback
    return False
