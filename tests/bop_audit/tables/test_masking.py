"""No synthetic person's score can be read from a tally that is saved, sent or stored."""

import numpy as np
import polars as pl
import pytest

import bop_audit
from bop_audit.client.uploads import files_to_send
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.parts import Parts
from bop_audit.tables.reading import count_monitor_batch, count_table
from bop_audit.tally.file import decode
from tests.support import upload

RANDOM = np.random.default_rng(3)
LABELS = RANDOM.integers(0, 2, 500)
TABLE = pl.DataFrame(
    {
        "g": RANDOM.integers(0, 6, 500),
        "label": LABELS,
        "generic": 0.2 * LABELS + 0.8 * RANDOM.random(500),
        "personalized": 0.4 * LABELS + 0.6 * RANDOM.random(500),
        "w": RANDOM.lognormal(size=500),
        "site": RANDOM.integers(0, 200, 500),
        "id": [f"person-{n // 2}" for n in range(500)],
    }
)
SPECS = {
    "auc": {"metric": "auc", "threshold": 0.9},
    "auc of a survey": {"metric": "auc", "columns": {"weight": "w", "cluster": "site"}},
    "brier": {"metric": "brier", "calibration": True},
    "weighted": {"metric": "absolute_error", "columns": {"weight": "w"}, "calibration": True},
    "people": {"metric": "brier", "columns": {"subject": "id"}, "repeats": "average"},
    "given": {"metric": "loss", "columns": {"label": None}},
    "classes": {"threshold": 0.9, "tradeoff": {"score": "personalized"}},
}


def readable(data):
    """How many scores equal some sum of the tally, or follow from it as a mean or a loss."""
    numbers = []
    for cells in decode(data).sections.values():
        for sums in cells.sums.values():
            numbers += [sums, sums / cells.mass]
    found = np.abs(np.concatenate(numbers))
    found = np.concatenate([found, np.sqrt(found)])
    found = np.sort(np.concatenate([found, 1 - found, [np.inf]]))
    scores = TABLE.select("generic", "personalized").to_numpy().ravel()
    return int((found[np.searchsorted(found, scores - 1e-13)] < scores + 1e-13).sum())


@pytest.mark.parametrize("name", SPECS)
def test_a_saved_tally_holds_no_score(name):
    assert readable(bop_audit.make_tally(TABLE, groups="g", **SPECS[name]).to_bytes()) == 0


@pytest.mark.parametrize("name", SPECS)
def test_scores_would_be_found_without_the_mask(monkeypatch, name):
    monkeypatch.setattr("bop_audit.tables.tallying.masked", lambda tally, spec: tally)
    assert readable(bop_audit.make_tally(TABLE, groups="g", **SPECS[name]).to_bytes()) > 20


@pytest.mark.parametrize("name", ["auc", "weighted"])
@pytest.mark.parametrize("saved", [False, True])
def test_the_client_sends_no_score_no_grid_and_one_reading_of_each_label(name, saved):
    spec = parse_spec({"groups": ["g"], **SPECS[name]})
    source = count_table(TABLE, spec, InputLimits()) if saved else TABLE
    with files_to_send(Parts(source), lambda: spec, "tally", InputLimits(), None) as files:
        data = files["file"].read()
    assert readable(data) == 0
    rows = {name: cells.count.sum() for name, cells in decode(data).sections.items()}
    assert not any(name.startswith("ranks/") for name in rows)
    if name == "weighted":
        assert rows["absolute_error/generic/positive"] == LABELS.sum()
        with pytest.raises(bop_audit.AuditError, match="`positive_label`") as refusal:
            bop_audit.audit(bop_audit.Tally.from_bytes(data), positive_label=0)
        assert refusal.value.code == "tally_mismatch"


def test_the_service_stores_no_score(client):
    reply = upload(client, TABLE.write_csv().encode(), groups=["g"], metric="auc")
    assert readable(client.get(f"/v1/audits/{reply.json()['id']}/tally").content) == 0


def test_a_monitors_batch_has_no_bin_of_one_person():
    spec = parse_spec({"groups": ["g"], "metric": "brier"})
    smallest = [
        count(TABLE, spec, InputLimits()).sections["brier/generic/positive"].count.min()
        for count in (count_table, count_monitor_batch)
    ]
    assert smallest[0] == 1
    assert smallest[1] == TABLE.group_by("g", "label").len()["len"].min() > 20


def test_rounded_extremes_break_no_promise_that_the_rows_keep():
    low, high = TABLE["personalized"].min() - 1e-9, 0.99999
    assert bop_audit.audit(TABLE, groups="g", metric="loss", value_range=[low, high]).guaranteed
    most = TABLE.select(pl.max_horizontal("generic", "personalized").max()).item()
    with pytest.raises(bop_audit.AuditError, match=f"to {most:.9g}, but"):
        bop_audit.audit(TABLE, groups="g", metric="loss", value_range=[0, most - 1e-5])
