"""The `[workers]` table."""

from typing import Annotated

from msgspec import Meta, Struct

from monitor.topic_settings import Topic


class WorkerSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    topic: Topic  # of batches
    group: Annotated[str, Meta(min_length=1)] | None = None  # by default, named as the topic is
    listen: str = "127.0.0.1:8491"
