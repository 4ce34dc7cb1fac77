"""Routes for what follows a verdict: the action, the rollout and the slices."""

import numpy as np
import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

import bop_audit
from app.cli.main import cli
from app.services.verification import verify
from app.storage import schema
from tests.support import post


def test_the_rollout_and_the_action_are_served(client):
    model = {"name": "partly"}
    audit = post(client, hurt=(20, 200), model=model).json()
    with bop_audit.Client(str(client.base_url)) as remote:
        rollout = remote.rollout(audit["id"])
        assert rollout == remote.get(audit["id"]).result.rollout()
        assert [each.action for each in remote.audits(model="partly")] == ["release_in_part"]
    assert (rollout.action, rollout.personalized) == ("release_in_part", [{"g": "g0"}])
    assert rollout.assign({"g": ["g1", "g0"]}).to_list() == ["generic", "personalized"]
    client.delete(f"/v1/audits/{audit['id']}")
    assert client.get(f"/v1/audits/{audit['id']}/rollout").json()["code"] == "audit_erased"


def test_an_audit_of_one_model_has_no_action_rollout_or_slices(client):
    columns = {"count": "n", "generic": None}
    path = f"/v1/audits/{post(client, columns=columns, model={'name': 'alone'}).json()['id']}"
    assert client.get("/v1/audits?model=alone").json()["items"][0]["action"] is None
    assert client.get(f"{path}/rollout").json()["code"] == "no_decision"
    assert client.get(f"{path}/slices").json() == {"items": [], "next_cursor": None}


def many_slices():
    """130 sites, of which every tenth is harmed, and some others are too small to tell."""
    site = np.repeat(np.arange(130), 2)
    helped = np.tile([True, False], 130)
    n = np.where(helped, 90, 10) // np.where(site % 7 == 0, 10, 1)
    helped ^= site % 10 == 0
    rows = {"site": site, "generic": ~helped, "personalized": helped, "n": n}
    return {"g": ["a"] * 260, "label": [True] * 260} | {k: v.tolist() for k, v in rows.items()}


def test_every_slice_is_paged_chained_and_erased(serve, database_url):
    client = serve(database_url=database_url)
    spec = {"groups": ["g"], "explore": ["site"], "columns": {"count": "n"}}
    expected = bop_audit.audit(many_slices(), **spec).all_slices()
    assert len(expected) > 100
    with bop_audit.Client(str(client.base_url)) as remote:
        audit = remote.audit(many_slices(), **spec)
        assert audit.result.all_slices() == expected
        for finding in ("violated", "inconclusive", "certified"):
            wanted = [each for each in expected if each.finding == finding]
            assert list(remote.slices(audit.id, finding=finding)) == wanted != []
    path, pages = f"/v1/audits/{audit.id}/slices", [{"next_cursor": "0"}]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(client.get(path, params={"limit": 60, "cursor": cursor}).json())
    assert [item for page in pages[1:] for item in page["items"]] == [
        each.model_dump() for each in expected
    ]
    assert verify(client.context, recompute=True).faults == []

    with client.context.database.write() as connection:
        connection.execute(sa.text("UPDATE slice_pages SET last_position = last_position + 1"))
    [fault] = verify(client.context).faults
    assert "stored slices" in fault
    client.delete(f"/v1/audits/{audit.id}")
    assert (client.get(path).status_code, verify(client.context).faults) == (404, [])
    with client.context.database.read() as connection:
        assert connection.execute(schema.slice_pages.select()).all() == []


@pytest.mark.parametrize("sizes", ["sizes=3,5,9", "sizes=3&sizes=5&sizes=9", "sizes=3,5&sizes=9e0"])
def test_the_testing_calculator_takes_sizes_and_sd(client, sizes):
    reply = client.get(f"/v1/limits/testing?epsilon=0.2&{sizes}").json()
    assert reply["error_floor_for_sizes"] == pytest.approx(0.7136, abs=1e-4)
    real = bop_audit.limits.testing(sizes=[3, 5, 9], epsilon=0.2, sd=2).model_dump_json(indent=2)
    flags = [f"--{each}" for each in f"epsilon=0.2&sd=2&format=json&{sizes}".split("&")]
    assert CliRunner().invoke(cli, ["limits", "testing", *flags]).stdout.strip() == real
    served = client.get(f"/v1/limits/testing?epsilon=0.2&sd=2&{sizes}").json()
    assert served["error_floor_for_sizes"] != reply["error_floor_for_sizes"]


@pytest.mark.parametrize("query", ["sizes=3,x", "sizes=", "sizes=0", "sizes=3&rows=9", "sd=1&sd=2"])
def test_bad_sizes_are_refused(client, query):
    assert (
        client.get(f"/v1/limits/testing?epsilon=0.2&{query}").json()["code"] == "invalid_parameter"
    )
