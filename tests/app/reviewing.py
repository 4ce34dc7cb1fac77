"""Shorthands for reviews and the gate."""

from datetime import UTC, datetime, timedelta

from tests.support import post

MODEL = {"name": "credit", "version": "3"}
HARMED = {"helped": (20, 45), "hurt": (20, 200)}  # nobody gains, and g1 loses
MIXED = {"hurt": (20, 200)}  # g0 gains, and g1 loses


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def audited(client, headers=None, **spec):
    return post(client, headers=headers, **{"model": MODEL, **spec}).raise_for_status().json()["id"]


def review(client, audit_id, decision, headers=None, **members):
    needed = {
        "waive": {"reason": "A fix is due.", "expires_at": in_seconds(3600)},
        "lift": {"reason": "It was a misreading."},
    }.get(decision, {})
    body = {"decision": decision, "reviewer": "The board", **needed, **members}
    return client.post(f"/v1/audits/{audit_id}/reviews", json=body, headers=headers)


def lift(client, rejection, headers=None):
    return review(client, rejection["audit_id"], "lift", headers, rejection_id=rejection["id"])


def key_made_by(client, maker, role="admin"):
    made = client.post("/v1/keys", json={"role": role}, headers=maker).raise_for_status()
    return {"Authorization": f"Bearer {made.json()['key']}"}


def key_id(headers):
    return headers["Authorization"].split("_")[1]


def gate(client, headers=None, **query):
    query = {"model": "credit", "model_version": "3", **query}
    found = client.get("/v1/gate", params=query, headers=headers).raise_for_status().json()
    if found["code"] == "digest_required" and query.get("policy") and "digest" not in query:
        audit = client.get(f"/v1/audits/{found['audit_id']}", headers=headers).json()
        if (audit["submitted_by"] or "").startswith("mlflow"):  # as if it had the version's files
            return gate(client, headers, **query, digest=audit["model"].get("digest"))
    return found


def answer(client, headers=None, **query):
    found = gate(client, headers, **query)
    return found["allowed"], found["code"]
