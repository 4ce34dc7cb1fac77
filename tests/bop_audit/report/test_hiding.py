import csv
import io
import re

import pytest

from bop_audit.report.html import render_html
from bop_audit.schemas.audit import Audit
from tests.bop_audit.report.cases import (
    GAINING,
    Page,
    audit_of,
    body,
    lines,
    report,
    with_envy_and_tradeoff,
)

FORMS = pytest.mark.parametrize("form", ["html", "markdown"])


def request(small, name="Zanzibar"):
    """The small group is the worst on every count, so that every section speaks of it."""
    found = body(
        {**GAINING, name: small, "Timbuktu": (21, 0, 0)},
        guards=[{"metric": "fnr"}],
        expected_groups=[{"site": name}, {"site": "Atlantis"}],
        exclude_groups=[{"site": "Timbuktu"}, {"site": "Lemuria"}],
        metadata={"note": f"watch {name}"},
        on_missing="drop",
    )
    found = with_envy_and_tradeoff(found)
    line = next(line for line in found["data"] if line["site"] == name)
    found["data"] += [{**line, "label": None, "n": 7}, {**line, "site": name.upper(), "n": 0}]
    found["data"] += [{**line, "site": name.lower(), "n": 3}]
    return found


def anonymous(audit, **query):
    """A report without what tells any two audits apart."""
    text = report(audit, **query)
    text = text.replace(audit.id, "")
    return re.sub(r"\d+ \w+ \d{4}, \d\d:\d\d UTC", "", text)


@pytest.fixture(scope="module")
def twins():
    """Audits that differ only in a small group's name, size and outcomes."""
    return [
        audit_of(request((87, 0, 45))),
        audit_of(request((69, 3, 54), name="Zembla")),
    ]


@FORMS
def test_a_small_group_is_named_nowhere(twins, form):
    full, hidden = (report(twins[0], format=form, min_group_size=n) for n in (0, 100))
    assert "Zanzibar" in full
    assert not re.search(r"(?i)zanzibar|atlantis|timbuktu|lemuria", hidden)
    assert "north" in hidden
    assert "Groups of fewer than 100 people are hidden: 2 of 4" in hidden


@FORMS
def test_nothing_in_the_report_depends_on_a_small_groups_figures(twins, form):
    first, second = (anonymous(a, format=form, min_group_size=100) for a in twins[:2])
    assert first.splitlines() == second.splitlines()
    first, second = (anonymous(a, format=form) for a in twins[:2])
    assert first != second


def test_one_model_hides_the_same():
    audits = [
        audit_of(body({**GAINING, **small}, columns={"count": "n", "generic": None}))
        for small in ({"Zanzibar": (87, 0, 45)}, {"Zembla": (69, 3, 54)})
    ]
    assert len({anonymous(audit, min_group_size=100) for audit in audits}) == 1


def test_a_group_of_exactly_the_size_is_shown(twins):
    assert "Zanzibar" in report(twins[0], min_group_size=90)
    assert "Zanzibar" not in report(twins[0], min_group_size=91)


def test_totals_stay_when_the_hidden_groups_are_enough_people_together():
    audit = audit_of(body({**GAINING, "Zanzibar": (87, 0, 45), "Zembla": (69, 3, 54)}))
    full, hidden = (Page(report(audit, min_group_size=n)).text for n in (0, 100))
    for total in ("People 4,656", "Gain over everyone", "Between groups"):
        assert total in hidden
    for one_groups in (
        "Smallest gain of any group",
        "smallest true gain",
        "−73.91",
        "parity ratio",
    ):
        assert one_groups in full
        assert one_groups not in hidden


def test_a_large_group_is_hidden_under_a_guard_that_uses_few_of_its_people():
    found = body(GAINING, guards=[{"metric": "fnr"}])
    rare = [line for line in lines({"site": "rare"}, 3000, 240, 60) if line["label"] == 0]
    found["data"] += [*rare, {"site": "rare", "label": 1, "generic": 1, "personalized": 0, "n": 7}]
    audit = audit_of(found)
    full, hidden = (Page(report(audit, min_group_size=n)) for n in (0, 20))
    assert [row[1] for row in full.rows if row[0] == "rare"] == ["2,007", "7"]
    assert [row[1] for row in hidden.rows if row[0] == "rare"] == ["2,007"]
    assert "−100" in full.text
    assert "−100" not in hidden.text


def test_a_warning_of_an_unknown_kind_loses_its_text(audited):
    stored = audited("certified").model_dump()
    warnings = [{"code": "new_kind", "detail": "Zanzibar has 3 people."}]
    audit = Audit.model_validate({**stored, "result": {**stored["result"], "warnings": warnings}})
    page = render_html(audit, stored["result"]["groups"], min_group_size=5)
    assert "new_kind" in page
    assert "Zanzibar" not in page


def test_the_spreadsheet_leaves_small_groups_out(twins):
    text = report(twins[0], format="csv", min_group_size=100)
    assert [row["site"] for row in csv.DictReader(io.StringIO(text))] == ["south", "north"]


@FORMS
def test_a_small_groups_finding_is_in_no_count(form):
    harmed = {**GAINING, "west": (900, 18, 181)}
    audits = [
        audit_of(body({**harmed, "Zanzibar": small}, guards=[{"metric": "fpr"}]))
        for small in ((87, 0, 45), (87, 45, 0), (87, 3, 3))
    ]
    assert len({audit.result.bop.blocking_count for audit in audits}) > 1
    first, *others = (anonymous(a, format=form, min_group_size=100) for a in audits)
    for other in others:
        assert set(other.splitlines()) ^ set(first.splitlines()) == set()


def test_a_rate_that_rests_on_one_person_is_left_blank():
    found = body(GAINING, columns={"count": "n", "generic": None})
    rare = [line for line in lines({"site": "rare"}, 3000, 240, 60) if line["label"] == 0]
    found["data"] += [*rare, {"site": "rare", "label": 1, "generic": 1, "personalized": 1, "n": 1}]
    audit = audit_of(found)

    def rates(least):
        text = report(audit, format="csv", min_group_size=least)
        rows = csv.DictReader(io.StringIO(text))
        return {row["site"]: row["personalized_true_positive_rate"] for row in rows}

    assert rates(0)["rare"] == "1.0"
    assert rates(5) == rates(0) | {"rare": ""}
    for least, shown in ((0, "100.0%"), (5, "–")):
        rows = Page(report(audit, min_group_size=least)).rows
        assert next(row for row in rows if row[0] == "rare")[4] == shown
