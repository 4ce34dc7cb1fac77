import os
import shutil
import uuid
from contextlib import ExitStack

import hypothesis
import pytest
import threadpoolctl

from app.services.runtime.logs import configure_logs
from tests.postgres import Postgres, find_programs
from tests.s3 import S3, find_minio
from tests.support import ROOT, running_service

# A developer's own settings must not point the tests at a real database.
for name in [name for name in os.environ if name.startswith("BOP_")]:
    del os.environ[name]

# The test processes already share the cores, and idle threads of these libraries spin.
threadpoolctl.threadpool_limits(1)
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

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


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    if find_minio() is None:
        (pytest.fail if os.environ.get("REQUIRE_S3") else pytest.skip)("MinIO was not found")
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.full)])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/audits.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="session", autouse=True)
def _logs():
    configure_logs("error")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium, and put it on PATH"
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        yield browser
