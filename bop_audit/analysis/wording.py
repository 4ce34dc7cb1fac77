"""Figures and names as they appear in sentences."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

from bop_audit.metrics.definition import Metric

DOWN, UP = ROUND_FLOOR, ROUND_CEILING
_LONGEST_VALUE = 60


def number(value: float, digits: int = 6, rounding: str = ROUND_HALF_EVEN, shift: int = 0) -> str:
    """value × 10^shift, to some significant digits, rounded in the given direction."""
    exact = Decimal(repr(float(value) + 0.0)).scaleb(shift)
    rounded = exact.normalize(Context(prec=digits, rounding=rounding))
    return f"{rounded:f}" if -9 < rounded.adjusted() < 15 else f"{rounded:e}"


def amount(value: float, metric: Metric, rounding: str | None = None) -> str:
    """A gain or loss with its unit. A bound is rounded outwards; a setting is shown as given."""
    text = bare_amount(value, metric, rounding)
    if not metric.is_rate:
        return text
    return f"{text} percentage point{'' if text in ('1', '-1') else 's'}"


def bare_amount(value: float, metric: Metric, rounding: str | None = None) -> str:
    rate = metric.is_rate
    digits = 12 if rounding is None else 2 if rate and abs(value) < 0.1 else 3
    return number(value, digits, rounding or ROUND_HALF_EVEN, shift=2 * rate)


def percent(share: float, digits: int = 6, rounding: str = ROUND_HALF_EVEN) -> str:
    return f"{number(share, digits, rounding, shift=2)}%"


def share_of(share: float) -> str:
    """In whole per cent, and never rounded to nobody or to everybody."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def people(count: int) -> str:
    return counted(count, "person", "people")


def about(count: int) -> str:
    """A planned size, rounded up so that it claims no more digits than it has."""
    return f"about {int(Context(prec=2, rounding=UP).create_decimal(count)):,}"


def group_name(group: Mapping[str, str | None]) -> str:
    parts = (
        f"{short(attribute)}: {'missing' if value is None else short(value)}"
        for attribute, value in group.items()
    )
    return f"({', '.join(parts)})"


def listed(items: Sequence[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else items[0]


def short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"
