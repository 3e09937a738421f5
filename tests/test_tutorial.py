"""Runs the tutorial's own commands in order, and expects the output that it shows under each."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.harness.process import PATIENCE_S, Process, free_address

ROOT = Path(__file__).parent.parent
EXAMPLE, PAGE = ROOT / "examples" / "flights", (ROOT / "docs" / "tutorial.md").read_text("utf-8")
STEP = re.compile(r"```sh\n([^`]*)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
SHARE = r"(0\.\d\d+)"
LEEWAY = 0.024  # windows hold other flights on every run; the fall and the recovery are over twice this
ACTUAL_LEEWAY = 0.035  # actual accuracy also moves with the week that a run has reached


def is_like(shown, line, leeway):
    texts, shares = (parts := re.split(SHARE, shown))[::2], parts[1::2]
    pattern = SHARE.join(re.escape(text).replace(re.escape("..."), ".*") for text in texts)
    match = re.fullmatch(pattern, line.strip())
    return match and list(map(float, match.groups())) == pytest.approx(list(map(float, shares)), abs=leeway)


def shows(shown, output, leeway=LEEWAY):
    return all(any(is_like(each, line, leeway) for line in output.splitlines()) for each in shown.splitlines())


class Reader(ExitStack):
    """Someone at a terminal in a fresh copy of the example, with the monitor on a free port."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.port, self.jobs = folder, free_address().split(":")[1], []
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "no_proxy": "localhost"}
        for script in EXAMPLE.glob("*.py"):
            shutil.copy(script, folder)
        (folder / "monitor.toml").write_text((EXAMPLE / "monitor.toml").read_text().replace("8490", self.port))

    def start(self, command):
        log = self.folder / f"job-{len(self.jobs)}.log"
        job = Process(["bash", "-c", f"exec {command}"], log, cwd=self.folder, env=self.environment)
        self.jobs.append(self.enter_context(job).launch())
        return job

    def run(self, commands):
        options = {"cwd": self.folder, "env": self.environment, "timeout": PATIENCE_S, "text": True}
        result = subprocess.run(["bash", "-ec", commands], capture_output=True, **options)
        print(f"$ {commands}\n{result.stdout}{result.stderr}")
        return result

    def follow(self, commands, shown):
        commands = commands.strip().replace("8490", self.port)
        if commands.endswith("&"):
            before, _, last = commands.removesuffix("&").rpartition("\n")
            self.run(before).check_returncode()
            self.start(last)
        elif commands.startswith(("curl", "cbpe-monitor check")):  # these only look, so a reader would try again
            self.jobs[-1].wait_for(lambda: shows(shown, self.run(commands).stdout), every_s=1)
        else:
            result = self.run(commands)
            assert result.returncode == 0
            assert shows(shown, result.stdout, ACTUAL_LEEWAY if "grade.py" in commands else LEEWAY)


def test_the_page_shows_the_examples_settings():
    (shown,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    assert tomllib.loads(shown).items() <= tomllib.loads((EXAMPLE / "monitor.toml").read_text()).items()


@pytest.mark.kafka
@pytest.mark.parametrize("kafka", ["embedded", "apache"])
def test_a_reader_sees_what_the_page_shows(kafka, request, tmp_path):
    (start_broker, announcement), *steps = STEP.findall(PAGE)
    with Reader(tmp_path) as reader:
        if kafka == "embedded":
            broker = reader.start(start_broker)
            broker.wait_for(lambda: shows(announcement, broker.log))
            reader.environment["BROKERS"] = broker.log.strip().rpartition("=")[2]
        else:
            broker = request.getfixturevalue("broker")
            for topic in "flight-predictions", "flight-retrain":
                broker.create_topic(name=topic)
            reader.environment["BROKERS"] = broker.address
        for commands, shown in steps:
            reader.follow(commands, shown)
    assert (tmp_path / "v2.json").exists()
