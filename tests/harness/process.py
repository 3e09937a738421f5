"""Child processes, their ports, and waiting for them."""

import socket
import subprocess
import time
from signal import SIGKILL, SIGTERM

LOOPBACK = "127.0.0.1"
PATIENCE_S = 90  # only a failure waits this long, so it can suit the busiest machine


def free_address():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return f"{LOOPBACK}:{probe.getsockname()[1]}"


def accepts_connections(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


class Process:
    """A command that can be started again, with the output of all its runs in one file."""

    def __init__(self, command, log_path, **popen_options):
        self.command = [str(part) for part in command]
        self.log_path = log_path
        self._popen_options = popen_options
        self._child = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self._child.pid

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def launch(self):
        with self.log_path.open("ab") as log:
            self._child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._popen_options
            )
        return self

    def exit_code(self, timeout_s=PATIENCE_S):
        return self._child.wait(timeout_s)

    def signal(self, number):
        self._child.send_signal(number)

    def stop(self, how=SIGTERM):
        self.signal(how)
        return self.exit_code()

    def kill(self):
        if self._child:
            self.stop(SIGKILL)

    def wait_for(self, probe, timeout_s=PATIENCE_S, every_s=0.05):
        """The first true result of `probe()`. Fails, with the log, if time runs out or the process ends."""
        deadline = time.monotonic() + timeout_s
        while not (result := probe()):
            if self._child.poll() is not None:
                raise ChildProcessError(f"exited with {self._child.returncode}:\n{self.log[-4000:]}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"still waiting after {timeout_s} s:\n{self.log[-4000:]}")
            time.sleep(every_s)
        return result
