"""A query's rows as the table. Only the command connects to a caller's database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bop_audit.errors import AuditError


@contextmanager
def query_rows(source: tuple[str, str] | None) -> Iterator[Any]:
    """A cursor that streams the rows, or None without a query. Nothing is ever committed."""
    if source is None:
        yield None
        return
    import sqlalchemy
    from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

    address, query = source
    try:
        url = sqlalchemy.make_url(address)
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    except (ArgumentError, ImportError, ValueError):  # their messages may quote the password
        raise AuditError(
            "invalid_parameter",
            "`--sql` needs a URL such as postgresql://USER@HOST/DATABASE, whose driver is "
            "installed.",
        ) from None
    if url.get_backend_name() == "sqlite" and url.database and not Path(url.database).is_file():
        raise AuditError("query_failed", f"There is no SQLite file at {url.database}.")
    try:
        with engine.connect() as connection:
            options = {"stream_results": True, "no_parameters": True}
            yield connection.exec_driver_sql(query, execution_options=options)
    except SQLAlchemyError as error:
        cause = str(error.orig if isinstance(error, DBAPIError) else error).strip().splitlines()[0]
        for secret in filter(None, (url.password, url.query.get("password"))):
            cause = cause.replace(str(secret), "***")
        raise AuditError("query_failed", f"The query failed: {cause}") from None
