"""HTTP: /metrics, /status, /healthz and /readyz, all from the latest snapshot."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from core.errors import InputError
from monitor.config import listen_address
from monitor.exposition import Exposition
from monitor.snapshot import Snapshot

_STUCK_AFTER_S = 120
_TEXT = "text/plain; version=0.0.4; charset=utf-8"


class _Pages:
    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self._latest, self._exposition, self._lock = latest, Exposition(), threading.Lock()
        self._rendered: tuple[Snapshot | None, bytes] = None, b""

    def get(self, path: str) -> tuple[int, str, bytes]:
        snapshot = self._latest()
        match path:
            case "/metrics":
                return 200, _TEXT, self._metrics(snapshot)
            case "/status":
                whole = [each.to_json() for each in snapshot.evaluations if not each.series.segment]
                labels = {model: diagnosis._asdict() for model, diagnosis in snapshot.diagnoses.items()}
                return 200, "application/json", json.dumps({"evaluations": whole, "labels": labels}).encode()
            case "/healthz":
                is_stuck = snapshot.is_ready and time.monotonic() - snapshot.taken_s > _STUCK_AFTER_S
                return (503, _TEXT, b"stuck\n") if is_stuck else (200, _TEXT, b"ok\n")
            case "/readyz":
                return (200, _TEXT, b"ready\n") if snapshot.is_ready else (503, _TEXT, b"starting\n")
        return 404, _TEXT, b"see /metrics, /status, /healthz or /readyz\n"

    def _metrics(self, snapshot: Snapshot) -> bytes:
        with self._lock:
            if self._rendered[0] is not snapshot:
                self._rendered = snapshot, self._exposition.render(snapshot.evaluations, snapshot.samples)
            return self._rendered[1]


@contextmanager
def serving(listen: str, latest: Callable[[], Snapshot]) -> Iterator[str]:
    """Yields the address, with the port that was chosen if 0 was asked for."""
    pages, (host, port) = _Pages(latest), listen_address(listen)

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def handle(self) -> None:
            with suppress(ConnectionError):  # probes and scrapers hang up at any point
                super().handle()

        def do_GET(self) -> None:
            status, content_type, body = pages.get(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Scrapes are not news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 128

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {listen}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield f"{listen.rpartition(':')[0] or 'localhost'}:{server.server_port}"
        finally:
            server.shutdown()
