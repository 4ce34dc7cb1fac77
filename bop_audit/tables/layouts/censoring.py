"""From times to an event to labels, weighted by the inverse probability of censoring.

G(t) is the chance of being uncensored after t, by Kaplan-Meier within each group. The people whose
outcome at the horizon is known weigh 1/G, and so stand for those who were censored before it.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from decimal import ROUND_FLOOR, Context

import numpy as np
import polars as pl

from bop_audit.arrays import Flags
from bop_audit.errors import data_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.cleaning.groups import resolve_groups
from bop_audit.tables.counting.batches import count
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.keys import coded_key, key_column, number_keys
from bop_audit.tables.counting.numbers import NumberColumn
from bop_audit.tables.faults import quote
from bop_audit.tables.spill import Spill
from bop_audit.tables.values import MISSING, as_text, coded, value_text
from bop_audit.tally.raw import number_groups
from bop_audit.tally.shape import CENSORED, COMPETING_EVENT, EVENT, EVENT_FREE, Shape

_DURATION = r"^(-?\d+) days?(?:,? \+?(\d+):(\d+):([\d.]+))?$"  # as pandas and PostgreSQL write it
_DATE = r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}"
_STATUS = key_column("status")


def with_events(frame: pl.DataFrame, spec: Spec, marks: DecimalMarks) -> pl.DataFrame:
    """The rows with their `time`, what happened then, and the label that follows."""
    time = _times(NumberColumn(frame["time"], str(spec.columns.time), frame["row"]), marks)
    event = _events(NumberColumn(frame["label"], str(spec.columns.event), frame["row"]), spec)
    frame = frame.with_columns(time=time, event=event)
    label = (pl.col("event") == EVENT) & (pl.col("time") <= spec.horizon)
    is_known = pl.col("event").is_not_null() & pl.col("time").is_not_null()
    return frame.with_columns(label=pl.when(is_known).then(label.cast(pl.UInt8)))


def _times(source: NumberColumn, marks: DecimalMarks) -> pl.Series:
    series = source.series
    if series.dtype == pl.Duration:
        source = replace(source, series=series.dt.total_microseconds() / 86_400e6)
    elif not series.dtype.is_numeric():
        text = as_text(series, source.column)
        rule = "must hold the time since each person's start, such as days, and not a date"
        source.refuse(text.str.contains(_DATE), "dates_as_times", rule)
        if text.str.contains(_DURATION).any():
            parts = text.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64).fill_null(0)
            days = pl.Series(parts.to_numpy() @ [1, 1 / 24, 1 / 1440, 1 / 86_400]).cast(pl.String)
            source = replace(source, series=days.zip_with(text.str.contains(_DURATION), text))
    times = source.numbers(marks)
    source.refuse(times < 0, "negative_time", "must hold times of 0 or more")
    return times


def _events(source: NumberColumn, spec: Spec) -> pl.Series:
    def key(value: object) -> str:
        return bit_of(class_key(value_text(value)))

    kinds = {"0": CENSORED} | dict.fromkeys(map(key, spec.competing_events), COMPETING_EVENT)
    kinds[key(1 if spec.positive_label is None else spec.positive_label)] = EVENT
    codes = coded(source.series, source.column)
    unknown = codes.where(lambda v: bool(v) and key(v) not in kinds and class_key(v) not in MISSING)
    rule = (
        "must hold 0 for censored, 1 or `positive_label` for the event, or one of "
        "`competing_events` (for R's coding of 1 and 2, subtract 1)"
    )
    source.refuse(pl.Series(unknown), "unknown_event", rule)
    return pl.Series([kinds.get(key(value)) for value in codes.values], dtype=pl.UInt8).gather(
        codes.codes
    )


def weighted(
    batches: Iterator[pl.DataFrame], shape: Shape, spec: Spec, limits: InputLimits
) -> Iterator[pl.DataFrame]:
    """The same parsed rows, with their weights. All are read before the first is handed on."""
    assert spec.horizon is not None
    with Spill(limits.temp_dir) as spill:
        spill.extend(batches)
        if not spill.rows:
            return
        spelled = count(spill.batches(), Shape(attributes=shape.attributes), limits)
        groups = resolve_groups(spelled, spec.model_copy(update={"envy": None}))
        index, fallback = groups.index, groups.spelled_fallback

        def grouped(rows: pl.DataFrame) -> pl.DataFrame:
            keys = [coded_key(rows, role, shape) for role in shape.group_roles]
            _, (of_spelled, of_row) = number_groups([spelled.groups, keys])
            at = of_spelled.argsort()[of_row]
            # A row with a gap will be refused or dropped, so it takes no part.
            needed = [_has(rows, name, shape) for name in ("label", *shape.audited_roles)]
            needed[-1] |= fallback[at]
            group = pl.Series(index[at], dtype=pl.Int32)
            return rows.with_columns(
                group=group.scatter(np.flatnonzero(~np.all(needed, axis=0)), None)
            )

        follow_up = pl.concat(
            grouped(rows).select("group", "time", "event") for rows in spill.batches()
        )
        _require_coding(follow_up["event"], spec)
        steps, ends = _kaplan_meier(follow_up.drop_nulls("group"), spec.horizon)
        for rows in spill.batches():
            yield _with_weights(grouped(rows), steps, ends, shape, spec.horizon)


def _has(rows: pl.DataFrame, name: str, shape: Shape) -> Flags:
    return coded_key(rows, name, shape).where(lambda v: bool(v) and class_key(v) not in MISSING)


def _require_coding(events: pl.Series, spec: Spec) -> None:
    codes = {value_text(each) for each in (*spec.competing_events, spec.positive_label or 1)}
    if codes == {"1", "2"} and not (events == CENSORED).any():
        raise data_error(
            "ambiguous_events",
            f"The column {quote(spec.columns.event)} has no 0, so it may follow R's coding, where "
            "1 "
            "is censored and 2 the event: then subtract 1. If nobody is censored, audit a label.",
            spec.columns.event,
        )


def _kaplan_meier(rows: pl.DataFrame, horizon: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """G just before each time up to the horizon; and by group, G there and how long follow-up
    is."""
    time, censored, leaving = pl.col("time"), pl.col("censored"), pl.col("leaving")
    at_risk = leaving.cum_sum(reverse=True)
    # On ties events come first, so those people are no longer at risk of censoring.
    stays = 1 - censored / (at_risk - leaving + censored).clip(1)
    steps = (
        rows.group_by("group", pl.when(time <= horizon).then(time).otherwise(math.inf))
        .agg(leaving=pl.len(), censored=(pl.col("event") == CENSORED).sum(), longest=time.max())
        .sort("group", "time")
        .with_columns(before=stays.cum_prod().shift(fill_value=1).over("group"))
    )
    # The last step is that of everybody beyond the horizon, or else of the horizon itself.
    ends = steps.group_by("group").agg(
        pl.col("before").last().alias("last"), pl.col("longest").max()
    )
    shown = [_rounded_down(each) if each < horizon else horizon for each in ends["longest"]]
    return steps.select("group", "time", "before"), ends.with_columns(
        shown=pl.Series(shown, dtype=pl.Float64)
    )


def _rounded_down(time: float) -> float:
    """So that no person's time is stored."""
    return float(Context(prec=4, rounding=ROUND_FLOOR).create_decimal(repr(time)))


