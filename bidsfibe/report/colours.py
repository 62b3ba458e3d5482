"""Colour scales of maps, and their keys."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex

from bidsfibe.report import wording
from bidsfibe.report.drawing import Drawing, Outline, Shape, ShapeLayer

UNMARKED, LOWER, HIGHER, UNSIGNED = "#f1f2f4", "#1257a6", "#c22f14", "#522494"
GIVEN_OTHERS = ("Negative, given the others", "Positive, given the others")
"""The signs of a confirmed effect, which do not say whether the region is lower or higher."""
KEY_WIDTH = 3.6
_STEPS = 32
# From faint to strong. Blue and orange-red stay apart in every common colour blindness.
_RAMPS = {
    "lower": ["#b3d9f2", "#4f9fd6", LOWER],
    "higher": ["#ffd2a1", "#f5853f", HIGHER],
    "unsigned": ["#e6def5", "#b7a0e0", UNSIGNED],
    "muted": ["#d3d6da", "#a9aeb5", "#7d848d"],
}
_COLOURS = {
    name: list(map(to_hex, ramp(np.linspace(0, 1, _STEPS + 1))))
    for name, colours in _RAMPS.items()
    for ramp in [LinearSegmentedColormap.from_list(name, colours)]
}


def signed_value(size: float, direction: float) -> tuple[float, bool]:
    """Return the value to colour, and whether it has a sign. A size of 0 still keeps its sign."""
    signed = wording.is_defined(direction)
    return max(size, 1e-9) * (direction if signed else 1), signed


@dataclass(frozen=True)
class ColourScale:
    quantity: str
    limit: float
    directions: tuple[str, str] | None = None
    """What negative and positive values mean, if values have a sign."""
    spell: Callable[[float], str] = wording.number
    muted: bool = False
    """Grey, for selections that do not predict."""

    def colour(self, value: float, signed: bool = True) -> str:
        ramp = ("lower" if value < 0 else "higher") if signed and self.directions else "unsigned"
        step = round(_STEPS * min(abs(value) / self.limit, 1))
        return _COLOURS["muted" if self.muted else ramp][step]

    @property
    def ramps(self) -> list[tuple[str, list[str]]]:
        """The halves of the key, each with its meaning and its colours from left to right."""
        shares = np.linspace(0, self.limit, 17)[1:]
        rising = [self.colour(value) for value in shares]
        if self.muted or not self.directions:
            return [("", rising)]
        falling = [self.colour(-value) for value in shares[::-1]]
        return list(zip(self.directions, (falling, rising), strict=True))

    def end(self, falling: bool) -> str:
        """The number at the far end of a half of the key."""
        if len(self.ramps) == 1:
            return self.spell(self.limit)
        return ("−" if falling else "+") + self.spell(self.limit)

    def key(self) -> Drawing:
        key, length = Drawing(KEY_WIDTH, 0.42), 1.2
        middle, ramps = KEY_WIDTH / 2, self.ramps
        starts = [middle - 0.1 - length, middle + 0.1][-len(ramps) :]
        for x, (meaning, colours) in zip(starts, ramps, strict=True):
            # Each step reaches the far end and the next covers it, which leaves no seams.
            offsets = length * np.arange(len(colours)) / len(colours)
            boxes = [Outline.box(x + offset, 0.175, length - offset, 0.07) for offset in offsets]
            key.add(ShapeLayer(list(map(Shape, boxes, colours))))
            sign, side = (-1, "right") if x < middle else (1, "left")
            key.write(middle + sign * 0.1, 0.33, wording.shorten(meaning, 31), side)
            key.write(middle + sign * (length + 0.15), 0.21, self.end(sign < 0), side)
        key.write(middle, 0.21, "0")
        centre = middle if len(ramps) == 2 else middle + 0.1 + length / 2
        key.write(centre, 0.08, self.quantity)
        return key
