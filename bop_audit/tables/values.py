"""Typed values as text, so that one set of rules serves every format."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, cast
from uuid import UUID

import numpy as np
import polars as pl

from bop_audit.tables.faults import nested_value, unsupported_type
from bop_audit.tally.coded import Coded, in_order, recode

# In lower case. These mark a missing label or number; as a group's value they are text.
# Databases export NULL as `\N`, with the backslash doubled if escaping is on.
MISSING = frozenset(["", "null", "nan", "na", "n/a", "#n/a", "<na>", r"\n", r"\\n"])
DECIMAL_COMMA = r"(\s*[+-]?[0-9]+),([0-9]+\s*)"
_MOMENT = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)(?:(?<=:..:..)(\.[0-9]+))?"
    r" ?(Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
LONG_WORD = re.compile(r"[^\W\d_]{4}")
_WORDS = re.compile(r"[^\W\d_]+(?:[ '’/_-][^\W\d_]+)*")
_WHOLE = re.compile(r"[+-]?[0-9]+\.0")
_TYPES: dict[type, pl.DataType] = {
    str: pl.String(),
    int: pl.Int64(),
    float: pl.Float64(),
    bool: pl.Boolean(),
}
_BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}
_NESTED = (list, dict, tuple, set, np.ndarray)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_FEW = 2000  # below this, Python is quicker than Polars' cost per call


def tidy(value: str | None) -> str | None:
    """Drop the differences that nobody can see: outer spaces, and how accents are stored."""
    return None if value is None else unicodedata.normalize("NFC", value).strip() or None


def likeness(text: str) -> str:
    """Values with the same likeness differ only in case or a trailing `.0`."""
    return text[:-2] if text.endswith(".0") and _WHOLE.fullmatch(text) else text.lower()


def is_plain_word(text: str) -> bool:
    """Case can carry meaning in short codes and in mixed forms such as `AaBb`."""
    long_enough = text.lower() in ("yes", "no") or LONG_WORD.search(text)
    forms = (text.lower(), text.upper(), text.capitalize(), text.title())
    return bool(long_enough and _WORDS.fullmatch(text)) and text in forms


def with_point(value: str) -> str:
    return value.replace(",", ".") if re.fullmatch(DECIMAL_COMMA, value) else value


def standard_boolean(text: str) -> str:
    return text.lower() if text.lower() in ("true", "false") else text


def standard_moment(text: str) -> str:
    """A date with a time, as `2024-01-31 08:30:00` in UTC; or the date alone at midnight.

    The zone is not shown, because Spark gives one to times that Polars reads without.
    """
    if not (found := _MOMENT.fullmatch(text)):
        return text
    clock, fraction, zone = found.groups("")
    try:
        moment = datetime.fromisoformat(clock + (zone.replace("UTC", "Z") or "Z")).astimezone(UTC)
    except (ValueError, OverflowError):
        return text
    spelled = moment.replace(tzinfo=None).isoformat(" ") + fraction.rstrip("0").rstrip(".")
    return spelled.removesuffix(" 00:00:00")


def value_text(value: object) -> str | None:
    """What `as_text` makes of a column, for one value."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        text = repr(value + 0.0)
        if "e" in text or "n" in text:  # Python and Polars spell exponents differently
            return as_text(pl.Series([value]), "").to_list()[0]  # type: ignore[no-any-return]
        return text.removesuffix(".0")
    if isinstance(value, bytes):
        return _bytes_text(value)
    return None if value is None else str(value)


def as_text(series: pl.Series, column: str) -> pl.Series:
    dtype = series.dtype
    if dtype == pl.String:
        return series
    require_plain(dtype, column)
    if isinstance(dtype, pl.BaseExtension):
        return _extension_text(series.ext.storage(), dtype, column)
    if dtype == pl.Binary:
        found = series.unique().drop_nulls()
        names = series.replace_strict(found, list(map(_bytes_text, found)), return_dtype=pl.String)
        return names.cast(pl.String)  # with nothing but nulls, nothing was replaced
    if dtype == pl.Float16:  # Polars would print the digits of a wider float
        found = series.unique().drop_nulls()
        shortest = found.to_numpy().astype(str).astype(float)
        return as_text(series.replace_strict(found, shortest, return_dtype=pl.Float64), column)
    if dtype.is_float():
        # The shortest digits that identify the float are the ones that were typed.
        text = series.cast(pl.String).str.strip_suffix(".0")
        return text.replace({"NaN": None, "-0": "0"})
    if dtype.is_decimal():
        return without_padding(series.cast(pl.String))
    if dtype == pl.Duration:
        return series.dt.to_string("iso")
    return series.cast(pl.String)


