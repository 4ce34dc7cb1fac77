"""Programs written against a release keep working, and what they stored keeps opening."""

import copy
import json
import math
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command

from app.services.verification import verify
from app.storage.database import Database
from app.storage.migrations import alembic_config
from bop_audit.report.html import render_html
from bop_audit.schemas.audit import Audit
from tests.app.monitoring import open_monitor, send
from tests.app.reviewing import gate, review
from tests.promises.interface import breaking_changes
from tests.promises.record import EXAMPLE, RELEASES, RICH_SPEC, SPEC, with_more_columns
from tests.promises.results import differences, lasting
from tests.support import bearer, upload

# These replies repeat what was asked, so they have a new form only where the request had it.
ECHOES = (
    "application/json.spec.threshold: the type object is new",
    "/v1/limits/plan 200 application/json.disagreement: the type null is new",
)
# These are in the changelog, with their upgrade steps.
ANNOUNCED = ("audit_id: the type null is new",)
LATER_RELEASES = sorted(folder for folder in RELEASES.iterdir() if folder.name != "0.1.0")
# A reply repeats a mapping of classes to columns only to whoever sent one.
CLASS_COLUMNS = tuple(
    f"columns.{role}: the type object is new" for role in ("generic", "personalized")
)


@pytest.fixture(params=sorted(folder.name for folder in RELEASES.iterdir()))
def release(request):
    return RELEASES / request.param


def load(release, name):
    return json.loads((release / f"{name}.json").read_text())


def test_the_api_has_no_breaking_change(client, release):
    today = client.get("/openapi.json").json()
    changes = breaking_changes(load(release, "openapi"), today)
    assert [
        change for change in changes if not change.endswith(ECHOES + ANNOUNCED + CLASS_COLUMNS)
    ] == []


@pytest.mark.parametrize(
    ("change", "breaks"),
    [
        (lambda paths, _: paths.pop("/v1/limits/plan"), True),
        (lambda paths, _: paths["/v1/audits"]["get"]["parameters"].pop(), True),
        (lambda _, models: models["GroupResult"]["properties"].pop("gain"), True),
        (lambda _, models: models["DataSummary"]["properties"]["rows"].update(type="string"), True),
        (lambda _, models: models["Audit"]["properties"]["status"]["enum"].append("new"), False),
        (lambda _, models: models["Spec"]["properties"]["metric"]["enum"].append("new"), False),
        (lambda _, models: models["Spec"]["properties"]["metric"]["enum"].remove("fpr"), True),
        (lambda _, models: models["Spec"]["properties"]["epsilon"].update(enum=[0.01]), True),
        (lambda _, models: models["Spec"]["required"].append("metric"), True),
        (lambda _, models: models["Spec"]["properties"]["confidence"].update(default=0.9), True),
        (lambda _, models: models["Spec"]["properties"]["epsilon"].update(maximum=0.1), True),
        (lambda _, models: models["Spec"]["properties"]["epsilon"].update(maximum=1), False),
        (lambda _, models: models["Result"]["properties"].update(new={"type": "string"}), False),
    ],
)
def test_the_comparison_tells_breaks_from_additions(client, change, breaks):
    old = client.get("/openapi.json").json()
    new = copy.deepcopy(old)
    change(new["paths"], new["components"]["schemas"])
    assert bool(list(breaking_changes(old, new))) == breaks


@pytest.mark.parametrize(("name", "spec"), [("plain", SPEC), ("rich", RICH_SPEC)])
def test_a_released_tally_file_gives_its_result(client, release, name, spec):
    audit = upload(client, (release / f"{name}.tally").read_bytes(), **spec).json()
    recorded = load(release, "expected")[name]["result"]
    assert list(differences(lasting(recorded), audit["result"])) == []


