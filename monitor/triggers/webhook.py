"""One HTTP POST, signed as in Standard Webhooks. It follows no redirect, and reads no more than the answer's head."""

import hmac
import ssl
import time
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit, urlunsplit

from core.durations import duration_ms
from monitor.triggers.courier import DeliveryError
from monitor.triggers.events import CONTENT_TYPE, Event
from monitor.triggers.settings import Webhook


def post(webhook: Webhook, event: Event) -> None:
    url, timeout_s = urlsplit(webhook.url), duration_ms(webhook.timeout) / 1000
    kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
    target = urlunsplit(("", "", url.path or "/", url.query, ""))
    try:
        with closing(kind(url.netloc, timeout=timeout_s)) as connection:
            connection.request("POST", target, event.body.encode(), _headers(webhook, event))
            with connection.getresponse() as answer:
                status, asked_wait = answer.status, answer.getheader("Retry-After", "")
    except (OSError, HTTPException) as error:
        raise DeliveryError(_cause(error)) from None
    if status // 100 != 2:
        hint = ", and redirects are not followed" * (status // 100 == 3)
        raise DeliveryError(f"it answered {status}{hint}", float(asked_wait) if asked_wait.isdecimal() else 0.0)


def _headers(webhook: Webhook, event: Event) -> dict[str, str]:
    """Each attempt is signed anew, as receivers refuse an old timestamp."""
    sent_s = str(int(time.time()))
    signature = hmac.digest(webhook.key, f"{event.id}.{sent_s}.{event.body}".encode(), "sha256")
    return {
        "User-Agent": "cbpe-monitor",
        **webhook.headers,
        "Content-Type": CONTENT_TYPE,
        "webhook-id": event.id,
        "webhook-timestamp": sent_s,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


def _cause(error: OSError | HTTPException) -> str:
    """Their own texts can quote the host, or what it answered."""
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason})"
    return getattr(error, "strerror", None) or type(error).__name__
