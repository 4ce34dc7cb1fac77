"""Bring a database to the current schema."""

from functools import cache
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.storage.database import Database, Lock, hold
from bop_audit.errors import Conflict, Invalid


def alembic_config(connection: sa.Connection | None = None) -> Config:
    package = Path(__file__).resolve().parents[1]
    # A wheel carries the scripts inside the package; a checkout has them beside it.
    candidates = (package / "_migrations", package.parent / "alembic")
    scripts = next(folder for folder in candidates if (folder / "env.py").exists())
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


@cache
def _revisions() -> list[str]:
    """The ids of the schema's revisions, newest first."""
    scripts = ScriptDirectory.from_config(alembic_config())
    return [script.revision for script in scripts.walk_revisions()]


def is_current(connection: sa.Connection) -> bool:
    return MigrationContext.configure(connection).get_current_revision() == _revisions()[0]


def migrate(database: Database) -> None:
    """Migrate in one transaction under a lock, so that many processes may start at once."""
    with database.write() as connection:
        hold(connection, Lock.MIGRATION)
        found = MigrationContext.configure(connection).get_current_revision()
        if found is not None and found not in _revisions():
            raise Conflict(
                "newer_schema",
                f"The database is at schema {found}, which this version of bop-audit does not "
                "know. Upgrade bop-audit, or point BOP_DATABASE_URL at another database.",
            )
        if found is None and not database.is_sqlite:
            _require_any_text_fits(connection)
        if found != _revisions()[0]:
            command.upgrade(alembic_config(connection), "head")


def _require_any_text_fits(connection: sa.Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
    if encoding not in ("UTF8", "SQL_ASCII"):  # the second stores bytes as they come
        raise Invalid(
            "invalid_settings",
            f"The database's encoding is {encoding}, which cannot hold every group's name. Make "
            "one with `createdb --encoding=UTF8 --template=template0`.",
        )
