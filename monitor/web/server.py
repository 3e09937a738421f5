"""The HTTP listener, with a thread for each request. `monitor.web.site` has the answers."""

import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path

from core.errors import InputError
from monitor.config import listen_address
from monitor.running.snapshot import Snapshot
from monitor.web.messages import Response, json_response
from monitor.web.site import Site

_LEAST_GZIPPED_BYTES = 1024
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)
_HEADERS = {"Cache-Control": "no-store", "Vary": "Accept-Encoding", "X-Content-Type-Options": "nosniff"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host: str, port: int, latest: Callable[[], Snapshot], state: Path | None) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.site = Site(latest, state, is_private=ip_address(self.socket.getsockname()[0]).is_loopback)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # probes and scrapers hang up at any point
            super().handle()

    def do_GET(self) -> None:
        self._send(self.server.site.get(self.path, self.headers.get("Host", "")), self._accepts_gzip())

    do_HEAD = do_GET

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """For the requests that the base class turns away, among them every other method."""
        if code == HTTPStatus.NOT_IMPLEMENTED:
            said, allowed = {"error": "the monitor is read-only: use GET or HEAD"}, {"Allow": "GET, HEAD"}
            self._send(json_response(said, HTTPStatus.METHOD_NOT_ALLOWED, allowed))
        else:
            self._send(json_response({"error": message or HTTPStatus(code).phrase}, code))

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes are not news."""

    def _accepts_gzip(self) -> bool:
        return bool(_ACCEPTS_GZIP.search(self.headers.get("Accept-Encoding", "")))

    def _send(self, response: Response, may_gzip: bool = False) -> None:
        body, headers = response.body, {**_HEADERS, "Content-Type": response.content_type, **response.headers}
        if may_gzip and len(body) >= _LEAST_GZIPPED_BYTES:
            body, headers["Content-Encoding"] = response.gzipped, "gzip"
        self.send_response(response.status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextmanager
def serving(listen: str, latest: Callable[[], Snapshot], state: Path | None) -> Iterator[str]:
    """Yields the address, with the port that was chosen if 0 was asked for. `state` is where the history is."""
    try:
        server = _Server(*listen_address(listen), latest, state)
    except OSError as error:
        raise InputError(f"cannot listen on {listen}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield f"{listen.rpartition(':')[0] or 'localhost'}:{server.server_port}"
        finally:
            server.shutdown()
