from functools import cache

import pytest

from tests.bop_audit.report.cases import CASES, submit


@pytest.fixture(scope="session")
def audited(client):
    """The finished audit of a named case, made once."""
    return cache(lambda name: submit(client, CASES[name]()))
