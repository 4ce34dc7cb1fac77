"""Rejections, counted approvals, and who may give them."""

import pytest

import bop_audit
from app.services.verification import verify
from tests.app.reviewing import (
    HARMED,
    answer,
    audited,
    gate,
    in_seconds,
    key_id,
    key_made_by,
    lift,
    review,
)
from tests.support import ANY_TABLE, bearer, eventually

POLICIES = {"plain": ANY_TABLE, "two": ANY_TABLE | {"required_approvals": 2}}


@pytest.fixture
def service(serve):
    """A service whose client submits and asks the gate with a `write` key."""
    client = serve(policies=POLICIES)
    client.headers.update(bearer(client))
    return client


def test_a_rejection_outlasts_new_audits_other_policies_and_erasure(serve, database_url):
    client = serve(database_url=database_url, policies=POLICIES)
    first = audited(client)
    rejection = review(client, first, "reject").json()
    client.delete(f"/v1/audits/{first}").raise_for_status()
    second = audited(client, policy="plain")
    other_version = audited(client, model={"name": "credit", "version": "4"})

    closed = gate(client, policy="plain", rollout=True)
    assert (closed["allowed"], closed["code"]) == (False, "rejected")
    assert [each["id"] for each in closed["rejections"]] == [rejection["id"]]
    assert client.get(f"/v1/audits/{second}").json()["rejections"] == [rejection]
    assert answer(client, model_version="4") == (True, "certified")
    for decision in ("approve", "waive"):
        assert review(client, second, decision).json()["code"] == "rejected"
    elsewhere = review(client, other_version, "lift", rejection_id=rejection["id"])
    assert elsewhere.json()["code"] == "nothing_to_lift"

    assert lift(client, rejection).status_code == 201
    assert answer(client, policy="plain") == (True, "certified")
    assert lift(client, rejection).json()["code"] == "nothing_to_lift"
    assert verify(client.context).faults == []


def test_a_rejected_version_goes_to_nobody_and_its_report_opens_with_that(serve):
    client = serve()
    first, second = audited(client), audited(client)

    def chosen():
        return client.get(f"/v1/audits/{second}/rollout").json()["personalized"]

    assert len(chosen()) == 2
    rejection = review(client, first, "reject").json()
    assert chosen() == []
    with bop_audit.Client(str(client.base_url)) as library:
        assert library.get(second).result.rollout().personalized == []
    for form in ("html", "markdown"):
        page = client.get(f"/v1/audits/{second}/report", params={"format": form}).text
        assert page.index("version is rejected") < page.index("Recommendation")
    lift(client, rejection)
    assert len(chosen()) == 2


def test_every_rejection_must_be_lifted_and_lifting_approves_nothing(service):
    audit = audited(service, policy="two")
    board = [bearer(service, "review") for _ in range(2)]
    for key in board:
        review(service, audit, "approve", key)
    rejections = [review(service, audit, "reject", key).json() for key in board]

    lift(service, rejections[0], board[0]).raise_for_status()
    assert answer(service, policy="two") == (False, "rejected")
    lift(service, rejections[1], board[1]).raise_for_status()
    found = gate(service, policy="two")
    assert (found["code"], found["approvals"]) == ("review_required", 0)


def test_a_rejection_ends_a_waiver_for_good(serve):
    client = serve()
    audit = audited(client, **HARMED)
    review(client, audit, "waive")
    lift(client, review(client, audit, "reject").json())
    assert answer(client) == (False, "not_certified")


def test_a_rejection_is_lifted_by_its_author_or_an_admin_who_submitted_no_audit(service):
    author, submitter = bearer(service, "review"), bearer(service, "admin")
    audited(service, submitter, policy="plain")
    rejection = review(service, audited(service), "reject", author).json()

    for key in (bearer(service, "review"), submitter, key_made_by(service, submitter)):
        assert lift(service, rejection, key).json()["code"] == "not_your_rejection"
    assert lift(service, rejection).json()["code"] == "role_too_low"
    assert lift(service, rejection, bearer(service, "admin")).status_code == 201


def test_approvals_are_counted_by_key_and_never_by_name(service):
    audit, first = audited(service, policy="two"), bearer(service, "admin")
    grandchild = key_made_by(service, key_made_by(service, first), "review")
    for key, name in [(first, "Risk"), (first, "Legal"), (grandchild, "Ethics")]:
        assert review(service, audit, "approve", key, reviewer=name).status_code == 201
        found = gate(service, policy="two")
        assert (found["code"], found["approvals"]) == ("review_required", 1)

    second = bearer(service, "review")
    review(service, audit, "approve", second, reviewer="Risk")
    found = gate(service, policy="two")
    assert (found["code"], found["approvals"], found["required_approvals"]) == ("approved", 2, 2)
    assert f"(key {key_id(second)})" in service.get(f"/v1/audits/{audit}/report").text

    audited(service, policy="two")
    assert gate(service, policy="two")["approvals"] == 0


def test_a_waiver_needs_as_many_reviewers_and_ends_at_their_earliest_expiry(service):
    audit = audited(service, policy="two", **HARMED)
    first, second = bearer(service, "review"), bearer(service, "review")
    review(service, audit, "waive", first, expires_at="2998-01-01")
    found = gate(service, policy="two")
    assert found["code"] == "not_certified"
    assert "needs 2 reviewers, and has 1" in found["reason"]

    review(service, audit, "waive", second, expires_at="2999-01-01")
    found = gate(service, policy="two")
    assert (found["code"], found["expires_at"][:10]) == ("waived", "2998-01-01")
    review(service, audit, "waive", first, expires_at=in_seconds(1)).raise_for_status()
    eventually(lambda: answer(service, policy="two") == (False, "waiver_expired"))


def test_an_approval_and_a_waiver_do_not_add_up(service):
    audit = audited(service, policy="two")
    for decision in ("approve", "waive"):
        review(service, audit, decision, bearer(service, "review")).raise_for_status()
    assert answer(service, policy="two") == (False, "review_required")


def test_neither_the_submitting_key_nor_its_descendants_can_review(service):
    author, other = bearer(service, "admin"), bearer(service, "admin")
    audit, child = audited(service, author), key_made_by(service, author)
    for key in (author, child, key_made_by(service, child, "review")):
        assert review(service, audit, "approve", key).json()["code"] == "own_audit"
    assert review(service, audit, "approve", other).json()["submitted_by"] == key_id(other)


@pytest.mark.parametrize("keep", [False, True])
def test_revoking_a_key_revokes_its_descendants_unless_they_are_kept(serve, database_url, keep):
    client = serve(database_url=database_url)
    root = bearer(client, "admin")
    leaked, sibling = key_made_by(client, root), key_made_by(client, root)
    child = key_made_by(client, leaked)
    keys = [root, sibling, leaked, child, key_made_by(client, child, "read")]
    with bop_audit.Client(str(client.base_url), key=root["Authorization"].split()[1]) as library:
        library.revoke_key(key_id(leaked), **({"keep_descendants": True} if keep else {}))
    working = [client.get("/v1/audits", headers=key).is_success for key in keys]
    assert working == [True, True, False, keep, keep]


def test_the_command_rejects_and_lifts(serve, command):
    client = serve()
    audit = audited(client)
    signed = ["--url", client.base_url, "--reviewer", "The board", "--reason", "See the minutes"]
    rejection_id = command("review", audit, "reject", *signed)[1].split()[-1].rstrip(".")
    assert rejection_id in gate(client)["reason"]
    assert command("review", audit, "lift", *signed, "--rejection-id", rejection_id)[0] == 0
    assert answer(client) == (True, "certified")
