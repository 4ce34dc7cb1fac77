import re

import numpy as np
import orjson
import pytest

from bop_audit.schemas.result import Result
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.tally.cleaned import Misreport, Notice
from bop_audit.tally.comparison import ClassCounts, Comparison
from tests.bop_audit.analysis.tallies import (
    analysis,
    audit,
    codes,
    comparison,
    losses,
    paired,
    scores,
    tally,
)

GAINS, LOSES, UNCLEAR, EMPTY = (80, 20, 1000), (20, 80, 1000), (12, 10, 200), (0, 0, 0)
ONE_MODEL = {"generic": None}
# [label, generic, personalized]: a 2% outcome. The personalized model never alerts.
NEVER_ALERTS = [[[9300, 0], [500, 0]], [[40, 0], [160, 0]]]


def names(groups):
    return [group.group["g"] for group in groups]


def noisy(rows, gain=1.0, seed=0):
    return 5 + gain + np.random.default_rng(seed).normal(size=rows), np.full(rows, 5.0)


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ([GAINS, GAINS], "certified"),
        ([GAINS, UNCLEAR], "inconclusive"),
        ([GAINS, EMPTY], "inconclusive"),
        ([EMPTY], "inconclusive"),
        ([GAINS, UNCLEAR, EMPTY, LOSES], "violated"),
    ],
)
def test_every_group_must_pass_and_any_may_fail(groups, verdict):
    result = audit(paired(*groups))
    assert result.verdict == result.bop.verdict == verdict
    assert result.bop.tests.mcnemar.rejects_null == (verdict == "certified")


def test_harm_is_corrected_for_the_number_of_groups_and_benefit_is_not():
    # Six to none has a p-value of 1/64: under 0.05 / 3, and over 0.05 / 4.
    assert audit(paired((0, 6, 99), GAINS, GAINS, EMPTY)).verdict == "violated"
    assert audit(paired((0, 6, 99), GAINS, GAINS, GAINS)).verdict == "inconclusive"
    many = audit(paired(*[(6, 0, 99)] * 4))
    assert (many.verdict, many.bop.confirmed_count) == ("certified", 4)
    assert audit(paired(*[(6, 0, 99)] * 3, (0, 0, 99))).bop.confirmed_count == 0


def test_a_group_without_rows_comes_last_and_blocks_every_test():
    result = audit(paired(EMPTY, GAINS))
    last, tests = result.groups[-1], result.bop.tests
    assert (last.group, last.gain, last.lower, last.p_value) == ({"g": "g0"}, None, None, None)
    assert (result.bop.estimate, result.bop.lower) == (0.06, None)
    assert (tests.threshold.rejects_null, tests.bootstrap.rejects_null) == (False, False)
    assert result.limits.testing.groups == 1
    assert "empty_groups" in codes(result)
    assert "(g: g0) cannot be judged" in result.headline


def test_blocking_groups_are_the_violated_and_then_the_least_certain():
    result = audit(paired(EMPTY, UNCLEAR, (0, 0, 5), GAINS, LOSES))
    assert names(result.bop.blocking_groups) == ["g4", "g2", "g1", "g0"]
    assert names(result.groups) == ["g4", "g2", "g1", "g3", "g0"]
    assert [group.rows_needed is None for group in result.groups] == [True, True, False, True, True]


def test_long_lists_are_cut_in_the_result_and_whole_in_the_stream():
    found = analysis(paired(*[(i % 7, 3, 50 + i) for i in range(600)]))
    streamed, result = list(found.groups()), found.result
    assert [group.model_dump() for group in result.groups] == streamed[:100]
    assert [group["gain"] for group in streamed] == sorted(group["gain"] for group in streamed)
    assert len({group["group"]["g"] for group in streamed}) == result.bop.blocking_count == 600
    lowest = sorted(streamed, key=lambda group: group["lower"])[:20]
    assert [group.model_dump() for group in result.bop.blocking_groups] == lowest


