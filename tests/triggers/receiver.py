"""A webhook's other end, on loopback."""

import json
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.harness.process import LOOPBACK, PATIENCE_S

SECRET = "whsec_" + b64encode(bytes(range(32))).decode()


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    status: int

    @property
    def event(self):
        return json.loads(self.body)


class Receiver:
    """`answer` takes an event, and gives a status and headers."""

    def __init__(self, answer=lambda event: (204, {}), tls=None):
        self.answer, self.requests, receiver = answer, [], self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, headers = receiver.answer(json.loads(body))
                receiver.requests.append(Request(self.path, dict(self.headers), body, status))
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((LOOPBACK, 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self._server.server_port}/hook?token=hidden"
        self.settings = {"url": url, "secret": SECRET}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def accepted(self):
        return [request.event for request in self.requests if request.status == 204]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
