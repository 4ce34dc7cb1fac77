import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from markdown_it import MarkdownIt

import bop_audit
from app.services.verification import verify
from bop_audit.schemas.review import REVIEWS_SHOWN
from tests.app.reviewing import HARMED, MODEL, audited, gate, in_seconds, review
from tests.bop_audit.report.cases import Page
from tests.support import ANY_TABLE, bearer, counts, enqueue, eventually

POLICIES = {"plain": ANY_TABLE, "board": ANY_TABLE | {"require_review": True}}


def answer(client, **query):
    found = gate(client, **query)
    return found["allowed"], found["code"]


def test_the_gate_goes_by_the_latest_audit_and_its_latest_review(serve, database_url):
    client = serve(database_url=database_url)
    assert (answer(client), gate(client)["audit_id"]) == ((False, "no_audit"), None)
    good = audited(client)
    assert answer(client) == (True, "certified")
    assert answer(client, model_version="4") == answer(client, model="\0") == (False, "no_audit")
    for decision, expected in [("reject", (False, "rejected")), ("approve", (True, "approved"))]:
        assert review(client, good, decision).status_code == 201
        assert answer(client) == expected

    review(client, good, "approve", expires_at=in_seconds(1))
    eventually(lambda: answer(client) == (False, "approval_expired"))

    bad = audited(client, **HARMED)
    review(client, good, "approve")  # of an audit that no longer counts
    assert (answer(client), gate(client)["audit_id"]) == ((False, "not_certified"), bad)
    assert "attempt 2" in gate(client)["reason"]
    for decision, expected in [("waive", (True, "waived")), ("reject", (False, "rejected"))] * 2:
        review(client, bad, decision)
        assert answer(client) == expected
    review(client, bad, "waive", expires_at=in_seconds(1))
    eventually(lambda: answer(client) == (False, "waiver_expired"))

    review(client, bad, "waive")
    client.delete(f"/v1/audits/{bad}")
    assert answer(client) == (False, "erased")
    assert review(client, bad, "waive").json()["code"] == "audit_erased"
    assert len(client.get(f"/v1/audits/{bad}/reviews").json()["items"]) == 6
    assert verify(client.context, recompute=True).faults == []


def test_the_gate_heeds_only_audits_under_the_policy_that_it_is_asked_about(serve):
    client = serve(policies=POLICIES, projects={"bound": {"require_policy": ["board"]}})
    audited(client, policy="plain")
    assert answer(client, policy="plain") == (True, "certified")
    assert answer(client, policy="board") == (False, "no_audit")
    audited(client, required_gain=-0.9)
    assert answer(client) == (False, "policy_required")
    assert answer(client, policy="borad") == (False, "policy_not_allowed")

    waiting = audited(client, policy="board")
    assert answer(client, policy="board") == (False, "review_required")
    review(client, waiting, "approve")
    assert answer(client, policy="board") == (True, "approved")

    bound = bearer(client, project="bound")
    assert answer(client, headers=bound, policy="board") == (False, "no_audit")
    assert answer(client, headers=bound) == (False, "policy_required")
    assert answer(client, headers=bound, policy="plain") == (False, "policy_not_allowed")


@pytest.mark.parametrize("change", [{"required_gain": 0.01}, {"require_guarantee": True}])
def test_a_certificate_does_not_outlive_the_terms_of_its_policy(serve, tmp_path, change):
    url, policy = (
        f"sqlite:///{tmp_path}/db",
        ANY_TABLE | {"metric": "absolute_error", "required_gain": -0.5},
    )
    before = serve(database_url=url, policies={"p": policy})
    lines = [line for line in counts()["data"] for _ in range(line["n"])]
    review(before, audited(before, policy="p", data=lines, columns={}), "approve")
    assert answer(before, policy="p") == (True, "approved")
    after = serve(database_url=url, policies={"p": policy | change}, worker=False)
    assert answer(after, policy="p") == (False, "policy_changed")


def test_an_unfinished_audit_closes_the_gate_and_takes_no_review(serve):
    client = serve(worker=False)
    audit = enqueue(client, model=MODEL)
    assert answer(client) == (False, "unfinished")
    assert review(client, audit, "waive").json()["code"] == "not_finished"
    client.post(f"/v1/audits/{audit}/cancel")
    assert "was cancelled" in gate(client)["reason"]
    assert review(client, audit, "approve").json()["code"] == "not_certified"


def test_a_wrong_review_is_refused_and_leaves_nothing(client):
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
        (bad, "pass", {}, "invalid_request", "/decision"),
    ]:
        problem = review(client, audit, decision, **members).json()
        assert problem["code"] == code, members
        assert [each["pointer"] for each in problem["errors"]] == [pointer] * bool(pointer)
    assert [client.get(f"/v1/audits/{each}").json()["reviews"] for each in (good, bad)] == [[], []]


def test_the_key_that_submitted_an_audit_cannot_review_it(serve):
    client = serve()
    author, other = bearer(client, "admin"), bearer(client, "admin")
    audit = audited(client, author)
    assert review(client, audit, "approve", author).json()["code"] == "own_audit"
    recorded = review(client, audit, "approve", other).json()
    assert recorded["submitted_by"] == other["Authorization"].split("_")[1]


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
        ("INSERT INTO reviews SELECT audit_id, 3, 'x', document FROM reviews LIMIT 1", "no chain"),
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
    assert "Who has reviewed it" not in client.get(path).text
    review(client, audit, "reject")
    plain = Page(client.get(path).text)
    review(client, audit, "waive", reviewer=markup, reason=f"why {markup}", expires_at="2999-03-01")
    html = client.get(path).text

    assert "Waived until 1 March 2999, 00:00 UTC" in html
    assert html.count("&lt;img src=x&gt;{{7*7}}") == 2
    assert "<img" not in html
    assert "Rejected by The board" in plain.text
    rendered = MarkdownIt().render(client.get(f"{path}?format=markdown").text)
    assert "why &lt;img" in rendered
    assert not any(tag in rendered for tag in ("<img", "<a ", "<h1"))
    for form in ("html", "markdown"):
        hiding = client.get(path, params={"min_group_size": 5, "format": form}).text
        assert ("Waived until" in hiding, "why &lt;" in hiding) == (True, False)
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
    assert ["g:", "g1", "+0.03", "certified", "-0.155", "violated"] in lines


def test_a_closed_gate_is_false_in_python(serve):
    client = serve()
    audit = audited(client, **HARMED)
    with bop_audit.Client(str(client.base_url)) as library:
        assert not library.gate("credit", 3)
        made = library.review(audit, "waive", reviewer="r", reason="r", expires_at=in_seconds(60))
        assert library.gate("credit", 3)
        assert list(library.reviews(audit)) == [made]