def _with_weights(
    rows: pl.DataFrame, steps: pl.DataFrame, ends: pl.DataFrame, shape: Shape, horizon: float
) -> pl.DataFrame:
    time, event, longest, status = (
        pl.col("time"),
        pl.col("event"),
        pl.col("longest"),
        pl.col(_STATUS),
    )
    ends_with_study = (time == horizon) & (longest == horizon) & (event == CENSORED)
    is_free = (time > horizon) | ends_with_study
    weight = (
        pl.when(pl.col("group").is_null()).then(1)
        .when((longest < horizon) | (status == CENSORED)).then(0)
        .when(status == EVENT_FREE).then(1 / pl.col("last"))
        .otherwise(1 / pl.col("before"))
    )  # fmt: skip
    known = pl.when(pl.col("group").is_not_null())
    return (
        rows.lazy()
        .join(steps.lazy(), on=["group", "time"], how="left")
        .join(ends.lazy(), on="group", how="left")
        .with_columns(known.then(pl.when(is_free).then(EVENT_FREE).otherwise(event)).alias(_STATUS))
        .with_columns(weight=weight, pseudo=1 / pl.col("last"), time="shown")
        .with_columns(
            key.alias(key_column(name))
            for name, key in number_keys("weight", pl.Float64(), shape).items()
        )
        .drop("group", "event", "before", "last", "longest", "shown")
        .collect()
    )
