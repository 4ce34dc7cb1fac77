"""Decisions, slices, each attribute's worth and the sharper limit, on synthetic people."""

import itertools
import json
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import bop_audit
from bop_audit.stats import holm
from tests.bop_audit.report.cases import Page
from tests.bop_audit.tables.tables import close_to, flat

KINDS = [(1, 0), (0, 1), (0, 0)]  # the two models' predictions for people whose label is 0


def counted(cells, columns=("g",)):
    """Each cell has its values, and then how many are helped, hurt, and in all."""
    rows = [
        (*values, 0, *kind, n)
        for *values, helped, hurt, size in cells
        for kind, n in zip(KINDS, (helped, hurt, size - helped - hurt), strict=True)
    ]
    return pl.DataFrame(rows, [*columns, "label", "generic", "personalized", "n"], orient="row")


def audit(table, **spec):
    return bop_audit.audit(table, **{"groups": "g", "columns": {"count": "n"}} | spec)


GAINS, LOSES, UNCLEAR = ("a", 300, 100, 6000), ("b", 20, 90, 1000), ("c", 30, 22, 1000)
CASES = {
    "release": ([GAINS, ("b", 90, 20, 1000)], {}),
    "release_in_part": ([GAINS, LOSES, UNCLEAR], {}),
    "keep_generic": ([LOSES, UNCLEAR], {}),
    "collect_more": ([UNCLEAR, ("d", 10, 12, 500)], {}),
}


@pytest.mark.parametrize("action", CASES)
def test_each_action_leads_the_headline_and_the_reports(action):
    result = audit(counted(CASES[action][0]))
    assert result.decision.action == action
    opening = "Release" if action.startswith("release") else "Keep the generic model"
    assert result.headline.startswith(opening)
    assert ("collect more data" in result.headline) == (action == "collect_more")
    assert re.search(r"the group \(g: \w\)", result.headline)
    assert result.headline in Page(result.report()).text
    assert f"**Recommendation. {result.headline}**" in result.report(format="markdown")
    released = {line.group["g"] for line in result.groups if line.rollout == "personalized"}
    assert released == {"release": {"a", "b"}, "release_in_part": {"a"}}.get(action, set())


def test_the_share_and_the_gain_of_a_partial_release():
    result = audit(counted([GAINS, LOSES, UNCLEAR]))
    decision = result.decision
    assert (decision.groups_confirmed, decision.share_confirmed) == (1, 0.75)
    assert decision.rollout_gain == pytest.approx(200 / 8000)
    assert decision.worthwhile_gain == pytest.approx(0.01 * 350 / 8000)
    [everyone] = audit(counted([("all", 350, 212, 8000)])).groups
    assert dict(decision.overall) == pytest.approx(
        {n: getattr(everyone, n) for n in ("gain", "lower", "upper", "generic_risk")}
    )
    assert [(line.group, line.rows_needed) for line in decision.shortfalls] == [
        ({"g": "c"}, next(line.rows_needed for line in result.groups if line.group["g"] == "c"))
    ]


def test_a_gain_that_is_shown_to_be_tiny_ends_in_keeping_the_generic_model():
    table = counted([("a", 10, 10, 90_000), ("b", 3, 2, 9000)])
    result = audit(table, worthwhile_gain=0.001)
    assert (result.verdict, result.decision.action) == ("inconclusive", "keep_generic")
    assert result.decision.most_hopeful == {"g": "b"}
    assert "too little to be worthwhile" in result.summary
    assert audit(table, worthwhile_gain=0.00001).decision.action == "collect_more"


def test_a_tiny_overall_gain_leaves_a_minority_that_may_gain_undecided():
    table = counted([("a", 10, 10, 90_000), ("b", 3, 2, 900)])
    result = audit(table, worthwhile_gain=0.001)
    decision = result.decision
    assert (decision.negligible, decision.action) == (True, "collect_more")
    assert (decision.undecided_count, decision.undecided_groups) == (1, [{"g": "b"}])
    assert "(g: b) may gain" in result.headline
    assert "(g: b) may gain" in result.report(min_group_size=900)
    assert "(g: b)" not in result.report(min_group_size=1000)


def test_a_guard_or_a_doubt_keeps_a_group_from_the_personalized_model():
    table = pl.concat(
        [counted([GAINS]), pl.DataFrame([("a", 1, 1, 0, 40)], counted([]).columns, orient="row")]
    )
    assert audit(table).decision.action == "release"
    assert audit(table, guards=[{"metric": "fnr"}]).decision.action == "keep_generic"
    doubted = audit(counted([GAINS]), threshold=2)
    assert (doubted.decision.action, doubted.groups[0].rollout) == ("check_input", "generic")
    assert doubted.summary.startswith(doubted.doubts[0].detail)


