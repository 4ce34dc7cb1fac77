"""A query made for one project neither sees nor changes the rows of another."""

import inspect
from functools import partial

import pytest
import sqlalchemy as sa

from app.storage import audits, group_pages, jobs, registry_checks, schema
from app.storage.schema import api_keys, deliveries, monitors, reviews, share_links
from tests.support import opened

PAGES = group_pages.pack([("certified", b"{}")])


def add_rows(connection, project):
    """A finished audit, a queued one, a delivery and a check, with ids that name the project."""
    audit, delivery = f"{project}-audit", f"{project}-delivery"
    values = {"project": project, "service_version": "1", "spec": "{}", "input": "{}"}
    values |= {"model_name": "credit", "model_version": "3", "policy": "release"}
    for audit_id in (audit, f"{project}-queued"):
        audits.insert(connection, {**values, "id": audit_id}, b"tally")
    jobs.enqueue(connection, "audit", f"{project}-queued")
    audits.finish(connection, project, audit, "{}", status="succeeded", verdict="certified")
    group_pages.store(connection, audit, PAGES)
    reviews.insert(connection, audit, 1, f"{project}-review", "{}")
    share_links.insert(
        connection,
        created_at=1,
        expires_at=2,
        id=f"{project}-link",
        audit_id=audit,
        hash=project,
        min_group_size=0,
    )
    api_keys.insert(connection, project, id=f"{project}-key", hash=project, role="read")

    event = {"audit_id": audit, "receiver": "portal", "event": "audit.succeeded", "payload": "{}"}
    deliveries.insert(connection, project, {**event, "id": delivery}, 60)
    deliveries.update(connection, project, delivery, failures=1)
    deliveries.add_attempt_in_any_project(connection, delivery, 500, "refused")
    jobs.enqueue(connection, "webhook", delivery)

    monitor = {"id": f"{project}-monitor", "name": project, "spec": "{}", "record_hash": "abc"}
    numbers = ("created_at", "updated_at", "attempt", "horizon", "steps", "batches")
    monitors.insert(connection, project, monitor | dict.fromkeys(numbers, 1))
    batch = {"monitor_id": monitor["id"], "step": 1, "number": 1, "created_at": 1, "tally": b""}
    monitors.insert_batch(
        connection, batch | dict.fromkeys(("batch", "fingerprint", "record_hash"), "b")
    )

    check = {"registry": "main", "model": "credit", "version": "3", "cause": "request"}
    registry_checks.insert(connection, project, id=f"{project}-check", cause_id=project, **check)


@pytest.fixture
def connection(database_url):
    with opened(database_url=database_url) as context, context.database.write() as connection:
        add_rows(connection, "ours")
        add_rows(connection, "theirs")
        yield connection


def every_row(connection):
    return {
        name: set(connection.execute(table.select()))
        for name, table in schema.metadata.tables.items()
    }


def ids(rows):
    return [row.id for row in rows]


def test_a_row_is_found_only_by_its_own_project(connection):
    for read, *arguments in [
        (audits.find, "ours-audit"),
        (audits.find_with_result, "ours-audit"),
        (audits.tally_file, "ours-audit"),
        (group_pages.page_with, "ours-audit", "certified", 0),
        (group_pages.all_pages, "ours-audit"),
        (partial(reviews.newest, limit=1), "ours-audit"),
        (partial(share_links.newest, limit=1), "ours-audit"),
        (share_links.find, "ours-audit", "ours-link"),
        (api_keys.find, "ours-key"),
        (monitors.find, "ours"),
        (monitors.batch_with_id, "ours-monitor", "b"),
        (monitors.batch_with_content, "ours-monitor", ["b"]),
        (partial(monitors.batches, last=1, limit=1), "ours-monitor"),
        (monitors.points, "ours-monitor", [1]),
        (deliveries.find, "ours-delivery"),
        (deliveries.ids_about, "ours-audit"),
        (deliveries.attempts, ["ours-delivery"]),
        (registry_checks.find, "main", "ours-check"),
    ]:
        assert read(connection, "ours", *arguments), read
        assert not read(connection, "theirs", *arguments), read
        assert not read(connection, None, *arguments), read


