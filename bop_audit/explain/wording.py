"""Numbers and names as they appear in sentences and tables."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

DOWN, UP = ROUND_FLOOR, ROUND_CEILING
ABSENT = "–"
_LONGEST_VALUE = 60
_WORDS_IN_A_NAME = 8


def number(value: float, digits: int = 6, rounding: str = ROUND_HALF_EVEN, shift: int = 0) -> str:
    """value × 10^shift, to some significant digits, rounded in the given direction."""
    exact = Decimal(repr(float(value) + 0.0)).scaleb(shift)
    rounded = exact.normalize(Context(prec=digits, rounding=rounding))
    return f"{rounded:f}" if -9 < rounded.adjusted() < 15 else f"{rounded:e}"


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


def brief_name(group: Mapping[str, str | None]) -> str:
    """For a headline, which has few words to spare."""
    words = group_name(group).split()
    return " ".join(words[:_WORDS_IN_A_NAME]) + "…)" * (len(words) > _WORDS_IN_A_NAME)


def listed(items: Sequence[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else items[0]


def short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def typeset(value: Decimal) -> str:
    plain = not value or -7 < value.adjusted() < 12
    return (f"{value:,f}" if plain else f"{value.normalize():e}").replace("-", "−")


def significant(value: float | None, digits: int = 3) -> str:
    if value is None:
        return ABSENT
    return typeset(Decimal(f"{value:.{digits - 1}e}")) if value else "0"


def exact(value: float | Decimal) -> str:
    """A setting or a tick, with no trailing zeros."""
    return typeset(Decimal(f"{value:.12g}").normalize()) if value else "0"


def share(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return ABSENT
    step = 10.0 ** -(decimals + 2)
    if 0 < value < step / 2:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if 1 - step / 2 < value < 1 else f"{value:.{decimals}%}"


def p_value(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "< 0.001" if value < 0.001 else number(value, 2, UP)


def compact(count: float) -> str:
    for size, suffix in ((1e15, ""), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:g}{suffix}" if suffix else exact(count)
    return f"{count:g}"
