"""A monitor's estimates, verdicts and alarms, from tables."""

import json

import numpy as np
import pytest

from bop_audit.errors import Invalid
from bop_audit.monitors import state
from bop_audit.schemas.spec import Spec
from bop_audit.stats import sequential
from bop_audit.tables.reading import count_table
from tests.bop_audit.monitors.watching import COUNTED, Watch, counts, scored, table

GOOD, BAD = (70, 10), (10, 70)


def test_the_worked_sequence(shared):
    worked = json.loads((shared / "expected" / "scores.json").read_text())["monitor"]
    # Whole counts cannot give every pair of sums, so the gains are given as losses.
    watch = Watch(metric="loss", max_difference=1, columns={"label": None})
    for at, (rows, gains, squares) in enumerate(worked["batches"]):
        ones, pair = divmod(squares - abs(gains), 2)
        each = [np.sign(gains)] * abs(gains) + [1, -1] * ones + [0.5, -0.5] * 2 * pair
        each = np.array(each + [0] * (rows - len(each)), dtype=float)
        found = watch.add({"g": ["a"] * rows, "generic": 1 + each, "personalized": np.ones(rows)})
        [group], [track] = found.groups, state.decode(watch.stored).tracks
        evidence = sequential.log_alarm_evidence(track.arrays())[0]
        expected = [worked[name][at] for name in ("lower", "upper", "log_evidence")]
        assert [group.lower, group.upper, evidence] == pytest.approx(expected, abs=1e-6)
        assert (found.alarm is not None) == (expected[2] >= worked["log_alarm_level"])
    assert (found.verdict, found.alarm.batch) == ("violated", "week-6")


def mistakes(y, p, cut, prices=(1, 1)):
    return ((p >= cut) != y) * np.where(y, prices[1], prices[0])


