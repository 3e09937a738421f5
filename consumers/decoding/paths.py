"""The grammar of field paths, such as `$headers.ce_id | meta.id` and `outputs[name=p].data[*]`."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from core.errors import InputError

VALUE, KEY, HEADERS = "$value", "$key", "$headers"
_CONVERSIONS = {  # and the arguments that each takes
    "base64": "",
    "column": "",
    "connect": "",
    "csv": "",
    "decimal": r"\d{1,2}",
    "frame": "",
    "hex": "",
    "json": "",
    "output": r"[^()]+",
}
_STEP = re.compile(
    rf"""\.(?P<call>{"|".join(_CONVERSIONS)})\((?P<arguments>[^()]*)\)
    | \.(?P<name>(?:\\.|[^.\[\\|])+?)(?=[.\[]|\s*\||\Z)
    | \[(?: (?P<index>\d{{1,4}}) | (?P<every>\*) | (?P<key>[^=\]]+)=(?P<value>[^\]]*) )\]""",
    re.VERBOSE | re.DOTALL,
)
_SOURCE = re.compile(r"\$(?:value|key|headers)(?=[.\[|\s]|$)")
_OR = re.compile(r"\s*\|\s*")


@dataclass(frozen=True)
class Every:
    """`[*]`: each item of a list is a row."""


@dataclass(frozen=True)
class Where:
    """`[key=value]`: the first such item of a list, or an object only if it is such."""

    key: str
    value: str


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[str, ...] = ()


EVERY = Every()
Step = str | int | Every | Where | Call
Path = tuple[Step, ...]  # the first step is the source
Plain = tuple[str | int, ...]  # the names and indexes that lead into a value
Choice = tuple[Path, ...]  # the first path that has a value serves


@cache
def choice_of(text: str, within: tuple[str, ...] = ()) -> Choice:
    """A path that names no source is looked for inside each of `within`, and then at the top of the value."""
    roots = [*(root for each in within for root in choice_of(each)), (VALUE,)]
    found = [(source, *steps) if source else (*root, *steps) for source, steps in _alternatives(text) for root in roots]
    if any(path.count(EVERY) > 1 for path in found):
        raise InputError(f"the field path {text!r} has more than one [*]")
    return tuple(dict.fromkeys(found))


def is_plain(text: str) -> bool:
    """Whether it is one path into the value, of names and indexes alone."""
    (source, steps), *others = _alternatives(text)
    return not (source or others) and plain_start(steps) == steps


def plain_start(path: Path) -> Plain:
    return tuple(takewhile(lambda step: isinstance(step, str | int), path))  # type: ignore[arg-type]


def steps(text: str) -> list[Step]:
    """`a.b[1]` is ["a", "b", 1]. A backslash makes the next character part of a name."""
    return list(choice_of(text)[0][1:])


def escaped(name: str) -> str:
    return re.sub(r"([.\[\\|(]|^\$)", r"\\\1", name)


def _alternatives(text: str) -> list[tuple[str, Path]]:
    found, rest = [], text
    while True:
        source = match[0] if (match := _SOURCE.match(rest)) else ""
        path, rest = _leading_steps(rest[len(source) :] if source or rest.startswith("[") else f".{rest}")
        separator = _OR.match(rest)
        if (rest and not separator) or (source == HEADERS and not (path and isinstance(path[0], str))):
            raise InputError(f"{text!r} is not a field path; write one like output.probabilities[1]")
        found.append((source, _of_header(path) if source == HEADERS else path))
        if separator is None:
            return found
        rest = rest[separator.end() :]


def _leading_steps(text: str) -> tuple[Path, str]:
    found, at = [], 0
    while match := _STEP.match(text, at):
        found.append(_step(match))
        at = match.end()
    return tuple(found), text[at:]


def _step(match: re.Match[str]) -> Step:
    if name := match["call"]:
        if not re.fullmatch(_CONVERSIONS[name], match["arguments"]):
            raise InputError(f"{match[0][1:]} in a field path has the wrong arguments")
        return Call(name, tuple(filter(None, map(str.strip, match["arguments"].split(",")))))
    if match["name"]:
        return re.sub(r"\\(.)", r"\1", match["name"])
    if match["key"]:
        return Where(match["key"], match["value"])
    return EVERY if match["every"] else int(match["index"])


def _of_header(path: Path) -> Path:
    """A header's name ignores case, and a name or an index after it reads the header as JSON."""
    name, *rest = path
    return (str(name).lower(), *([Call("json")] if rest and not isinstance(rest[0], Call) else []), *rest)
