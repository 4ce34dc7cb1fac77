"""Tables in memory: pandas, Polars and Arrow tables, columns by name, and lists of records.

pandas and pyarrow are optional. Whoever passes one of their objects has imported them already.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from arro3.core import ChunkedArray
from arro3.core import Table as ArrowTable

from bop_audit.errors import UnknownFormat, data_error
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.faults import quote
from bop_audit.tables.formats.arrow_types import series_from_arrow
from bop_audit.tables.formats.copies import without_copies
from bop_audit.tables.formats.totals import last_row, refuse_totals
from bop_audit.tables.table import Table, slices
from bop_audit.tables.values import series_of
from bop_audit.tally.shape import Shape

FORMAT = "memory"


def open_object(table: Any, shape: Shape) -> Table:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        # A query is run once: run for each batch, it could give its rows in another order.
        frame = table.lazy()
        names = frame.collect_schema().names()
        wanted = sorted(set(match_columns(names, shape).values()))
        used = frame.select(pl.nth(wanted)).collect()
        return _open(names, lambda at: used.to_series(wanted.index(at)), shape)
    if _is_a(table, "pandas", "DataFrame"):
        levels = [n for n in table.index.names if n is not None and n not in table.columns]
        columns = [table.iloc[:, at] for at in range(table.shape[1])]
        columns += [table.index.get_level_values(name) for name in levels]
        return _open([*table.columns, *levels], columns.__getitem__, shape)
    if _is_a(table, "pyarrow", "Table") or _is_a(table, "pyarrow", "RecordBatch"):
        return _open(table.column_names, table.column, shape)
    if isinstance(table, Mapping):
        return _open(list(table), list(table.values()).__getitem__, shape)
    if isinstance(table, list) and all(isinstance(record, Mapping) for record in table):
        keys = list(dict.fromkeys(key for record in table for key in record))
        return _open(keys, lambda at: [record.get(keys[at]) for record in table], shape)
    if hasattr(table, "__arrow_c_stream__"):
        whole = ArrowTable.from_arrow(table)
        return _open(whole.column_names, whole.column, shape)
    raise UnknownFormat(
        "unknown_format",
        f"A {type(table).__name__} is not a table. Give a pandas, Polars or Arrow table, a mapping "
        "of names to columns, a list of records, a path, or a tally.",
    )


def table_of_columns(
    format: str,
    names: Sequence[str],
    positions: Mapping[str, int],
    columns: Mapping[int, pl.Series],
    shape: Shape,
) -> Table:
    """`names` are all of the table's columns, and `columns` holds those at the `positions`."""
    first, height = names[positions["group0"]], len(columns[positions["group0"]])
    for at, column in columns.items():
        if len(column) != height:
            raise data_error(
                "unequal_columns",
                f"The columns differ in length: {quote(first)} has {height:,} values and "
                f"{quote(names[at])} has {len(column):,}. Give each a value, or null, for every "
                "row.",
                names[at],
            )
    frame = pl.DataFrame({role: columns[at] for role, at in positions.items()})
    notices = unused_counts(names, (names[at] for at in columns))
    table = Table(format, lambda: slices(frame, height, shape), notices)
    refuse_totals(table, last_row(frame, shape), shape)
    return without_copies(table, positions, shape)


def _open(keys: Sequence[object], column_at: Callable[[int], Any], shape: Shape) -> Table:
    names = [str(key) for key in keys]
    positions = match_columns(names, shape)
    given = {at: column_at(at) for at in positions.values()}
    _refuse_shuffled({names[at]: values for at, values in given.items()})
    columns = {at: _series(values, names[at]) for at, values in given.items()}
    return table_of_columns(FORMAT, names, positions, columns, shape)


def _refuse_shuffled(columns: Mapping[str, Any]) -> None:
    """pandas pairs the values of two series by their index, and we would by their position."""
    indexes = {name: s.index for name, s in columns.items() if _is_a(s, "pandas", "Series")}
    for name, index in indexes.items():
        first, other = next(iter(indexes.items()))
        if not index.equals(other) and len(index) == len(other) and index.isin(other).all():
            raise data_error(
                "unaligned_columns",
                f"The columns {quote(first)} and {quote(name)} have the same index in another "
                "order. To pair their rows by index, put them in one data frame; to pair them by "
                "position, give `.to_numpy()` of each.",
                name,
            )


def _series(values: Any, name: str) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if _is_a(values, "pyarrow", "ChunkedArray") or _is_a(values, "pyarrow", "Array"):
        values = ChunkedArray.from_arrow(values)
    if isinstance(values, ChunkedArray):
        return series_from_arrow(values, name)
    if _is_a(values, "pandas", "Series") or _is_a(values, "pandas", "Index"):
        values = values.array
    if hasattr(values, "isna"):
        return _from_pandas(values, name)
    if isinstance(values, list | tuple | range):
        return series_of(_plain(values), name, 0)
    array = np.asanyarray(values)
    if array.ndim != 1:
        hint = " Of `predict_proba`, give the column `[:, 1]`." if array.ndim == 2 else ""
        raise data_error(
            "invalid_table",
            f"The column {quote(name)} is not a list or an array with one value a row.{hint}",
            name,
        )
    if array.dtype.kind == "M":  # as Python's values, times in nanoseconds would be whole numbers
        array = array.astype("datetime64[us]")
    if array.dtype.kind not in "biuf":
        return series_of(_plain(array.tolist()), name, 0)
    return _with_gaps(pl.Series(np.ma.getdata(array)), np.ma.getmaskarray(array))


def _from_pandas(array: Any, name: str) -> pl.Series:
    gaps = np.asarray(array.isna())
    dtype = getattr(array.dtype, "numpy_dtype", None)
    if dtype is not None and dtype.kind in "biuf":
        return _with_gaps(pl.Series(array.to_numpy(dtype=dtype, na_value=0)), gaps)
    try:
        codes, distinct = array.factorize()
    except TypeError:  # some values are lists, which the general way refuses with their rows
        return series_of(_plain(array), name, 0)
    # A missing value has the code −1, which picks the null at the end.
    return series_of([*_plain(distinct), None], name, 0).gather(codes)


def _with_gaps(series: pl.Series, gaps: Any) -> pl.Series:
    return series.clone().scatter(np.flatnonzero(gaps), None) if gaps.any() else series


def _plain(values: Any) -> list[object]:
    """NumPy's scalars as Python's, and pandas' marks for a missing value as None."""
    pandas = sys.modules.get("pandas")
    missing = (type(pandas.NA), type(pandas.NaT)) if pandas else ()
    if not any(issubclass(kind, (np.generic, *missing)) for kind in set(map(type, values))):
        return list(values)

    def plain(value: object) -> object:
        if isinstance(value, np.floating):
            return float(str(value))  # 0.7 as a float32 is less than 0.7
        if isinstance(value, np.datetime64):
            return value.astype("datetime64[us]").item()
        if isinstance(value, np.generic):
            return value.item()
        return None if isinstance(value, missing) else value

    return list(map(plain, values))


def _is_a(value: object, package: str, kind: str) -> bool:
    return package in sys.modules and isinstance(value, getattr(sys.modules[package], kind))
