import pytest

from benchmarks import neighbours
from benchmarks.faults import study


@pytest.mark.full
@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_killed_processes_lose_and_double_nothing(database):
    outcome = study(database, audits=300, lease_seconds=3)

    assert outcome["faults"] == []
    assert outcome["workers killed"] >= 1
    assert outcome["API processes killed"] >= 1
    assert outcome["blows at children"] >= 1


@pytest.mark.full
def test_a_file_that_swells_harms_no_neighbour():
    [outcome] = neighbours.study("xlsx")
    assert set(outcome["faults"]) <= {neighbours.TOO_SLOW, neighbours.SLOW_ANSWER}
