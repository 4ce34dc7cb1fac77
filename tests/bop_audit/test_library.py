"""The library, as someone in a notebook uses it."""

import html
import inspect
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import bop_audit
from bop_audit.keywords import SpecKeywords
from bop_audit.schemas.spec import Spec
from bop_audit.tables.faults import FaultInTally
from tests.bop_audit.tables.tables import CLEAN, as_columns, as_csv, counted, sizes
from tests.support import ROOT, upload

EXAMPLE = ROOT / "examples" / "screening.csv"
GROUPS = ["sex", "age"]
FORMS = {
    "path": lambda: EXAMPLE,
    "path as text": lambda: str(EXAMPLE),
    "pandas": lambda: pd.read_csv(EXAMPLE),
    "pandas, nullable": lambda: pd.read_csv(EXAMPLE).convert_dtypes(),
    "pandas, objects": lambda: pd.read_csv(EXAMPLE).astype(object),
    "pandas, categories": lambda: pd.read_csv(EXAMPLE, dtype="category"),
    "pandas, in the index": lambda: pd.read_csv(EXAMPLE).set_index(GROUPS).sort_index(),
    "pandas, with odd columns": lambda: pd.read_csv(EXAMPLE).assign(x=[[1]] * 4000, y=object()),
    "polars": lambda: pl.read_csv(EXAMPLE),
    "polars, lazy": lambda: pl.scan_csv(EXAMPLE),
    "lists": lambda: pl.read_csv(EXAMPLE).to_dict(as_series=False),
    "arrays": lambda: {name: np.array(list(s)) for name, s in pd.read_csv(EXAMPLE).items()},
    "series": lambda: dict(pd.read_csv(EXAMPLE).items()),
    "records": lambda: pl.read_csv(EXAMPLE).to_dicts(),
    "tally": lambda: bop_audit.make_tally(EXAMPLE, groups=GROUPS),
}


@pytest.fixture(scope="module")
def served(client):
    return upload(client, EXAMPLE.read_bytes(), groups=GROUPS).json()


@pytest.fixture(scope="module")
def result():
    return bop_audit.audit(EXAMPLE, groups=GROUPS, model={"name": "screening"})


def audit(table, **spec):
    return bop_audit.audit(table, **{"groups": ["g"], **spec}).model_dump()


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_services_result(served, form):
    assert bop_audit.audit(FORMS[form](), groups=GROUPS).model_dump() == served["result"]


def test_arrow_tables_and_pandas_backed_by_arrow(served):
    table = pyarrow.csv.read_csv(EXAMPLE)
    frames = pd.read_csv(EXAMPLE, dtype_backend="pyarrow"), pd.read_csv(EXAMPLE)
    for form in (table, table.to_reader(), *table.combine_chunks().to_batches(), *frames):
        assert bop_audit.audit(form, groups=GROUPS).model_dump() == served["result"]


GAPS = {
    "NaN": lambda v: [*v, float("nan")],
    "NA": lambda v: [*v, pd.NA],
    "NumPy's NaN": lambda v: [*v, np.float32("nan")],
    "masked": lambda v: np.ma.array([*v, v[0]], mask=[False] * len(v) + [True]),
    "pandas": lambda v: pd.Series([*v, None]),
    "nullable": lambda v: pd.Series([*v, None]).convert_dtypes(),
    "category": lambda v: pd.Series([*v, None], dtype="category"),
}


@pytest.mark.parametrize("gap", GAPS)
def test_nan_and_na_mean_missing(gap):
    columns = as_columns()
    whole = {name: [*values, values[0]] for name, values in columns.items()}
    assert sizes(audit(whole | {"g": GAPS[gap](columns["g"])})) == {"F": 3, "M": 2, None: 1}

    unlabelled = whole | {"label": GAPS[gap](columns["label"])}
    assert counted(audit(unlabelled, on_missing="drop")) == CLEAN
    with pytest.raises(bop_audit.AuditError) as refusal:
        audit(unlabelled)
    assert (refusal.value.code, refusal.value.faults[0].rows) == ("missing_values", [6])


