"""Audits, with their tallies and results."""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from app.storage.conditions import optional_filters, owned_by
from app.storage.database import Lock, Now, hold
from app.storage.reviews import latest_of_each_audit, of_each_audits_version
from app.storage.schema import (
    Row,
    UserText,
    audits,
    group_pages,
    metadata_pairs,
    results,
    slice_pages,
    tallies,
)

_CURRENT_NAME = sa.func.coalesce(audits.c.renamed_to, audits.c.model_name, type_=UserText)
_LISTED = sa.select(audits, latest_of_each_audit())
_WITH_RESULT = sa.select(audits, results.c.result, of_each_audits_version()).outerjoin(results)


def _is(project: str, audit_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(audits.c.project == project, audits.c.id == audit_id)


def pair_digests(metadata: Mapping[str, str]) -> list[str]:
    return sorted(hashlib.sha256(orjson.dumps(pair)).hexdigest() for pair in metadata.items())


def insert(
    connection: sa.Connection,
    values: Mapping[str, Any],
    tally_file: bytes | None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Store a queued audit with its tally. The database refuses `values` without a project."""
    connection.execute(audits.insert().values(status="queued", created_at=Now()), values)
    if tally_file is not None:
        connection.execute(tallies.insert(), {"audit_id": values["id"], "file": tally_file})
    if metadata:
        pairs = [{"audit_id": values["id"], "digest": each} for each in pair_digests(metadata)]
        connection.execute(metadata_pairs.insert(), pairs)


def store_reading(
    connection: sa.Connection, project: str, audit_id: str, input: str, tally_file: bytes | None
) -> None:
    """Add what was read from its source to an audit that was stored without a tally."""
    if update(connection, project, audit_id, input=input) and tally_file is not None:
        connection.execute(tallies.insert(), {"audit_id": audit_id, "file": tally_file})


def lock_attempts(
    connection: sa.Connection,
    project: str,
    model_name: str | None,
    model_version: str | None,
    policy: str | None,
    table: sa.Table = audits,
) -> int:
    """The last attempt for this model, version and policy, or 0. None matches only None.

    Monitors are numbered the same way, in their own `table`.
    No other transaction gets an answer to the same question until this one has ended.
    """
    hold(connection, Lock.ATTEMPTS, orjson.dumps([project, model_name, model_version, policy]))
    query = sa.select(sa.func.max(table.c.attempt)).where(
        table.c.project == project, table.c.model_version == model_version, table.c.policy == policy
    )
    last = connection.scalar(query.where(table.c.model_name == model_name)) or 0
    if table is audits and model_name and model_version:  # a new name does not reset the count
        last = max(last, connection.scalar(query.where(audits.c.renamed_to == model_name)) or 0)
    return last


def finish(
    connection: sa.Connection, project: str, audit_id: str, result: str | None, **values: str | None
) -> Row:
    """Store how the audit ended, and return its row. Raises if the project has no such audit."""
    change = audits.update().where(_is(project, audit_id)).values(finished_at=Now(), **values)
    # An audit can have no review before it has finished.
    row = connection.execute(change.returning(audits, sa.null().label("latest_review"))).one()
    if result is not None:
        connection.execute(results.insert(), {"audit_id": audit_id, "result": result})
    return row


def update(connection: sa.Connection, project: str, audit_id: str, **values: str) -> bool:
    """False if the project has no such audit."""
    change = audits.update().where(_is(project, audit_id)).values(values)
    return connection.execute(change).rowcount > 0


def current_name(audit: Row) -> str | None:
    """The name that the audit's model has now."""
    name: str | None = audit.renamed_to or audit.model_name
    return name


def find(connection: sa.Connection, project: str, audit_id: str) -> Row | None:
    return connection.execute(audits.select().where(_is(project, audit_id))).first()


def find_with_result(connection: sa.Connection, project: str, audit_id: str) -> Row | None:
    return connection.execute(_WITH_RESULT.where(_is(project, audit_id))).first()


def newest(
    connection: sa.Connection,
    project: str,
    *,
    limit: int,
    created_after: int | None = None,
    created_before: int | None = None,
    metadata: Mapping[str, str] | None = None,
    older_than: Row | None = None,
    **wanted: str | None,
) -> list[Row]:
    """The project's audits with the `wanted` columns, newest first.

    `older_than` is the last audit of the page before.
    """
    filters = {audits.c[name]: value for name, value in wanted.items()}
    query = _LISTED.where(audits.c.project == project, *optional_filters(filters))
    for digest in pair_digests(metadata or {}):
        having = sa.select(metadata_pairs.c.audit_id).where(metadata_pairs.c.digest == digest)
        query = query.where(audits.c.id.in_(having))
    if created_after is not None:
        query = query.where(audits.c.created_at > created_after)
    if created_before is not None:
        query = query.where(audits.c.created_at < created_before)
    if older_than is not None:
        sort_key = sa.tuple_(audits.c.created_at, audits.c.serial)
        query = query.where(sort_key < (older_than.created_at, older_than.serial))
    query = query.order_by(audits.c.created_at.desc(), audits.c.serial.desc())
    return list(connection.execute(query.limit(limit)))


def _of_version(project: str, model_name: str, model_version: str) -> sa.ColumnElement[bool]:
    """The audits that were submitted under this name, or have been renamed to it."""
    ids = sa.select(audits.c.id).where(
        audits.c.project == project, audits.c.model_version == model_version
    )
    parts = (ids.where(name == model_name) for name in (audits.c.model_name, audits.c.renamed_to))
    return audits.c.id.in_(sa.union_all(*(part.correlate(None) for part in parts)))


def of_version(
    connection: sa.Connection, project: str, model_name: str, model_version: str
) -> list[Row]:
    """The audits of the version that has this name now, under any policy, oldest first."""
    query = audits.select().where(_of_version(project, model_name, model_version))
    rows = connection.execute(query.order_by(audits.c.serial))
    return [row for row in rows if current_name(row) == model_name]


def last_attempt(
    connection: sa.Connection, project: str, model_name: str, model_version: str, policy: str | None
) -> Row | None:
    """The version's latest audit under this policy, with its result. None matches only None.

    An audit whose model has lost this name is found only if there is no other.
    """
    query = sa.select(audits.c.id).where(
        _of_version(project, model_name, model_version), audits.c.policy == policy
    )
    query = query.order_by(_CURRENT_NAME.is_distinct_from(model_name), audits.c.serial.desc())
    audit_id = connection.scalar(query.limit(1))
    return None if audit_id is None else find_with_result(connection, project, audit_id)


def has_policy(
    connection: sa.Connection, project: str, model_name: str, model_version: str
) -> bool:
    """Whether the version has any audit under a policy."""
    query = sa.select(audits.c.id).where(
        _of_version(project, model_name, model_version), audits.c.policy.is_not(None)
    )
    return connection.execute(query.limit(1)).first() is not None


def latest_of_models(
    connection: sa.Connection, project: str, *, limit: int, after: str | None = None
) -> list[Row]:
    """Each model's latest audit, with the number of its `audits`, in order of name."""
    models = sa.select(sa.func.max(audits.c.serial).label("last"), sa.func.count().label("audits"))
    models = models.where(audits.c.project == project, audits.c.model_name.is_not(None))
    if after is not None:
        models = models.where(audits.c.model_name > after)
    page = (
        models.group_by(audits.c.model_name).order_by(audits.c.model_name).limit(limit).subquery()
    )
    query = _LISTED.add_columns(page.c.audits).join(page, page.c.last == audits.c.serial)
    return list(connection.execute(query.order_by(audits.c.model_name)))


def tally_file(connection: sa.Connection, project: str, audit_id: str) -> bytes | None:
    query = sa.select(tallies.c.file).join(audits).where(_is(project, audit_id))
    file: bytes | None = connection.scalar(query)
    return file


def erase(connection: sa.Connection, project: str, audit_id: str) -> Row | None:
    """Remove the audit's tally, result, groups and slices, and return the row that remains.

    Returns None if the audit was erased before, or the project has no such audit.
    """
    change = audits.update().where(_is(project, audit_id), audits.c.erased_at.is_(None))
    change = change.values(erased_at=Now(), verdict=None, headline=None)
    row = connection.execute(change.returning(audits)).first()
    for table in (tallies, results, group_pages, slice_pages):
        in_project = owned_by(project, audits, table.c.audit_id)
        connection.execute(table.delete().where(table.c.audit_id == audit_id, in_project))
    return row


def find_in_any_project(connection: sa.Connection, audit_id: str) -> Row | None:
    """For the worker, whose job names only the audit's id."""
    return connection.execute(audits.select().where(audits.c.id == audit_id)).first()


def set_status_in_any_project(connection: sa.Connection, audit_id: str, status: str) -> None:
    """For the worker, when it takes the audit's job or hands it back."""
    connection.execute(audits.update().where(audits.c.id == audit_id).values(status=status))


def find_with_result_in_any_project(connection: sa.Connection, audit_id: str) -> Row | None:
    """For `verify`, which follows the one chain that all projects share."""
    query = sa.select(audits, results.c.result).outerjoin(results).where(audits.c.id == audit_id)
    return connection.execute(query).first()


def pair_digests_in_any_project(connection: sa.Connection, audit_id: str) -> list[str]:
    """For `verify`: what the filters on metadata find this audit by."""
    query = sa.select(metadata_pairs.c.digest).where(metadata_pairs.c.audit_id == audit_id)
    return sorted(connection.scalars(query))
