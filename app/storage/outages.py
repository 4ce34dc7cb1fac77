"""Say why a database cannot be used.

A driver's own text can hold the address, a password or a row, so it is only matched, never shown.
"""

import re

import sqlalchemy as sa

from bop_audit.errors import Unavailable

# libpq gives no error code while it connects, so those causes are known only by their English text.
_CAUSES_BY_TEXT = {
    r"server does not support SSL": (
        "The URL or PGSSLMODE requires TLS, which the database server does not offer. Turn on "
        "`ssl` there, or lower `sslmode`."
    ),
    r"invalid (\S+ |integer )?value|bad value for": (
        "An option in BOP_DATABASE_URL or a PG variable has a value that is not valid. Compare "
        "them with libpq's connection parameters."
    ),
    r"certificate": (
        "A TLS certificate is missing, or is not trusted for this host. Check `sslrootcert` and "
        "`sslcert`, and the host's name in BOP_DATABASE_URL."
    ),
    r'database ".*" does not exist|no such database': (
        "The server has no database of the name in BOP_DATABASE_URL. Correct the name, or make it "
        "with `createdb`."
    ),
    r'role ".*" (does not exist|is not permitted to log in)': (
        "The server has no role that may log in under the user's name in BOP_DATABASE_URL. Correct "
        "the name, or make it with `createuser`."
    ),
    r"authentication failed|no password supplied": (
        "The database refused the user or password. Correct them in BOP_DATABASE_URL or PGPASSWORD."
    ),
    r"pg_hba\.conf": (
        "The server's pg_hba.conf does not admit this host, user and database. If it admits only "
        "TLS, add `?sslmode=require` to BOP_DATABASE_URL."
    ),
    r"permission denied for database": (
        "The role may not connect to this database. Run `GRANT CONNECT ON DATABASE name TO role`."
    ),
    r"too many (clients|connections)|connection slots are reserved": (
        "The database has no connection to spare. Allow 20 for each process of the service."
    ),
    r"resolve host|translate host name": "The host in BOP_DATABASE_URL is not known: correct it.",
    r"unable to open database file|attempt to write a readonly database": (
        "The SQLite file in BOP_DATABASE_URL cannot be opened for writing. Check that its folder "
        "exists, and that this user may write there."
    ),
    r"file is not a database|database disk image is malformed": (
        "The file in BOP_DATABASE_URL is not a SQLite database, or is damaged. Name another file, "
        "or restore a backup."
    ),
}
_NO_RIGHTS = (
    "The role lacks rights in the database. Make it the owner, or run `GRANT USAGE, CREATE ON "
    "SCHEMA public TO role` and grant it any tables that another role has made."
)
_CAUSES_BY_SQLSTATE = {
    "42501": _NO_RIGHTS,
    "3F000": _NO_RIGHTS,  # no schema on its search path is one that it may use
    "25006": (
        "The database is read-only, as a standby is. Name the primary in BOP_DATABASE_URL, or list "
        "all hosts and add `?target_session_attrs=read-write`."
    ),
}
_UNKNOWN_CAUSE = (
    "The database cannot be reached, or is busy or full. Try again shortly; if this lasts, the "
    "operator should check it and BOP_DATABASE_URL."
)


def outage(error: sa.exc.SQLAlchemyError) -> Unavailable | None:
    """None if the fault is not the database's but the statement's."""
    from_driver = getattr(error, "orig", None)
    if sqlstate := getattr(from_driver, "sqlstate", None):
        cause = _CAUSES_BY_SQLSTATE.get(sqlstate)
    else:
        text = str(from_driver)
        cause = next(
            (c for pattern, c in _CAUSES_BY_TEXT.items() if re.search(pattern, text)), None
        )
    kinds = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
    if cause or isinstance(error, kinds) or getattr(error, "connection_invalidated", False):
        return Unavailable("database_unavailable", cause or _UNKNOWN_CAUSE)
    return None
