"""Some messages, to look into and to try settings on. A trial goes through the decoder that `run` uses."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from consumers import values
from consumers.decoding.cells import Cells, has_rows
from consumers.decoding.headers import Headers
from consumers.decoding.json_payload import member, parsed
from consumers.decoding.paths import HEADERS, KEY, VALUE, Path, escaped
from consumers.decoding.payloads import Payloads
from consumers.decoding.topic import Decoded, TopicDecoder
from consumers.kafka.fetched import Fetched
from consumers.records import Fault, flat
from consumers.registry.client import Registry
from consumers.registry.framing import KEY_HEADER, VALUE_HEADER
from consumers.schema import Source
from monitor.dry_run.draft import Draft

_DEEPEST, _MOST_PATHS, _MOST_WALKED = 8, 500, 20
_CREDENTIAL = re.compile(r"auth|cookie|token|secret|passw|api.?key|signature|credential", re.IGNORECASE)


class Probe:
    def __init__(self, fetched: Fetched, registry: Registry) -> None:
        self.fetched, self.registry = fetched, registry
        self._cells: dict[bool, Cells] = {}

    def __len__(self) -> int:
        return len(self.fetched.messages)

    def only(self, places: Iterable[int], most: int) -> "Probe":
        """At most so many of these messages. They are drawn at random, as kinds of message often take turns."""
        chosen = np.sort(np.random.default_rng(0).permutation(np.fromiter(places, int))[:most])
        return Probe(Fetched.of(self.fetched.topic, [self.fetched.messages[n] for n in chosen]), self.registry)

    def decode(self, draft: Draft, kind: str) -> Decoded[Any]:
        """No time is too late here, so that one in the wrong zone can be measured."""
        reader = draft.reader(kind)
        return TopicDecoder([reader], self.registry).decode(self.fetched, np.inf)[reader]

    def by_message(self, source: Source, path: str) -> list[Any]:
        return [None if type(cell) is Fault else cell for cell in self._cells_for(source).first(source.choice(path))]

    def found(self, source: Source, path: str | None) -> list[Any]:
        """The values at a path, less the missing ones."""
        cells = [cell for cell in self.by_message(source, path) if cell is not None] if path else []
        cells = list(chain.from_iterable(cells)) if path and has_rows(source.choice(path)) else cells
        return [cell for cell in cells if cell is not None and type(cell) is not Fault]

    def texts(self, source: Source, path: str | None) -> list[str]:
        return list(filter(None, texts_of(self.found(source, path))))

    def paths(self, source: Source, with_envelope: bool = True) -> list[str]:
        """All that lead somewhere, as this source would write them. None looks like a credential's."""
        cells, found = self._cells_for(source), list[str]()
        for root in (path[:-1] for path in source.choice("_")):
            for document in islice((each for each in cells.at(root) if each is not None), _MOST_WALKED):
                found += islice(_walk(document, "", 0), _MOST_PATHS)
            if found:
                break
        found += self._envelope_paths if with_envelope else []
        return [path or VALUE for path in dict.fromkeys(found) if not _CREDENTIAL.search(path)][:_MOST_PATHS]

    @cached_property
    def _envelope_paths(self) -> list[str]:
        names = (name.lower() for pairs in self.fetched.headers() for name, _ in pairs or ())
        found = [f"{HEADERS}.{escaped(name)}" for name in names if name and not name.startswith("__")]
        for key, document in islice(zip(self.fetched.keys(), self._keys, strict=True), _MOST_WALKED):
            found += list(_walk(document, KEY, 0))[1:] if type(document) is dict else [KEY] * bool(key)
        return list(dict.fromkeys(found))

    @cached_property
    def _keys(self) -> list[Any]:
        keys = Payloads([()], self.registry).read(self.fetched.keys(), partial(self.fetched.header, KEY_HEADER))
        return keys.columns[()]

    def _cells_for(self, source: Source) -> Cells:
        if (is_inference := bool(source.preset_settings.get("inference"))) not in self._cells:
            payloads = Payloads([()], self.registry, is_inference)
            whole = payloads.read(self.fetched.values(), partial(self.fetched.header, VALUE_HEADER)).columns[()]
            self._cells[is_inference] = Cells(len(self), partial(self._read, whole, Headers(self.fetched.headers())))
        return self._cells[is_inference]

    def _read(self, whole: list[Any], headers: Headers, path: Path) -> list[Any] | None:
        match path:
            case (source,):
                return whole if source == VALUE else self.fetched.keys()
            case (source, str(name)) if source != VALUE:
                return headers.named(name) if source == HEADERS else [member(key, name) for key in self._keys]
        return None


def texts_of(cells: list[Any]) -> list[str]:
    """As versions and segments are read. A list, an object or a missing value is the empty text."""
    found = values.categories(flat(cells)[0])
    return [found.names[code] for code in found.codes]


def words_of(path: str) -> str:
    """`meta.requestId` is `meta request id`."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", path)).lower()


def likeness(names: Sequence[str], path: str) -> int:
    """Given patterns of words, the most telling first: 0 if the path has none of them, and more the earlier it is."""
    return next((len(names) - place for place, each in enumerate(names) if re.search(each, words_of(path))), 0)


def _walk(value: Any, path: str, depth: int) -> Iterator[str]:
    if type(value) is Fault or depth > _DEEPEST:
        return
    yield path
    for step, inner in _steps(value, "[*]" not in path, is_top=not path):
        yield from _walk(inner, (path + step) if path else step.removeprefix("."), depth + 1)


def _steps(value: Any, may_split: bool, is_top: bool) -> Iterator[tuple[str, Any]]:
    if type(value) is str and value.startswith(("{", "[")):
        try:
            yield ".json()", parsed(value)
        except (ValueError, RecursionError):
            return
    elif type(value) is list and value:
        yield "[*]" if may_split else "[0]", value[0]
    elif type(value) is dict and (is_top or value.keys() != {"label", "score"}):  # that score is the winner's
        if tensors := _tensor_names(value):
            yield from ((f".output({name})[*]", None) for name in tensors if may_split)
        elif may_split and value.keys() & {"ndarray", "tensor"}:
            yield ".frame()[*]", None
            return
        yield from ((f".{escaped(k)}", inner) for k, inner in value.items() if k and not (tensors and k == "outputs"))


def _tensor_names(response: dict[str, Any]) -> list[str]:
    outputs = response.get("outputs")
    names = [member(each, "name") for each in outputs if member(each, "shape")] if type(outputs) is list else []
    return [name for name in names if type(name) is str and re.fullmatch(r"[^(),]+", name)]
