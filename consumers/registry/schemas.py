"""One schema, with all that it refers to, from a registry. Errors quote no setting and no response."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

from consumers.registry.columns import Reader
from consumers.registry.framing import SchemaId
from consumers.registry.settings import RegistrySettings
from core.errors import InputError

_DEFAULTS = {"timeout": 5, "max.retries": 0}  # the client's own would wait for ever, and retry apart from our backoff
_SCHEMA_NOT_FOUND = 404, 40403


class RegistryUnavailable(Exception):
    """A schema cannot be had yet. The records that need it are not at fault, and are to be offered again."""


class NoReader(Enum):
    JSON = "is a JSON Schema"
    NOT_FOUND = "is not in the registry"
    NOT_ASKED = "was not looked up, as too many other ids were not in the registry"


class SchemaSource:
    def __init__(self, settings: RegistrySettings) -> None:
        url = str(settings.get("url", ""))
        if "@" in url:
            raise InputError('[registry] `url` must hold no credentials: set "basic.auth.user.info" = "USER:PASSWORD"')
        if not all(each.strip().startswith(("http://", "https://")) for each in url.split(",")):
            raise InputError("[registry] needs a `url` that starts with https:// or http://")
        with extra_named("avro or protobuf", "[registry]", InputError):
            from confluent_kafka.schema_registry import SchemaRegistryClient
        for name in "httpx", "httpx2":
            logging.getLogger(name).setLevel(logging.WARNING)  # it logs every request
        try:
            self._client: Any = SchemaRegistryClient(_DEFAULTS | settings)
        except OSError as error:
            raise InputError(f"bad [registry] setting: cannot load the `ssl.*` files: {error.strerror}") from None
        except Exception as error:
            cause = "`proxy` or another" if "proxy" in settings else str(error)
            raise InputError(f"bad [registry] setting: {cause}") from None

    def fetch(self, schema_id: SchemaId) -> Reader | NoReader:
        """Blocks. Raises RegistryUnavailable, and nothing else."""
        from confluent_kafka.schema_registry import SchemaRegistryError

        references: dict[str, str] = {}
        try:
            schema = self._schema(schema_id, None)
            kind = schema.schema_type or "AVRO"
            form = "serialized" if kind == "PROTOBUF" else None
            schema = self._schema(schema_id, form) if form else schema
            if kind != "JSON":
                self._gather(schema, form, references)
        except SchemaRegistryError as error:
            if (error.http_status_code, error.error_code) == _SCHEMA_NOT_FOUND:
                return NoReader.NOT_FOUND
            raise RegistryUnavailable(f"cannot fetch schema {schema_id}: {_refusal(error.http_status_code)}") from None
        except Exception as error:
            raise RegistryUnavailable(f"cannot fetch schema {schema_id}: {_failure(error)}") from None
        try:
            return _reader(kind, schema.schema_str, references)
        except Exception as error:
            raise RegistryUnavailable(f"cannot use schema {schema_id}: {str(error)[:200]}") from None

    def _schema(self, schema_id: SchemaId, form: str | None) -> Any:
        self._client.clear_caches()  # they have no bound, and do not tell one form from another
        if isinstance(schema_id, int):
            return self._client.get_schema(schema_id, fmt=form)
        return self._client.get_schema_by_guid(str(schema_id), fmt=form)

    def _gather(self, schema: Any, form: str | None, found: dict[str, str]) -> None:
        """Each reference once, after those that it uses."""
        for reference in schema.references or ():
            if reference.name not in found:
                inner = self._client.get_version(reference.subject, reference.version, deleted=True, fmt=form).schema
                self._gather(inner, form, found)
                found[reference.name] = inner.schema_str


@contextmanager
def extra_named(extra: str, use: str, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except ImportError:
        commands = " or ".join(f"`pip install 'cbpe-monitor[{name}]'`" for name in extra.split(" or "))
        raise failure(f"{use} needs an extra: {commands}") from None


def _reader(kind: str, schema: str, references: dict[str, str]) -> Reader | NoReader:
    if kind == "JSON":
        return NoReader.JSON
    if kind == "PROTOBUF":
        with extra_named("protobuf", "Protobuf", ImportError):
            from consumers.registry.protobuf import ProtobufReader
        return ProtobufReader(schema, references)
    with extra_named("avro", "Avro", ImportError):
        from consumers.registry.avro import AvroReader
    return AvroReader(schema, list(dict.fromkeys(references.values())))


def _refusal(status: int) -> str:
    advice = {401: "its credentials", 403: "its credentials and their rights", 404: "its `url`"}.get(status)
    return f"the registry answered HTTP {status}" + (f"; under [registry], check {advice}" if advice else "")


def _failure(error: Exception) -> str:
    """Only a failure to connect is quoted: any other may repeat a header or a response."""
    name = type(error).__name__
    if name == "ConnectError":
        return f"cannot connect to the registry: {error}"
    if name.endswith("Timeout"):
        return "the registry did not answer in time"
    if name == "OAuthTokenError":
        return "no OAuth token was granted; under [registry], check the `bearer.auth.*` settings"
    return f"the answer was not a schema registry's ({name})"