def test_a_model_that_never_alerts_is_stopped_by_a_guard_and_warned_of_without_one():
    never = comparison([NEVER_ALERTS] * 2)
    unguarded = audit(never)
    assert unguarded.verdict == "certified"
    assert "The false negative rate rises" in unguarded.summary
    assert "from 20% to 100%" in unguarded.warnings[0].detail
    guarded = audit(never, guards=[{"metric": "fnr", "required_gain": -0.02}])
    assert (guarded.verdict, guarded.bop.verdict) == ("violated", "certified")
    assert (guarded.guards[0].estimate, guarded.guards[0].blocking_count) == (-0.8, 2)
    assert "guarded false negative rate" in guarded.summary
    assert "unguarded_rate_harmed" not in codes(guarded)


def test_a_group_that_fails_a_guard_is_not_confirmed_for_rollout():
    alerts_more = [[[9300, 0], [500, 0]], [[0, 40], [0, 160]]]
    result = audit(comparison([NEVER_ALERTS, alerts_more]), guards=[{"metric": "fnr"}])
    assert [(group.finding, group.benefit_confirmed) for group in result.groups] == [
        ("certified", False),
        ("certified", True),
    ]


def test_guards_share_the_correction_for_harm():
    groups = paired((0, 6, 99), GAINS)
    assert audit(groups).verdict == "violated"
    assert audit(groups, guards=[{"metric": "fpr"}]).verdict == "inconclusive"


def test_a_guard_with_no_rows_blocks_the_certificate():
    result = audit(paired(GAINS), guards=[{"metric": "fnr", "required_gain": -0.05}])
    assert (result.verdict, result.bop.verdict) == ("inconclusive", "certified")


def test_a_bootstrap_p_value_equal_to_the_level_rejects():
    tests = audit(paired((500, 0, 1000)), confidence=0.9, bootstrap={"resamples": 9}).bop.tests
    assert (tests.bootstrap.p_value, tests.bootstrap.rejects_null) == (0.1, True)


@pytest.mark.parametrize(("groups", "resamples"), [(1, 0), (1, 18), (1001, 20_000)])
def test_a_bootstrap_that_is_off_futile_or_too_large_is_null_with_a_reason(groups, resamples):
    result = audit(paired(*[GAINS] * groups), bootstrap={"resamples": resamples})
    assert result.bop.tests.bootstrap is None
    assert result.bop.tests.bootstrap_reason
    assert ("bootstrap_skipped" in codes(result)) == (resamples > 0)


def test_real_valued_groups_that_cannot_be_trusted_get_no_bounds():
    constant = np.arange(50) / 10 + 0.1, np.arange(50) / 10
    groups = noisy(30), noisy(29), constant, noisy(100), noisy(100)
    cleaned = tally(losses(*groups, rarer_label_rows=np.array([10, 14, 20, 9, 10])))
    careful = audit(cleaned, metric="log_loss")
    assert (careful.guaranteed, careful.bop.reach) == (True, pytest.approx(34.54, abs=0.01))
    result = audit(cleaned, metric="log_loss", bounds="asymptotic")
    reasons = {group.group["g"]: group.reason for group in result.groups if group.lower is None}
    assert reasons.keys() == {"g1", "g2", "g3"}
    assert "30 rows" in reasons["g1"]
    assert "same on every row" in reasons["g2"]
    assert "10 rows" in reasons["g3"]
    assert (result.verdict, result.limits, result.bop.tests.mcnemar) == ("inconclusive", None, None)
    assert {"approximate_bounds", "groups_without_bounds"} <= set(codes(result))