def test_weighted_holm_is_the_procedure_step_by_step():
    rng = np.random.default_rng(0)
    for _ in range(200):
        p_values, sizes = rng.random(8) ** 6, rng.integers(0, 50, 8)
        p_values[rng.random(8) < 0.1] = np.nan
        is_open = np.ones(8, dtype=bool)
        while (passing := is_open & (p_values * sizes[is_open].sum() < 0.05 * sizes)).any():
            is_open &= ~passing
        assert holm.rejections(p_values, sizes, 0.05).tolist() == (~is_open).tolist()


def test_fallback_groups_never_block_and_never_get_the_model():
    table = counted([GAINS, LOSES, UNCLEAR])
    result = audit(table, fallback_groups=[{"g": "b"}, {"g": "c"}], required_gain=0.01)
    assert (result.verdict, result.decision.action) == ("certified", "release_in_part")
    assert result.bop.overall_gain == result.decision.overall.gain == pytest.approx(200 / 8000)
    assert (result.bop.worst_group, result.limits.testing.groups) == ({"g": "a"}, 1)
    assert "2,000 people in 2 groups kept on the generic model" in result.summary
    assert "Not judged" in result.report()
    with pytest.raises(bop_audit.AuditError, match="names every group"):
        audit(table, fallback_groups=[{"g": name} for name in "abc"])


# Everybody gains, but for the few who came at night.
SHIFTS = [(g, "day", 600, 100, 9000) for g in "ab"] + [(g, "night", 5, 60, 400) for g in "ab"]


def test_harm_along_an_explored_column_gets_into_the_summary_of_a_certificate():
    table = counted(SHIFTS, ("g", "shift"))
    result = audit(table, explore="shift")
    assert result.verdict == "certified"
    assert flat([g.model_dump() for g in result.groups]) == close_to(
        flat([g.model_dump() for g in audit(table).groups])
    )
    assert "The people with (shift: night) lose at least" in result.summary
    assert [(level.attributes, level.verdict) for level in result.slices.levels] == [
        (["shift"], "violated"),
        (["g", "shift"], "violated"),
    ]
    assert [line.finding for line in result.slices.items] == ["violated"] * 3 + ["certified"] * 3
    assert "shift: night" in Page(result.report()).text.replace("\xa0", " ")


def test_a_small_slice_is_hidden_and_cannot_be_worked_out():
    def copy(small, size=50):
        table = counted([*SHIFTS, ("a", "dusk", *small)], ("g", "shift"))
        result = audit(table, explore="shift", without={"g": "generic"})
        page = Page(result.report(min_group_size=size)).text
        return page[page.index("Does anyone lose") : page.index("Can this much data")]

    first, second = copy((0, 30, 40)), copy((2, 32, 40))
    assert first == second
    assert ("night" in first, "dusk" in first) == (True, False)
    assert "dusk" in copy((0, 30, 40), size=40)


def test_past_20_000_slices_the_pairs_are_dropped_and_the_rest_are_paged():
    cell = np.arange(150 * 150)
    table = {
        "g": cell % 2,
        "x": cell % 150,
        "y": cell // 150,
        "label": 0 * cell,
        "generic": cell % 3 == 0,
    }
    result = bop_audit.audit(table | {"personalized": 0 * cell}, groups="g", explore=["x", "y"])
    assert (result.slices.count, len(result.slices.items), result.slices.pairs_dropped) == (
        300,
        100,
        True,
    )
    assert "slice_pairs_dropped" in [warning.code for warning in result.warnings]
    assert result.all_slices()[:100] == result.slices.items
    assert sum(line.rows for line in result.all_slices()) == 2 * len(cell)


