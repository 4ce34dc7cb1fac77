import base64
import hashlib
import re

import pytest

from bop_audit.report.html import render_html
from bop_audit.report.markdown import render_markdown
from bop_audit.schemas.audit import Audit
from tests.bop_audit.report.cases import CASES, GAINING, MIXED, Page, body, report, submit
from tests.support import bearer, enqueue


@pytest.mark.parametrize(
    ("case", "least"),
    [*((case, least) for case in CASES for least in (0, 400)), ("violated", 10**6)],
)
def test_every_kind_of_audit_states_its_own_verdict_and_no_other(client, audited, case, least):
    audit = audited(case)
    verdict = audit["result"]["verdict"]
    page = Page(report(client, audit, min_group_size=least))
    markdown = report(client, audit, format="markdown", min_group_size=least)

    assert re.findall(r"Verdict: (\w+)", page.text) == ([verdict] if verdict else [])
    assert markdown.splitlines()[0].endswith(f": {verdict or 'no verdict'}")
    for text in (page.text, markdown):
        assert ("Yes: " in text) == (verdict == "certified")
        assert ("No: " in text) == (verdict == "violated")
        assert (audit["result"]["data"]["digest"] in text) == (not least)
        assert (audit["record_hash"] in text) == (not least)
        assert not re.search(r"(?i)fair|complian|\bnan\b|\binf\b", text)
        assert not re.search(r"\bNone\b(?![:.]| for)", text)
    charts = [attributes for _, attributes in page.tags if attributes.get("role") == "img"]
    assert all(chart["aria-label"] for chart in charts)
    places = [v for _, found in page.tags for v in found.values() if re.fullmatch(r"\S+%", v or "")]
    assert all(0 <= float(place[:-1]) <= 100 for place in places)


def test_sections_come_in_the_order_that_a_board_reads_them(client, audited):
    page = Page(report(client, audited("violated")))
    assert [found["id"] for tag, found in page.tags if tag == "section"] == [
        *("decision", "verdict", "gains", "limits", "entropy", "parity", "envy", "tradeoff"),
        *("coverage", "method", "record"),
    ]


def test_the_table_has_counts_in_percentage_points_with_blocking_groups_first(client):
    # The lowest gain is a small group's, which is not shown to be harmed.
    audit = submit(client, body({**MIXED, "tiny": (30, 0, 3)}))
    assert audit["result"]["groups"][0]["group"] == {"site": "tiny"}
    page = Page(report(client, audit))
    west, *others = page.rows[1:5]
    assert west[:7] == ["west", "900", "18", "81", "12.00%", "19.00%", "−7.00"]
    assert [row[0] for row in others] == ["tiny", "south", "north"]
    assert [row[-2] for row in page.rows[1:5]] == ["Harmed", *["Cannot tell"] * 2, "Benefits"]
    assert [row[-1] for row in page.rows[1:5]] == [*["Generic"] * 3, "Personalized"]
    assert audit["result"]["summary"].replace("`", "") in page.text


def test_the_plot_puts_each_interval_on_its_side_of_the_required_gain(client, audited):
    drawn = [
        found for tag, found in Page(report(client, audited("violated"))).tags if tag == "line"
    ]
    (mark,) = {float(line["x1"][:-1]) for line in drawn if line["class"] == "required"}
    sides = {
        line["class"]: (float(line["x1"][:-1]) > mark, float(line["x2"][:-1]) > mark)
        for line in drawn
        if line["class"].startswith("interval")
    }
    assert sides == {
        "interval violated": (False, False),
        "interval inconclusive": (False, True),
        "interval certified": (True, True),
    }


def test_a_failed_guard_is_the_answer_although_every_group_passes_the_metric(client):
    audit = submit(client, body(GAINING, guards=[{"metric": "fnr", "required_gain": 0.2}]))
    assert audit["result"]["bop"]["verdict"] == "certified"
    answer = "No: 2 of 2 groups gain less than is required, on the false negative rate."
    assert answer in Page(report(client, audit)).text
    assert answer in report(client, audit, format="markdown")


def test_a_tolerated_loss_is_never_called_a_benefit(client):
    audit = submit(client, body({"west": (9000, 180, 810)}, required_gain=-0.09))
    text = Page(report(client, audit, min_group_size=5)).text
    assert "Yes: no audited group loses as much as 9 percentage points." in text
    assert "some group is shown to do worse on error rate" in text
    assert "Benefits" not in text