@pytest.mark.parametrize("kind", [np.array, pd.Series, list])
def test_a_float32_score_equal_to_the_threshold_reaches_it(kind):
    scores = kind(np.array([0.7], dtype=np.float32))
    table = {"g": ["F"], "label": [1], "generic": [0.1], "personalized": scores}
    assert counted(audit(table, threshold=0.7)) == {"F": (1, 1, 0)}


def test_groups_cut_by_pandas_keep_their_names():
    table = pd.DataFrame(as_columns()).assign(g=pd.cut([20, 30, 40, 50, 60], [0, 40, 99]))
    assert sizes(audit(table)) == {"(0, 40]": 3, "(40, 99]": 2}


def test_keywords_may_be_tuples_and_numpys_numbers():
    table = as_columns() | {"g": [1, 1, 1, 5, 5]}
    bins = {"column": "g", "bins": np.array([2.5])}
    found = audit(table, groups=(bins,), required_gain=np.float64(-0.1), positive_label=np.int64(1))
    assert sizes(found) == {"<2.5": 3, ">=2.5": 2}
    assert counted(audit(as_columns(), groups="g")) == CLEAN


@pytest.mark.parametrize(
    ("change", "spec"),
    [
        ({}, {"groups": ["sex"]}),
        ({}, {"treshold": 0.5}),
        ({}, {"confidence": 95}),
        ({"generic": [0.5] * 5}, {}),
        ({"g": ["F", "f", "F", "M", "M"]}, {}),
        ({"generic": [0.5, 0.5, 2, 0.5, 0.5]}, {"metric": "log_loss"}),
    ],
)
def test_a_refusal_has_the_code_and_detail_of_the_http_reply(client, change, spec):
    table, spec = as_columns() | change, {"groups": ["g"], **spec}
    problem = upload(client, json.dumps(table).encode(), **spec).json()
    remote = bop_audit.Client(client.base_url)
    for call in (bop_audit.audit, remote.audit, lambda *a, **k: remote.audit(*a, send="rows", **k)):
        with pytest.raises(bop_audit.AuditError) as refusal:
            call(table, **spec)
        assert (refusal.value.code, refusal.value.detail) == (problem["code"], problem["detail"])
        assert refusal.value.faults[0].rows == problem["errors"][0].get("rows")


SHUFFLED = {"label": pd.Series([1, 0, 1, 1, 0]), "generic": pd.Series([0, 0, 1, 1, 0])[::-1]}


