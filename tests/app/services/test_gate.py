import json

import pytest

import bop_audit
from app.services.verification import verify
from tests.app.reviewing import HARMED, MIXED, MODEL, answer, audited, gate, in_seconds, review
from tests.support import ANY_TABLE, bearer, counts, enqueue, eventually

POLICIES = {"plain": ANY_TABLE, "board": ANY_TABLE | {"require_review": True}}
G1 = [{"g": "g1"}]


def test_the_gate_goes_by_the_latest_audit_and_its_reviews(serve, database_url):
    client = serve(database_url=database_url)
    assert (answer(client), gate(client)["audit_id"]) == ((False, "no_audit"), None)
    good = audited(client)
    assert answer(client) == (True, "certified")
    assert answer(client, model_version="4") == answer(client, model="\0") == (False, "no_audit")
    review(client, good, "approve")
    assert answer(client) == (True, "approved")
    review(client, good, "approve", expires_at=in_seconds(1)).raise_for_status()
    eventually(lambda: answer(client) == (False, "approval_expired"))

    bad = audited(client, **HARMED)
    review(client, good, "approve")  # of an audit that no longer counts
    assert (answer(client), gate(client)["audit_id"]) == ((False, "not_certified"), bad)
    assert "attempt 2" in gate(client)["reason"]
    review(client, bad, "waive", expires_at=in_seconds(1)).raise_for_status()
    eventually(lambda: answer(client) == (False, "waiver_expired"))
    review(client, bad, "waive")
    assert answer(client) == (True, "waived")

    client.delete(f"/v1/audits/{bad}")
    assert answer(client) == (False, "erased")
    assert review(client, bad, "waive").json()["code"] == "audit_erased"
    assert len(client.get(f"/v1/audits/{bad}/reviews").json()["items"]) == 2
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


@pytest.mark.parametrize(
    "change", [{"required_gain": 0.01}, {"require_guarantee": True}, {"open": []}]
)
def test_a_certificate_does_not_outlive_the_terms_of_its_policy(serve, tmp_path, change):
    url, policy = (
        f"sqlite:///{tmp_path}/db",
        {"groups": ["g"], "metric": "absolute_error", "required_gain": -0.5, "open": ["bounds"]},
    )
    before = serve(database_url=url, policies={"p": policy})
    lines = [line for line in counts()["data"] for _ in range(line["n"])]
    review(
        before, audited(before, policy="p", data=lines, columns={}, bounds="asymptotic"), "approve"
    )
    assert answer(before, policy="p") == (True, "approved")
    after = serve(database_url=url, policies={"p": policy | change}, worker=False)
    assert answer(after, policy="p") == (False, "policy_changed")
    review(after, gate(after, policy="p")["audit_id"], "waive")
    assert answer(after, policy="p") == (True, "waived")


def test_an_unfinished_audit_closes_the_gate_and_takes_no_review(serve):
    client = serve(worker=False)
    audit = enqueue(client, model=MODEL)
    assert answer(client) == (False, "unfinished")
    assert review(client, audit, "waive").json()["code"] == "not_finished"
    client.post(f"/v1/audits/{audit}/cancel")
    assert "was cancelled" in gate(client)["reason"]
    assert review(client, audit, "approve").json()["code"] == "not_certified"


@pytest.mark.parametrize(
    "spec",
    [MIXED, {"fallback_groups": G1}, MIXED | {"exclude_groups": G1}],
    ids=["violated", "fallback", "excluded"],
)
def test_a_partial_release_is_allowed_only_to_a_pipeline_that_serves_by_group(client, spec):
    version = {"model": "in part", "model_version": "1"}
    audit = audited(client, model={"name": "in part", "version": "1"}, **spec)
    closed, opened = gate(client, **version), gate(client, rollout=True, **version)
    assert (closed["allowed"], closed["code"], closed["rollout"]) == (False, "partial_only", None)
    assert (opened["allowed"], opened["code"]) == (True, "certified_in_part")
    assert opened["rollout"] == client.get(f"/v1/audits/{audit}/rollout").json()
    assert opened["rollout"]["personalized"] == [{"g": "g0"}]

    assert review(client, audit, "approve").json()["applies_to"] == "rollout"
    assert answer(client, **version) == (False, "partial_only")
    assert answer(client, rollout=True, **version) == (True, "approved_in_part")

    assert review(client, audit, "waive").json()["applies_to"] == "everybody"
    for rollout in (False, True):
        waived = gate(client, rollout=rollout, **version)
        assert (waived["code"], waived["rollout"]) == ("waived", None)
        assert "to everybody" in waived["reason"]


