from functools import cache

import pytest

from tests.bop_audit.report.cases import CASES, audit_of


@pytest.fixture(scope="session")
def audited():
    """The finished audit of a named case, made once."""
    return cache(lambda name: audit_of(CASES[name]()))