@pytest.mark.parametrize(
    ("table", "spec", "code", "words"),
    [
        (np.zeros((5, 4)), {}, "unknown_format", "ndarray is not a table"),
        ("absent.csv", {}, "file_not_found", "absent.csv"),
        ("g,label\n" * 5000, {}, "file_not_found", "check the path"),
        (as_columns() | {"generic": np.zeros((5, 2))}, {}, "nested_value", "`classes`"),
        (as_columns() | {"generic": 1}, {}, "invalid_table", "one value a row"),
        (as_columns() | {"label": [1]}, {}, "unequal_columns", "`label` has 1"),
        (as_columns() | {"g": pd.Series([[1]] * 5)}, {}, "nested_value", "`g`"),
        (as_columns() | SHUFFLED, {}, "unaligned_columns", "to_numpy"),
        (pd.DataFrame(as_columns())[:0], {}, "no_rows", "no data rows"),
        (as_columns(), {"policy": "release"}, "unknown_policy", "Client.audit"),
        (as_columns(), {"threshold": float("nan")}, "invalid_spec", "finite"),
        (as_columns(), {"metric": len}, "invalid_spec", "`metric`"),
        (as_columns(), {"input_limits": {"max_groups": 1}}, "too_many_groups", "limit of 1"),
        (as_columns(), {"input_limits": {"groups": 1}}, "invalid_parameter", "max_groups"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_only_the_library_can_be_given_is_refused_with_its_cause(table, spec, code, words):
    with pytest.raises(bop_audit.AuditError) as refusal:
        audit(table, **spec)
    assert refusal.value.code == code
    assert words in refusal.value.detail


def test_tallies_add_save_and_load(tmp_path, served):
    table = pl.read_csv(EXAMPLE)
    first, second = (bop_audit.make_tally(p, groups=GROUPS) for p in (table[:7], table[7:]))
    (first + second).save(tmp_path / "all.tally")

    loaded = bop_audit.Tally.load(tmp_path / "all.tally")
    assert (loaded.rows, loaded.spec["groups"]) == (4000, GROUPS)
    for tally in (loaded, tmp_path / "all.tally", pickle.loads(pickle.dumps(loaded))):
        assert bop_audit.audit(tally).model_dump() == served["result"]
    with pytest.raises(bop_audit.AuditError, match="`groups`"):
        _ = first + bop_audit.make_tally(table, groups=["sex"])
    with pytest.raises(bop_audit.AuditError, match="not a tally"):
        bop_audit.Tally.load(EXAMPLE)


def test_the_frame_has_every_group_and_no_column_twice():
    size = 300
    table = {"rows": [f"{at:03}" for at in range(size)], "label": [1] * size}
    table |= {"generic": [0] * size, "personalized": [at % 2 for at in range(size)]}
    frame = bop_audit.audit(table, groups=["rows"]).to_frame()
    assert frame["group_rows"].sort().to_list() == table["rows"]
    assert frame["gain"].to_list() == [0] * 150 + [1] * 150
    assert (frame["rows"].sum(), frame["personalized_selection_rate"].mean()) == (size, 0.5)


@pytest.mark.parametrize(
    ("name", "start"), [("a.html", "<!doctype"), ("a.md", "## Audit of"), ("a.csv", "sex,age,")]
)
def test_the_report_takes_its_format_from_the_path(result, tmp_path, name, start):
    assert result.report(tmp_path / name).read_text("utf-8").startswith(start)
    assert "female" not in result.report(tmp_path / name, min_group_size=5000).read_text("utf-8")


def test_a_notebook_gets_the_report_in_a_frame_of_its_own(tmp_path):
    (tmp_path / "t.csv").write_bytes(as_csv([['"></iframe><script>', 1, 0, 1]]))
    result = bop_audit.audit(tmp_path / "t.csv", groups=["g"])
    framed = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"[^<>]*></iframe>', result._repr_html_())
    assert html.unescape(framed[1]) == result.report()


def test_results_and_errors_survive_pickling(result):
    again = pickle.loads(pickle.dumps(result))
    assert again == result
    assert again.to_frame().equals(result.to_frame())
    fault = pickle.loads(pickle.dumps(FaultInTally("code", "Detail.", "column", "role", ["x"])))
    assert (type(fault), str(fault), fault.code) == (FaultInTally, "Detail.", "code")
    assert (fault.values, fault.faults[0].column) == ({"x"}, "column")


def test_the_keywords_are_the_specs_members():
    assert set(SpecKeywords.__annotations__) == set(Spec.model_fields)
    for function in (bop_audit.audit, bop_audit.make_tally, bop_audit.Client.audit):
        assert inspect.signature(function).parameters["confidence"].default == 0.95
        assert "required_gain: What every group must gain" in function.__doc__


def test_the_calculators_take_what_the_routes_take(client):
    served = client.get("/v1/limits/testing", params={"rows": "8e9", "attributes": 19}).json()
    assert bop_audit.limits.testing(rows=8e9, attributes=19).model_dump() == served
    for arguments in ({"rows": 10.5}, {"rows": float("nan")}, {"rows": 10, "attributes": 1}):
        with pytest.raises(bop_audit.AuditError, match=r"whole number|not both"):
            bop_audit.limits.testing(groups=2, **arguments)


@pytest.mark.full
def test_it_works_beside_another_app_and_loads_no_server(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    program = (
        "import sys; from bop_audit import Client, audit, limits; "
        f"print(audit({str(EXAMPLE)!r}, groups=['sex', 'age']).verdict, *sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    verdict, *modules = done.stdout.decode().split()
    assert verdict == "violated"
    assert {"app", "fastapi", "sqlalchemy", "pandas"}.isdisjoint(modules)
