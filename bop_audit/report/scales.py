"""Axes. Places are percentages, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal

from bop_audit.explain.wording import compact, exact


@dataclass(frozen=True)
class Scale:
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]  # each with its place
    start: float = math.nan  # the values at the two ends of a linear axis
    end: float = math.nan


def linear(values: Iterable[float | None], *, rate: bool = False, steps: int = 5) -> Scale:
    """Round ticks around the values, in per cent for a rate. Decimals cannot overflow."""
    known = [Decimal(repr(value)) for value in values if value is not None] or [Decimal(0)]
    low, high = min(known), max(known)
    if high - low <= abs(high) / 10**6:
        margin = abs(high) / 10 or Decimal("0.01")
        low, high = low - margin * bool(low), high + margin
    rough = (high - low) / steps
    step = next(s for m in (1, 2, 5, 10) if (s := Decimal(m).scaleb(rough.adjusted())) >= rough)
    first, last = math.floor(low / step), math.ceil(high / step)

    def place(value: float | Decimal) -> float:
        return round(float((Decimal(value) / step - first) / (last - first)) * 100, 2)

    ticks = [index * step for index in range(first, last + 1)]
    return Scale(
        place,
        [(place(tick), exact(tick * 100**rate)) for tick in ticks],
        float(ticks[0]),
        float(ticks[-1]),
    )


def logarithmic(highest: float, steps: int = 6) -> Scale:
    """From 1 to past `highest`."""
    powers = math.floor(math.log10(highest)) + 1
    stride = math.ceil(powers / steps)
    powers = math.ceil(powers / stride) * stride

    def place(value: float) -> float:
        return round(math.log10(value) / powers * 100, 2)

    return Scale(place, [(place(10**p), compact(10**p)) for p in range(0, powers + 1, stride)])


def cropped(scale: Scale, low: float, high: float) -> Scale:
    """The part of an axis between two values, over the whole width."""
    start, end = scale.place(low), scale.place(high)
    if end - start < 40:
        return scale  # too few ticks would be left

    def stretch(at: float) -> float:
        return round((at - start) / (end - start) * 100, 2)

    ticks = [(stretch(at), label) for at, label in scale.ticks if start <= at <= end]
    return Scale(lambda value: stretch(scale.place(value)), ticks)
