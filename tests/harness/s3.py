"""SeaweedFS as an S3 server on loopback. Clients reach it through a proxy, with made-up credentials."""

import json
import os
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import fsspec

from tests.harness.process import LOOPBACK, Process, accepts_connections, free_address
from tests.harness.proxy import Proxy

WEED = Path(__file__).parents[2] / ".cache" / "tools" / "bin" / "weed"
KEY, SECRET, BUCKET = "test-key", "test-secret", "calibrators"


class S3Server(Process):
    def __init__(self, folder):
        self._address, identities = free_address(), folder / "identities.json"
        user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        identities.write_text(json.dumps({"identities": [user]}))
        listeners = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        addresses = {name: free_address() for name in listeners} | {"s3.port": self._address}
        self._ports = {name: address.partition(":")[2] for name, address in addresses.items()}
        flags = self._ports | {
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "dir": folder,
            "master.telemetry": "false",
            "master.electionTimeout": "500ms",
            "master.volumeSizeLimitMB": 16,
            "volume.max": 32,
            "s3": "true",
            "s3.config": identities,
            "s3.port.iceberg": 0,
        }
        command = [WEED, "server", *(f"-{name}={value}" for name, value in flags.items())]
        super().__init__(command, folder / "weed.log", cwd=folder)
        self.network = Proxy(self._address)

    def __exit__(self, *_):
        self.kill()
        for port in self._ports.values():  # it puts its Unix sockets there, whatever its folder
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()

    def start(self):
        self.launch().wait_for(lambda: accepts_connections(self._address))
        return self

    @contextmanager
    def as_default(self):
        """Point this process and its children here, and at nothing else that AWS's libraries would look for."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "AWS_ENDPOINT_URL": f"http://{self.network.address}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": LOOPBACK,
        }
        with self.network, patch.dict(os.environ, environment, clear=True):
            self.wait_for(self._takes_writes)
            yield

    def new_location(self):
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"

    def _takes_writes(self):
        system = fsspec.filesystem("s3", skip_instance_cache=True)
        with suppress(OSError):
            system.makedirs(BUCKET, exist_ok=True)
            system.pipe_file(f"{BUCKET}/ready", b"yes")
            return True
        return False
