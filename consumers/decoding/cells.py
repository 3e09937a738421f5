"""What each message of a batch has at a field path. A step works on the whole batch, and only once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, pairwise, repeat
from typing import Any

from consumers.decoding.conversions import CONVERSIONS
from consumers.decoding.json_payload import member
from consumers.decoding.paths import EVERY, VALUE, Call, Choice, Path, Plain, Step, Where, plain_start
from consumers.lists import joined, kinds_of, resumed
from consumers.records import Fault, Reason, is_absent

Source = Callable[[Path], list[Any] | None]  # the values at a path, if it is one that was read directly
MISSHAPEN = TypeError, LookupError, AttributeError, OverflowError


class Blank(list[None]):
    """Rows that all lack the value."""


_LACKING = {type(None), Fault, Blank}


class Cells:
    def __init__(self, count: int, source: Source) -> None:
        self.count, self._source = count, source
        self._found: dict[Path, list[Any]] = {}

    @classmethod
    def of_values(cls, count: int, columns: Mapping[Any, list[Any]]) -> "Cells":
        """From the values at plain paths. There is nothing anywhere else."""

        def source(path: Path) -> list[Any] | None:
            if path[0] == VALUE and path[1:] in columns:
                return columns[path[1:]]
            return [None] * count if len(path) == 1 else None

        return cls(count, source)

    def only(self, places: list[int]) -> "Cells":
        def source(path: Path) -> list[Any] | None:
            whole = self._found.get(path) or self._source(path)
            return whole and ([None] * len(places) if is_absent(whole) else [whole[place] for place in places])

        return self if len(places) == self.count else Cells(len(places), source)

    def first(self, choice: Choice) -> list[Any]:
        """For each message, the first value that these paths find. If `has_rows`, a list with one for each row."""
        as_rows = has_rows(choice)
        found = self._rows(choice[0]) if as_rows else self.at(choice[0])
        for path in choice[1:]:
            if is_absent(found):
                found = self._rows(path) if as_rows else self.at(path)
            elif _LACKING.isdisjoint(kinds_of(found)):
                break
            else:
                lacking = [place for place, cell in enumerate(found) if type(cell) in _LACKING]
                return _filled(found, lacking, self.only(lacking), choice[choice.index(path) :], as_rows)
        return found

    def at(self, path: Path) -> list[Any]:
        if path not in self._found:
            given = self._source(path)
            self._found[path] = self._stepped(path[:-1], path[-1]) if given is None else given
        return self._found[path]

    def _stepped(self, before: Path, step: Step) -> list[Any]:
        if isinstance(step, Call):
            convert, members, might_give = CONVERSIONS[step.name]
            inputs = [self.at((*before, name)) for name in members] or [self.at(before)]
            if all(map(is_absent, inputs)):
                return inputs[0]
            if not might_give(inputs[0]):
                return [None] * self.count
            return _converted(partial(convert, step.arguments), inputs, step.name)
        cells = self.at(before)
        if is_absent(cells):
            return cells
        with suppress(TypeError):  # unless they are all objects
            if isinstance(step, str):
                return list(map(dict.get, cells, repeat(step)))
            if isinstance(step, Where) and not step.value.lstrip("-").isdigit():
                return [cell if dict.get(cell, step.key) == step.value else None for cell in cells]
        take: Any = _where if isinstance(step, Where) else member
        return [cell if type(cell) is Fault else take(cell, step) for cell in cells]

    def _rows(self, path: Path) -> list[Any]:
        if EVERY not in path:
            cells = self.at(path)
            return cells if is_absent(cells) else [cell if type(cell) in _LACKING else [cell] for cell in cells]
        split = path.index(EVERY)
        lists, inner = self.at(path[:split]), path[split + 1 :]
        if not (is_absent(lists) or kinds_of(lists) == {list}):
            lists = [cell if type(cell) in (list, Fault) else None for cell in lists]
        return _inside_items(lists, inner) if inner and not is_absent(lists) else lists


def has_rows(choice: Choice) -> bool:
    return any(EVERY in path for path in choice)


def plain_paths(choices: Iterable[Choice], source: str) -> list[Plain]:
    """What a payload must give for these paths to be followed."""
    found = (plain for path in chain(*choices) if path[0] == source for plain in _needs(path[1:]))
    return list(dict.fromkeys(found))


def is_whole_read_as_text(choices: Iterable[Choice]) -> bool:
    """Whether paths need the whole value, and only where it is text, as `json()` does."""
    whole = [path for path in chain(*choices) if path[0] == VALUE and () in _needs(path[1:])]
    firsts = [path[1] if path[1:] else None for path in whole]
    return bool(whole) and all(isinstance(step, Call) and CONVERSIONS[step.name].reads_text for step in firsts)


def _needs(path: Path) -> Iterator[Plain]:
    start = plain_start(path)
    step = path[len(start)] if len(path) > len(start) else None
    members = CONVERSIONS[step.name].members if isinstance(step, Call) else ()
    yield from [(*start, name) for name in members] or [start]


def _filled(found: list[Any], lacking: list[int], others: Cells, choice: Choice, as_rows: bool) -> list[Any]:
    """A fault stands unless another path has a value."""
    filled, is_wrapped = found.copy(), as_rows and not has_rows(choice)
    for place, cell in zip(lacking, others.first(choice), strict=True):
        if type(cell) not in _LACKING:
            filled[place] = [cell] if is_wrapped else cell
        elif filled[place] is None:
            filled[place] = cell
    return filled


def _inside_items(lists: list[Any], inner: Path) -> list[Any]:
    sizes = [len(cell) if type(cell) is list else 0 for cell in lists]
    items = joined(cell for cell in lists if type(cell) is list)
    found = Cells.of_values(len(items), {(): items}).at((VALUE, *inner))
    parts = [found[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    if None in found:
        parts = [Blank(part) if part and is_absent(part) else part for part in parts]
    return [part if type(cell) is list else cell for cell, part in zip(lists, parts, strict=True)]


def _where(cell: Any, step: Where) -> Any:
    for item in cell if type(cell) is list else (cell,):
        if type(item) is dict and type(found := item.get(step.key)) in (str, int) and str(found) == step.value:
            return item
    return None


def _converted(convert: Callable[..., Any], inputs: list[list[Any]], name: str) -> list[Any]:
    def fault(_: int, error: Exception) -> Fault:
        if isinstance(error, ValueError):
            return Fault(Reason.MALFORMED, f"{name}(): {error!s:.200}")
        if isinstance(error, RecursionError):
            return Fault(Reason.TOO_LARGE, f"{name}(): the value is nested too deeply")
        return Fault(Reason.WRONG_TYPE, f"{name}(): the value does not have the form that this reads")

    found: list[Any] = resumed(map(convert, *inputs), (ValueError, RecursionError, *MISSHAPEN), fault, [])
    if Fault in kinds_of(inputs[0]):
        return [given if type(given) is Fault else cell for given, cell in zip(inputs[0], found, strict=True)]
    return found
