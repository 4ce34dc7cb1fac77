"""Tables that release 0.1.0 misread or refused."""

import json

import pytest

import bop_audit
from bop_audit.errors import AuditError
from tests.bop_audit.tables.tables import QUICK

GAINS = {
    "identical-duplicate-column": {"a": 0.5, "b": 0.5},
    "r-write-table-row-names": {"a": 0.5, "b": 0.5},
    "space-separated": {"a": 0.5, "b": 0.5},
    "json-split-layout": {"a": 0.5, "b": 0.5},
    "arrow-interval-group": {"(0, 40]": 0.5, "(40, 99]": 0.5},
}
REFUSALS = {
    "parquet-page-checksum": "does not match its checksum",
    "no-header-row": "The header is missing",
    "totals-row": "The last row looks like totals",
}


def audit(folder):
    spec = json.loads((folder / "spec.json").read_text())
    return bop_audit.audit(next(folder.glob("table.*")), **spec, **QUICK)


@pytest.mark.parametrize("name", GAINS)
def test_a_reported_table_gives_its_gains(shared, name):
    groups = audit(shared / "faults" / name).groups
    assert {group.group["g"]: group.gain for group in groups} == GAINS[name]


@pytest.mark.parametrize("name", REFUSALS)
def test_a_reported_table_is_refused_with_its_cause(shared, name):
    with pytest.raises(AuditError, match=REFUSALS[name]):
        audit(shared / "faults" / name)
