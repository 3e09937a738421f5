"""docker-compose.yml's own commands, files and health checks, run as local processes.

Each address becomes a free loopback port, and each mount a folder. Nothing else is changed.
"""

import json
import re
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path

from tests.harness.broker import CLUSTER_ID, JAVA
from tests.harness.monitor import COMMAND
from tests.harness.process import Process, free_address
from tests.harness.prometheus import ALERTMANAGER, DEPLOY

ROOT = DEPLOY.parent
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()

_PROGRAMS = {"traffic": COMMAND, "monitor": COMMAND, "prometheus": "prometheus", "alertmanager": ALERTMANAGER}


@cache
def services():
    command = [ROOT / ".cache" / "tools" / "bin" / "docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
    return json.loads(done.stdout)["services"]


def health_check(name):
    if "healthcheck" in services()[name]:
        return services()[name]["healthcheck"]["test"][1:]
    program, *arguments = json.loads(re.search(r"HEALTHCHECK .*\n +CMD (.*)", DOCKERFILE)[1])
    return [str(COMMAND.with_name(program)), *arguments]


class Stack:
    def __init__(self, folder, running):
        self.addresses = defaultdict(free_address)  # by the port in the file
        self._folder, self._running = folder, running

    def up(self, name):
        """Returns once the service's health check passes."""
        mounts = {volume["target"]: self._mounted(volume) for volume in services()[name]["volumes"]}

        def local(words):
            paths = rf"(?<![\w/])({'|'.join(mounts)})\b"
            return [re.sub(paths, lambda match: str(mounts[match[0]]), self._readdressed(word)) for word in words]

        command = self._kafka(local) if name == "kafka" else [_PROGRAMS[name], *local(services()[name]["command"])]
        process = self._running.enter_context(Process(command, self._folder / f"{name}.log", cwd=self._folder)).launch()
        probe = local(health_check(name))
        process.wait_for(lambda: subprocess.run(probe, capture_output=True).returncode == 0, every_s=0.5)
        return process

    def _readdressed(self, text):
        hosts = "|".join([*services(), "localhost", r"0\.0\.0\.0", r"127\.0\.0\.1", "(?<=//)"])

        def local(match):
            return self.addresses[int(match[2])].replace(":", match[1])

        return re.sub(rf"(?:{hosts})([:/])(\d{{4,5}})\b", local, text)

    def _mounted(self, volume):
        folder = self._folder / volume["type"] / Path(volume["source"]).name
        folder.mkdir(parents=True, exist_ok=True)
        for file in Path(volume["source"]).iterdir() if volume["type"] == "bind" else ():
            (folder / file.name).write_text(self._readdressed(file.read_text("utf-8")), "utf-8")
        return folder

    def _kafka(self, local):
        """As the image does, this makes a property of each variable and formats the storage."""
        variables, properties = services()["kafka"]["environment"], self._folder / "server.properties"
        names = (name.removeprefix("KAFKA_").lower().replace("_", ".") for name in variables)
        properties.write_text("\n".join(map("=".join, zip(names, local(variables.values()), strict=True))))
        subprocess.run([*JAVA, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties], check=True)
        return [*JAVA, "kafka.Kafka", properties]
