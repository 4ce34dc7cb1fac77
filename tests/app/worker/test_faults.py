import pytest

from benchmarks.faults import study


@pytest.mark.full
@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_killed_processes_lose_and_double_nothing(database):
    outcome = study(database, audits=200, lease_seconds=3)

    assert outcome["faults"] == []
    assert outcome["workers killed"] >= 1
    assert outcome["API processes killed"] >= 1
