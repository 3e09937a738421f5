"""The `[triggers]` table. No error quotes a URL, a header or a secret."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from core.durations import duration_ms
from core.errors import InputError
from monitor.topic_settings import Topic

KAFKA = "kafka"  # the topic's name among the destinations
_LEAST_KEY_BYTES = 24


class Webhook(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    url: str
    secret: str
    headers: dict[str, str] = field(default_factory=dict)
    timeout: str = "15s"

    def __post_init__(self) -> None:
        duration_ms(self.timeout)
        if not _is_web_address(self.url):
            raise InputError("`url` must be like https://HOST/PATH, in ASCII; a user and password go in `headers`")
        if len(self.key) < _LEAST_KEY_BYTES:
            raise InputError(
                f"`secret` must be at least {_LEAST_KEY_BYTES} random bytes in base64, with or without whsec_ before "
                "them; make one with `openssl rand -base64 32`"
            )
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
                raise InputError("`headers` must have plain names, and values of printable ASCII on one line")
            if name.lower().startswith(("webhook-", "content-")):
                raise InputError(f"`headers` cannot have {name}: the monitor sets the content and its signature")

    @property
    def key(self) -> bytes:
        try:
            text = self.secret.strip().removeprefix("whsec_").rstrip("=")
            return b64decode(text + "=" * (-len(text) % 4), validate=True)
        except ValueError:
            return b""


class TriggerSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    topic: Topic | None = None
    webhooks: dict[Annotated[str, Meta(min_length=1)], Webhook] = field(default_factory=dict)
    cooldown: str = "1h"

    def __post_init__(self) -> None:
        duration_ms(self.cooldown)
        if KAFKA in self.webhooks:
            raise InputError(f"a webhook cannot be named {KAFKA!r}, which is what the gauges call the topic")
        if any("://" in name for name in self.webhooks):
            raise InputError("a webhook's name shows in logs and gauges, so it cannot be a URL")


def _is_web_address(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_plain = re.fullmatch(r"[!-~]+", url) and parts.username is None and parts.port != 0
        return bool(is_plain and parts.scheme in ("http", "https") and parts.hostname)
    return False
