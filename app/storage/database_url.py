"""Read BOP_DATABASE_URL. It may hold a password, so no error quotes it."""

import os
import re
from urllib.parse import parse_qsl

import sqlalchemy as sa

from bop_audit.errors import Invalid

_SEVERAL_HOSTS = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(?P<rest>(?:[^@/]*@)?[^@/?]*,[^@]*)")
_DRIVER = "postgresql+psycopg"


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
    return Invalid(
        "invalid_settings",
        "BOP_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.",
    )
