"""One batch of rows as keys and numbers, and from those as a tally."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bop_audit.tables.counting.numbers import Marks, NumberColumn
from bop_audit.tables.values import as_text, coded, with_point
from bop_audit.tally.arrays import Coded, Codes, Mask, distinct, in_order, recode
from bop_audit.tally.cleaned import SCORE_STEPS, Counts, Floats
from bop_audit.tally.raw import Cells, Tally, merge_cells
from bop_audit.tally.shape import (
    NOT_A_PROBABILITY,
    NUMBER,
    ONE_OF_MANY_NUMBERS,
    REACHES_THRESHOLD,
    TEXT,
    Shape,
    Target,
)

_LARGEST = 1e60  # the variance of a squared error holds fourth powers
_CLIP = 1e-15
_SCORE_EDGES = np.arange(1, SCORE_STEPS + 1) / SCORE_STEPS


@dataclass(frozen=True)
class Lines:
    rows: Counts  # the data row of each line
    count: Counts
    keys: dict[str, Coded]
    numbers: dict[str, Floats]


def parse_lines(
    frame: pl.DataFrame, rows_before: int, shape: Shape, marks: Marks, max_rows: int
) -> Lines:
    columns = shape.columns
    rows = np.arange(rows_before + 1, rows_before + 1 + frame.height, dtype=np.int64)
    count = np.ones(frame.height, dtype=np.int64)
    if "count" in frame.columns:
        count = NumberColumn(frame["count"], columns.get("count", ""), rows).counts(max_rows)
        if not count.all():
            frame, rows, count = frame.filter(count > 0), rows[count > 0], count[count > 0]
    lines = Lines(rows, count, {}, {})
    steps = shape.steps
    for role, column in columns.items():
        if role in steps:
            _parse_numbers(lines, role, NumberColumn(frame[role], column, rows), shape, marks)
        elif role == "label" and shape.regression:
            _parse_outcome(lines, NumberColumn(frame[role], column, rows), marks)
        elif role.startswith("group") and marks.usual == ",":
            lines.keys[role] = _with_points(coded(frame[role], column))
        elif role not in ("count", "subject"):
            lines.keys[role] = coded(frame[role], column)
    return lines


def tally_lines(lines: Lines, shape: Shape) -> Tally:
    attributes = [lines.keys[role] for role in shape.group_roles]
    group, examples = distinct([attribute.codes for attribute in attributes])
    sections = {}
    for name, roles in shape.sections.items():
        moments = None
        if shape.has_moments(name):
            baseline = shape.model_roles[0] if name == "main" else name
            moments = np.array([_moments(lines, baseline, shape, t) for t in shape.targets])
        keys = {role: lines.keys[role] for role in roles}
        sections[name] = merge_cells(Cells(group, keys, lines.count, moments))
    return Tally(shape, tuple(attribute.take(examples) for attribute in attributes), sections)


def _parse_numbers(
    lines: Lines, role: str, source: NumberColumn, shape: Shape, marks: Marks
) -> None:
    numbers = source.numbers(marks)
    outside = (numbers < 0) | (numbers > 1)
    if role == "score" or (shape.metric == "log_loss" and role in shape.prediction_roles):
        source.refuse(outside, "not_a_probability", "must hold probabilities, from 0 to 1")
    if role == "score":
        step = np.searchsorted(_SCORE_EDGES, numbers, side="right")
    elif role in shape.group_roles:
        bins = shape.attributes[shape.group_roles.index(role)].bins
        step = np.searchsorted(bins, numbers, side="right")
    else:
        step = outside * NOT_A_PROBABILITY
        if shape.threshold is not None:
            step += (numbers >= shape.threshold) * REACHES_THRESHOLD
        if shape.metric is not None:
            lines.numbers[role] = _for_losses(numbers, source)
    lines.keys[role] = _key(step, np.isnan(numbers))


def _parse_outcome(lines: Lines, source: NumberColumn, marks: Marks) -> None:
    """A label under squared or absolute error: one of two classes, or any number."""
    numbers, _ = source.parse(marks)
    lines.numbers["label"] = _for_losses(numbers, source)
    is_number = ~np.isnan(numbers)
    found = numbers[is_number]
    many = len(found) > 0 and bool(((found > found.min()) & (found < found.max())).any())
    label = as_text(source.series, source.column)
    if many:  # the values are no classes, and as keys they would make a cell for each row
        label = label.clone().scatter(np.flatnonzero(is_number), "0")
    lines.keys["label"] = coded(label, source.column)
    kind = np.where(is_number, ONE_OF_MANY_NUMBERS if many else NUMBER, TEXT)
    lines.keys["numeric"] = _key(kind, np.zeros_like(is_number))


def _with_points(key: Coded) -> Coded:
    """Where commas are the decimal mark, the group `1,5` is what other files call `1.5`."""
    values = [value and with_point(value) for value in key.values]
    order = in_order(values)
    return Coded(order, recode(values, order)[key.codes])


def _for_losses(numbers: Floats, source: NumberColumn) -> Floats:
    rule = f"must hold finite numbers between -{_LARGEST:g} and {_LARGEST:g}"
    source.refuse(np.abs(numbers) > _LARGEST, "not_a_number", rule)
    return np.nan_to_num(numbers)  # gaps have cells of their own, which are never used


def _key(step: Codes, missing: Mask) -> Coded:
    shifted = np.where(missing, 0, step + 1)
    used = np.bincount(shifted) > 0
    values = [str(value - 1) if value else None for value in np.flatnonzero(used).tolist()]
    return Coded(values, (np.cumsum(used) - 1).astype(np.uint16)[shifted])


def _moments(lines: Lines, baseline: str, shape: Shape, target: Target) -> list[Floats]:
    before, after = (_loss(lines, role, shape, target) for role in (baseline, "personalized"))
    gain = before - after
    return [before, after, gain, np.zeros_like(gain), gain, gain]


def _loss(lines: Lines, role: str, shape: Shape, target: Target) -> Floats:
    predicted = lines.numbers[role]
    if shape.metric == "loss":
        return predicted
    if shape.metric == "log_loss":
        clipped = np.clip(predicted, _CLIP, 1 - _CLIP)
        return -np.log(clipped) if target == "positive" else -np.log1p(-clipped)
    outcome = lines.numbers["label"] if target == "number" else float(target == "positive")
    miss = predicted - outcome
    return miss * miss if shape.metric == "squared_error" else np.abs(miss)
