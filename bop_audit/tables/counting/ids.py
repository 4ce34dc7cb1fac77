"""Ids as text that is the same in every format, and the refusal of rows without one."""

from contextlib import suppress

import polars as pl

from bop_audit.tables.faults import ROWS_SHOWN, listing, quote, row_error
from bop_audit.tables.values import MISSING, as_text

_UUID, _UUID_LENGTH = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", 36
_LONGEST_MISSING_WORD = max(map(len, MISSING))
# As R, Python and Java write large floats. A bare `1e5` may as well be a short hash.
_SCIENTIFIC = r"^-?[0-9](\.[0-9]+[eE]\+?|[eE]\+)[0-9]{1,2}$"
_TIMESTAMP = (
    r"^(?<day>[0-9]{4}-[0-9]{2}-[0-9]{2})[ T](?<clock>[0-9]{2}:[0-9]{2})"
    r"(?:(?<seconds>:[0-9]{2})(?<fraction>\.[0-9]+)?)?"
    r" ?(?:Z|UTC|(?<sign>[+-])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?$"
)


def ids_of(values: pl.Series, column: str) -> pl.Series:
    """Each step is skipped unless a quick look shows that some id needs it."""
    if isinstance(values.dtype, pl.BaseExtension) and values.ext.storage().dtype == pl.Binary:
        values = values.ext.storage()
    if values.dtype == pl.Binary:
        values = _bytes_as_text(values)
    if values.dtype.is_integer():
        return values.cast(pl.String)
    ids = as_text(values, column).str.strip_chars().replace("", None)
    if ids.str.len_bytes().sum() > ids.str.len_chars().sum():
        ids = ids.str.normalize("NFC")
    if ids.str.contains_any([".", "+"]).any():
        ids = _whole_numbers(ids)
    if ids.str.contains(":", literal=True).any():
        ids = _timestamps(ids)
    if (ids.str.len_bytes() == _UUID_LENGTH).any():  # a UUID is the same in capitals
        lowered = ids.str.to_lowercase()
        ids = lowered.zip_with(lowered.str.contains(_UUID).fill_null(False), ids)
    return ids


def hashed(ids: pl.Series) -> pl.Series:
    """Hashes so long that two different ids never share one in practice."""
    high, low = (pl.lit(ids.hash(seed)).cast(pl.UInt128) for seed in (1, 2))
    return pl.select(high * pl.lit(2**64, pl.UInt128) + low).to_series()


def require_ids(ids: pl.Series, rows: pl.Series, column: str, kind: str) -> None:
    """Refuse missing ids, and words for them: all such rows would pass for one person."""
    short = pl.select(pl.when(ids.str.len_bytes() <= _LONGEST_MISSING_WORD).then(ids)).to_series()
    absent = ids.is_null() | short.str.to_lowercase().is_in(MISSING).fill_null(False)
    if absent.any():
        words = ids.filter(absent).drop_nulls().unique().sort().to_list()
        hint = f" If {listing(words)} is a real id, rename it." if words else ""
        raise row_error(
            f"missing_{kind}",
            f"The column {quote(column)} must name the {kind} of every row, but has gaps. Fill "
            f"them in, or remove those rows.{hint}",
            column,
            rows.filter(absent).head(ROWS_SHOWN).to_list(),
        )


def _bytes_as_text(ids: pl.Series) -> pl.Series:
    """As a CSV file would have them, so that a person in files of two formats stays one person."""
    with suppress(pl.exceptions.PolarsError):
        text = ids.cast(pl.String)
        if not text.str.contains(r"[\x00-\x08\x0e-\x1f]").any():
            return text
    return ids.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def _whole_numbers(ids: pl.Series) -> pl.Series:
    """`7.000` becomes `7`, and `1e+05` becomes `100000`."""
    text = pl.lit(ids)
    number = pl.when(text.str.contains(_SCIENTIFIC)).then(text).cast(pl.Float64)
    is_whole = (number == number.floor()) & (number.abs() <= 2.0**53)
    written_out = pl.when(is_whole).then(number).cast(pl.Int64).cast(pl.String)
    unpadded = text.str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    return pl.select(pl.coalesce(written_out, unpadded)).to_series()


def _timestamps(ids: pl.Series) -> pl.Series:
    """What `standard_moment` makes of one value: the time in UTC, or the date alone at midnight."""
    col = pl.col
    clock = pl.format("{} {}{}", "day", "clock", col("seconds").fill_null(":00"))
    hours, minutes = ((col("sign") + col(name)).cast(pl.Int64) for name in ("hours", "minutes"))
    offset = pl.duration(hours=hours.fill_null(0), minutes=minutes.fill_null(0))
    utc = (clock.str.to_datetime("%F %T", strict=False) - offset).dt.to_string("%F %T")
    fraction = col("fraction").fill_null("").str.replace(r"\.?0*$", "")
    standard = (utc + fraction).str.strip_suffix(" 00:00:00")
    fields = ids.str.extract_groups(_TIMESTAMP).struct.unnest()
    return fields.select(pl.coalesce(standard, ids)).to_series()