def test_a_real_valued_gain_is_not_called_percentage_points(client, audited):
    for form in ("html", "markdown"):
        text = report(client, audited("regression"), format=form)
        assert "squared error" in text
        assert "percentage point" not in text


def test_the_rows_still_needed_are_given(client, audited):
    audit = audited("inconclusive")
    (needed,) = [g["rows_needed"] for g in audit["result"]["groups"] if g["rows_needed"]]
    row = next(row for row in Page(report(client, audit)).rows if row[-1].startswith("about"))
    assert row[:2] == ["east", "300"]
    assert needed <= int(re.sub(r"\D", "", row[2])) < needed * 1.1


def test_the_between_term_is_drawn_large_though_it_is_a_sliver_of_the_total(client, audited):
    audit = audited("many_groups")
    assert all(e["between"] < e["total"] / 100 for e in audit["result"]["entropy"])
    tags = Page(report(client, audit)).tags
    bars = [float(found["width"][:-1]) for _, found in tags if found.get("class", "")[:4] == "bar "]
    assert len(bars) == 4
    assert min(bars) > 10
    assert sum(found.get("class") == "chance" for _, found in tags) == 2


def test_the_envy_matrix_has_true_groups_in_rows(client, audited):
    rows = Page(report(client, audited("violated"))).rows
    assert ["C west", "−7.00", "0.00", ""] in rows
    assert ["A north", "", "0.00", "0.00"] in rows


def test_a_thousand_groups_are_cut_to_those_that_matter_and_the_rest_counted(client, audited):
    audit = audited("many_groups")
    bop = audit["result"]["bop"]
    page = Page(report(client, audit))
    names = [" ".join(line["group"].values()) for line in bop["blocking_groups"]]
    assert [row[0] for row in page.rows[1:21]] == names
    assert f"992 groups, {bop['blocking_count'] - 32} of them blocking" in page.text
    markdown = report(client, audit, format="markdown")
    assert f"1,014 groups, {bop['blocking_count'] - 10} of them blocking" in markdown
    assert len(markdown) < 6000


def test_a_local_audit_says_that_it_has_no_record(client, audited):
    audit = Audit.model_validate({**audited("certified"), "record_hash": None})
    for render in (render_html, render_markdown):
        text = render(audit, iter(audited("certified")["result"]["groups"]))
        assert "no service holds a record" in text
        assert audit.id not in text


def test_the_policy_allows_the_pages_own_style_and_nothing_else(client, audited):
    reply = client.get(f"/v1/audits/{audited('violated')['id']}/report")
    (style,) = re.findall(r"<style>(.*?)</style>", reply.text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    saved = f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; "
    saved += "form-action 'none'"
    tags = Page(reply.text).tags

    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    assert reply.headers["content-security-policy"] == f"{saved}; frame-ancestors 'none'"
    assert ("meta", {"http-equiv": "Content-Security-Policy", "content": saved}) in tags
    assert [found[key] for _, found in tags for key in {"href", "src", "style"} & {*found}] == [
        "data:,"
    ]


@pytest.mark.parametrize("route", ["report", "groups.csv"])
@pytest.mark.parametrize("query", ["format=pdf", "min_group_size=-1", "min_groupsize=50"])
def test_a_mistyped_parameter_is_refused_and_not_ignored(client, audited, route, query):
    reply = client.get(f"/v1/audits/{audited('certified')['id']}/{route}?{query}")
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_parameter")


def test_only_the_owner_of_a_finished_audit_gets_a_report(serve):
    client = serve(worker=False)
    path = f"/v1/audits/{enqueue(client)}"
    owner, stranger = bearer(client, "read"), bearer(client, project="other")
    for route in ("report", "groups.csv"):
        replies = [client.get(f"{path}/{route}", headers=key) for key in ({}, stranger, owner)]
        assert [reply.status_code for reply in replies] == [401, 404, 409]


def test_an_erased_audit_has_no_report(client):
    path = f"/v1/audits/{submit(client, body(GAINING))['id']}"
    client.delete(path).raise_for_status()
    for route in ("report", "groups.csv"):
        assert client.get(f"{path}/{route}").json()["code"] == "audit_erased"