def test_a_result_of_the_first_release_still_renders():
    stored = load(RELEASES / "0.1.0", "expected")
    stored["rich"]["result"]["tradeoff"]["thresholds"] = []
    for name, words in (("plain", "are guaranteed"), ("rich", "are not guaranteed")):
        page = render_html(Audit.model_validate(stored[name]), stored[name]["result"]["groups"])
        assert f"The bounds {words}" in page
        assert "method version 1" in page


def test_a_tally_of_the_first_release_says_why_it_has_no_bounds(client):
    tally = (RELEASES / "0.1.0" / "rich.tally").read_bytes()
    result = upload(client, tally, **RICH_SPEC).json()["result"]
    assert (result["verdict"], result["bop"]["lower"]) == ("inconclusive", None)
    assert "tally the rows again" in result["groups"][0]["reason"]


@pytest.mark.parametrize("source", ["table", "tally"])
def test_asymptotic_bounds_bring_back_the_first_releases_figures(client, source):
    tally = (RELEASES / "0.1.0" / "rich.tally").read_bytes()
    data = with_more_columns(EXAMPLE) if source == "table" else tally
    result = upload(client, data, bounds="asymptotic", **RICH_SPEC).json()["result"]
    recorded = load(RELEASES / "0.1.0", "expected")["rich"]["result"]
    assert list(differences(lasting(recorded, with_bounds=True), result)) == []


def scale_gain(result, factor):
    result["groups"][0]["gain"] *= factor


@pytest.mark.parametrize(
    ("change", "places"),
    [
        (lambda result: scale_gain(result, 1 + 1e-8), ["result.groups[0].gain"]),
        (lambda result: scale_gain(result, math.nan), ["result.groups[0].gain"]),
        (lambda result: result["bop"].update(lower=None), ["result.bop.lower"]),
        (lambda result: result["bop"].pop("upper"), ["result.bop.upper"]),
        (lambda result: result.pop("envy"), ["result.envy"]),  # it was recorded as null
        (lambda result: result.update(bop=None), ["result.bop"]),
        (lambda result: result["data"].update(rows=4001), ["result.data.rows"]),
        (lambda result: result.update(verdict="certified"), ["result.verdict"]),
        (lambda result: result["groups"].pop(), ["result.groups"]),
        (lambda result: result["warnings"].pop(), ["result.warnings"]),
        (lambda result: result["warnings"].clear(), ["result.warnings"] * 2),
        (lambda result: result.update(summary=" "), ["result.summary"]),
        (lambda result: result.update(summary=None), ["result.summary"]),
        (lambda result: scale_gain(result, 1 + 1e-10), []),
        (lambda result: result.update(summary="Other words."), []),
        (lambda result: result["warnings"][0].update(detail="Other words."), []),
        (lambda result: result["warnings"].insert(0, {"code": "new", "detail": "New."}), []),
        (lambda result: result["groups"][0].update(new=1), []),
    ],
)
def test_the_comparison_of_results_tells_changes_from_additions(change, places):
    recorded = load(RELEASES / "0.1.0", "expected")["plain"]["result"]
    today = copy.deepcopy(recorded)
    change(today)
    assert [found.partition(":")[0] for found in differences(recorded, today)] == places


AN_ATTEMPT = """
INSERT INTO delivery_attempts (delivery_id, at, error)
SELECT id, 1, 'before the upgrade' FROM deliveries ORDER BY serial LIMIT 1;
"""


def restore(dump, file, url):
    """On PostgreSQL, the dump's rows go into the schema that its release made there."""
    with closing(sqlite3.connect(file)) as database:
        database.executescript(dump)
    if url.startswith("sqlite"):
        return
    with closing(Database(f"sqlite:///{file}")) as source, closing(Database(url)) as target:
        tables = sa.MetaData()
        tables.reflect(source.engine)
        with source.read() as reading, target.write() as writing:
            revision = reading.scalar(tables.tables["alembic_version"].select())
            command.upgrade(alembic_config(writing), revision)
            for table in tables.sorted_tables:
                rows = [row._asdict() for row in reading.execute(table.select())]
                if rows and table.name != "alembic_version":
                    writing.execute(table.insert(), rows)
            for sequence in sa.inspect(writing).get_sequence_names():
                writing.execute(sa.select(sa.func.setval(sequence, 1000)))


