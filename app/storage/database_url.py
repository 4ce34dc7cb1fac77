"""Read BOP_DATABASE_URL. It may hold a password, so no error quotes it."""

import re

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


def _read_as_libpq_does(rest: str) -> sa.URL:
    """SQLAlchemy takes several hosts only in the query, as in `?host=a,b&port=1,2`."""
    import psycopg  # slow to import, and SQLite does not need it

    try:
        parts = psycopg.conninfo.conninfo_to_dict(f"postgresql://{rest}")
    except psycopg.ProgrammingError:
        _refuse_unknown_options(sa.make_url(f"postgresql://?{rest.partition('?')[2]}"))
        raise bad_url() from None
    return sa.URL.create(_DRIVER, query={name: str(value) for name, value in parts.items()})


def _refuse_unknown_options(url: sa.URL) -> None:
    from psycopg import pq

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    known |= {"autocommit", "plugin", "prepare_threshold"}  # of psycopg and SQLAlchemy
    if unknown := sorted(url.query.keys() - known):
        raise Invalid(
            "invalid_settings",
            f"BOP_DATABASE_URL has the option `{unknown[0][:40]}`, which PostgreSQL's client does "
            "not know: remove it. A pooler needs no option, but it must be in session mode.",
        )


def bad_url() -> Invalid:
    return Invalid(
        "invalid_settings",
        "BOP_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.",
    )
