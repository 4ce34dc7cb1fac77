import json

import pytest
import sqlalchemy as sa

from app.storage import schema
from app.worker.loop import Worker
from bop_audit.schemas.audit import Audit, AuditPage, GroupPage
from tests.support import ROOT, counts, enqueue, post, running_service, upload

EXAMPLE = (ROOT / "examples" / "screening.csv").read_bytes()


def walk(client, path, **params):
    items = []
    while True:
        page = client.get(path, params=params).raise_for_status().json()
        items += page["items"]
        if page["next_cursor"] is None:
            return items
        params["cursor"] = page["next_cursor"]


def test_the_example_gains_overall_and_harms_one_group(client):
    reply = upload(client, EXAMPLE, groups=["sex", "age"])

    assert reply.status_code == 201
    audit = Audit.model_validate_json(reply.content, extra="forbid")
    assert audit.result.verdict == "violated"
    assert audit.result.bop.overall_gain > 0
    assert audit.result.bop.worst_group == {"sex": "female", "age": "60+"}
    assert client.get(reply.headers["location"]).content == reply.content


def test_an_audit_outlives_a_restart(database_url):
    with running_service(database_url=database_url) as first:
        finished = post(first).json()
    with running_service(database_url=database_url, worker=False) as second:
        waiting = enqueue(second)
    with running_service(database_url=database_url) as third:
        assert third.get(f"/v1/audits/{finished['id']}").json() == finished
        resumed = third.get(f"/v1/audits/{waiting}", headers={"Prefer": "wait=60"}).json()
        assert resumed["result"] == finished["result"]


@pytest.mark.parametrize("prefer", ["respond-async", "wait=0", 'x; y=1, WAIT = "0"'])
def test_an_unfinished_audit_is_202_with_its_location(serve, prefer):
    client = serve(worker=False)
    reply = post(client, headers={"Prefer": prefer})

    assert (reply.status_code, reply.json()["status"]) == (202, "queued")
    assert Audit.model_validate_json(reply.content, extra="forbid").result is None
    assert client.get(reply.headers["location"] + "/groups").json()["code"] == "no_result"


def test_the_parts_may_come_in_either_order(client):
    parts = [("file", ("a.csv", EXAMPLE)), ("spec", (None, json.dumps({"groups": ["sex"]})))]
    replies = [client.post("/v1/audits", files=order) for order in (parts, parts[::-1])]
    assert replies[0].json()["result"] == replies[1].json()["result"] is not None


GOOD = {"g": ["a", "b"], "label": [1, 0], "generic": [1, 0], "personalized": [1, 1]}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"groups": ["sex"]}, "sex"),
        ({"data": {**GOOD, "label": [1]}}, "length"),
        ({"data": {**GOOD, "label": [1, None]}}, "label"),
        ({"data": {**GOOD, "generic": [0.73, 0.2]}}, "threshold"),
        ({"data": {**GOOD, "label": [-1, 1]}}, "-1"),
        ({"requried_gain": 0.1}, "`required_gain`?"),
        ({"columns": {"lable": "y"}}, "`label`?"),
        ({"confidence": 95}, "0.9999"),
        ({"confidence": True}, "number"),
        ({"expected_groups": [{"g": 10**400}]}, "expected_groups"),
        ({"required_gain": 2}, "0.02"),
        ({"entropy": {"a": 9}}, "entropy.c"),
        ({"groups": [{"column": "g", "bins": [2, 1]}]}, "rise"),
        ({"exclude_groups": [{"h": "a"}]}, "exclude_groups"),
        ({"guards": [{"metric": "error"}]}, "twice"),
        ({"columns": {"personalized": None}}, "one model"),
        ({"metric": "log_loss", "columns": {"count": "n"}}, "variance"),
    ],
)
def test_bad_input_is_named_and_leaves_no_record(client, change, named):
    body = {"groups": ["g"], "data": GOOD, "model": {"name": "refused"}, **change}
    reply = client.post("/v1/audits", json=body)

    assert reply.status_code == 422
    assert reply.headers["content-type"] == "application/problem+json"
    assert named in reply.json()["detail"]
    assert reply.json()["errors"]
    assert client.get("/v1/audits", params={"model": "refused"}).json()["items"] == []


def test_lists_filter_and_page_newest_first(serve, database_url):
    client = serve(database_url=database_url)
    odd = "a'; --\0%\\"
    audits = [
        post(client, model={"name": odd, "version": 1}).json(),
        post(client, model={"name": odd, "version": "2"}, hurt=(20, 200)).json(),
        post(client, model={"name": "b", "version": "2"}, metadata={"\0": "\0"}).json(),
    ]

    def listed(**params):
        ids = [audit["id"] for audit in audits]
        return [ids.index(item["id"]) for item in walk(client, "/v1/audits", **params)]

    assert listed() == listed(limit=1) == listed(status="succeeded", limit=3) == [2, 1, 0]
    assert listed(model=odd, limit=1) == [1, 0]
    assert listed(model_version="2") == [2, 1]
    assert listed(model=odd, model_version="1") == [0]
    assert listed(verdict="violated") == [1]
    assert listed(status="queued") == listed(policy="none") == []
    assert listed(created_after=audits[1]["created_at"]) == [2]
    assert listed(created_before=audits[1]["created_at"]) == [0]
    page = AuditPage.model_validate_json(client.get("/v1/audits").content, extra="forbid")
    assert page.items[1].result.verdict == "violated"
    assert page.items[0].metadata == {"\0": "\0"}


