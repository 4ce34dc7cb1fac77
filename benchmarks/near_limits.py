"""Honest synthetic tables near the documented limits. Each must be audited with the defaults."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl
import xlsxwriter

from benchmarks import heavy_inputs, synthetic
from benchmarks.harness import Line, started, timed

Members = dict[str, Any]


def _classes(rows: int, groups: int = 8, classes: int = 2) -> pl.DataFrame:
    draw = partial(np.random.default_rng(0).integers, size=rows)
    return pl.DataFrame({"g": draw(groups), **{name: draw(classes) for name in synthetic.OUTCOMES}})


def _json_records(path: Path) -> Members:
    _classes(2_100_000).write_json(path)
    return {}


def _json_columns(path: Path) -> Members:
    path.write_bytes(orjson.dumps(_classes(12_500_000).to_dict(as_series=False)))
    return {}


def _pandas_json(path: Path) -> Members:
    columns = _classes(2_100_000).to_dict(as_series=False)
    by_index = {name: dict(enumerate(values)) for name, values in columns.items()}
    path.write_bytes(orjson.dumps(by_index, option=orjson.OPT_NON_STR_KEYS))
    return {}


def _workbook(path: Path) -> Members:
    rows = _classes(1_000_000)
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, [*rows.columns, *(f"unused {at}" for at in range(12))])
        for number, row in enumerate(rows.iter_rows(), 1):
            sheet.write_row(number, 0, row * 4)
    return {}


def _subjects(path: Path) -> Members:
    _classes(30_000_000).with_row_index("id").write_parquet(path)
    return {"columns": {"subject": "id"}}


def _many_classes(path: Path) -> Members:
    _classes(6_000_000, 1000, 40).write_parquet(path)
    return {}


def _most_groups(path: Path) -> Members:
    heavy_inputs.many_groups(path, 2**19)
    return {"columns": {"count": "n"}, "guards": [{"metric": "fpr"}, {"metric": "fnr"}]}


def _scores_in_many_groups(path: Path) -> Members:
    synthetic.in_many_groups(5_000_000, 50_000).write_parquet(path)
    return {"metric": "brier"}


TABLES: dict[str, Callable[[Path], Members]] = {
    "2.1 million JSON records": _json_records,
    "12.5 million rows as JSON columns": _json_columns,
    "2.1 million rows of JSON in pandas' default layout": _pandas_json,
    "A workbook of 16 million cells": _workbook,
    "30 million rows with `columns.subject`": _subjects,
    "6 million rows in 1,000 groups and 40 classes": _many_classes,
    "524,288 groups with two guards": _most_groups,
    "5 million rows of `brier` in 50,000 groups": _scores_in_many_groups,
}


def near_the_limits(folder: Path, quick: bool) -> Iterator[Line]:
    path = folder / "near-the-limits"
    for work, write in [] if quick else TABLES.items():
        spec = {"groups": ["g"], **write(path)}
        with started(folder) as service, service.weighed(service.largest_mebibytes) as samples:
            seconds, _ = timed(partial(service.upload, path, spec))
        yield Line(
            f"{work}, {path.stat().st_size / 1e6:.0f} MB",
            f"{seconds:.1f} s; {max(samples):.0f} MiB in the largest process",
            "2 GiB",
            max(samples) < 2048,
        )
