"""Tables in memory: pandas, Polars and Arrow tables, columns by name, and lists of records.

pandas is optional. Whoever passes one of its objects has imported it already.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from bop_audit.errors import UnknownFormat, data_error
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.faults import quote
from bop_audit.tables.formats.columnar import series_from_arrow
from bop_audit.tables.table import Table, slices
from bop_audit.tables.values import series_of
from bop_audit.tally.shape import Shape

FORMAT = "memory"


def open_object(table: Any, shape: Shape) -> Table:
    if isinstance(table, pl.Series) or _is_pandas(table, "Series"):
        table = table.to_frame()
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        # A query is run once: run for each batch, it could give its rows in another order.
        frame = table.lazy()
        names = frame.collect_schema().names()
        wanted = sorted(set(match_columns(names, shape).values()))
        used = frame.select(pl.nth(wanted)).collect()
        return _open(names, lambda at: used.to_series(wanted.index(at)), shape)
    if _is_pandas(table, "DataFrame"):
        levels = [n for n in table.index.names if n is not None and n not in table.columns]
        columns = [table.iloc[:, at] for at in range(table.shape[1])]
        columns += [table.index.get_level_values(name) for name in levels]
        return _open([*table.columns, *levels], columns.__getitem__, shape)
    if isinstance(table, Mapping):
        return _open(list(table), list(table.values()).__getitem__, shape)
    if isinstance(table, list) and all(isinstance(record, Mapping) for record in table):
        keys = list(dict.fromkeys(key for record in table for key in record))
        return _open(keys, lambda at: [record.get(keys[at]) for record in table], shape)
    raise UnknownFormat(
        "unknown_format",
        f"A {type(table).__name__} is not a table. Give a pandas, Polars or Arrow table, a mapping "
        "of names to columns, a list of records, a cursor, a path, or a tally.",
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
    return Table(format, lambda: slices(frame, shape), notices)


def _open(keys: Sequence[object], column_at: Callable[[int], Any], shape: Shape) -> Table:
    names = [str(key) for key in keys]
    positions = match_columns(names, shape)
    given = {at: _only_column(column_at(at)) for at in positions.values()}
    columns = {at: _series(values, names[at]) for at, values in given.items()}
    predictions = {names[positions[role]] for role in (*shape.models, "score") if role in positions}
    _refuse_unaligned({names[at]: values for at, values in given.items()}, predictions)
    return table_of_columns(FORMAT, names, positions, columns, shape)


def _only_column(values: Any) -> Any:
    is_frame = _is_pandas(values, "DataFrame")
    return values.iloc[:, 0] if is_frame and values.shape[1] == 1 else values


def _refuse_unaligned(columns: Mapping[str, Any], predictions: set[str]) -> None:
    """pandas pairs the values of two series by their index, and we would by their position.

    So indexes must be equal. The exception is the index 0, 1, 2, … of a series that was made from
    an array, such as fresh predictions beside a test split. It is known by sharing few of the other
    index's values, or for predictions, not all of them.
    """
    indexes = {name: s.index for name, s in columns.items() if _is_pandas(s, "Series")}
    default = {n for n, index in indexes.items() if np.array_equal(index, np.arange(len(index)))}
    first = next((name for name in indexes if name not in default), None)
    if first is None:
        return
    for name, index in indexes.items():
        if index.equals(other := indexes[first]) or len(index) != len(other):
            continue
        advice = "Pair them by index first, as `pd.concat([...], axis=1, join='inner')` does."
        if name in default:
            shared = np.mean(index.isin(other.to_flat_index()))
            if shared < (1 if name in predictions else 0.5):
                continue
            if shared == 1:
                advice += f" If {quote(name)} was made from an array, give its `.to_numpy()`."
        raise data_error(
            "unaligned_columns",
            f"The columns {quote(first)} and {quote(name)} have different indexes, so values at "
            f"one position may belong to different people. {advice}",
            name,
        )


def _series(values: Any, name: str) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return series_from_arrow(pa.chunked_array(values), pa.field(name, values.type))
    if isinstance(values, list | tuple | range):
        return _from_values(values, name)
    if _is_pandas(values, "MultiIndex"):
        values = values.to_flat_index()
    if _is_pandas(values, "Series") or _is_pandas(values, "Index"):
        values = values.array
    if hasattr(values, "factorize"):
        return _from_pandas(values, name)
    return _from_array(values, name)


def _from_array(values: Any, name: str) -> pl.Series:
    try:
        array = np.asanyarray(values)
    except (TypeError, ValueError, RuntimeError):  # such as a tensor on a graphics card
        array = np.empty(())
    if array.shape[1:] == (1,):  # as Keras and PyTorch return predictions
        array = np.ma.array(np.asarray(array), mask=np.ma.getmask(array))[:, 0]
    if array.ndim == 2 and array.dtype.kind == "f":  # as from `predict_proba`
        return pl.Series(np.ma.filled(array, np.nan))
    if array.ndim != 1:
        detail = f"The column {quote(name)} is not a list or an array with one value a row."
        raise data_error("invalid_table", f"{detail} Give a NumPy array of one dimension.", name)
    if array.dtype.kind == "m":
        return pl.Series(array.astype("timedelta64[us]"))
    if array.dtype.kind == "M":  # as Python's values, times in nanoseconds would be whole numbers
        array = array.astype("datetime64[us]")
    if array.dtype.kind not in "biuf":
        return _from_values(array.tolist(), name)
    return _numbers(np.ma.getdata(array), np.ma.getmaskarray(array))


def _from_pandas(array: Any, name: str) -> pl.Series:
    missing = np.asarray(array.isna())
    dtype = getattr(array.dtype, "numpy_dtype", None)
    if dtype is not None and dtype.kind in "biuf":
        return _numbers(array.to_numpy(dtype=dtype, na_value=0), missing)
    try:
        codes, distinct = array.factorize()
    except (TypeError, NotImplementedError):  # some values are lists, which is refused by row
        return _from_values(array, name)
    # A missing value has the code −1, which picks the null at the end.
    return _from_values([*distinct, None], name).gather(codes)


def _numbers(array: Any, missing: Any) -> pl.Series:
    # Polars takes neither long doubles nor the byte order of another machine.
    series = pl.Series(array.astype(f"{array.dtype.kind}{min(array.itemsize, 8)}", copy=False))
    return series.clone().scatter(np.flatnonzero(missing), None) if missing.any() else series


def _from_values(values: Any, name: str) -> pl.Series:
    """A column from Python's values, NumPy's scalars and pandas' marks for a missing value."""
    pandas = sys.modules.get("pandas")
    missing = (type(pandas.NA), type(pandas.NaT)) if pandas else ()
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({np.float32}, {np.float16}):  # a threshold is compared in the scores' precision
        return pl.Series(np.array(list(values), dtype=kinds.pop()))
    if not any(issubclass(kind, (np.generic, *missing)) for kind in kinds):
        return series_of(list(values), name, 0)

    def plain(value: object) -> object:
        if isinstance(value, np.floating):
            return float(str(value))  # 0.7 as a float32 is less than 0.7
        if isinstance(value, np.datetime64):
            return value.astype("datetime64[us]").item()
        if isinstance(value, np.generic):
            return value.item()
        return None if isinstance(value, missing) else value

    return series_of(list(map(plain, values)), name, 0)


def _is_pandas(value: object, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))
