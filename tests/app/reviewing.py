"""Shorthands for reviews and the gate."""

from datetime import UTC, datetime, timedelta

from tests.support import post

MODEL = {"name": "credit", "version": "3"}
HARMED = {"hurt": (20, 200)}


def in_seconds(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def audited(client, headers=None, **spec):
    return post(client, headers=headers, **{"model": MODEL, **spec}).raise_for_status().json()["id"]


def review(client, audit_id, decision, headers=None, **members):
    needed = (
        {"reason": "A fix is due.", "expires_at": in_seconds(3600)} if decision == "waive" else {}
    )
    body = {"decision": decision, "reviewer": "The board", **needed, **members}
    return client.post(f"/v1/audits/{audit_id}/reviews", json=body, headers=headers)


def gate(client, headers=None, **query):
    query = {"model": "credit", "model_version": "3", **query}
    return client.get("/v1/gate", params=query, headers=headers).raise_for_status().json()
