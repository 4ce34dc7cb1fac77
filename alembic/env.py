"""Runs on the service's connection, or on BOP_DATABASE_URL under the `alembic` command."""

import sqlalchemy as sa
from alembic import context

from app.config.settings import load_settings
from app.storage.database import Database
from app.storage.schema import metadata


def run(connection: sa.Connection) -> None:
    context.configure(connection=connection, target_metadata=metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if (given := context.config.attributes.get("connection")) is not None:
    run(given)
else:
    with Database(load_settings().database_url.get_secret_value()).write() as own:
        run(own)
