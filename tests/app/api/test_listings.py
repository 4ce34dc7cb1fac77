"""What a portal's pages list: audits by their metadata, models, and two audits side by side."""

import bop_audit
from tests.app.reviewing import MIXED, audited
from tests.support import counts, post


def test_audits_are_found_by_exact_pairs_of_metadata(serve, database_url):
    client, odd = serve(database_url=database_url), {"a.b=\0": '%_"é&'}
    both = audited(client, metadata={"team": "risk", "run": "7", **odd}, metric="fnr")
    one = audited(client, metadata={"team": "risk", "owner": "7"}, required_gain=-0.02)
    audited(client)
    with bop_audit.Client(str(client.base_url)) as portal:
        for wanted, expected in [
            ({"team": "risk"}, [one, both]),
            ({"team": "risk", "run": "7"}, [both]),
            (odd, [both]),
            ({"team": "ris"}, []),
            ({"team": ""}, []),
        ]:
            assert [each.id for each in portal.audits(metadata=wanted)] == expected
        terms = [(each.metric, each.required_gain) for each in portal.audits()]
    assert terms == [("error", 0), ("error", -0.02), ("fnr", 0)]
    many = "&".join(f"metadata.{at}=x" for at in range(17))
    for query in ("metadata=x", "metdata.team=risk", "metadata.a=1&metadata.a=2", many):
        assert client.get(f"/v1/audits?{query}").json()["code"] == "invalid_parameter"


def test_each_model_is_listed_once_with_its_latest_audit(serve, database_url):
    client = serve(database_url=database_url)
    post(client)
    latest = {name: audited(client, model={"name": name}) for name in ("b", "a\0", "c", "b")}
    first = client.get("/v1/models?limit=2").json()
    rest = client.get("/v1/models", params={"cursor": first["next_cursor"]}).json()
    found = [
        (m["name"], m["audits"], m["latest_audit"]["id"]) for m in first["items"] + rest["items"]
    ]
    assert found == [("a\0", 1, latest["a\0"]), ("b", 2, latest["b"]), ("c", 1, latest["c"])]
    assert rest["next_cursor"] is None
    with bop_audit.Client(str(client.base_url)) as portal:
        assert [model.name for model in portal.models()] == ["a\0", "b", "c"]


def test_a_comparison_puts_changed_findings_first(client):
    new = post(client, helped=(60, 90, 70), hurt=(20, 15, 1), model={"name": "m", "version": "2"})
    old = post(client, **MIXED, confidence=0.9, model={"name": "m", "version": "1"}).json()
    path = f"/v1/audits/{new.json()['id']}/compare/{old['id']}"
    found = client.get(path).json()

    assert (found["audit"]["verdict"], found["other"]["verdict"]) == ("certified", "violated")
    assert found["spec_differences"] == [
        {"member": "model.version", "audit": "2", "other": "1"},
        {"member": "confidence", "audit": 0.95, "other": 0.9},
    ]
    changes = [(each["group"]["g"], each["change"]) for each in found["items"]]
    assert changes == [("g1", "finding"), ("g2", "only_in_audit"), ("g0", "none")]
    assert found["items"][0]["other"].items() <= old["result"]["groups"][0].items()
    assert (found["items"][0]["audit"]["gain"], found["items"][1]["other"]) == (0.075, None)
    for words in ("in 1 of the 2 groups", "differ in `confidence`,", "No difference is tested"):
        assert words in found["summary"]
    page = client.get(path, params={"limit": 1, "cursor": "1"}).json()
    assert (page["items"], page["next_cursor"]) == (found["items"][1:2], "2")
    client.delete(f"/v1/audits/{old['id']}")
    assert client.get(path).json()["code"] == "audit_erased"


def test_groups_are_matched_by_their_attributes_in_any_order(client):
    request = counts()
    request["data"] = [line | {"h": "x"} for line in request["data"]]
    ids = [
        post(client, request | {"groups": g}).json()["id"] for g in (["g", "h"], ["h", "g"], ["g"])
    ]
    with bop_audit.Client(str(client.base_url)) as portal:
        assert [each.change for each in portal.compare(ids[0], ids[1]).items] == ["none"] * 2
        assert "no group in common" in portal.compare(ids[0], ids[2]).summary
