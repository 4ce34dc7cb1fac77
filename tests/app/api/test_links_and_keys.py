from datetime import datetime, timedelta

import pytest

import bop_audit
from app.storage import schema
from tests.app.reviewing import audited, in_seconds
from tests.bop_audit.report.cases import body
from tests.support import bearer, eventually, post


def stored(client, table):
    with client.context.database.read() as connection:
        return str(connection.execute(table.select()).all())


def test_a_link_opens_one_report_until_it_ends(serve, database_url):
    client = serve(database_url=database_url)
    key = bearer(client, "admin")
    audit, other = audited(client, key), audited(client, key)

    def link(**terms):
        return client.post(f"/v1/audits/{audit}/links", json=terms, headers=key).json()

    lasting, revoked, brief = link(), link(), link(expires_in=1)
    page, token = client.get(lasting["url"]), lasting["url"].split("/")[-1]
    assert page.text == client.get(f"/v1/audits/{audit}/report", headers=key).text
    private = [page.headers[name] for name in ("referrer-policy", "cache-control", "x-robots-tag")]
    assert private == ["no-referrer", "no-store", "noindex"]
    began, ends = (datetime.fromisoformat(lasting[name]) for name in ("created_at", "expires_at"))
    assert ends - began == timedelta(days=7)
    assert client.get("/v1/audits", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    listed = client.get(f"/v1/audits/{audit}/links", headers=key)
    assert [each["id"] for each in listed.json()["items"]] == [
        each["id"] for each in (brief, revoked, lasting)
    ]
    assert token not in listed.text + stored(client, schema.share_links)

    assert (
        client.delete(f"/v1/audits/{other}/links/{revoked['id']}", headers=key).status_code == 404
    )
    assert client.get(revoked["url"]).status_code == 200
    assert (
        client.delete(f"/v1/audits/{audit}/links/{revoked['id']}", headers=key).status_code == 204
    )
    eventually(lambda: client.get(brief["url"]).status_code == 404)
    assert client.get(lasting["url"]).status_code == 200
    client.delete(f"/v1/audits/{audit}", headers=key)
    ended = [brief["url"], revoked["url"], lasting["url"], lasting["url"][:-1], "/v1/shared/%00"]
    assert len({client.get(url).text for url in ended}) == 1
    assert client.get(brief["url"]).json()["code"] == "link_not_found"
    assert link()["code"] == "audit_erased"


def test_a_link_hides_what_it_was_made_to_hide(client):
    groups = {"north": (900, 60, 20), "south": (900, 60, 20), "hamlet": (4, 1, 1)}
    audit = post(client, body(groups)).json()["id"]
    url = client.post(f"/v1/audits/{audit}/links", json={"min_group_size": 20}).json()["url"]
    assert "hamlet" in client.get(f"/v1/audits/{audit}/report").text
    hiding = client.get(f"/v1/audits/{audit}/report?min_group_size=20").text
    assert "hamlet" not in hiding
    for query in ("", "?min_group_size=0", "?min_group_size=5000", "?format=markdown&utm_source=x"):
        assert client.get(url + query).text == hiding


@pytest.mark.parametrize(
    "terms", [{"expires_in": 30 * 86_400 + 1}, {"expires_in": 0}, {"days": 1}, []]
)
def test_wrong_terms_make_no_link(client, terms):
    path = f"/v1/audits/{audited(client)}/links"
    assert client.post(path, json=terms).json()["code"] == "invalid_request"
    assert client.get(path).json()["items"] == []


def test_a_links_address_is_the_public_one(serve):
    client = serve(public_url="https://audits.example/bop/")
    with bop_audit.Client(str(client.base_url)) as library:
        link = library.share(audit := audited(client), expires_in=60)
        assert link.url.startswith("https://audits.example/bop/v1/shared/")
        assert link.url not in repr(link)
        library.revoke_link(audit, link.id)
        assert [each.revoked_at is not None for each in library.links(audit)] == [True]


def test_an_admin_keeps_its_own_projects_keys(serve, database_url):
    client = serve(database_url=database_url)
    url, foreign = str(client.base_url), bearer(client, "admin", "theirs")
    admin = bearer(client, "admin", "ours")["Authorization"].split()[1]

    def status(key):
        return client.get("/v1/audits", headers={"Authorization": f"Bearer {key.key}"}).status_code

    with bop_audit.Client(url, admin) as portal:
        reader = portal.create_key("read", name="<b>\0")
        brief = portal.create_key("review", expires_at=in_seconds(1))
        assert (reader.project, reader.created_by, status(reader)) == (
            "ours",
            admin.split("_")[1],
            200,
        )
        assert client.delete(f"/v1/keys/{reader.id}", headers=foreign).status_code == 404
        assert status(reader) == 200
        portal.revoke_key(reader.id)
        assert status(reader) == 401
        eventually(lambda: status(brief) == 401)
        listed = list(portal.keys())
        deputy = portal.create_key("admin", expires_at=in_seconds(600))
    assert {(key.role, key.name) for key in listed} == {
        ("review", None),
        ("read", "<b>\0"),
        ("admin", None),
    }
    assert reader.key[-64:] not in str(listed) + stored(client, schema.api_keys) + repr(reader)

    with bop_audit.Client(url, deputy.key) as portal:
        assert portal.create_key("admin").expires_at == deputy.expires_at
        with pytest.raises(bop_audit.AuditError, match="cannot outlast"):
            portal.create_key("read", expires_at=in_seconds(700))
        client.headers["Authorization"] = f"Bearer {admin}"
        link = portal.share(audited(client))
    assert (link.expires_at, client.get(link.url).status_code) == (deputy.expires_at, 200)
    client.delete(f"/v1/keys/{deputy.id}")
    assert client.get(link.url).status_code == 404
    first = client.get("/v1/keys?limit=2").json()
    rest = client.get("/v1/keys", params={"cursor": first["next_cursor"]}).json()
    assert len({key["id"] for key in first["items"] + rest["items"]}) == 2 + len(rest["items"]) == 5
    assert client.post("/v1/keys", json={"role": "read", "project": "theirs"}).status_code == 422