def patients(size=6000):
    """Sex matters to everybody, `rare` only to the few who have it, and `noise` to nobody."""
    rng = np.random.default_rng(0)
    sex, rare, age = rng.integers(0, 2, size), rng.random(size) < 0.03, rng.integers(18, 90, size)
    risk = 0.2 + 0.3 * sex + 0.45 * rare
    columns = {"sex": sex, "rare": rare, "age": age, "label": rng.random(size) < risk}
    columns |= {"generic": np.full(size, 0.36), "personalized": risk, "no_sex": 0.35 + 0.45 * rare}
    columns |= {"a": np.arange(size) % 2, "b": np.arange(size) // 2 % 2}
    noise = risk + rng.normal(0, 1e-3, (2, size))
    return pl.DataFrame(columns | {"no_rare": 0.21 + 0.3 * sex, "no_a": noise[0], "no_b": noise[1]})


def test_each_attributes_worth_is_an_audit_at_its_share_of_the_level():
    table, spec = patients(), {"metric": "brier", "worthwhile_gain": 0.008}
    without = {name: f"no_{name}" for name in ("sex", "rare", "a", "b")}
    explore = ["rare", "a", "b"]
    result = bop_audit.audit(table, groups="sex", explore=explore, without=without, **spec)
    found = {entry.attribute: entry for entry in result.attributes}
    assert {name: entry.finding for name, entry in found.items()} == {
        "sex": "worth_asking",
        "rare": "worth_asking",
        "a": "negligible",
        "b": "negligible",
    }
    assert found["rare"].lower < 0.008  # only its value shows its worth
    assert "attributes_may_stand_in" in [warning.code for warning in result.warnings]
    assert "Worth asking" in result.report()

    def alone(level):
        columns = {"generic": "no_rare"}
        return bop_audit.audit(table, groups="rare", columns=columns, confidence=1 - level, **spec)

    lower, upper = alone(0.05 / 12), alone(0.05 / 4)
    assert found["rare"].lower == pytest.approx(lower.decision.overall.lower)
    assert found["rare"].upper == pytest.approx(upper.decision.overall.upper)
    assert {value.value: value.lower for value in found["rare"].values} == pytest.approx(
        {line.group["rare"]: line.lower for line in lower.groups}
    )


def ages(*bins):
    return {"column": "age", "bins": bins}


@pytest.mark.parametrize("metric", ["brier", "auc"])
@pytest.mark.parametrize("groups", [["sex"], [ages(50)], ["rare", ages(30, 70)]], ids=str)
def test_a_tally_can_be_audited_with_fewer_attributes_or_edges(metric, groups):
    table = patients(1500)
    tally = bop_audit.make_tally(
        table, groups=["sex", ages(30, 50, 70)], explore="rare", metric=metric
    )
    coarse = bop_audit.audit(tally, groups=groups, explore=[])
    direct = bop_audit.audit(table, groups=groups, metric=metric)
    assert flat(coarse.model_dump(exclude={"summary"})) == close_to(
        flat(direct.model_dump(exclude={"summary"}))
    )
    for finer in ([ages(40)], ["age"], ["label"]):
        with pytest.raises(bop_audit.AuditError, match="only its attributes and its bin edges"):
            bop_audit.audit(tally, groups=finer, explore=[])


def test_a_rollout_gives_each_row_its_groups_model(tmp_path):
    cells = [("female", 30, *GAINS[1:]), ("female", 60, *LOSES[1:]), ("male", 60, *GAINS[1:])]
    result = audit(counted(cells, ("sex", "age")), groups=["sex", ages(50)])
    rollout = bop_audit.Rollout.model_validate(json.loads(result.rollout().model_dump_json()))
    people = pl.DataFrame(
        {
            "sex": ["female", " Female", "female", "male", "male", "other", "male"],
            "age": [18.0, 49.9, 50, 50, 20, 20, None],
        }
    ).with_columns(old=0.1, new=0.9)
    gets = [True, True, False, True, False, False, False]
    assert (rollout.assign(people) == "personalized").to_list() == gets
    assert (rollout.apply(people, generic="old", personalized="new") == 0.9).to_list() == gets
    people.write_csv(tmp_path / "people.csv")
    assert rollout.assign(tmp_path / "people.csv").equals(rollout.assign(people.to_dict()))
    assert len(rollout.fallback_groups(people)) == 4
    with pytest.raises(bop_audit.AuditError, match="no decision"):
        audit(counted([GAINS]), columns={"count": "n", "generic": None}).rollout()


@pytest.mark.parametrize("sizes", [(3, 5, 9), (1, 1, 1, 1), (2, 30), (6,), (4, 4, 12, 20)], ids=str)
@pytest.mark.parametrize("epsilon", [0.05, 0.2, 0.4])
def test_the_floor_for_sizes_lies_under_the_exact_least_sum_of_errors(sizes, epsilon):
    heads = np.array(list(itertools.product(*(range(size + 1) for size in sizes))))
    fair, biased = (stats.binom.pmf(heads, sizes, chance) for chance in (0.5, 0.5 + epsilon))
    drawn = 1 / ((1 + 4 * epsilon**2) ** np.array(sizes) - 1)
    null = fair.prod(axis=1)
    mixture = null * ((biased / fair) @ drawn / drawn.sum())
    exact = np.minimum(null, mixture).sum()
    floor = bop_audit.limits.testing(sizes=sizes, epsilon=epsilon).error_floor_for_sizes
    chi_squared = (mixture**2 / null).sum() - 1
    assert floor == pytest.approx(max(1 - chi_squared**0.5 / 2, 0))
    assert floor <= exact
    if (sizes, epsilon) == ((3, 5, 9), 0.2):
        assert (floor, exact) == pytest.approx((0.7136, 0.7819), abs=1e-4)


def test_the_floor_for_normal_gains_and_for_equal_groups():
    one = bop_audit.limits.testing(sizes=[25], epsilon=2, sd=100)
    exact = 2 * stats.norm.sf(2 * 25**0.5 / 100 / 2)
    assert exact - 0.011 < one.error_floor_for_sizes < exact
    listed, equal = (
        bop_audit.limits.testing(epsilon=0.01, **given)
        for given in ({"sizes": [500] * 8}, {"rows": 4000, "groups": 8})
    )
    assert listed.model_dump() == pytest.approx(equal.model_dump())
    sizes = bop_audit.limits.testing(sizes=[6000, 1000, 1000], epsilon=0.01)
    assert audit(counted([GAINS, LOSES, UNCLEAR])).limits.testing == sizes


def test_fallback_groups_mask_no_doubt_about_the_personalized_model():
    table = patients(3000).with_columns(
        personalized=pl.max_horizontal("personalized", 1 - pl.col("personalized"))
    )
    spec = {"groups": "sex", "metric": "fnr", "threshold": 0.5, "fallback_groups": [{"sex": 1}]}
    assert bop_audit.audit(table, **spec).decision.action == "check_input"


def test_fallback_groups_dilute_no_slice():
    cells = [
        (g, h, 1100, 100, 10_000 if (g, h) == ("a", "x") else 90_000) for g in "ab" for h in "xy"
    ]
    kept = [{"g": "b"}, {"h": "y"}]
    result = audit(
        counted(cells, "gh"), groups=["g", "h"], fallback_groups=kept, required_gain=0.06
    )
    assert [(line.rows, line.finding) for line in result.slices.items] == [
        (10_000, "certified")
    ] * 2


@pytest.mark.parametrize(
    ("good", "bad", "spellings"),
    [
        ("250", "250.0", "exact"),
        ("True", "true", "exact"),
        ("2024-01-01", "2024-01-01 00:00:00", "exact"),
        ("1.5", "1,5", "auto"),
    ],
)
def test_a_rows_model_does_not_depend_on_the_other_rows(good, bad, spellings):
    rollout = audit(counted([(good, *GAINS[1:]), (bad, *LOSES[1:])]), spellings=spellings).rollout()
    assert [rollout.assign({"g": [value]}).item() for value in (good, bad)] == [
        "personalized",
        "generic",
    ]


def test_a_stray_spelling_gets_the_generic_model():
    rollout = audit(counted([("F", *GAINS[1:])])).rollout()
    assert rollout.assign({"g": ["F", "f"]}).to_list() == ["personalized", "generic"]


def test_an_attribute_whose_values_cannot_be_tested_is_not_called_negligible():
    table = patients().with_columns(id=pl.int_range(6000))
    moved = table[:1].with_columns(sex=1 - pl.col("sex"))
    spec = {"groups": ["sex", "rare"], "metric": "brier", "without": {"rare": "no_rare"}}
    spec |= {"worthwhile_gain": 0.02, "columns": {"subject": "id"}, "repeats": "average"}
    findings = [
        bop_audit.audit(each, **spec).attributes[0].finding
        for each in (table, pl.concat([table, moved]))
    ]
    assert findings == ["worth_asking", "undecided"]


def test_totals_are_withheld_unless_enough_different_people_with_unknown_gains_are_hidden():
    def shows_totals(table, **spec):
        return "Gain over everyone" in audit(table, **spec).report(min_group_size=20)

    table = counted([GAINS, ("b", 0, 2, 3), ("c", 0, 0, 12), ("d", 0, 0, 12)])
    assert shows_totals(table)
    assert not shows_totals(table, fallback_groups=[{"g": "c"}, {"g": "d"}])
    cases = table.with_columns(label=(pl.col("g") == "a").cast(int)).filter(pl.col("g") < "c")
    assert not shows_totals(cases, metric="fnr", accept_doubts=["worse_than_chance"])
    rows = [("a", person, 0, person % 3 == 0, 0) for person in range(200)]
    rows += [
        (f"small {group}", person, 0, False, 1) for group in range(10) for person in (200, 201)
    ]
    people = pl.DataFrame(rows, ["g", "id", "label", "generic", "personalized"], orient="row")
    assert not shows_totals(people, columns={"subject": "id"}, repeats="average")