@pytest.mark.parametrize(
    ("spec", "loss"),
    [
        ({"threshold": 0.5}, lambda y, p: mistakes(y, p, 0.5)),
        ({"metric": "fnr", "threshold": 0.4}, lambda y, p: np.where(y, p < 0.4, np.nan)),
        ({"metric": "brier"}, lambda y, p: (p - y) ** 2),
        ({"metric": "absolute_error", "max_difference": 1}, lambda y, p: abs(p - y)),
        ({"metric": "net_benefit", "threshold": 0.8}, lambda y, p: mistakes(y, p, 0.8, (4, 1))),
    ],
)
@pytest.mark.parametrize("averaged", [False, True])
def test_the_totals_are_those_of_the_rows(spec, loss, averaged):
    rng, gains = np.random.default_rng(1), []
    watch = Watch(
        **spec, **{"repeats": "average", "columns": {"subject": "id"}} if averaged else {}
    )
    for size in (60, 2, 30):
        rows = scored(rng, size, "a") | {"id": np.arange(size) // (2 if averaged else 1)}
        watch.add(rows)
        y, before, after = (np.array(rows[name]) for name in ("label", "generic", "personalized"))
        by_person = (loss(y, before) - loss(y, after)).reshape(-1, 2 if averaged else 1)
        gains += [np.nanmean(each) for each in by_person if not np.isnan(each).all()]
    [track] = state.decode(watch.stored).tracks
    expected = [len(gains), np.sum(gains), np.sum(np.square(gains))]
    assert [*track.rows, *track.gains, *track.squares] == pytest.approx(expected)


def test_late_harm_sounds_an_alarm_that_stays_on():
    watch = Watch(**COUNTED)
    assert (watch.standing.verdict, watch.standing.groups) == ("inconclusive", [])
    for _ in range(6):
        found = watch.add(counts({"a": GOOD, "b": GOOD}))
    assert found.verdict == "certified"
    assert "all 6 batches so far" in found.summary
    found = watch.add(counts({"a": GOOD, "b": BAD}))
    assert (found.verdict, found.alarm.number, found.alarm.groups) == ("violated", 7, [{"g": "b"}])
    assert found.groups[0].lower > 0  # the bounds alone would still certify it
    found = watch.add(counts({"a": BAD, "b": (400, 0)}))
    assert (found.verdict, found.alarm.batch) == ("violated", "week-7")
    assert found.alarm.groups == [{"g": "b"}, {"g": "a"}]
    assert [group.alarm_number for group in found.groups] == [8, 7]


def test_groups_share_the_level_by_when_they_came():
    guards = [{"metric": "fnr", "required_gain": -0.5}]
    named = {"expected_groups": [{"g": "e"}], "fallback_groups": [{"g": "f"}]}
    watch = Watch(**COUNTED, **named, guards=guards)
    found = watch.add(counts({"a": GOOD, "f": BAD}))
    assert "has no people yet" in found.summary
    assert (watch.groups["e"].lower, watch.groups["f"].finding) == (None, None)
    watch.add(counts({"e": GOOD, "z": GOOD}))
    assert watch.add(counts({"b": GOOD})).verdict == "certified"
    totals = sequential.Totals(*np.array([[500.0] * 4, [60.0] * 4, [80.0] * 4]))
    levels = 0.05 * np.array([0.45, 0.45, 0.1 / 2, 0.1 / 6]) / 2
    upper = sequential.bounds(
        totals, required=0, loss_bound=1, level=0.05, upper_level=levels
    ).upper
    assert [watch.groups[name].upper for name in "aezb"] == pytest.approx(upper)


def test_a_guard_blocks_and_sounds_its_own_alarm():
    watch = Watch(**COUNTED, guards=[{"metric": "fnr"}])
    lines = [("a", 0, 1, 0, 200), ("a", 0, 0, 0, 400), ("a", 1, 1, 1, 300), ("a", 1, 1, 0, 40)]
    found = watch.add(table(lines, "n"))
    [group] = found.groups
    assert (group.finding, group.guards[0].finding) == ("certified", "violated")
    assert (found.verdict, found.guards[0].verdict) == ("violated", "violated")
    assert "false negative rate" in found.summary


def test_groups_that_keep_the_generic_model_sound_no_alarm_and_may_fill_a_batch():
    watch = Watch(**COUNTED, fallback_groups=[{"g": "f"}], required_gain=0.02)
    watch.add(counts({"a": GOOD, "f": GOOD}))
    found = watch.add(counts({"f": BAD}, rows=50_000))
    assert (found.verdict, found.rows, found.group_count) == ("certified", 51_000, 2)
    assert watch.groups["f"].gain == 0
    assert watch.add(counts({"a": GOOD})).warnings == []


def test_a_doubt_in_one_batch_blocks_a_certificate_for_good():
    rng = np.random.default_rng(2)
    watches = Watch(metric="brier"), Watch(metric="brier", accept_doubts=["worse_than_chance"])
    reversed_ = scored(rng, 300)
    reversed_["generic"] = [1 - p for p in reversed_["generic"]]
    batches = [scored(rng, 8000), reversed_, scored(rng, 8000)]
    strict, lenient = ([watch.add(batch) for batch in batches] for watch in watches)
    assert [each.verdict for each in strict] == ["certified", "inconclusive", "inconclusive"]
    assert [(d.code, d.batch) for d in strict[-1].doubts] == [("worse_than_chance", "week-2")]
    assert strict[-1].summary.startswith("The column `generic` does worse than guessing")
    assert lenient[-1].verdict == "certified"
    assert "overrules a doubt" in lenient[-1].summary


def test_a_slip_that_no_batch_is_large_enough_to_show_is_doubted():
    rng, watch = np.random.default_rng(3), Watch(metric="brier")
    for _ in range(25):
        rows = scored(rng, 8, "a")
        rows["generic"] = [1 - p for p in rows["generic"]]
        assert Watch(metric="brier").add(rows).doubts == []
        found = watch.add(rows)
    assert [doubt.code for doubt in found.open_doubts] == ["worse_than_chance"]


def test_ids_cannot_be_checked_across_batches():
    rng, spec = np.random.default_rng(4), {"metric": "brier", "columns": {"subject": "id"}}
    for required, doubts in ((False, []), (True, ["unchecked_subjects"])):
        watch = Watch(**spec, require_subject=required)
        first, second = (watch.add(scored(rng, 50) | {"id": np.arange(50)}) for _ in range(2))
        assert (first.doubts, first.warnings) == ([], [])
        assert [doubt.code for doubt in second.doubts] == doubts
        assert [warning.code for warning in second.warnings] == ["subjects_checked_in_parts"]


def test_a_row_beyond_the_promise_is_not_counted_and_leaves_a_doubt():
    watch = Watch(metric="loss", max_difference=1, columns={"label": None})
    good = {"g": ["a"] * 200, "generic": [1.5] * 200, "personalized": [1.0] * 200}
    assert watch.add(good).verdict == "certified"
    with pytest.raises(Invalid) as caught:
        watch.add({"g": ["a"], "generic": [0], "personalized": [9]})
    assert caught.value.code == "beyond_max_difference"
    found = watch.add(good)
    assert (found.verdict, found.batches, found.rows) == ("inconclusive", 2, 400)
    assert [doubt.code for doubt in found.open_doubts] == ["beyond_max_difference"]


def test_a_tally_whose_gains_no_rows_could_give_is_refused():
    watch = Watch(metric="brier")
    tally = count_table(scored(np.random.default_rng(6), 50), watch.spec, watch.limits)
    for cells in tally.sections.values():
        for name in cells.sums.keys() & {"gain", "lowest", "highest"}:
            cells.sums[name] = cells.sums[name] + 5 * (cells.count if name == "gain" else 1)
    with pytest.raises(Invalid, match="out of range"):
        watch.add(tally)


def test_the_state_does_not_grow_with_the_batches():
    """Batches of two amounts are counted by their labels, as if those were classes."""
    rng, watch = np.random.default_rng(5), Watch(metric="absolute_error", max_difference=50)
    cells = []
    for _ in range(30):
        label = rng.uniform(20, 60, 2)
        watch.add({"g": ["a"] * 2, "label": label, "generic": label + 2, "personalized": label + 1})
        cells.append(len(state.decode(watch.stored).pool.count))
    assert set(cells) == {1}
    assert watch.groups["a"].gain == pytest.approx(1)


def test_the_groups_of_all_batches_count_towards_the_limit():
    watch = Watch(**COUNTED, limits={"max_groups": 2})
    watch.add(counts({"a": GOOD, "b": GOOD}))
    with pytest.raises(Invalid, match="over 2 groups"):
        watch.add(counts({"c": GOOD}))


def test_the_summary_says_when_the_horizon_is_past():
    watch = Watch(horizon=1, **COUNTED)
    summaries = [watch.add(counts({"a": GOOD})).summary for _ in range(2)]
    assert ["past its horizon" in summary for summary in summaries] == [False, True]


UNSUITED = [
    ({"metric": "auc"}, "/metric", "brier"),
    ({"threshold": 0.5, "guards": [{"metric": "auc"}]}, "/guards/0/metric", "brier"),
    ({"metric": "log_loss"}, "/metric", "max_difference"),
    ({"columns": {"weight": "w"}}, "/columns/weight", "audit"),
    ({"columns": {"cluster": "site"}}, "/columns/cluster", "audit"),
    ({"columns": {"generic": None}}, "/columns/generic", "audit"),
    ({"bounds": "asymptotic"}, "/bounds", "Remove it"),
    ({"explore": ["age"]}, "/explore", "`groups`"),
    ({"without": {"g": "blind"}}, "/without", "columns.generic"),
    ({"envy": {"columns": {"as_a": {"g": "a"}}}}, "/envy", "audit"),
    ({"tradeoff": {"score": "s"}}, "/tradeoff", "audit"),
    ({"metric": "brier", "calibration": True}, "/calibration", "audit"),
    ({"bootstrap": {"seed": 1}}, "/bootstrap", "audit"),
    ({"entropy": {"a": 1}}, "/entropy", "audit"),
    ({"epsilon": 0.02}, "/epsilon", "audit"),
    ({"worthwhile_gain": 0.01}, "/worthwhile_gain", "audit"),
]


@pytest.mark.parametrize(("spec", "pointer", "alternative"), UNSUITED)
def test_a_member_that_a_monitor_cannot_honour_is_refused(spec, pointer, alternative):
    with pytest.raises(Invalid, match=alternative) as caught:
        Watch(**spec)
    assert [fault.pointer for fault in caught.value.faults] == [pointer]


def test_a_spec_with_every_default_spelled_out_is_taken():
    assert (
        Watch(**Spec(groups=["g"]).model_dump(mode="json", exclude={"horizon"})).standing.batches
        == 0
    )


def test_groups_that_keep_the_generic_model_mask_no_doubt():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.05, 0.6, 2000)
    rows = {"g": rng.choice(["a", "f"], 2000), "label": rng.random(2000) < risk, "generic": risk}
    watch = Watch(metric="fnr", threshold=0.5, fallback_groups=[{"g": "f"}])
    found = watch.add(rows | {"personalized": np.maximum(risk, 1 - risk)})
    assert "confidence_as_probability" in [doubt.code for doubt in found.doubts]