def test_asking_for_a_rollout_changes_no_other_answer(serve):
    client = serve()
    audited(client)
    whole = gate(client, rollout=True)
    assert (whole["code"], whole["rollout"]) == ("certified", None)
    audited(client, **HARMED)
    assert answer(client, rollout=True) == (False, "not_certified")


def test_a_partial_release_is_held_to_its_policy(serve, tmp_path):
    url = f"sqlite:///{tmp_path}/db"
    client = serve(database_url=url, policies=POLICIES)
    audit = audited(client, policy="board", **MIXED)
    assert answer(client, policy="board", rollout=True) == (False, "review_required")
    review(client, audit, "approve")
    assert answer(client, policy="board", rollout=True) == (True, "approved_in_part")

    changed = {"board": POLICIES["board"] | {"required_gain": 0.01}}
    later = serve(database_url=url, policies=changed, worker=False)
    assert answer(later, policy="board", rollout=True) == (False, "policy_changed")


def test_groups_that_a_policy_excludes_are_out_of_scope_but_its_fallbacks_are_not(serve):
    policies = {name: ANY_TABLE | {f"{name}_groups": G1} for name in ("exclude", "fallback")}
    client = serve(policies=policies)
    for name in policies:
        audited(client, policy=name, **MIXED)
    assert answer(client, policy="exclude") == (True, "certified")
    assert "policy excludes 1 group" in gate(client, policy="exclude")["reason"]
    assert answer(client, policy="fallback") == (False, "partial_only")


def test_the_client_and_the_command_hand_out_the_rollout(serve, command):
    client = serve()
    audited(client, **MIXED)
    with bop_audit.Client(str(client.base_url)) as library:
        assert not library.gate("credit", 3)
        rollout = library.gate("credit", 3, rollout=True).rollout
    assert list(rollout.assign({"g": ["g1", "g0"]})) == ["generic", "personalized"]

    asking = ["gate", "--url", client.base_url, "--model", "credit", "--model-version", "3"]
    assert command(*asking)[0] == 3
    code, out, _ = command(*asking, "--rollout")
    assert (code, out.split(".")[0], "g0" in out, "g1" in out) == (
        0,
        "Allowed in part",
        True,
        False,
    )
    document = json.loads(command(*asking, "--rollout", "--format", "json")[1])
    assert document["rollout"]["personalized"] == [{"g": "g0"}]


@pytest.mark.parametrize(
    ("method", "guaranteed", "spec", "code"),
    [
        (2, True, {}, "certified"),
        (2, False, {}, "outdated_method"),
        (3, False, {}, "certified"),
        (2, True, {"fallback_groups": G1}, "outdated_method"),
        (2, True, {"exclude_groups": G1}, "outdated_method"),
        (2, True, MIXED, "certified_in_part"),
        (2, False, MIXED, "outdated_method"),
    ],
)
def test_an_earlier_methods_certificate_counts_only_with_a_guarantee(
    serve, method, guaranteed, spec, code
):
    client = serve()
    audit = audited(client, **spec)
    with client.context.database.write() as connection:
        connection.exec_driver_sql(
            "UPDATE results SET result = "
            "json_set(result, '$.method_version', ?, '$.guaranteed', json(?))",
            (method, json.dumps(guaranteed)),
        )
    found = gate(client, rollout=True)
    assert found["code"] == code
    if code == "outdated_method":
        assert (found["allowed"], "Audit the version again" in found["reason"]) == (False, True)
        review(client, audit, "waive")
        assert answer(client) == (True, "waived")
