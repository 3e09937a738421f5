"""Prometheus and Alertmanager on the shipped files, with loopback addresses and shorter intervals."""

import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.harness.monitor import http_get
from tests.harness.process import LOOPBACK, Process, accepts_connections, free_address

DEPLOY = Path(__file__).parents[2] / "deploy"
ALERTMANAGER = "alertmanager" if shutil.which("alertmanager") else "prometheus-alertmanager"  # as Debian names it


def shipped(path):
    return yaml.safe_load((DEPLOY / path).read_text("utf-8"))


class Server(Process):
    def __init__(self, program, folder, config, flags):
        self.address = free_address()
        (folder / f"{program}.yml").write_text(yaml.safe_dump(config))
        command = [program, f"--config.file={program}.yml", f"--web.listen-address={self.address}", *flags]
        super().__init__(command, folder / f"{program}.log", cwd=folder)

    def start(self):
        self.launch().wait_for(
            lambda: accepts_connections(self.address) and http_get(self.address, "/-/ready")[0] == 200
        )
        return self

    def get(self, path, **parameters):
        status, body = http_get(self.address, f"{path}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)


class Prometheus(Server):
    def __init__(self, folder, targets, alertmanager=None):
        config = shipped("prometheus/prometheus.yml")
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager] if alertmanager else []}]
        shutil.copy(DEPLOY / "prometheus" / "rules.yml", folder)
        super().__init__("prometheus", folder, config, ["--storage.tsdb.path=tsdb"])

    def query(self, expression):
        return self.get("/api/v1/query", query=expression)["data"]["result"]

    def label_values(self, selector, label):
        return self.get(f"/api/v1/label/{label}/values", **{"match[]": selector})["data"]


class Alertmanager(Server):
    def __init__(self, folder, webhook):
        """Each receiver that is meant to reach someone posts to the webhook."""
        config = shipped("alertmanager/alertmanager.yml")
        config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        for receiver in config["receivers"]:
            if receiver["name"] != "nobody":
                receiver["webhook_configs"] = [{"url": webhook}]
        super().__init__(ALERTMANAGER, folder, config, ["--storage.path=silences", "--cluster.listen-address="])


@contextmanager
def webhook_receiver():
    """Yields its URL, and a list that grows by each notification."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}/", received
        finally:
            server.shutdown()
