"""The msgspec types that read only some paths of a JSON message, and the columns that come of them."""

import re
import struct
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, Literal

import msgspec
import numpy as np

from consumers.decoding.paths import Plain
from consumers.decoding.vocabulary import Known
from consumers.records import is_absent, is_constant
from core.bins import Floats

_NO_TEXT: Any = int | float | bool | list[Any] | dict[str, Any] | None  # a little quicker to decode than Any
_UNNAMEABLE = re.compile(r'["\\\x00-\x1f]')  # msgspec gives no field a name that has one of these
_NULL = msgspec.Raw(b"null")


class Node:
    """A place in a message. It is read whole where a path ends there, or where paths disagree on what it is."""

    def __init__(
        self, paths: Sequence[Plain], place: Plain = (), repeated: Collection[Plain] = (), known: Known = ()
    ) -> None:
        steps = list(
            dict.fromkeys(path[0] if path and not _UNNAMEABLE.search(str(path[0])) else None for path in paths)
        )
        self._place, self._repeated, self._known = place, repeated, known
        self.kind = {frozenset([str]): dict, frozenset([int]): list}.get(frozenset(map(type, steps)))
        self._children: dict[str, Node] = {}
        self.type: Any = (Literal[texts] if (texts := dict(known).get(place)) else str) | _NO_TEXT
        self.blank = None
        if self.kind:
            self._branch(paths, steps if self.kind is dict else range(max(path[0] for path in paths) + 1))  # type: ignore[operator]

    @cached_property
    def decode(self) -> Callable[[Any], Any]:
        return msgspec.json.Decoder(self.type).decode

    @property
    def as_field(self) -> tuple[Any, Any]:
        """Its type and its default."""
        return (msgspec.Raw, _NULL) if self._place in self._repeated else (self.type | None, None)

    def leaves(self) -> Iterator[Plain]:
        yield from (
            (leaf for child in self._children.values() for leaf in child.leaves()) if self.kind else [self._place]
        )

    def pluck(self, decoded: list[Any], skipped: Collection[Plain] = ()) -> Iterator[tuple[Plain, list[Any]]]:
        if not self.kind:
            yield self._place, _parsed_once(decoded) if self._place in self._repeated else decoded
        elif is_absent(decoded):
            yield from ((leaf, [None] * len(decoded)) for leaf in self.leaves() if leaf not in skipped)
        else:
            for name, child in self._children.items():
                if child._place in skipped:
                    continue
                try:
                    inner = _plucker(name)(decoded)
                except AttributeError:
                    decoded = [self.blank if each is None else each for each in decoded]
                    inner = _plucker(name)(decoded)
                yield from child.pluck(inner, skipped)

    def numbers(self, decoded: list[Any], paths: Sequence[Plain]) -> dict[Plain, Floats]:
        """Several times as fast as plucking each. Empty unless every message has a number at every path."""
        try:
            rows = _packer(tuple(self._accesses[path] for path in paths))(decoded)
        except (AttributeError, struct.error, OverflowError):
            return {}
        return dict(zip(paths, np.frombuffer(b"".join(rows)).reshape(-1, len(paths)).T, strict=True))

    @cached_property
    def _accesses(self) -> dict[Plain, str]:
        """The attributes that lead to each leaf, as in `.f2.f0`."""
        inner = ((name, *pair) for name, child in self._children.items() for pair in child._accesses.items())
        return {leaf: f".{name}{access}" for name, leaf, access in inner} if self.kind else {self._place: ""}

    def _branch(self, paths: Sequence[Plain], steps: Sequence[Any]) -> None:
        names = {f"f{number}": step for number, step in enumerate(steps)}
        for name, step in names.items():
            if inside := [path[1:] for path in paths if path[0] == step]:
                self._children[name] = Node(inside, (*self._place, step), self._repeated, self._known)
        typed = {name: child.as_field for name, child in self._children.items()}
        fields, is_list = [(name, *typed.get(name, (Any, None))) for name in names], self.kind is list
        self.type = msgspec.defstruct("Record", fields, rename=None if is_list else names, array_like=is_list, gc=False)
        self.blank = self.type()


def _parsed_once(parts: list[msgspec.Raw]) -> list[Any]:
    """Equal parts become one shared value."""
    if is_constant(parts):
        return [msgspec.json.decode(parts[0])] * len(parts)
    return list(map(cache(msgspec.json.decode), map(bytes, parts)))


@cache
def _plucker(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """Twice as fast as `attrgetter`. The attribute is one of our own, such as f0, and never a user's text."""
    return eval(f"lambda decoded: [each.{attribute} for each in decoded]")


@lru_cache(64)
def _packer(accesses: tuple[str, ...]) -> Callable[[list[Any]], list[bytes]]:
    """Likewise made only of our own attributes."""
    arguments, pack = ", ".join(f"each{access}" for access in accesses), struct.Struct(f"{len(accesses)}d").pack
    return eval(f"lambda decoded: [pack({arguments}) for each in decoded]", {"pack": pack})
