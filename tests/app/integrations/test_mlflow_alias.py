"""The alias follows the gate, on a real MLflow server."""

import pytest

from app.services.verification import verify
from tests.app.integrations.mlflow_server import ask, checks
from tests.app.reviewing import HARMED, MIXED, audited, gate, in_seconds, lift, review
from tests.support import eventually

pytestmark = pytest.mark.full


def code(service, model):
    return gate(service, model=model, model_version=1, policy="gate")["code"]


def audit_of(registry, model, **files):
    """Register the model's first version, and give the id of its audit."""
    version = registry.register(model, registry.files(**files))
    return registry.tags_when(version, "succeeded")["audit_id"]


def resolved(registry, service, model):
    """The alias's holder, once no check of the model is under way."""
    under_way = ("queued", "waiting", "auditing")
    eventually(lambda: all(check["status"] not in under_way for check in checks(service, model)))
    return registry.alias(model)


def test_the_alias_follows_approvals_rejections_and_erasure(registry, database_url):
    with registry.service({"require_review": True}, database=database_url) as service:
        model = f"signed on {database_url[:6]}"
        audit_id = audit_of(registry, model)
        assert (code(service, model), registry.alias(model)) == ("review_required", None)
        review(service, audit_id, "approve")
        assert resolved(registry, service, model) == "1"
        rejection = review(service, audit_id, "reject").json()
        assert resolved(registry, service, model) is None
        lift(service, rejection)
        assert resolved(registry, service, model) is None
        review(service, audit_id, "approve")
        assert resolved(registry, service, model) == "1"
        service.delete(f"/v1/audits/{audit_id}")
        assert resolved(registry, service, model) is None


@pytest.mark.parametrize(("decision", "files"), [("approve", {}), ("waive", HARMED)])
def test_the_alias_runs_out_with_a_review(registry, decision, files):
    with registry.service({"require_review": True}) as service:
        audit_id = audit_of(registry, decision, **files)
        review(service, audit_id, decision, expires_at=in_seconds(8))
        assert resolved(registry, service, decision) == "1"
        eventually(lambda: registry.alias(decision) is None)
        assert code(service, decision).endswith("_expired")


def test_a_partial_release_gets_no_alias(registry):
    with registry.service({"fallback_groups": [{"g": "g1"}]}) as service:
        review(service, audit_of(registry, "part", **MIXED), "approve").raise_for_status()
        assert (resolved(registry, service, "part"), code(service, "part")) == (
            None,
            "partial_only",
        )


def test_a_check_without_an_audit_closes_the_gate_until_a_later_one(registry):
    with registry.service() as service:
        version = registry.register("again", registry.files())
        registry.tags_when(version, "succeeded")
        for files, alias, expected in [
            (registry.files(groups=["absent"]), None, "last_attempt_failed"),
            (registry.files(), "1", "certified"),
        ]:
            registry.client.log_artifacts(version.run_id, files, "bop_audit")
            ask(service, "again", 1)
            assert (registry.alias("again"), code(service, "again")) == (alias, expected)


def test_the_alias_follows_an_audit_that_the_registry_did_not_submit(registry):
    with registry.service() as service:
        audit_of(registry, "direct")
        audited(service, model={"name": "direct", "version": "1"}, policy="gate", **HARMED)
        assert resolved(registry, service, "direct") is None


def test_a_sweep_takes_the_alias_from_a_version_whose_policy_has_changed(registry, tmp_path):
    database = f"sqlite:///{tmp_path}/audits.db"
    with registry.service(database=database):
        audit_of(registry, "stricter")
    assert registry.alias("stricter") == "1"
    with registry.service(
        {"required_gain": 0}, database=database, sweep_seconds=60, sweep_days=1e-9
    ):
        eventually(lambda: registry.alias("stricter") is None)


def test_a_rejection_follows_a_renamed_model(registry, database_url):
    old, new = (f"{name} on {database_url[:6]}" for name in ("rejected", "laundered"))
    with registry.service(database=database_url) as service:
        audit_id = audit_of(registry, old)
        rejection = review(service, audit_id, "reject").json()
        assert resolved(registry, service, old) is None
    registry.client.rename_registered_model(old, new)

    with registry.service(database=database_url, sweep_seconds=1, sweep_days=1e-4) as service:
        eventually(lambda: code(service, new) == "rejected")
        assert service.get("/v1/audits", params={"model": new}).json()["items"] == []
        assert ask(service, new, 1)["status"] == "succeeded"
        found = gate(service, model=new, model_version=1, policy="gate")
        assert (found["code"], found["attempt"], registry.alias(new)) == ("rejected", 2, None)

        lift(service, rejection)
        assert (resolved(registry, service, new), code(service, new)) == ("1", "certified")
        assert code(service, old) == "version_replaced"
        assert verify(service.context).faults == []


def test_a_rejection_after_a_rename_takes_the_alias(registry):
    with registry.service() as service:
        audit_id = audit_of(registry, "before")
        registry.client.rename_registered_model("before", "after")
        assert registry.alias("after") == "1"
        review(service, audit_id, "reject")
        eventually(lambda: registry.alias("after") is None)
        assert code(service, "after") == code(service, "before") == "rejected"


def test_a_new_version_under_a_deleted_ones_number_inherits_nothing(registry):
    with registry.service(upload_wait_seconds=3) as service:
        audit_of(registry, "reborn")
        registry.client.delete_registered_model("reborn")
        successor = registry.register("reborn")
        registry.tags_when(successor, "pending")
        assert code(service, "reborn") == "unfinished"
        registry.tags_when(successor, "no_data")
        eventually(lambda: code(service, "reborn") == "version_replaced")
