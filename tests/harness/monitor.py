"""The real `cbpe-monitor` command as a child process, seen as Prometheus sees it."""

import re
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.process import PATIENCE_S, Process, accepts_connections, free_address

COMMAND = Path(sys.executable).with_name("cbpe-monitor")
BULK = re.compile("#|cbpe_segment_|cbpe_estimated_")  # left out when a scrape explains a failure


def http_get(address, path):
    """The status and the body."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=PATIENCE_S) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


class Scrape:
    def __init__(self, text):
        self.text = text

    def samples(self, name, **labels):
        # The parser is slow, so it is given only the lines that can match.
        lines = "\n".join(line for line in self.text.splitlines() if line.startswith(name))
        samples = (sample for family in text_string_to_metric_families(lines) for sample in family.samples)
        return [sample for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]

    def value(self, name, **labels):
        """The value of the only matching sample, or None if there is none."""
        samples = self.samples(name, **labels)
        assert len(samples) <= 1, f"several samples match: {samples}"
        return samples[0].value if samples else None

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))


class Monitor(Process):
    def __init__(self, folder, address, arguments, command=COMMAND):
        self.folder, self.address = folder, address
        super().__init__([command, *arguments], folder / "monitor.log", cwd=folder)

    @classmethod
    def from_config(cls, folder, brokers, models, kafka=None, **settings):
        address = free_address()
        kafka = {"bootstrap.servers": brokers} | (kafka or {})
        config = {"listen": address, "state": "state", "kafka": kafka, "models": models} | settings
        (folder / "monitor.toml").write_bytes(msgspec.toml.encode(config))
        return cls(folder, address, ["run", "monitor.toml"])

    @classmethod
    def from_flags(cls, folder, *arguments, command=COMMAND):
        address = free_address()
        return cls(folder, address, [*arguments, "--listen", address], command)

    def start(self):
        self.launch().wait_until_ready()
        return self

    def wait_until_ready(self):
        self.wait_for(lambda: accepts_connections(self.address) and self.status("/readyz") == 200)

    def status(self, path):
        return self._get(path)[0]

    def json(self, path):
        return msgspec.json.decode(self._get(path)[1])

    def scrape(self):
        status, text = self._get("/metrics")
        assert status == 200, text
        return Scrape(text)

    def scrape_when(self, condition, **wait_options):
        """The first scrape that meets the condition."""
        try:
            return self.wait_for(lambda: condition(scrape := self.scrape()) and scrape, **wait_options)
        except TimeoutError as error:
            error.add_note("\n".join(line for line in self.scrape().text.splitlines() if not BULK.match(line)))
            raise

    def scrape_after(self, predictions, **labels):
        """The first scrape that has counted this many predictions, which must be exactly as many as it has."""
        scrape = self.scrape_when(lambda scrape: scrape.total("cbpe_predictions_total", **labels) >= predictions)
        assert scrape.total("cbpe_predictions_total", **labels) == predictions
        return scrape

    def _get(self, path):
        try:
            return http_get(self.address, path)
        except OSError as error:
            error.add_note(self.log[-4000:])  # most likely it has crashed
            raise


class Worker(Monitor):
    def __init__(self, config, folder):
        """`folder` is for its log."""
        folder.mkdir(exist_ok=True)
        address = free_address()
        super().__init__(folder, address, ["worker", config, "--listen", address])

    def passed_on(self):
        return self.scrape().total("cbpe_worker_records_total")
