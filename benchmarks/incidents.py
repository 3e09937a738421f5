"""Simulated traffic with 50 segments and 20 features, and the incidents that can befall it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.bins import Floats, Ints, Mask, sigmoid
from core.rows import Categories, Rows, Values

SEGMENTS = {"country": 30, "merchant": 14, "channel": 6}
NUMERIC = tuple(f"number_{index}" for index in range(14))  # the first five move the score, and the rest do not
CATEGORICAL = {f"kind_{index}": values for index, values in enumerate((3, 5, 8, 12, 30, 500))}
FEATURES = (*NUMERIC, *CATEGORICAL)
_USED = 5


@dataclass
class Draw:
    codes: dict[str, Ints]
    numbers: dict[str, Floats]
    signal: Floats  # the true log-odds, less those of the base rate


class Truth(NamedTuple):
    field: str
    value: str | None = None  # None for a range of numbers


class World:
    """Segments differ in size and in how well the model does on them. Inputs are correlated."""

    def __init__(self, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.sizes = {name: _zipf(values, random) for name, values in (SEGMENTS | CATEGORICAL).items()}
        self.skills = {name: random.lognormal(0, 0.12, values) for name, values in SEGMENTS.items()}
        self._slopes, self._base = random.normal(0, 0.8, _USED), random.uniform(-1.5, 0.5)
        self._overconfidence = random.uniform(0.7, 1.6)

    def draw(self, rows: int) -> Draw:
        random = self.random
        codes = {name: random.choice(len(sizes), rows, p=sizes) for name, sizes in self.sizes.items()}
        inputs = 0.5 * random.normal(size=rows) + 0.87 * random.normal(size=(len(NUMERIC), rows))
        skill = np.prod([skills[codes[name]] for name, skills in self.skills.items()], axis=0)
        signal = skill * (self._slopes @ inputs[:_USED] + 1.8 * random.normal(size=rows))
        inputs[1::3], inputs[2::6] = np.exp(inputs[1::3]), np.rint(2 * inputs[2::6])
        inputs[::4][random.random(inputs[::4].shape) < 0.02] = np.nan
        return Draw(codes, dict(zip(NUMERIC, inputs, strict=True)), signal)

    def rows(self, draw: Draw, time_ms: int, with_labels: bool = False) -> Rows:
        logits, count = self._base + draw.signal, len(draw.signal)
        texts = {
            n: Categories(codes, [f"v{code}" for code in range(codes.max() + 1)]) for n, codes in draw.codes.items()
        }
        return Rows(
            sigmoid(self._overconfidence * logits)[:, None],
            np.full(count, time_ms),
            segments=tuple(texts[name] for name in SEGMENTS),
            labels=(self.random.random(count) < sigmoid(logits)).astype(int) if with_labels else None,
            features=(
                *map(Values, draw.numbers.values()),
                *(Values(np.full(count, np.nan), texts[n]) for n in CATEGORICAL),
            ),
        )

    def pick(self, fields: list[str]) -> tuple[str, int]:
        """A value with 2% to 30% of the traffic."""
        found = [(n, code) for n in fields for code, size in enumerate(self.sizes[n]) if 0.02 <= size <= 0.3]
        return found[self.random.integers(len(found))]

    def some(self, draw: Draw, least: float, most: float) -> Mask:
        return self.random.random(len(draw.signal)) < self.random.uniform(least, most)

    def weaken(self, draw: Draw, rows: Mask) -> None:
        draw.signal[rows] *= self.random.uniform(0.2, 0.6)


def _zipf(values: int, random: np.random.Generator) -> Floats:
    sizes = np.arange(1, values + 1) ** -random.uniform(0.4, 1.1)
    return sizes / sizes.sum()


def _gets_worse(fields: list[str]) -> Callable[[World, Draw, Draw], Truth]:
    def incident(world: World, before: Draw, after: Draw) -> Truth:
        name, code = world.pick(fields)
        world.weaken(after, after.codes[name] == code)
        return Truth(name, f"v{code}")

    return incident


def _weak_segment_grows(world: World, before: Draw, after: Draw) -> Truth:
    (name, code), weakness = world.pick(list(SEGMENTS)), world.random.uniform(0.2, 0.6)
    moved = world.some(after, 0.03, 0.2)
    after.signal[moved] *= world.skills[name][code] / world.skills[name][after.codes[name][moved]]
    after.codes[name][moved] = code
    for draw in before, after:
        draw.signal[draw.codes[name] == code] *= weakness
    return Truth(name, f"v{code}")


def _new_segment(world: World, before: Draw, after: Draw) -> Truth:
    name, moved = world.pick(list(SEGMENTS))[0], world.some(after, 0.02, 0.2)
    after.codes[name][moved] = SEGMENTS[name]
    world.weaken(after, moved)
    return Truth(name, f"v{SEGMENTS[name]}")


def _range_gets_worse(world: World, before: Draw, after: Draw) -> Truth:
    numbers = after.numbers[name := str(world.random.choice(NUMERIC))]
    world.weaken(after, numbers >= np.nanquantile(numbers, world.random.uniform(0.6, 0.95)))
    return Truth(name)


def _input_shifts(world: World, before: Draw, after: Draw) -> Truth:
    """Toward values where the model has always been weaker."""
    name = str(world.random.choice(NUMERIC[6::3]))
    after.numbers[name] += world.random.uniform(0.5, 1.5)
    for draw in before, after:
        draw.signal *= 0.4 + 0.6 * sigmoid(-2 * np.nan_to_num(draw.numbers[name]))
    return Truth(name)


def _input_breaks(value: float, shown: str | None) -> Callable[[World, Draw, Draw], Truth]:
    def incident(world: World, before: Draw, after: Draw) -> Truth:
        name, broken = str(world.random.choice(NUMERIC)), world.some(after, 0.02, 0.4)
        after.numbers[name][broken] = value
        world.weaken(after, broken)
        return Truth(name, shown)

    return incident


def _unseen_category(world: World, before: Draw, after: Draw) -> Truth:
    name, moved = str(world.random.choice(list(CATEGORICAL))), world.some(after, 0.02, 0.2)
    after.codes[name][moved] = CATEGORICAL[name] + world.random.integers(3, size=moved.sum())
    world.weaken(after, moved)
    return Truth(name, "(unseen)")


def harmless_drift(world: World, after: Draw) -> None:
    """Two inputs that the score does not use move far."""
    after.numbers[str(world.random.choice(NUMERIC[_USED:]))] += world.random.uniform(0.5, 1.5)
    codes = after.codes[str(world.random.choice(list(CATEGORICAL)))]
    codes[world.some(after, 0.1, 0.4)] = 1


INCIDENTS = {
    "a segment gets worse": _gets_worse(list(SEGMENTS)),
    "a weak segment grows": _weak_segment_grows,
    "a new, weak segment appears": _new_segment,
    "a range of a feature gets worse": _range_gets_worse,
    "a feature shifts to where the model is weak": _input_shifts,
    "a category gets worse": _gets_worse(list(CATEGORICAL)),
    "a feature goes missing": _input_breaks(np.nan, "(missing)"),
    "a feature turns to -999": _input_breaks(-999, None),
    "unseen categories appear": _unseen_category,
}
