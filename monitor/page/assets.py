"""The page's files: served one by one, or joined into a report. Nothing comes from anywhere else."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from monitor.page.numbers import encoded

_STATIC = Path(__file__).with_name("static")
# They share one scope, and the last starts the page.
_SCRIPTS = "dom words place source fleet plots timeline charts scores tables causes model main"
# plotly.js styles its elements inline.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"

LIVE_POLICY = f"{_POLICY}; script-src 'self'; connect-src 'self'"


@cache
def scripts() -> dict[str, str]:
    """By a name that changes with the text. Ours is first, so that health shows while plotly.js loads."""
    package = find_spec("plotly")  # importing it would take far longer
    assert package and package.origin
    ours = "".join(_read(_STATIC / f"{name}.js") for name in _SCRIPTS.split())
    texts = {
        "page": f'(() => {{\n"use strict";\n{ours}}})();\n',
        "plotly": _read(Path(package.origin).with_name("package_data") / "plotly.min.js"),
    }
    return {f"{name}-{sha256(text.encode()).hexdigest()[:12]}.js": text for name, text in texts.items()}


def live_page() -> str:
    return _page("", "".join(f'<script defer src="static/{name}"></script>' for name in scripts()))


def report_page(data: dict[str, Any]) -> str:
    texts = scripts().values()
    hashes = " ".join(f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'" for text in texts)
    # With no "<" in it, no name can end the element or open a comment.
    embedded = encoded(data).decode().replace("<", "\\u003c")
    return _page(
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}; script-src {hashes}">',
        f'<script id="report" type="application/json">{embedded}</script>'
        + "".join(f"<script>{text}</script>" for text in texts),
    )


def _page(policy: str, tags: str) -> str:
    style = _read(_STATIC / "page.css")
    return Template(_read(_STATIC / "index.html")).substitute(policy=policy, style=style, scripts=tags)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
