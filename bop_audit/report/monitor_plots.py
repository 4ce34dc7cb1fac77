"""Where the marks of a monitor's plots go: one group's gain and bounds, batch after batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from bop_audit.explain.measure import Measure
from bop_audit.report.charts import Plot, Point
from bop_audit.report.scales import Scale, linear


class Look(NamedTuple):
    """A group's estimates after one batch."""

    number: int
    rows: float
    gain: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Timeline:
    plot: Plot  # with the lines `band`, `gain`, `stretches` and `latest`
    required: float  # the height of the required gain, from the top
    alarm: float | None  # the place of the batch at which the alarm sounded


def apart(looks: Sequence[Look], least: int) -> list[Look]:
    """The looks that have `least` rows before them and between any two, ending with the last.

    From two looks, a reader can work out the gain of the people who came between them.
    """
    kept: list[Look] = []
    for look in reversed(looks):
        if look.rows >= max(least, 1) and (not kept or kept[-1].rows - look.rows >= least):
            kept.append(look)
    return kept[::-1]


def timeline(looks: Sequence[Look], measure: Measure, alarm_number: int | None) -> Timeline:
    stretches = [
        (now.number, (now.rows * now.gain - then.rows * then.gain) / (now.rows - then.rows))
        for then, now in pairwise([Look(0, 0, 0, 0, 0), *looks])
        if now.rows > then.rows
    ]
    # The first bounds are so wide that they would flatten all the rest.
    later = [end for look in looks[len(looks) // 3 :] for end in (look.lower, look.upper)]
    gains = [*(look.gain for look in looks), *(gain for _, gain in stretches)]
    # Rounding would otherwise put a gain of 0 a hair below it, and stretch the axis by a step.
    heights = [float(f"{value:.9g}") for value in (0.0, measure.required, *later, *gains)]
    x, y = _batch_scale(looks[-1].number), linear(heights, rate=measure.is_rate, steps=4)

    def placed(points: list[tuple[int, float]]) -> list[Point]:
        return [(x.place(at), round(100 - min(max(y.place(v), 0), 100), 2)) for at, v in points]

    band = [(look.number, look.upper) for look in looks]
    band += [(look.number, look.lower) for look in reversed(looks)]
    lines = {
        "band": placed(band),
        "gain": placed([(look.number, look.gain) for look in looks]),
        "stretches": placed(stretches),
        "latest": placed([(looks[-1].number, end) for end in looks[-1][3:]]),
    }
    return Timeline(
        Plot(x, y, lines),
        required=round(100 - y.place(measure.required), 2),
        alarm=alarm_number and x.place(alarm_number),
    )


def _batch_scale(last: int) -> Scale:
    """From 0 to the last batch, with ticks at whole numbers."""
    rounded = linear([0.0, float(last)], steps=min(last, 6))
    step = round(rounded.end / (len(rounded.ticks) - 1))

    def place(number: float) -> float:
        return round(100 * number / last, 2)

    return Scale(place, [(place(at), f"{at:,}") for at in range(0, last + 1, step)])
