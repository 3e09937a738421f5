"""A trigger as a CloudEvent, in the JSON form that every destination gets."""

import uuid
from typing import Any, Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from core.times import iso_time

CONTENT_TYPE = "application/cloudevents+json; charset=utf-8"

Kind = Literal["fired", "cleared"]


class Event(Struct, frozen=True):
    id: str
    kind: Kind
    key: str  # of the model version; events with one key are delivered in order
    body: str


def cloud_event(kind: Kind, model: str, version: str, time_ms: int, data: dict[str, Any]) -> Event:
    """The id is random. It is stable all the same, as no event leaves before it is committed."""
    id_, model_part, version_part = str(uuid.uuid4()), quote(model, safe=""), quote(version, safe="")
    key = f"{model_part}/{version_part}"
    document = {
        "specversion": "1.0",
        "id": id_,
        "source": f"/cbpe-monitor/models/{model_part}",
        "type": f"cbpe.retrain.{kind}",
        **({"subject": version_part} if version else {}),  # an attribute may not be empty, or hold a newline
        "time": iso_time(time_ms),
        "partitionkey": key,
        "datacontenttype": "application/json",
        "data": {"model": model, "version": version, **data},
    }
    return Event(id_, kind, key, msgspec.json.encode(document, enc_hook=lambda number: number.item()).decode())
