"""Reviews, which are only ever added."""

import sqlalchemy as sa

from app.storage.conditions import owned_by
from app.storage.schema import Row, audits, chain, reviews


def latest_of_each_audit(most: int) -> sa.Label[str]:
    """A column for a query of audits: up to `most` reviews as JSON, with commas, in any order."""
    others = reviews.alias()
    last = sa.select(sa.func.max(others.c.number)).where(others.c.audit_id == audits.c.id)
    recent = reviews.c.number > last.correlate(audits).scalar_subquery() - most
    joined = sa.select(sa.func.aggregate_strings(reviews.c.document, ","))
    return joined.where(reviews.c.audit_id == audits.c.id, recent).label("reviews")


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
