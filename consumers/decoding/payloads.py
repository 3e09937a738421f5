"""Message bodies of any format to values: JSON is read here, and what has a schema by `consumers.registry`."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from consumers.decoding.json_payload import NO_HINTS, Hints, JsonPayloads, Payload
from consumers.decoding.paths import Plain
from consumers.records import Fault, Reason
from consumers.registry.client import Registry
from consumers.registry.payloads import Payloads as FramedPayloads
from consumers.schema import MOST_BYTES

Bodies = Sequence[bytes | None]
SchemaHeaders = Callable[[Sequence[int]], list[bytes | None] | None]  # of the messages at these places


class Payloads:
    def __init__(
        self,
        paths: Sequence[Plain],
        registry: Registry,
        inference: bool = False,
        whole_if_text: bool = False,
        hints: Hints = NO_HINTS,
    ) -> None:
        self._json, self._inference = JsonPayloads(paths, whole_if_text, hints), inference
        self._framed = FramedPayloads(self._json.paths, registry, inference=inference)

    def read(self, bodies: Bodies, schema_headers: SchemaHeaders) -> Payload:
        """Raises RegistryUnavailable where a schema cannot be had yet."""
        too_large = {}
        if _has_too_large(bodies):
            fault = Fault(Reason.TOO_LARGE, f"the message has more than {MOST_BYTES >> 20} MiB")
            too_large = {index: fault for index, body in enumerate(bodies) if len(body or b"") > MOST_BYTES}
            bodies = [None if index in too_large else body for index, body in enumerate(bodies)]
        if self._inference or not next(filter(None, bodies), b"{").startswith((b"{", b"[")):
            payload = self._framed_first(bodies, schema_headers(range(len(bodies))))
        else:
            payload = self._json_first(bodies, schema_headers)
        payload.faults |= too_large
        return payload

    def _json_first(self, bodies: Bodies, schema_headers: SchemaHeaders) -> Payload:
        payload = self._json.read(bodies)
        odd = list(payload.faults)
        headers = dict(zip(odd, schema_headers(odd) or [None] * len(odd), strict=True))
        if framed := [index for index in odd if headers[index] or (bodies[index] or b"").startswith(b"\0")]:
            payload.patch(framed, self._framed_first([bodies[n] for n in framed], [headers[n] for n in framed]))
        return payload

    def _framed_first(self, bodies: Bodies, headers: list[bytes | None] | None) -> Payload:
        plucked = self._framed.pluck(bodies, headers)
        if len(plucked.json) == len(bodies):
            return self._json.read([plucked.json[index] for index in range(len(bodies))])
        faults = {index: Fault(*fault) for index, fault in plucked.faults.items()}
        payload = Payload(dict(zip(self._json.paths, plucked.columns, strict=True)), faults)
        payload.patch(list(plucked.json), self._json.read(list(plucked.json.values())))
        return payload


def _has_too_large(bodies: Bodies) -> bool:
    """A sum is several times quicker than a maximum, and is mostly enough."""
    with suppress(TypeError):  # from a tombstone
        if sum(map(len, bodies)) <= MOST_BYTES:  # type: ignore[arg-type]
            return False
    return max(map(len, filter(None, bodies)), default=0) > MOST_BYTES
