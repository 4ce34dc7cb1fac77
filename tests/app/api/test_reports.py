"""The routes that serve an audit's report and its spreadsheet."""

import base64
import hashlib
import re

import pytest

from tests.bop_audit.report.cases import CASES, Page, audit_of, report
from tests.support import bearer, enqueue, post


@pytest.mark.parametrize("form", ["html", "markdown"])
@pytest.mark.parametrize("least", [0, 400])
def test_a_report_shows_its_hash_and_small_groups_unless_it_hides_them(client, served, form, least):
    audit = served("violated")
    query = {"format": form, "min_group_size": least}
    text = client.get(f"/v1/audits/{audit['id']}/report", params=query).text
    assert (audit["record_hash"] in text) == ("south" in text) == (not least)
    assert "west" in text


@pytest.mark.parametrize(("case", "least"), [("many_groups", 0), ("violated", 400)])
def test_the_spreadsheet_is_the_librarys(client, served, case, least):
    reply = client.get(f"/v1/audits/{served(case)['id']}/groups.csv?min_group_size={least}")
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    assert reply.text == report(audit_of(CASES[case]()), format="csv", min_group_size=least)


def test_the_policy_allows_the_pages_own_style_and_nothing_else(client, served):
    reply = client.get(f"/v1/audits/{served('violated')['id']}/report")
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
def test_a_mistyped_parameter_is_refused_and_not_ignored(client, served, route, query):
    reply = client.get(f"/v1/audits/{served('certified')['id']}/{route}?{query}")
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_parameter")


def test_only_the_owner_of_a_finished_audit_gets_a_report(serve):
    client = serve(worker=False)
    path = f"/v1/audits/{enqueue(client)}"
    owner, stranger = bearer(client, "read"), bearer(client, project="other")
    for route in ("report", "groups.csv"):
        replies = [client.get(f"{path}/{route}", headers=key) for key in ({}, stranger, owner)]
        assert [reply.status_code for reply in replies] == [401, 404, 409]


def test_an_erased_audit_has_no_report(client):
    path = f"/v1/audits/{post(client).json()['id']}"
    client.delete(path).raise_for_status()
    for route in ("report", "groups.csv"):
        assert client.get(f"{path}/{route}").json()["code"] == "audit_erased"
