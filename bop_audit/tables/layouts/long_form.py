"""Pair each item's two rows, one from each model."""

from collections.abc import Iterator

import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.counting.ids import ids_of, require_ids
from bop_audit.tables.counting.keys import key_column, with_text_keys
from bop_audit.tables.counting.subjects import Repeats
from bop_audit.tables.faults import quote, row_error
from bop_audit.tables.spill import Spill
from bop_audit.tally.shape import Shape


def paired(
    batches: Iterator[pl.DataFrame], shape: Shape, spec: Spec, limits: InputLimits
) -> Iterator[pl.DataFrame]:
    """A row for each item, in no order. One that lacks a model has no prediction from it."""
    column = shape.inputs["id"]
    with Spill(limits.temp_dir) as spill:
        for rows in batches:
            ids = {"id": ids_of(rows["id"], column)}
            require_ids(ids["id"], rows["row"], column, "join_on")
            if shape.subject:
                ids["subject"] = ids_of(rows["subject"], shape.subject)
            spill.add(with_text_keys(rows.with_columns(**ids), shape))
        for rows in spill.by_hash("id"):
            yield _pairs(rows, shape)


def _pairs(rows: pl.DataFrame, shape: Shape) -> pl.DataFrame:
    arm = key_column("arm")
    sides = [rows.filter(pl.col(arm) == at).drop(arm) for at in (0, 1)]
    for side in sides:
        _require_unique(side, shape.inputs["id"])
    both = sides[0].join(sides[1], on="id", how="full", coalesce=True, suffix=" other")
    shared = {key_column(role): role for role in (*shape.group_roles, "label", "cluster")}
    shared |= {"weight": "weight", "subject": "subject", "outcome": "label"}
    if shape.labels_may_be_amounts:  # its key depends on the batch
        del shared[key_column("label")]
    for name in (name for name in shared if name in rows.columns):
        _require_agreement(both, name, shape.columns[shared[name]], shape.inputs["id"])
    return both.select(
        pl.coalesce(name, f"{name} other") for name in sides[0].columns if name != "id"
    )


def _require_unique(side: pl.DataFrame, column: str) -> None:
    repeats = Repeats()
    repeats.look_in(side)
    if repeats.count:
        raise row_error(
            "repeated_id",
            f"The column {quote(column)} repeats an id within one arm. Give each item one row a "
            "model: average repeated runs, or set `join_on` to a column that tells them apart.",
            column,
            repeats.rows,
        )


def _require_agreement(both: pl.DataFrame, name: str, column: str, id_column: str) -> None:
    is_pair = pl.col("row").is_not_null() & pl.col("row other").is_not_null()
    differing = both.filter(is_pair & pl.col(name).ne_missing(pl.col(f"{name} other")))
    if differing[name].dtype == pl.String:  # two tools may write 1 and 1.0, or Yes and yes
        pairs = differing.select(name, f"{name} other").unique().iter_rows()
        if all(bit_of(class_key(one)) == bit_of(class_key(other)) for one, other in pairs):
            return
    if differing.height:
        raise row_error(
            "pair_disagrees",
            f"The two rows of one {quote(id_column)} differ in {quote(column)}. They must describe "
            "the same item: correct them, or set `join_on` to a lasting id.",
            column,
            sorted(differing.sort("row").select("row", "row other").row(0)),
        )
