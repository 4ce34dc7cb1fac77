"""What a JSON submission may have beside its spec and its `data`."""

from pydantic import Field

from bop_audit.schemas.members import Member


class Source(Member):
    """A table in an object store."""

    url: str = Field(max_length=2048, examples=["s3://holdouts/run-7/holdout.parquet"])
    """The object's URL, under a prefix that the operator has configured for your project."""


class Envelope(Member):
    source: Source | None = None
    """In place of `data`: where a worker finds the table."""
    event_id: str | None = Field(None, min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*$")
    """In place of the header `Idempotency-Key`: the same id and body return the first audit."""