def without_padding(decimals: pl.Series) -> pl.Series:
    return decimals.str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")


def _bytes_text(value: bytes) -> str:
    """Polars gives a UUID as 16 plain bytes. Other bytes may be text, or else a hash."""
    with suppress(UnicodeDecodeError):
        text = value.decode()
        if len(value) != 16 or not _CONTROL_CHARACTER.search(text):
            return text
    return str(UUID(bytes=value)) if len(value) == 16 else f"0x{value.hex()}"


def _extension_text(stored: pl.Series, dtype: pl.BaseExtension, column: str) -> pl.Series:
    """pandas' intervals and periods as pandas prints them, so that they match its CSV."""
    name = dtype.ext_name()
    if name == "arrow.bool8":
        return as_text(stored != 0, column)
    if name in ("arrow.json", "arrow.uuid"):
        return as_text(stored, column)
    options = json.loads(dtype.ext_metadata() or "{}") if name.startswith("pandas.") else {}
    if name == "pandas.interval" and (brackets := _BRACKETS.get(options.get("closed", ""))):
        ends = [stored.struct.field(end).cast(pl.String) for end in ("left", "right")]
        return brackets[0] + ends[0] + ", " + ends[1] + brackets[1]
    # A period is stored as the number of periods since the start of 1970.
    frequency = options.get("freq", "")
    if name == "pandas.period" and frequency == "D":
        return stored.cast(pl.Date).cast(pl.String)
    if name == "pandas.period" and frequency == "M":
        month = (stored % 12 + 1).cast(pl.String).str.zfill(2)
        return (1970 + stored // 12).cast(pl.String) + "-" + month
    if name == "pandas.period" and frequency.startswith("Q-"):
        return (1970 + stored // 4).cast(pl.String) + "Q" + (stored % 4 + 1).cast(pl.String)
    if name == "pandas.period" and frequency.startswith(("Y-", "A-")):
        return (1970 + stored).cast(pl.String)
    raise unsupported_type(column, f"{name} {frequency}".strip())


def require_plain(dtype: pl.DataType, column: str) -> None:
    if dtype.is_nested() or dtype.is_object():
        raise nested_value(column)


def coded(series: pl.Series, column: str) -> Coded:
    text = as_text(series, column)
    if len(text) < _FEW:
        entries = text.to_list()
        values = in_order(entries)
        return Coded(values, recode(entries, values))
    found = text.unique().drop_nulls().sort()
    codes = text.cast(pl.Enum(found)).to_physical().cast(pl.UInt32).fill_null(len(found))
    values = found.to_list() + [None] * text.has_nulls()
    return Coded(values, codes.to_numpy().astype(np.min_scalar_type(len(values))))


def series_of(values: Sequence[object], column: str, rows_before: int) -> pl.Series:
    """A column from Python's values, which may be of several types."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {list, tuple, np.ndarray}:  # each class's probability
        with suppress(TypeError, ValueError, OverflowError):
            lists = [None if each is None else [*map(float, each)] for each in cast(Any, values)]
            return pl.Series(lists, dtype=pl.List(pl.Float64))
    if any(issubclass(kind, _NESTED) for kind in kinds):
        rows = [at for at, value in enumerate(values, 1) if isinstance(value, _NESTED)]
        raise nested_value(column, [rows_before + row for row in rows])
    if len(kinds) == 1 and (dtype := _TYPES.get(kinds.pop())):
        with suppress(TypeError, OverflowError):  # a whole number beyond 64 bits
            return pl.Series(values, dtype=dtype)
    return pl.Series([value_text(value) for value in values], dtype=pl.String)