def test_a_released_database_opens_whole(serve, release, database_url, tmp_path):
    expected = load(release, "expected")
    dump = (release / "database.sql").read_text() + AN_ATTEMPT
    restore(dump, tmp_path / "audits.db", database_url)
    client = serve(database_url=database_url)
    client.headers.update(expected["key"])
    plain = expected["plain"]

    assert client.get(f"/v1/audits/{plain['id']}").json().items() >= plain.items()
    assert (
        client.get(f"/v1/audits/{plain['id']}/groups").json()["items"] == plain["result"]["groups"]
    )
    assert plain["record_hash"] in client.get(f"/v1/audits/{plain['id']}/report").text
    assert (
        upload(client, EXAMPLE, {"Idempotency-Key": "recorded"}, **SPEC).json()["id"] == plain["id"]
    )
    assert client.get("/v1/webhooks/deliveries").json()["items"][0]["audit_id"] == plain["id"]
    resumed = client.get(expected["queued"], headers={"Prefer": "wait=60"}).json()
    assert list(differences(lasting(plain["result"]), resumed["result"])) == []
    found = verify(client.context, head=expected["head"], recompute=True)
    entries, recomputed = expected.get("chain", (4, 1))  # 0.1.0 did not record its counts
    assert (found.faults, found.entries, found.recomputed) == ([], entries + 1, recomputed + 1)

    oldest = client.get("/v1/webhooks/deliveries").json()["items"][-1]
    assert oldest["attempts"][0]["error"] == "before the upgrade"
    assert [open_monitor(client).status_code, send(client, 1).status_code] == [201, 201]
    assert review(client, plain["id"], "waive", bearer(client, "review")).status_code == 201
    assert gate(client, model="screening", model_version="1")["code"] == "partial_only"
    assert review(client, resumed["id"], "waive", bearer(client, "review")).status_code == 201
    assert gate(client, model="screening", model_version="1")["code"] == "waived"
    found = verify(client.context, head=expected["head"], recompute=True)
    assert (found.faults, found.entries, found.recomputed) == ([], entries + 5, recomputed + 2)


@pytest.mark.parametrize("release", LATER_RELEASES, ids=lambda folder: folder.name)
def test_released_reviews_monitors_and_samples_open_whole(serve, release, database_url, tmp_path):
    expected = load(release, "expected")["second"]
    restore((release / "database.sql").read_text(), tmp_path / "audits.db", database_url)
    client = serve(database_url=database_url)
    client.headers.update(expected["key"])

    for path, reply in expected["replies"].items():
        assert list(differences(reply, client.get(path).json(), path)) == []
    assert send(client, 3).status_code == 201
    for name, audit in expected["audits"].items():
        assert list(differences(audit, client.get(f"/v1/audits/{audit['id']}").json())) == []
        again = upload(client, (release / f"{name}.tally").read_bytes(), **audit["spec"]).json()
        assert list(differences(lasting(audit["result"]), again["result"])) == []
    assert verify(client.context, recompute=True).faults == []


def test_the_metadata_of_a_released_audit_can_be_filtered_on(serve, database_url, tmp_path):
    dump = (RELEASES / "0.1.0" / "database.sql").read_text()
    restore(
        dump.replace('"metadata":{}', '"metadata":{"team":"é"}', 1),
        tmp_path / "audits.db",
        database_url,
    )
    client, expected = (
        serve(database_url=database_url, worker=False),
        load(RELEASES / "0.1.0", "expected"),
    )
    found = client.get("/v1/audits?metadata.team=é", headers=expected["key"]).json()["items"]
    assert [each["id"] for each in found] == [expected["plain"]["id"]]
