import os
import uuid
from contextlib import ExitStack

import hypothesis
import pytest

from app.services.runtime.logs import configure_logs
from tests.postgres import Postgres, find_programs
from tests.support import ROOT, running_service

# A developer's own settings must not point the tests at a real database.
for name in [name for name in os.environ if name.startswith("BOP_")]:
    del os.environ[name]

# Examples come from a fixed seed and none is kept for the next run, so a failure can be repeated.
hypothesis.settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data" / "adult.csv").exists():
        pytest.skip("the real tables are not in ../shared")
    return folder


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """One server for all tests that need no settings of their own."""
    with running_service(database_url=f"sqlite:///{tmp_path_factory.mktemp('db')}/db") as client:
        yield client


@pytest.fixture
def serve(tmp_path_factory):
    """Starts servers with the given settings, each on a new SQLite file unless told otherwise."""

    def start(**settings):
        url = f"sqlite:///{tmp_path_factory.getbasetemp()}/{uuid.uuid4().hex}.db"
        return stack.enter_context(running_service(**{"database_url": url, **settings}))

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None:
        required = os.environ.get("REQUIRE_POSTGRES")
        (pytest.fail if required else pytest.skip)("PostgreSQL's programs were not found")
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/audits.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session", autouse=True)
def _logs():
    configure_logs("error")
