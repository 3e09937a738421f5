"""A broker with a listener that needs TLS and a SCRAM login, and that enforces ACLs there."""

import subprocess

from confluent_kafka.admin import AclBinding, AclPermissionType, ResourcePatternType

from tests.harness.broker import Broker
from tests.harness.process import LOOPBACK, free_address

USER, PASSWORD, MECHANISM = "monitor", "correct-horse-battery", "SCRAM-SHA-512"


def self_signed(folder, name):
    """The paths of a certificate for loopback, and of its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    request = f"req -x509 -newkey rsa:2048 -noenc -subj /CN={name} -addext subjectAltName=IP:{LOOPBACK}"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


class SecuredBroker(Broker):
    """Its plain `address` stays open to the tests themselves."""

    def __init__(self, folder):
        self.secured_address, keystore = free_address(), folder / "keystore.pem"
        self._certificate, key = self_signed(folder, "broker")
        keystore.write_text(key.read_text() + self._certificate.read_text())
        login_module = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        settings = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "sasl.enabled.mechanisms": MECHANISM,
            f"listener.name.secured.{MECHANISM.lower()}.sasl.jaas.config": login_module,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
        listeners = {"SECURED": ("SASL_SSL", self.secured_address, self.secured_address)}
        super().__init__(folder, settings, listeners, ["--add-scram", f"{MECHANISM}=[name={USER},password={PASSWORD}]"])

    @property
    def login(self):
        """The `[kafka]` properties that work."""
        return {
            "bootstrap.servers": self.secured_address,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self._certificate),
            "sasl.mechanism": MECHANISM,
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }

    def allow(self, operation, kind, name):
        rule = AclBinding(
            kind, name, ResourcePatternType.LITERAL, f"User:{USER}", "*", operation, AclPermissionType.ALLOW
        )
        self.admin.create_acls([rule])[rule].result()
