"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import os
import re
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from app.storage.outages import outage
from bop_audit.errors import Invalid

_WAIT_SECONDS = 30
# Together they make the 20 connections that the docs ask the operator to allow.
_POOL = {"pool_size": 10, "max_overflow": 8, "pool_timeout": _WAIT_SECONDS}
_POOL_FOR_PROBES = {"pool_size": 1, "max_overflow": 1, "pool_timeout": 5}
# A frozen process must not keep the chain's lock, and with it every other worker, for ever. The
# timeout is set for each transaction, since a pooler may give each another connection.
_BEGIN_POSTGRESQL = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{_WAIT_SECONDS}s'"
)
_SEVERAL_HOSTS = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?P<rest>(?:[^@/]*@)?[^@/?]*,[^@]*)")
_DRIVER = "postgresql+psycopg"


class Now(FunctionElement[int]):
    """Milliseconds since 1970 by the database's clock, the one clock that all processes share."""

    type = sa.BigInteger()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "CAST(ROUND((julianday('now') - 2440587.5) * 86400000) AS INTEGER)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)"


def now(connection: sa.Connection) -> int:
    return connection.execute(sa.select(Now())).scalar_one()


def from_now(seconds: float) -> sa.ColumnElement[int]:
    return Now() + round(seconds * 1000)


class Lock(IntEnum):
    MIGRATION = 0x626F7001
    CHAIN = 0x626F7002
    ATTEMPTS = 0x626F7003
    MONITOR = 0x626F7004
    KEYS = 0x626F7005


def hold(connection: sa.Connection, lock: Lock, subject: bytes = b"") -> None:
    """Hold a lock until the transaction ends. SQLite needs none: it has one writer at a time.

    Each `subject` has a lock of its own, except that a rare pair shares one.
    """
    if connection.dialect.name == "postgresql":
        number = (zlib.crc32(subject) >> 1 << 32) | lock
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))


def upsert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


class Database:
    def __init__(self, url: str, pool: Mapping[str, int] = _POOL) -> None:
        self._url = url
        self._for_probes: Database | None = None
        self.engine = _create_engine(url, pool)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite makes a waiting writer sleep and retry. With this lock, it starts without delay.
        self._write_lock: AbstractContextManager[Any] = (
            threading.Lock() if self.is_sqlite else nullcontext()
        )

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection on which each statement sees the latest commit."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            if unavailable := outage(error):
                raise unavailable from error
            raise

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        with self._write_lock, self.read() as connection, connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _BEGIN_POSTGRESQL)
            yield connection

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """A connection that sees one moment for as long as it is open, and blocks no writer."""
        with self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    def require_file(self) -> None:
        """Raise if connecting would make a new SQLite file."""
        if self.is_sqlite and not (file := Path(str(self.engine.url.database))).exists():
            raise Invalid(
                "invalid_settings",
                f"There is no database at {file.resolve()}. Run this in the service's folder, or "
                "set BOP_DATABASE_URL.",
            )

    def for_probes(self) -> "Database":
        """The same database, through connections that nothing else uses."""
        self._for_probes = self._for_probes or Database(self._url, _POOL_FOR_PROBES)
        return self._for_probes

    def close(self) -> None:
        self.engine.dispose()
        if self._for_probes:
            self._for_probes.close()


def _create_engine(text: str, pool: Mapping[str, int]) -> sa.Engine:
    url = parse_url(text)
    is_sqlite = url.get_backend_name() == "sqlite"
    options: dict[str, Any]
    if is_sqlite:
        options = {"connect_args": {"isolation_level": None, "timeout": _WAIT_SECONDS}}
    else:
        # `write` and `snapshot` begin their own transactions. One around each read would cost two
        # round trips.
        options = {"isolation_level": "AUTOCOMMIT", "pool_pre_ping": True}
        options["connect_args"] = driver_arguments(url, _WAIT_SECONDS)
    try:
        engine = sa.create_engine(url, hide_parameters=True, **options, **pool)
    except (sa.exc.ArgumentError, ValueError):
        raise bad_url() from None
    if is_sqlite:
        sa.event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # If several processes open a new file at once, this fails without using the timeout.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    connection.execute("PRAGMA synchronous = FULL")  # an accepted audit survives a power cut
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def parse_url(text: str) -> sa.URL:
    """A SQLite file, or a PostgreSQL database with the driver that is installed."""
    try:
        several = _SEVERAL_HOSTS.fullmatch(text)
        url = _read_as_libpq_does(several["rest"]) if several else sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise bad_url() from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    if backend not in ("postgresql", "postgres"):
        raise bad_url()
    _refuse_unknown_options(url)
    return url.set(drivername=_DRIVER)


def driver_arguments(url: sa.URL, wait_seconds: int) -> dict[str, object]:
    """What psycopg is given beside a PostgreSQL URL. The operator's own timeouts win."""
    timeouts = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", 5),
        "tcp_user_timeout": wait_seconds * 1000,
    }
    # Prepared statements are off unless asked for: behind a pooler, their names would collide.
    threshold = str(url.query.get("prepare_threshold", "none")).lower()
    if not re.fullmatch(r"none|[0-9]{1,9}", threshold):
        detail = "`prepare_threshold` in BOP_DATABASE_URL must be a whole number, or `none`."
        raise Invalid("invalid_settings", detail)
    return {name: value for name, value in timeouts.items() if name not in url.query} | {
        "prepare_threshold": None if threshold == "none" else int(threshold),
        "client_encoding": "utf8",  # or a SQL_ASCII database would answer in bytes
    }


def _read_as_libpq_does(rest: str) -> sa.URL:
    """SQLAlchemy takes several hosts only in the query, as in `?host=a,b&port=1,2`."""
    import psycopg  # slow to import, and SQLite does not need it

    # libpq does not know psycopg's option, so that is set aside.
    address, _, query = rest.partition("?")
    own = dict(parse_qsl(query)).get("prepare_threshold", "none")
    query = "&".join(each for each in query.split("&") if not each.startswith("prepare_threshold="))
    try:
        parts = psycopg.conninfo.conninfo_to_dict(f"postgresql://{address}?{query}")
    except psycopg.ProgrammingError:
        _refuse_unknown_options(sa.make_url(f"postgresql://?{query}"))
        raise bad_url() from None
    parts["prepare_threshold"] = own
    return sa.URL.create(_DRIVER, query={name: str(value) for name, value in parts.items()})


def _refuse_unknown_options(url: sa.URL) -> None:
    from psycopg import pq

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    known.add("prepare_threshold")  # psycopg's own
    if unknown := sorted(url.query.keys() - known):
        raise Invalid(
            "invalid_settings",
            f"BOP_DATABASE_URL has the option `{unknown[0][:40]}`, which PostgreSQL's client does "
            "not know: remove it. A pooler needs no option.",
        )


def bad_url() -> Invalid:
    """The URL may hold a password, so no error quotes it."""
    return Invalid(
        "invalid_settings",
        "BOP_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.",
    )