def test_envy_needs_a_column_for_every_group_and_leaves_the_verdict_alone():
    def envy(*columns):
        misreports = tuple(Misreport((name,), paired(*groups)) for name, groups in columns)
        cleaned = tally(paired(GAINS, GAINS), misreports=misreports)
        result = audit(cleaned, envy={"columns": {name: {"g": name} for name, _ in columns}})
        assert result.verdict == "certified"
        return result.envy

    same = (0, 0, 1000)
    assert envy(("g0", [same, same]), ("g1", [same, same])).verdict == "certified"
    partial = envy(("g0", [same, GAINS]))
    assert (partial.verdict, partial.pairs_tested, partial.pairs_untested) == ("inconclusive", 1, 1)
    envious = envy(("g0", [same, same]), ("unseen", [same, LOSES]))
    assert (envious.verdict, envious.pairs_tested) == ("violated", 3)
    assert (envious.pairs[0].group, envious.pairs[0].reported_as) == ({"g": "g1"}, {"g": "unseen"})


def test_one_model_has_entropy_and_parity_and_no_verdict():
    table = np.zeros((2, 2, 2, 2), dtype=int)
    table[:, :, [0, 1], [0, 1]] = [[[70, 10], [5, 15]], [[40, 10], [10, 40]]]
    result = audit(comparison(table), columns=ONE_MODEL)
    assert (result.verdict, result.bop, result.limits) == (None, None, None)
    assert {entry.model for entry in result.entropy + result.parity} == {"personalized"}
    assert [(g.personalized_risk, g.gain, g.finding) for g in result.groups] == [
        (0.15, None, None),
        (0.2, None, None),
    ]
    assert "error rate is" in result.summary
    assert "25 percentage points" in result.summary


def test_the_favourable_label_decides_which_mistake_is_the_low_benefit():
    def mean_benefit(favorable):
        cleaned = tally(paired((0, 20, 100)), favorable_is_positive=favorable)
        return audit(cleaned).entropy[-1].mean_benefit

    assert (mean_benefit(True), mean_benefit(False)) == (9, 7)


def test_between_by_attribute_is_between_with_that_attribute_alone():
    table = np.random.default_rng(0).integers(1, 99, (2, 3, 2, 2, 2))
    cleaned = tally(
        comparison(table.reshape(6, 2, 2, 2)),
        groups=[(a, b) for a in "xy" for b in ("p", "q", None)],
    )
    both = audit(cleaned, groups=["a", "b"]).entropy
    for name, axis in (("a", 1), ("b", 0)):
        alone = audit(comparison(table.sum(axis=axis))).entropy
        expected = [entry.between for entry in alone]
        assert [entry.between_by_attribute[name] for entry in both] == pytest.approx(expected)


UNNAMED = Comparison(1, {None: ClassCounts(paired(GAINS).predicted[None].mistakes, None)})


@pytest.mark.parametrize(
    ("source", "spec", "code"),
    [
        (paired((0, 0, 50)), {}, "identical_models"),
        (paired(GAINS), {"required_gain": -0.5}, "large_tolerated_loss"),
        (paired(*[GAINS] * 8), {}, "testing_ruled_out"),
        (tally(paired(GAINS), unobserved_groups=10**30), {}, "unobserved_groups"),
        (tally(UNNAMED, classes=("cat", "dog")), {}, "no_positive_label"),
        (tally(UNNAMED, classes=("a", "b", "c")), {}, "more_than_two_classes"),
        (comparison([NEVER_ALERTS]), {"entropy": {"a": 1, "c": 1}}, "entropy_undefined"),
        (tally(paired(GAINS), notices=(Notice("from_the_file", "x"),)), {}, "from_the_file"),
    ],
)
def test_warnings_come_only_when_due(source, spec, code):
    assert code in codes(audit(source, **spec))
    assert codes(audit(paired(GAINS))) == []


