import pytest

from app.services import keys
from app.services.audits import execution
from app.services.runtime import leases
from tests.app.monitoring import open_monitor
from tests.support import bearer, paused_upload, post

PUBLIC = {("get", "/healthz"), ("get", "/readyz")}
SIGNED = {("post", "/v1/integrations/mlflow/{name}/events")}
ROLES = ["read", "write", "admin"]
LEAST_ROLE = {"get": "read", "post": "write", "put": "write", "delete": "admin"}
SETTINGS = {
    "worker": False,
    "mlflow": {"r": {"url": "http://127.0.0.1:9", "webhook_secret": "s", "project": "ours"}},
    "projects": {"ours": {"webhooks": {"w": {"url": "http://127.0.0.1:9", "secret": "A" * 32}}}},
}
VERSION = {"model": "m", "model_version": "1"}


def test_every_route_checks_key_role_and_project(serve, database_url):
    client = serve(database_url=database_url, **SETTINGS)
    ours = {role: bearer(client, role, "ours") for role in ROLES}
    theirs, revoked = bearer(client, "admin", "theirs"), bearer(client, "admin", "ours")
    keys.revoke_key(client.context, revoked["Authorization"].split()[1])
    audit = post(client, headers={**ours["write"], "Prefer": "respond-async"}).json()
    execution.run_audit(client.context, leases.claim(client.context, "audit"))
    check = client.post("/v1/integrations/mlflow/r/audits", json=VERSION, headers=ours["write"])
    [delivery] = client.get("/v1/webhooks/deliveries", headers=ours["read"]).json()["items"]
    ids = {"audits": audit["id"], "webhooks": delivery["id"], "integrations": check.json()["id"]}
    ids["monitors"] = open_monitor(client, "r", headers=ours["write"]).json()["record_hash"]
    paths = client.get("/openapi.json").json()["paths"]
    routes = {(method, path) for path in paths for method in paths[path]}
    assert routes > PUBLIC | SIGNED

    for method, path in sorted(routes, key=lambda route: route[0] == "delete"):
        url = path.format(name="r", batch="b", id=ids.get([*path.split("/"), ""][2]))

        def call(headers, method=method, url=url):
            return client.request(method, url, json=VERSION, headers=headers)

        if (method, path) in PUBLIC:
            assert call({}).status_code == 200
            continue
        assert call({}).status_code == call(revoked).status_code == 401, path
        if (method, path) in SIGNED:
            assert call(ours["admin"]).status_code == 401
            continue
        assert "bop-audit keys create" in call({}).json()["detail"]
        foreign = call(theirs)
        # A name is its project's own, so another project may open a monitor of that name.
        assert (foreign.status_code == 404) == ("{" in path and method != "put"), path
        assert not any(our_id in foreign.text for our_id in ids.values()), path
        for role in ROLES:
            allowed = ROLES.index(role) >= ROLES.index(LEAST_ROLE[method])
            expected = (200, 202, 204, 409, 422) if allowed else (403,)
            assert call(ours[role]).status_code in expected, (role, method, path)

    assert audit["submitted_by"] == ours["write"]["Authorization"].split("_")[1]
    assert client.get(f"/v1/audits?cursor={audit['id']}", headers=theirs).status_code == 422
    assert client.get("/docs").status_code == 200


def test_the_first_key_closes_the_service_for_good(serve):
    client = serve()
    assert client.get("/v1/audits").status_code == 200
    key = keys.create_key(client.context, project="default", role=keys.Role.READ)
    keys.revoke_key(client.context, key)

    reply = client.get("/v1/audits")
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
    assert key.split("_")[2] not in str(keys.list_keys(client.context))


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
