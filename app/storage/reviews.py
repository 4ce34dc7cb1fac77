"""Reviews, which are only ever added."""

import sqlalchemy as sa

from app.storage.conditions import owned_by
from app.storage.schema import Row, audits, chain, reviews


def latest_of_each_audit() -> sa.Label[str]:
    """A column for a query of audits: the latest review, as JSON."""
    query = sa.select(reviews.c.document).where(reviews.c.audit_id == audits.c.id)
    return query.order_by(reviews.c.number.desc()).limit(1).label("latest_review")


def of_each_audits_version() -> sa.Label[str]:
    """A column for a query of audits: all reviews of the version as JSON, with commas, unsorted.

    An audit that names no version has only its own.
    """
    others, name = audits.alias(), sa.func.coalesce(audits.c.renamed_to, audits.c.model_name)
    same_number = sa.select(others.c.id).where(
        others.c.project == audits.c.project, others.c.model_version == audits.c.model_version
    )
    # As a union, each part is one look-up in an index.
    parts = (
        sa.select(audits.c.id),
        same_number.where(others.c.model_name == name),
        same_number.where(others.c.renamed_to == name),
    )
    ids = sa.union_all(*(part.correlate(audits) for part in parts))
    joined = sa.select(sa.func.aggregate_strings(reviews.c.document, ","))
    return joined.where(reviews.c.audit_id.in_(ids)).label("version_reviews")


def insert(
    connection: sa.Connection, audit_id: str, number: int, review_id: str, document: str
) -> None:
    values = {"audit_id": audit_id, "number": number, "id": review_id, "document": document}
    connection.execute(reviews.insert(), values)


def newest(
    connection: sa.Connection, project: str, audit_id: str, *, limit: int, below: int = 0
) -> list[Row]:
    """The audit's reviews, newest first. `below` is the last number of the page before."""
    query = reviews.select().where(
        reviews.c.audit_id == audit_id, owned_by(project, audits, reviews.c.audit_id)
    )
    if below:
        query = query.where(reviews.c.number < below)
    return list(connection.execute(query.order_by(reviews.c.number.desc()).limit(limit)))


def find_in_any_project(connection: sa.Connection, review_id: str) -> Row | None:
    return connection.execute(reviews.select().where(reviews.c.id == review_id)).first()


def unchained_in_any_project(connection: sa.Connection) -> list[str]:
    chained = sa.exists().where(chain.c.subject_id == reviews.c.id, chain.c.kind == "review")
    return list(connection.scalars(sa.select(reviews.c.id).where(~chained)))
