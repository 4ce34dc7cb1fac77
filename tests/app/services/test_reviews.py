import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from markdown_it import MarkdownIt

import bop_audit
from app.services.verification import verify
from bop_audit.schemas.review import REVIEWS_SHOWN
from tests.app.reviewing import HARMED, MODEL, audited, in_seconds, lift, review
from tests.bop_audit.report.cases import Page
from tests.support import eventually


def test_a_wrong_review_is_refused_and_leaves_nothing(serve):
    client = serve()
    good, bad = audited(client), audited(client, **HARMED)
    for audit, decision, members, code, pointer in [
        (bad, "approve", {}, "not_certified", None),
        (good, "waive", {}, "nothing_to_waive", None),
        (bad, "waive", {"reason": " "}, "invalid_request", "/reason"),
        (bad, "waive", {"expires_at": None}, "invalid_request", "/expires_at"),
        (bad, "waive", {"expires_at": "soon"}, "invalid_request", "/expires_at"),
        (bad, "waive", {"expires_at": in_seconds(-1)}, "invalid_expiry", "/expires_at"),
        (
            bad,
            "waive",
            {"expires_at": "9999-12-31T23:59:59-12:00"},
            "invalid_expiry",
            "/expires_at",
        ),
        (bad, "reject", {"expires_at": in_seconds(60)}, "invalid_request", "/expires_at"),
        (bad, "reject", {"reviewer": "\t"}, "invalid_request", "/reviewer"),
        (bad, "reject", {"reason": "x" * 4001}, "invalid_request", "/reason"),
        (bad, "reject", {"by": "me"}, "invalid_request", "/by"),
        (bad, "reject", {"rejection_id": "x"}, "invalid_request", "/rejection_id"),
        (bad, "lift", {"reason": "Mended."}, "invalid_request", "/rejection_id"),
        (bad, "lift", {"rejection_id": "x", "reason": None}, "invalid_request", "/reason"),
        (bad, "lift", {"rejection_id": "x"}, "nothing_to_lift", None),
        (bad, "pass", {}, "invalid_request", "/decision"),
    ]:
        problem = review(client, audit, decision, **members).json()
        assert problem["code"] == code, members
        assert [each["pointer"] for each in problem["errors"]] == [pointer] * bool(pointer)
    assert [client.get(f"/v1/audits/{each}").json()["reviews"] for each in (good, bad)] == [[], []]


def test_reviews_that_race_are_numbered_in_the_order_of_the_chain(serve, database_url):
    client, count = serve(database_url=database_url), REVIEWS_SHOWN + 2
    audit = audited(client)
    with ThreadPoolExecutor(8) as threads:
        sent = list(threads.map(lambda _: review(client, audit, "reject").json(), range(count)))
    sent.sort(key=lambda each: -each["number"])

    assert [each["number"] for each in sent] == list(range(count, 0, -1))
    assert verify(client.context).head == sent[0]["record_hash"]
    first = client.get(f"/v1/audits/{audit}/reviews?limit=15").json()
    rest = client.get(f"/v1/audits/{audit}/reviews", params={"cursor": first["next_cursor"]}).json()
    assert (first["items"] + rest["items"], rest["next_cursor"]) == (sent, None)
    assert client.get(f"/v1/audits/{audit}").json()["reviews"] == sent[:REVIEWS_SHOWN]
    assert client.get("/v1/audits").json()["items"][0]["latest_review"] == sent[0]
    assert "2 earlier reviews" in client.get(f"/v1/audits/{audit}/report").text


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE reviews SET document = replace(document, 'reject', 'approve')", "was edited"),
        ("UPDATE reviews SET document = replace(document, 'board', 'bot')", "was edited"),
        ("UPDATE reviews SET document = '[]'", "was edited"),
        ("UPDATE reviews SET number = 0 WHERE number = 2", "was edited"),
        ("UPDATE reviews SET audit_id = (SELECT id FROM audits WHERE attempt = 2)", "was edited"),
        ("DELETE FROM reviews WHERE number = 2", "was deleted"),
        (
            "INSERT INTO reviews (audit_id, number, id, document) SELECT audit_id, 3, 'x', "
            "document FROM reviews LIMIT 1",
            "no chain",
        ),
        ("DELETE FROM metadata_pairs", "index of its metadata"),
    ],
)
def test_verify_catches_tampering(serve, statement, fault):
    client = serve()
    audit, _ = audited(client, metadata={"team": "a"}), audited(client)
    for decision in ("approve", "reject"):
        review(client, audit, decision)
    assert verify(client.context).faults == []
    with client.context.database.write() as connection:
        connection.execute(sa.text(statement))
    assert fault in verify(client.context).faults[0]