def test_the_summary_rounds_bounds_outwards_and_names_what_is_not_covered():
    cleaned = tally(
        paired((11, 10, 540)),
        rows_excluded=1200,
        groups_excluded=2,
        unobserved_groups=3,
        rows_dropped=np.array([7]),
    )
    result = audit(cleaned)
    assert -0.015 < result.bop.lower < -0.014
    for words in (
        "up to 1.5 percentage",
        "1,200 people in 2 excluded",
        "7 people",
        "3 possible groups",
    ):
        assert words in result.summary
    harmed = audit(paired(LOSES))
    assert -0.043 < harmed.bop.upper < -0.042
    assert "loses at least 4.2 percentage points" in harmed.summary


def test_a_certificate_under_a_tolerance_says_when_a_group_does_lose():
    assert "does worse" in audit(paired(LOSES), required_gain=-0.1).summary
    assert "does worse" not in audit(paired(UNCLEAR), required_gain=-0.1).summary


def test_any_counts_and_settings_give_a_whole_result_in_plain_json():
    rng = np.random.default_rng(0)
    for _ in range(150):
        sizes = rng.choice([0, 1, 7, 1000, 2**47], rng.integers(1, 4))
        table = rng.choice(sizes, (rng.integers(0, 6), 2, 2, 2))
        metric, guard = map(str, rng.permutation(["error", "fpr", "fnr"])[:2])
        spec = {
            "metric": metric,
            "required_gain": float(rng.choice([0, 5e-324, -1e-9, -0.02, 0.3, 1e-16 - 1])),
            "confidence": float(rng.choice([0.5000001, 0.95, 0.9999])),
            "epsilon": float(rng.choice([5e-324, 0.01, 0.5])),
            "entropy": {
                "alphas": [0, 5e-324, 1, 10],
                "a": 1e-6,
                "c": float(rng.choice([1e-6, 1e9])),
            },
            "bootstrap": {"resamples": 99},
        }
        spec |= [{}, {"guards": [{"metric": guard}]}, {"columns": ONE_MODEL}][rng.integers(3)]
        found = analysis(comparison(table), **spec)
        text = orjson.dumps(found.result.model_dump())
        assert Result.model_validate_json(text) == found.result
        streamed = [
            GroupResult.model_validate(orjson.loads(orjson.dumps(g)), extra="forbid")
            for g in found.groups()
        ]
        assert streamed == found.result.groups
        assert 1 <= len(re.findall(r"\.( |$)", found.result.summary)) <= 5
        assert len(found.result.headline.split()) <= 30
        assert not re.search("fair|compliant|nan", found.result.summary, re.IGNORECASE)


@pytest.mark.parametrize("scale", [1e-200, 1e-100, 1e150])
@pytest.mark.parametrize("required", [0.0, -1e308, 1e308])
def test_losses_of_any_size_give_a_result(scale, required):
    groups = losses(*((a * scale, b * scale) for a, b in (noisy(500), noisy(0), noisy(800, 0.05))))
    result = audit(groups, metric="loss", required_gain=required)
    assert result.groups[1].gain == pytest.approx(scale, rel=0.3)
    assert (result.verdict == "violated") == (required > 0)


def test_a_group_that_gains_too_little_is_not_called_harmed():
    result = audit(paired((3000, 0, 100_000)), required_gain=0.05)
    assert result.verdict == "violated"
    assert "harm" not in result.headline + result.summary
    assert "gains less than required" in result.headline
    assert "is harmed" in audit(paired((0, 3000, 100_000))).headline


@pytest.mark.parametrize(("favorable", "verb"), [(True, "accepts"), (False, "rejects")])
def test_the_warning_about_extreme_rules_follows_the_favorable_label(favorable, verb):
    # Every score is the highest, so each rule predicts the positive class for everyone.
    counts = scores(group=[0] * 4, positive=[1, 1, 1, 0], step=200)
    cleaned = tally(None, scores=counts, favorable_is_positive=favorable)
    alone = {"generic": None, "personalized": None}
    result = audit(cleaned, columns=alone, tradeoff={"score": "s"})
    codes = [warning.code for warning in result.warnings if "nearly" in warning.code]
    assert codes == [f"tradeoff_{verb}_nearly_everyone"]