def test_a_row_is_changed_only_by_its_own_project(connection):
    for change, arguments, values in [
        (audits.update, ["ours-audit"], {"record_hash": "abc"}),
        (audits.store_reading, ["ours-audit", "[]", None], {}),
        (share_links.revoke, ["ours-audit", "ours-link"], {}),
        (api_keys.revoke, ["ours-key"], {}),
        (jobs.withdraw, ["audit", "ours-queued"], {}),
        (jobs.withdraw, ["webhook", "ours-delivery"], {}),
        (deliveries.update, ["ours-delivery"], {"status": "failed"}),
        (deliveries.restart, ["ours-delivery", 60], {}),
        (deliveries.delete, ["ours-delivery"], {}),
        (registry_checks.update, ["ours-check"], {"status": "failed"}),
        (audits.erase, ["ours-audit"], {}),
        (monitors.update, ["ours"], {"verdict": "violated"}),
        (monitors.delete_batches, ["ours-monitor"], {}),
    ]:
        before = every_row(connection)
        for stranger in ("theirs", None):
            change(connection, stranger, *arguments, **values)
            assert every_row(connection) == before, change
        change(connection, "ours", *arguments, **values)
        assert every_row(connection) != before, change


def test_another_project_cannot_finish_an_audit(connection):
    before = every_row(connection)
    with pytest.raises(sa.exc.NoResultFound):
        audits.finish(connection, "theirs", "ours-queued", "{}", status="succeeded")
    assert every_row(connection) == before


def test_erasure_removes_the_parts_of_one_audit_only(connection):
    assert audits.erase(connection, "ours", "ours-audit").erased_at is not None
    left = every_row(connection)
    assert {row.audit_id for row in left["results"] | left["group_pages"]} == {"theirs-audit"}
    with_tally = {row.audit_id for row in left["tallies"]}
    assert with_tally == {"ours-queued", "theirs-audit", "theirs-queued"}


def test_lists_hold_one_project_with_or_without_filters(connection):
    both = ["ours-queued", "ours-audit"]
    for newest, arguments, filters, expected in [
        (audits.newest, [], {}, both),
        (audits.newest, [], {"model_name": "credit", "model_version": "3"}, both),
        (audits.newest, [], {"policy": "release", "status": "queued"}, ["ours-queued"]),
        (audits.newest, [], {"verdict": "certified"}, ["ours-audit"]),
        (audits.newest, [], {"model_name": ""}, []),
        (audits.latest_of_models, [], {}, ["ours-queued"]),
        (api_keys.newest, [], {}, ["ours-key"]),
        (deliveries.newest, [], {}, ["ours-delivery"]),
        (deliveries.newest, [], {"status": "pending"}, ["ours-delivery"]),
        (deliveries.newest, [], {"audit_id": "theirs-audit"}, []),
        (registry_checks.newest, ["main"], {}, ["ours-check"]),
        (registry_checks.newest, ["main"], {"model": "credit", "version": "3"}, ["ours-check"]),
        (registry_checks.newest, ["main"], {"version": "4"}, []),
        (registry_checks.newest, ["other"], {}, []),
    ]:
        assert ids(newest(connection, "ours", *arguments, limit=10, **filters)) == expected
        assert newest(connection, None, *arguments, limit=10, **filters) == []


def test_a_checks_audited_siblings_are_of_its_own_project(connection):
    for project in ("ours", "theirs"):
        registry_checks.update(connection, project, f"{project}-check", audit_id=f"{project}-audit")
    check = registry_checks.find(connection, "ours", "main", "ours-check")
    assert ids(registry_checks.audited(connection, check)) == ["ours-check"]


def test_the_worker_and_verify_reach_every_project(connection):
    for project in ("ours", "theirs"):
        audits.set_status_in_any_project(connection, f"{project}-queued", "running")
        assert audits.find_in_any_project(connection, f"{project}-queued").status == "running"
        assert audits.find_with_result_in_any_project(connection, f"{project}-audit").result == "{}"
        assert deliveries.find_in_any_project(connection, f"{project}-delivery").project == project
    both = ["ours-check", "theirs-check"]
    assert ids(registry_checks.still_open_in_any_project(connection, "main", "credit")) == both
    workspace = registry_checks.find(connection, "ours", "main", "ours-check").workspace
    of_version = registry_checks.of_version_in_any_project(
        connection, "main", workspace, "credit", "3"
    )
    assert sorted(ids(of_version)) == both


@pytest.mark.parametrize(
    "module",
    [api_keys, audits, deliveries, group_pages, monitors, registry_checks, reviews, share_links],
)
def test_each_query_requires_a_project_or_says_that_it_does_not(module):
    unscoped = []
    for name, function in inspect.getmembers(module, inspect.isfunction):
        if function.__module__ != module.__name__:
            continue
        parameters = inspect.signature(function).parameters
        # An insert has no WHERE clause, and `audited` takes the project from the check it is given.
        if "connection" in parameters and name not in ("insert", "insert_batch", "audited"):
            project = parameters.get("project")
            required = project is not None and project.default is inspect.Parameter.empty
            if not required and not name.endswith("_in_any_project"):
                unscoped.append(name)
    assert unscoped == []
