"""When two labels or predictions are the same class."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal

from bop_audit.tables.faults import FaultInTally, listing, quote
from bop_audit.tables.values import tidy

# No leading zeros: `01` is a code, not the number 1.
_NUMBER = re.compile(
    r"[+-]?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
)
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_MISSING_MARK = re.compile(r"\.|\?|nat|#[a-z/0]+[!?]")
# These can be real classes, as in none, mild and severe, but hardly beside yes and no.
_MISSING_WORD = re.compile(r"none|nil|missing|unknown|-+|-9+")
BITS = dict.fromkeys(["1", "true", "yes", "y"], "1") | dict.fromkeys(["0", "false", "no", "n"], "0")
_LETTERS = {"t": "1", "f": "0"}


def class_key(value: str | None, *, keep_case: bool = False) -> str:
    text = tidy(value) or ""
    if len(text) < 100 and _NUMBER.fullmatch(text) and not _THOUSANDS.fullmatch(text):
        text = text.replace(",", ".")
        number = Decimal(text)
        return str(int(number)) if number == int(number) else text.lower()
    return text if keep_case else text.lower()


def is_number(key: str) -> bool:
    return _NUMBER.fullmatch(key) is not None


def is_fraction(key: str) -> bool:
    return is_number(key) and not key.lstrip("-").isdigit()


def as_bits(keys: Collection[str]) -> dict[str, str] | None:
    """Each of a column's classes as 0 or 1, if all are ways to say no or yes."""
    # PostgreSQL writes t and f. Beside other values they are more likely grades or codes.
    for table in (BITS, _LETTERS):
        if all(key in table for key in keys):
            return {key: table[key] for key in keys}
    return None


def placeholders(keys: set[str]) -> set[str]:
    """The keys that likelier mark a missing value than a class, given the other keys."""
    marks = {key for key in keys if _MISSING_MARK.fullmatch(key)}
    words = {key for key in keys if _MISSING_WORD.fullmatch(key)}
    rest = keys - marks - words
    if rest and (as_bits(rest) is not None or rest == {"-1", "1"}) and len(keys) > 2:
        return marks | words
    return marks if len(keys - marks) > 1 else set()


def bit_of(key: str) -> str:
    return (BITS | _LETTERS).get(key, key)


def scores_as_classes(column: str, role: str, values: Sequence[str | None]) -> FaultInTally:
    amounts = "use a `metric` such as `squared_error`"
    fix = (
        amounts if role == "label" else f"set `threshold` to turn scores into classes, or {amounts}"
    )
    return FaultInTally(
        "scores_as_classes",
        f"The column {quote(column)} holds numbers such as {listing(values, 3)} where classes are "
        f"expected. They are never rounded: {fix}.",
        column,
        role,
        values,
    )