@pytest.mark.parametrize(
    "query",
    [
        "verdit=certified",
        "verdict=good",
        "limit=0",
        "cursor=x%00",
        "created_after=2027",
        "model=a&model=b",
    ],
)
def test_a_wrong_filter_is_refused_not_ignored(client, query):
    reply = client.get(f"/v1/audits?{query}")
    assert reply.status_code == 422
    assert query.split("=")[0] in reply.json()["detail"]


def test_every_group_can_be_paged_by_finding(serve, database_url):
    client = serve(database_url=database_url)
    helped, hurt = [(7 * i) % 200 for i in range(900)], [(11 * i) % 190 for i in range(900)]
    audit = post(client, counts(helped, hurt, bootstrap={"resamples": 0})).json()
    path = f"/v1/audits/{audit['id']}/groups"

    groups = walk(client, path, limit=129)
    assert groups[:100] == audit["result"]["groups"]
    assert len({group["group"]["g"] for group in groups}) == len(groups) == 900
    assert [g["helped"] - g["hurt"] for g in groups] == sorted(map(int.__sub__, helped, hurt))
    for finding in ("certified", "violated", "inconclusive"):
        expected = [group for group in groups if group["finding"] == finding]
        assert walk(client, path, finding=finding, limit=100) == expected != []
    GroupPage.model_validate_json(client.get(path).content, extra="forbid")


def test_groups_of_one_model_are_paged_too(client):
    audit = upload(client, EXAMPLE, groups=["age"], columns={"generic": None}).json()
    groups = walk(client, f"/v1/audits/{audit['id']}/groups", limit=2)
    assert groups == audit["result"]["groups"]
    assert len(groups) == 3


def test_a_downloaded_tally_is_audited_again(client):
    first = upload(client, EXAMPLE, groups=["sex", "age"]).json()
    tally = client.get(f"/v1/audits/{first['id']}/tally").content

    assert upload(client, tally, groups=["sex", "age"]).json()["result"] == first["result"]
    lenient = upload(client, tally, groups=["sex", "age"], required_gain=-0.2).json()
    assert lenient["result"]["verdict"] == "certified"


def test_a_cancelled_audit_never_runs(serve, database_url):
    client = serve(database_url=database_url, worker=False)
    cancelled, later = enqueue(client), enqueue(client)

    assert client.delete(f"/v1/audits/{cancelled}").json()["code"] == "not_finished"
    record = client.post(f"/v1/audits/{cancelled}/cancel").json()
    assert record["status"] == "cancelled"
    with Worker(client.context).running():
        assert client.get(f"/v1/audits/{later}", headers={"Prefer": "wait=60"}).json()["result"]
    assert client.post(f"/v1/audits/{cancelled}/cancel").json() == record
    assert client.post(f"/v1/audits/{later}/cancel").status_code == 409


def test_erasing_leaves_only_a_tombstone(serve, database_url):
    client = serve(database_url=database_url)
    audit = post(client).json()
    path = f"/v1/audits/{audit['id']}"

    assert [client.delete(path).status_code for _ in range(2)] == [204, 204]

    tombstone = client.get(path).json()
    assert tombstone["erased_at"] >= audit["finished_at"]
    assert tombstone == {**audit, "result": None, "erased_at": tombstone["erased_at"]}
    assert client.get("/v1/audits?verdict=certified").json()["items"] == []
    assert client.get("/v1/audits").json()["items"][0]["result"] is None
    for part in ("tally", "groups", "groups.csv", "report"):
        assert client.get(f"{path}/{part}").json()["code"] == "audit_erased"
    with client.context.database.read() as connection:
        for table in (schema.tallies, schema.results, schema.group_pages):
            assert connection.scalar(sa.select(sa.func.count()).select_from(table)) == 0


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/nothing", 404), ("PUT", "/v1/audits", 405), ("GET", "/v1/audits/%00", 404)],
)
def test_routing_errors_are_problems_too(client, method, path, status):
    reply = client.request(method, path)
    assert reply.status_code == reply.json()["status"] == status
    assert reply.headers["content-type"] == "application/problem+json"


def test_calculators_take_scientific_notation_and_attributes(client):
    by_attributes = client.get("/v1/limits/testing?rows=8e9&epsilon=0.01&attributes=19").json()
    by_groups = client.get("/v1/limits/testing?rows=8000000000&epsilon=0.01&groups=524288").json()

    assert by_attributes == by_groups
    assert round(by_groups["error_floor"], 2) == 0.97
    assert client.get("/v1/limits/estimation?rows=8e9&mse=0.0025").json()["max_attributes"] == 24
    plan = client.get("/v1/limits/plan?attributes=3&gain=0.02&disagreement=0.1").json()
    assert plan["rows_per_group"] == pytest.approx(3242, rel=0.02)
    for query in (
        "rows=10",
        "rows=1.5&groups=8",
        "rows=1e999999&groups=8",
        "groups=8&attributes=3",
    ):
        assert client.get(f"/v1/limits/testing?{query}").status_code == 422
