"""Columns as notebooks hold them: series with indexes, column vectors and narrow floats."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bop_audit
from bop_audit.errors import AuditError
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.formats.memory import open_object
from bop_audit.tables.shaping import shape_of
from tests.bop_audit.tables.tables import QUICK, ROWS, as_columns

PEOPLE = pd.DataFrame(as_columns(ROWS * 8))


def digest(table):
    return bop_audit.audit(table, groups=["g"], **QUICK).data.digest


def refusal(table):
    with pytest.raises(AuditError) as raised:
        digest(table)
    return raised.value


@pytest.mark.parametrize("ids", [range(40), range(500, 540), [f"p{at}" for at in range(40)]])
@pytest.mark.parametrize("dropped", [(0, 39), (39, 0), (3, 20)])
@pytest.mark.parametrize("column", ["g", "label"])
def test_series_that_lack_different_people_are_not_paired_by_position(ids, dropped, column):
    people = PEOPLE.set_axis(ids)
    scored, other = (people.drop(index=ids[at]) for at in dropped)
    error = refusal(dict(scored.items()) | {column: other[column]})
    assert error.code == "unaligned_columns"
    assert "to_numpy" not in error.detail  # which would pair them by position after all


def test_predictions_for_other_people_are_refused_also_as_a_frame_of_one_column():
    table = dict(PEOPLE[1:21].items()) | {"generic": PEOPLE[["generic"]][20:]}
    assert refusal(table).code == "unaligned_columns"


@pytest.mark.parametrize(
    "split",
    [
        PEOPLE.sample(10, random_state=0),
        PEOPLE.drop(index=3),
        PEOPLE.set_axis(pd.date_range("2024", periods=40, tz="UTC")),
        PEOPLE.set_axis(pd.MultiIndex.from_product([range(8), range(5)])),
    ],
    ids=["a sample", "one dropped", "dates", "two levels"],
)
def test_fresh_predictions_may_stand_beside_a_test_split(split):
    fresh = {name: pd.Series(split[name].to_numpy()) for name in ("generic", "personalized")}
    assert digest(dict(split.items()) | fresh) == digest(split)


VECTOR = PEOPLE[["generic"]].to_numpy()
ONE_COLUMN = {
    "column vector": VECTOR,
    "masked": np.ma.array(VECTOR),
    "objects": VECTOR.astype(object),
    "big-endian": VECTOR.astype(">f8"),
    "long double": VECTOR.astype(np.longdouble),
    "pandas frame": PEOPLE[["generic"]],
    "sparse series": PEOPLE["generic"].astype("Sparse[int]"),
    "polars frame": pl.DataFrame(VECTOR),
}


@pytest.mark.parametrize("form", ONE_COLUMN)
def test_anything_with_one_value_a_row_is_a_column(form):
    assert digest(dict(PEOPLE.items()) | {"generic": ONE_COLUMN[form]}) == digest(PEOPLE)


def test_a_masked_value_of_a_column_vector_is_missing():
    masked = np.ma.array(VECTOR, mask=np.arange(40)[:, None] == 6)
    error = refusal(dict(PEOPLE.items()) | {"generic": masked})
    assert (error.code, error.faults[0].rows) == ("missing_values", [7])


@pytest.mark.parametrize(
    "column",
    [PEOPLE, np.zeros((40, 1, 3)), pd.MultiIndex.from_frame(PEOPLE), PEOPLE.groupby("g"), {1}],
    ids=lambda column: type(column).__name__,
)
def test_what_is_no_column_is_refused_by_name(column):
    error = refusal(dict(PEOPLE.items()) | {"generic": column})
    assert error.faults[0].column == "generic"
    assert "[:, 1]" not in error.detail


@pytest.mark.parametrize("series", [PEOPLE["g"], pl.Series("g", PEOPLE["g"].to_list())])
def test_a_named_series_is_a_table_of_one_column(series):
    rollout = bop_audit.audit(pd.concat([PEOPLE] * 9), groups=["g"], **QUICK).rollout()
    assert rollout.assign(series).to_list() == rollout.assign(PEOPLE).to_list()
    assert refusal(series).code == "missing_column"


@pytest.mark.parametrize(("kind", "dtype"), [(np.float16, pl.Float16), (np.float32, pl.Float32)])
@pytest.mark.parametrize("held", [np.array, list, pd.Series, lambda a: pd.Series([*a], dtype="O")])
def test_scores_keep_their_precision(kind, dtype, held):
    columns = as_columns() | {"generic": held(np.full(len(ROWS), 0.7, dtype=kind))}
    [batch] = open_object(columns, shape_of(parse_spec({"groups": ["g"]}))).batches()
    assert batch.frame["generic"].dtype == dtype
