import csv
import io

from bop_audit.report.spreadsheet import csv_chunks
from tests.bop_audit.report.cases import GAINING, audit_of, body, report


def exported(audit):
    return list(csv.DictReader(io.StringIO(report(audit, format="csv"))))


def test_every_group_is_there_with_its_exact_figures(audited):
    audit = audited("many_groups")
    rows = exported(audit)
    assert len({tuple(row.values())[:10] for row in rows}) == len(rows) == 1024
    for row, group in zip(rows, audit.result.model_dump()["groups"], strict=False):
        assert group["group"].items() <= row.items()
        assert all(float(row[name]) == group[name] for name in ("rows", "gain", "lower", "upper"))
        assert (row["finding"], row["benefit_confirmed"]) == (group["finding"], "false")
        for rates in group["rates"]:
            assert float(row[f"{rates['model']}_precision"]) == rates["precision"]["estimate"]


def test_a_figure_that_does_not_exist_is_an_empty_cell(audited):
    (west,) = [row for row in exported(audited("regression")) if row["site"] == "west"]
    assert (west["lower"], west["helped"], west["personalized_precision"]) == ("", "", "")
    assert "No bounds, because" in west["reason"]


def test_an_attribute_named_like_a_figure_gets_a_column_of_its_own():
    row, _ = exported(audit_of(body(GAINING, attribute="rows")))
    assert (row["group_rows"], row["rows"]) == ("south", "1500")


def test_groups_are_read_only_as_they_are_sent(audited):
    audit = audited("certified")
    groups = iter(audit.result.model_dump()["groups"][:1] * 10_000)
    chunks = csv_chunks(audit.spec, groups)
    assert next(chunks).startswith(b"site,rows,")
    assert next(chunks).startswith(b"south,1500,")
    assert len(list(groups)) > 9000