def test_a_review_sends_a_signed_event(serve, receiver):
    client = serve(projects=receiver.projects)
    recorded = review(client, audited(client, **HARMED), "waive").json()
    eventually(lambda: len(receiver.calls) == 2)
    [event] = [event for _, event, _ in receiver.calls if event["type"] == "audit.reviewed"]
    assert event["data"] == recorded | {"project": "default", "model": MODEL, "policy": None}


def test_the_report_shows_each_review_as_text(serve, database_url):
    client = serve(database_url=database_url)
    audit = audited(client, **HARMED)
    path, markup = f"/v1/audits/{audit}/report", "<img src=x>{{7*7}} [a](b) @team\n# g1 \0"
    assert 'id="reviews"' not in client.get(path).text
    rejection = review(client, audit, "reject").json()
    plain = Page(client.get(path).text)
    lift(client, rejection)
    review(client, audit, "waive", reviewer=markup, reason=f"why {markup}", expires_at="2999-03-01")
    html = client.get(path).text

    assert "Waived for everybody until 1 March 2999, 00:00 UTC" in html
    assert html.count("&lt;img src=x&gt;{{7*7}}") == 2
    assert "<img" not in html
    assert "Rejected by The board" in plain.text
    rendered = MarkdownIt().render(client.get(f"{path}?format=markdown").text)
    assert "why &lt;img" in rendered
    assert not any(tag in rendered for tag in ("<img", "<a ", "<h1"))
    for form in ("html", "markdown"):
        hiding = client.get(path, params={"min_group_size": 5, "format": form}).text
        assert ("everybody until" in hiding, "why &lt;" in hiding) == (True, False)
    with bop_audit.Client(str(client.base_url)) as library:
        assert library.get(audit).result.report() == html


def test_the_commands_review_share_compare_and_exit_by_the_gate(serve, command):
    client = serve()
    good, bad = audited(client), audited(client, **HARMED)
    url = ["--url", client.base_url]
    asking = ["gate", *url, "--model", "credit", "--model-version", "3"]
    code, out, _ = command(*asking)
    assert (code, out.startswith("Not allowed. The latest audit is violated.")) == (3, True)

    waiving = ["review", bad, "waive", *url, "--reviewer", "The board", "--reason", "For now"]
    assert command(*waiving)[0] == 1
    assert command(*waiving, "--expires-at", "2999-01-01")[0] == 0
    code, out, _ = command(*asking, "--format", "json")
    assert (code, json.loads(out)["review"]["reason"]) == (0, "For now")
    assert command(*asking, "--policy", "absent")[0] == 3
    assert "For now" in client.get(command("share", bad, *url)[1].strip()).text
    lines = [line.split() for line in command("compare", good, bad, *url)[1].splitlines()]
    assert ["g:", "g1", "+3.00", "certified", "-15.50", "violated"] in lines


def test_a_closed_gate_is_false_in_python(serve):
    client = serve()
    audit = audited(client, **HARMED)
    with bop_audit.Client(str(client.base_url)) as library:
        assert not library.gate("credit", 3)
        made = library.review(audit, "waive", reviewer="r", reason="r", expires_at=in_seconds(60))
        assert library.gate("credit", 3)
        assert list(library.reviews(audit)) == [made]
