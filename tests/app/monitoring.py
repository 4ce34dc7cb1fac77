"""Shorthands for calling the routes of monitors."""

from tests.bop_audit.monitors.watching import counts

GOOD, BAD = (70, 10), (10, 170)
COUNTED = {"groups": ["g"], "columns": {"count": "n"}}
PROMISED = {"groups": ["g"], "metric": "loss", "max_difference": 1, "columns": {"label": None}}


def open_monitor(client, name="m", spec=COUNTED, headers=None, **terms):
    return client.put(f"/v1/monitors/{name}", json={"spec": spec, **terms}, headers=headers)


def send(client, batch, data=None, name="m", headers=None):
    """By default, a batch that certifies. Its size is its own, since equal batches are refused."""
    data = data or counts({"a": GOOD, "b": GOOD}, rows=500 + sum(str(batch).encode()))
    return client.post(f"/v1/monitors/{name}/batches/{batch}", json={"data": data}, headers=headers)


def losses(*gains):
    return {"g": ["a"] * len(gains), "generic": list(gains), "personalized": [0] * len(gains)}


def outcome(reply):
    return reply.status_code, reply.json().get("code")
