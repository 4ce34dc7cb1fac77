import pytest

from app.services import keys
from app.services.audits import execution
from app.services.runtime import leases
from tests.app.monitoring import open_monitor
from tests.app.reviewing import in_seconds, review
from tests.support import bearer, eventually, paused_upload, post

PUBLIC = {("get", "/healthz"), ("get", "/readyz")}
SIGNED = {("post", "/v1/integrations/mlflow/{name}/events")}
LINKED = {("get", "/v1/shared/{token}")}
ROLES = ["read", "review", "write", "admin"]
SETTINGS = {
    "worker": False,
    "mlflow": {"r": {"url": "http://127.0.0.1:9", "webhook_secret": "s", "project": "ours"}},
    "projects": {"ours": {"webhooks": {"w": {"url": "http://127.0.0.1:9", "secret": "A" * 32}}}},
}
VERSION = {"model": "m", "model_version": "1"}
BODIES = {"links": {}, "reviews": {"decision": "reject", "reviewer": "The board", "reason": "No."}}


def role_needed(method, path):
    if path.startswith("/v1/keys") or (method == "delete" and "/links" not in path):
        return "admin"
    return "read" if method == "get" else "review" if path.endswith("/reviews") else "write"


def test_every_route_checks_key_role_and_project(serve, database_url):
    client = serve(database_url=database_url, **SETTINGS)
    ours = {role: bearer(client, role, "ours") for role in ROLES}
    theirs, revoked = bearer(client, "admin", "theirs"), bearer(client, "admin", "ours")
    keys.revoke_in_any_project(client.context, revoked["Authorization"].split()[1])
    audit = post(
        client,
        headers={**ours["write"], "Prefer": "respond-async"},
        model={"name": "m", "version": "1"},
    ).json()
    execution.run_audit(client.context, leases.claim(client.context, "audit"))
    check = client.post("/v1/integrations/mlflow/r/audits", json=VERSION, headers=ours["write"])
    [delivery] = client.get("/v1/webhooks/deliveries", headers=ours["read"]).json()["items"]
    ids = {"audits": audit["id"], "webhooks": delivery["id"], "integrations": check.json()["id"]}
    ids["monitors"] = open_monitor(client, "r", headers=ours["write"]).json()["record_hash"]
    expired = {"role": "admin", "expires_at": in_seconds(1)}
    expired = client.post("/v1/keys", json=expired, headers=ours["admin"]).json()
    ids["keys"], expired = expired["id"], {"Authorization": f"Bearer {expired['key']}"}
    link = client.post(f"/v1/audits/{audit['id']}/links", headers=ours["write"]).json()
    ids |= {
        "link": link["id"],
        "review": review(client, audit["id"], "approve", ours["review"]).json()["id"],
    }
    eventually(lambda: client.get("/v1/keys", headers=expired).status_code == 401)
    paths = client.get("/openapi.json").json()["paths"]
    routes = {(method, path) for path in paths for method in paths[path]}
    assert routes > PUBLIC | SIGNED | LINKED

    for method, path in sorted(routes, key=lambda route: route[0] == "delete"):
        own_id = ids.get([*path.split("/"), ""][2])
        url = path.format(name="r", batch="b", id=own_id, other=own_id, link=link["id"], token="0")
        query = VERSION if path == "/v1/gate" else None
        body = BODIES.get(path.split("/")[-1], VERSION)

        def call(headers, method=method, url=url, query=query, body=body):
            return client.request(method, url, params=query, json=body, headers=headers)

        if (method, path) in PUBLIC:
            assert call({}).status_code == 200
            continue
        if (method, path) in LINKED:
            assert call({}).status_code == call(ours["admin"]).status_code == 404
            continue
        assert [call(key).status_code for key in ({}, revoked, expired)] == [401] * 3, path
        if (method, path) in SIGNED:
            assert call(ours["admin"]).status_code == 401
            continue
        assert "bop-audit keys create" in call({}).json()["detail"]
        foreign = call(theirs)
        # A name is its project's own, so another project may open a monitor of that name.
        assert (foreign.status_code == 404) == ("{" in path and method != "put"), path
        assert not any(our_id in foreign.text for our_id in ids.values()), path
        for role in ROLES:
            allowed = role == "admin" or role_needed(method, path) in ("read", role)
            allowed |= role == "review" and "/links" in path
            expected = (200, 201, 202, 204, 409, 422) if allowed else (403,)
            assert call(ours[role]).status_code in expected, (role, method, path)

    assert audit["submitted_by"] == ours["write"]["Authorization"].split("_")[1]
    assert client.get(f"/v1/audits?cursor={audit['id']}", headers=theirs).status_code == 422
    own = post(client, headers={**theirs, "Prefer": "respond-async"}).json()["id"]
    execution.run_audit(client.context, leases.claim(client.context, "audit"))
    for pair in ((own, audit["id"]), (audit["id"], own)):
        compared = client.get("/v1/audits/{}/compare/{}".format(*pair), headers=theirs)
        assert compared.json()["code"] == "audit_not_found"
    assert client.delete(f"/v1/audits/{own}/links/{link['id']}", headers=theirs).status_code == 404
    assert client.get("/docs").status_code == 200


def test_the_first_key_closes_the_service_for_good(serve):
    client = serve()
    assert client.get("/v1/audits").status_code == 200
    key = client.post("/v1/keys", json={"role": "read"}).json()["key"]
    keys.revoke_in_any_project(client.context, key)

    reply = client.get("/v1/audits")
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert key.split("_")[2] not in str(keys.keys_in_any_project(client.context))


def test_a_service_bound_beyond_loopback_is_closed_from_the_start(serve):
    client = serve()
    # Only the setting changes: the test's socket stays on loopback.
    client.context.settings = client.context.settings.model_copy(update={"host": "0.0.0.0"})
    assert client.get("/v1/audits").json()["code"] == "key_required"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Host": "[::1"},
        {"Origin": "https://page.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Forwarded": "for=127.0.0.1"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"X-Real-IP": "127.0.0.1"},
    ],
)
def test_an_open_service_refuses_requests_made_on_a_strangers_behalf(client, headers):
    assert post(client, headers=headers).json()["code"] == "foreign_request"
    assert client.get("/healthz", headers=headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1"])
def test_an_open_service_serves_its_own_pages(client, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert client.get("/v1/audits?limit=1", headers=headers).status_code == 200


def test_the_key_is_checked_before_the_body_is_read(serve):
    client = serve()
    bearer(client)
    with paused_upload(client) as upload:
        assert upload(send_rest=False) == 401
