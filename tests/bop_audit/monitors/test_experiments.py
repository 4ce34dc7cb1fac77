import numpy as np
import pytest

import bop_audit
from bop_audit import AuditError
from tests.bop_audit.monitors.watching import Watch
from tests.bop_audit.tables.test_experiments import SPEC, trial

TERMS = SPEC | {"groups": ["g"], "distinct_people": True}


def test_gains_are_centred_on_the_earlier_batches():
    watch, gains, earlier = Watch(**TERMS | {"allocation": 0.3}), [], []
    for day in range(3):
        batch = trial(900, seed=day, allocation=0.3).filter(g=0)
        watch.add(batch)
        centre = np.mean(earlier) if earlier else 0.5
        chance = np.where(batch["arm"] == "personalized", 0.3, -0.7)
        gains += [*((batch["value"].to_numpy() - centre) / chance)]
        earlier += [*batch["value"]]
    group = watch.groups["0"]
    assert (group.rows, group.gain) == (len(gains), pytest.approx(np.mean(gains)))


def test_a_lift_is_certified_and_a_harm_found():
    watch = Watch(**TERMS, horizon=20_000)
    for day in range(5):
        watch.add(trial(4000, lifts=(0.1, -0.1), seed=day))
    assert [watch.groups[g].finding for g in "01"] == ["certified", "violated"]
    assert not watch.standing.doubts


def test_a_split_that_drifts_is_doubted_over_all_batches():
    watch = Watch(**TERMS)
    watch.add(trial(500, allocation=0.46))
    assert not watch.standing.doubts
    for day in range(1, 20):
        watch.add(trial(500, seed=day, allocation=0.46))
    assert [doubt.code for doubt in watch.standing.doubts] == ["sample_ratio"]


def test_it_needs_the_promise_of_distinct_people():
    with pytest.raises(AuditError, match="distinct_people"):
        Watch(**TERMS | {"distinct_people": False})


def test_long_form_and_several_classes_are_monitored_too():
    from tests.bop_audit.tables.test_layouts import ARMS, BY_ARM, LONG, MAPPED, SPREAD

    for table, spec in ((LONG, {"columns": BY_ARM, **ARMS}), (SPREAD, {"columns": MAPPED})):
        watch, expected = (
            Watch(metric="brier", **spec),
            bop_audit.audit(table, groups="g", metric="brier", **spec),
        )
        watch.add(table)
        assert [watch.groups[g.group["g"]].gain for g in expected.groups] == pytest.approx(
            [g.gain for g in expected.groups]
        )
