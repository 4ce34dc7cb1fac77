"""The queries on audits that span several rows or tables."""

import hashlib
from collections.abc import Mapping

import orjson
import sqlalchemy as sa

from app.storage import schema
from app.storage.database import Lock, Now, hold
from app.storage.rows import Condition, Rows, rows_in_any_project, rows_of
from app.storage.schema import Row, UserText, audits, metadata_pairs, results, reviews, tallies

_CURRENT_NAME = sa.func.coalesce(audits.c.renamed_to, audits.c.model_name, type_=UserText)


def _version_reviews() -> sa.Label[str]:
    """All reviews of an audit's version as JSON, with commas, unsorted.

    The same bytes under another name are the same version. An audit that names neither has only
    its own.
    """
    others = audits.alias()
    same_number = sa.select(others.c.id).where(
        others.c.project == audits.c.project, others.c.model_version == audits.c.model_version
    )
    # As a union, each part is one look-up in an index.
    parts = (
        sa.select(audits.c.id),
        same_number.where(others.c.model_name == _CURRENT_NAME),
        same_number.where(others.c.renamed_to == _CURRENT_NAME),
        sa.select(others.c.id).where(
            others.c.project == audits.c.project, others.c.model_digest == audits.c.model_digest
        ),
    )
    ids = sa.union_all(*(part.correlate(audits) for part in parts))
    joined = sa.select(sa.func.aggregate_strings(reviews.c.document, ","))
    return joined.where(reviews.c.audit_id.in_(ids)).label("version_reviews")


# Further columns for a query of audits.
RESULT = sa.select(results.c.result).where(results.c.audit_id == audits.c.id).label("result")
WHOLE = RESULT, _version_reviews()
LATEST_REVIEW = (
    sa.select(reviews.c.document)
    .where(reviews.c.audit_id == audits.c.id)
    .order_by(reviews.c.number.desc())
    .limit(1)
    .label("latest_review")
)


def pair_digests(metadata: Mapping[str, str]) -> list[str]:
    return sorted(hashlib.sha256(orjson.dumps(pair)).hexdigest() for pair in metadata.items())


def has_metadata(metadata: Mapping[str, str]) -> list[Condition]:
    having = sa.select(metadata_pairs.c.audit_id).where
    digests = pair_digests(metadata)
    return [audits.c.id.in_(having(metadata_pairs.c.digest == each)) for each in digests]


def lock_attempts(
    connection: sa.Connection, table: sa.Table, project: str, **key: str | None
) -> int:
    """The last attempt of an audit or monitor with this model, version and policy, or 0.

    No other transaction gets an answer to the same question until this one has ended.
    """
    hold(connection, Lock.ATTEMPTS, orjson.dumps([project, *key.values()]))
    keys = [key]
    if table is audits and key["model_version"]:  # a new name does not reset the count
        others = {name: value for name, value in key.items() if name != "model_name"}
        keys.append(others | {"renamed_to": key["model_name"]})
    last = sa.func.max(table.c.attempt)
    return max(rows_of(connection, project, table, **each).scalar(last) or 0 for each in keys)


def current_name(audit: Row) -> str | None:
    """The name that the audit's model has now."""
    name: str | None = audit.renamed_to or audit.model_name
    return name


def ever_of_version(connection: sa.Connection, project: str, name: str, version: str) -> Rows:
    """The audits that were submitted under this name, or have been renamed to it."""
    ids = sa.select(audits.c.id).where(
        audits.c.project == project, audits.c.model_version == version
    )
    parts = (ids.where(column == name) for column in (audits.c.model_name, audits.c.renamed_to))
    is_among = audits.c.id.in_(sa.union_all(*(part.correlate(None) for part in parts)))
    return rows_in_any_project(connection, audits).where(is_among)


def of_version(connection: sa.Connection, project: str, name: str, version: str) -> list[Row]:
    """The audits of the version that has this name now, under any policy, oldest first."""
    found = ever_of_version(connection, project, name, version).all("serial")
    return [row for row in found if current_name(row) == name]


def last_attempt(
    connection: sa.Connection, project: str, name: str, version: str, policy: str | None
) -> Row | None:
    """The version's latest audit under this policy, with its result. None matches only None.

    An audit whose model has lost this name is found only if there is no other.
    """
    found = ever_of_version(connection, project, name, version).where(policy=policy)
    last = found.first(_CURRENT_NAME.is_distinct_from(name), audits.c.serial.desc())
    return last and rows_of(connection, project, audits, id=last.id).with_columns(*WHOLE).one()


def latest_of_models(
    connection: sa.Connection, project: str, *, limit: int, after: str | None = None
) -> list[Row]:
    """Each model's latest audit, with the number of its `audits`, in order of name."""
    name = audits.c.model_name
    models = sa.select(sa.func.max(audits.c.serial).label("last"), sa.func.count().label("audits"))
    models = models.where(audits.c.project == project, name > after if after else name.is_not(None))
    page = models.group_by(name).order_by(name).limit(limit).subquery()
    query = sa.select(audits, LATEST_REVIEW, page.c.audits)
    return list(connection.execute(query.join(page, page.c.last == audits.c.serial).order_by(name)))


def tally_file(connection: sa.Connection, audit: Row) -> bytes | None:
    found = rows_of(connection, audit.project, tallies, audit_id=audit.id)
    file: bytes | None = found.scalar(tallies.c.file)
    return file


def erase(connection: sa.Connection, project: str, audit_id: str) -> list[Row]:
    """Remove the audit's tally, result, groups and slices. Gives its row, unless it was erased."""
    kept = rows_of(connection, project, audits, id=audit_id, erased_at=None)
    erased = kept.update(erased_at=Now(), verdict=None, headline=None, action=None)
    for table in (tallies, results, schema.group_pages, schema.slice_pages):
        rows_of(connection, project, table, audit_id=audit_id).delete()
    return erased


def awaits_review(approvals_by_policy: Mapping[str, int]) -> list[sa.ColumnElement[bool]]:
    """A version's latest audit, while it has no review or lacks approvals that its policy needs."""
    later, own = audits.alias(), reviews.c.audit_id == audits.c.id
    is_outdated = sa.exists().where(
        *(later.c[name] == audits.c[name] for name in ("project", "model_name", "model_version")),
        later.c.policy.is_not_distinct_from(audits.c.policy),
        later.c.attempt > audits.c.attempt,
    )
    in_force = reviews.c.expires_at.is_(None) | (reviews.c.expires_at > Now())
    signer = sa.func.coalesce(reviews.c.submitted_by, "")
    signed = sa.select(sa.func.count(sa.distinct(signer))).where(
        own, in_force, reviews.c.decision.in_(["approve", "waive"])
    )
    needed = sa.case(
        *((audits.c.policy == name, n) for name, n in approvals_by_policy.items()), (sa.true(), 1)
    )

    def count(decision: str) -> sa.ScalarSelect[int]:
        return (
            sa.select(sa.func.count()).where(own, reviews.c.decision == decision).scalar_subquery()
        )

    return [
        audits.c.verdict.is_not(None),
        audits.c.model_name.is_not(None) | audits.c.policy.is_not(None),
        signed.scalar_subquery() < needed,
        count("reject") <= count("lift"),
        ~is_outdated,
    ]
