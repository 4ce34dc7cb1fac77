import sys
from functools import cache

import pytest

from app.cli.main import main
from tests.app.receivers import receiving
from tests.app.tasks import Gate
from tests.bop_audit.report.cases import CASES
from tests.support import post


@pytest.fixture
def gate(tmp_path_factory):
    gate = Gate(tmp_path_factory.mktemp("gate"))
    yield gate
    gate.open()


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture
def command(monkeypatch, capfd, tmp_path):
    """The entry point in this process, which spares each test the imports."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["bop-audit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capfd.readouterr()
        code = ending.value.code
        return (1, out, code) if isinstance(code, str) else (code or 0, out, err)

    return call


@pytest.fixture(scope="session")
def served(client):
    """The finished audit of one of the report's cases, made once."""
    return cache(lambda name: post(client, CASES[name]()).raise_for_status().json())
