"""Guarantees, promises, costs, guards and calibration, on synthetic people."""

import numpy as np
import pytest
from scipy import stats

import bop_audit
from tests.bop_audit.tables.tables import as_csv, outcomes, refused, send

COSTS = {"false_positive": 1, "false_negative": 4}


def people(size=2000, seed=0):
    """The personalized model gives the true risk, and the generic one a noisy guess at it."""
    rng = np.random.default_rng(seed)
    risk = rng.beta(1, 3, size).round(3)
    generic = np.clip(risk + rng.normal(0, 0.2, size), 0.001, 0.999).round(3)
    label = (rng.random(size) < risk).astype(int)
    return {"g": np.arange(size) % 2, "label": label, "generic": generic, "personalized": risk}


def audit(table, **spec):
    return bop_audit.audit(table, **{"groups": ["g"], **spec})


def codes(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize(
    ("spec", "method", "guaranteed", "reach"),
    [
        ({"threshold": 0.5}, "melded", True, None),
        ({"threshold": 0.5, "bounds": "asymptotic"}, "melded", True, None),
        ({"metric": "brier"}, "dirichlet", True, 1),
        ({"metric": "brier", "max_difference": 0.9}, "dirichlet", True, 0.9),
        ({"metric": "brier", "max_difference": 9}, "dirichlet", True, 1),
        ({"metric": "brier", "bounds": "asymptotic"}, "paired_t", False, None),
        ({"metric": "log_loss", "max_difference": 7}, "dirichlet", True, 7),
        ({"metric": "cost", "threshold": 0.2, "costs": COSTS}, "dirichlet", True, 4),
        ({"metric": "net_benefit", "threshold": 0.2}, "dirichlet", True, 1),
        ({"metric": "net_benefit", "threshold": 0.75}, "dirichlet", True, 3),
        (
            {"metric": "net_benefit", "threshold": 0.2, "bounds": "asymptotic"},
            "paired_t",
            False,
            None,
        ),
        ({"metric": "auc"}, "dirichlet", False, 1),
    ],
)
def test_every_verdict_says_how_it_was_bounded(spec, method, guaranteed, reach):
    result = audit(people(), **spec)
    assert (result.bop.method, result.bop.guaranteed, result.bop.reach) == (
        method,
        guaranteed,
        reach,
    )
    assert (result.guaranteed, "approximate_bounds" in codes(result)) == (
        guaranteed,
        not guaranteed,
    )
    for report in (result.report(), result.report(format="markdown", min_group_size=5)):
        assert f"The bounds are {'' if guaranteed else 'not '}guaranteed" in report


def test_without_a_promise_the_loss_bound_is_100_times_the_largest_gain_of_any_audited_row():
    table = people(2400)
    table["label"] = table["label"] + table["personalized"]
    gain = np.abs(table["generic"] - table["label"]) - np.abs(
        table["personalized"] - table["label"]
    )
    largest = np.abs(gain).argmax()
    result = audit(table, metric="absolute_error")
    assert result.bop.reach == pytest.approx(100 * abs(gain[largest]))
    assert not result.guaranteed
    assert f"{result.bop.reach:.3}" not in result.report(min_group_size=5)
    rest = audit(table, metric="absolute_error", exclude_groups=[{"g": table["g"][largest]}])
    assert rest.bop.reach < result.bop.reach


def test_only_the_chosen_test_sets_the_verdict_and_the_summary_names_what_blocks_it():
    rng = np.random.default_rng(0)
    label = np.arange(400) % 2
    generic = 0.5 + rng.normal(0, 0.001, 400)
    table = {"g": 0 * label, "label": label, "generic": generic}
    table["personalized"] = generic + (label - 0.5) / 500 + rng.normal(0, 0.001, 400)

    result = audit(table, metric="brier")
    tests = result.bop.tests
    assert (result.verdict, tests.dirichlet.rejects_null) == ("inconclusive", False)
    assert tests.paired_t.rejects_null
    assert "`max_difference`" in result.summary
    assert "`value_range`" in result.summary
    for way_out in ({"value_range": [0.49, 0.51]}, {"max_difference": 0.01}):
        assert audit(table, metric="brier", **way_out).verdict == "certified"
    assert "reach_blocks_certificate" not in codes(
        audit(table, metric="brier", required_gain=0.001)
    )


@pytest.mark.parametrize("spec", [{"metric": "brier"}, {"metric": "log_loss", "max_difference": 7}])
def test_a_group_that_keeps_the_generic_model_can_pass(spec):
    table = people()
    table["personalized"] = np.where(table["g"] == 1, table["generic"], table["personalized"])
    result = audit(table, required_gain=-0.03, **spec)
    same = result.groups[0]
    assert (result.verdict, same.gain) == ("certified", 0)
    assert -same.lower == pytest.approx(3 * result.bop.reach / 1000, rel=0.01)


def test_small_groups_get_bounds_only_with_a_known_reach():
    table = people(size=10)
    assert None not in [group.lower for group in audit(table, metric="brier").groups]
    assert audit(table, metric="squared_error").bop.reach == 1  # these are probabilities
    assert [group.lower for group in audit(table, metric="loss").groups] == [None] * 2


def test_identical_models_have_bounds_only_with_a_known_reach():
    table = people()
    table["personalized"] = table["generic"]
    assert audit(table, metric="brier", required_gain=-0.01).verdict == "certified"
    assert audit(table, metric="loss", required_gain=-0.01).bop.lower is None
    assert all("identical_models" in codes(audit(table, metric=m)) for m in ("brier", "auc"))
    rounding = {"g": [0] * 50, "generic": [0.1 + 0.2] * 50, "personalized": [0.3] * 50}
    assert audit(rounding, metric="loss").verdict == "inconclusive"


BEYOND = outcomes([1, 0, 1, 0, None], [0.8, 0.1, 0.1, 0.9, 0.0], [0.7, 0.2, 0.9, 0.1, 1.0])


@pytest.mark.parametrize(
    ("spec", "rows"),
    [
        ({"metric": "brier", "max_difference": 0.5}, [3, 4]),
        ({"metric": "absolute_error", "max_difference": 0.5, "positive_label": 0}, [3, 4]),
        ({"metric": "loss", "max_difference": 0.8}, [5]),
        ({"metric": "cost", "threshold": 0.5, "costs": COSTS, "max_difference": 2}, [3]),
        ({"threshold": 0.5, "max_difference": 0.5}, [3, 4]),
        ({"threshold": 0.5, "guards": [{"metric": "log_loss", "max_difference": 1}]}, [3, 4]),
    ],
)
def test_a_row_beyond_the_promise_is_refused_with_its_number(spec, rows):
    reply = send(BEYOND, on_missing="drop", **spec)
    refused(reply, "beyond_max_difference", "`max_difference`", "Remove it", rows=rows)


def test_a_row_exactly_at_the_promise_keeps_it():
    reply = send(outcomes([1], [0.8], [0.1]), metric="loss", max_difference=0.7)
    assert reply["result"]["guaranteed"]


@pytest.mark.parametrize(
    ("spec", "pointer", "words"),
    [
        ({"metric": "net_benefit"}, "/threshold", "such as 0.15"),
        ({"metric": "net_benefit", "threshold": 15}, "/threshold", "below 1"),
        (
            {"metric": "net_benefit", "threshold": {"generic": 0.1, "personalized": 0.2}},
            "/threshold",
            "share one",
        ),
        ({"threshold": {"generic": 0.1}}, "/threshold/personalized", "required"),
        ({"threshold": "0.5"}, "/threshold", "number"),
        ({"metric": "cost"}, "/costs", "false_positive"),
        ({"metric": "cost", "costs": dict.fromkeys(COSTS, 0)}, "/costs", "price"),
        (
            {"metric": "cost", "costs": COSTS | {"false_positve": 1}},
            "/costs/false_positve",
            "`false_positive`",
        ),
        ({"costs": COSTS}, "/costs", "only for the metric `cost`"),
        ({"metric": "brier", "score_range": [0, 1]}, "/score_range", "only for `auc`"),
        ({"metric": "auc", "score_range": [1, 0]}, "/score_range", "lowest score first"),
        ({"metric": "auc", "max_difference": 0.5}, "/max_difference", "remove"),
        ({"metric": "auc", "required_gain": -2}, "/required_gain", "not in per cent"),
        ({"metric": "brier", "max_difference": 0}, "/max_difference", "greater"),
        ({"calibration": True}, "/calibration", "probabilities"),
        ({"guards": [{"metric": "brier"}]}, "/threshold", "give the audit a `threshold`"),
        ({"guards": [{"metric": "fnr", "required_gain": -2}]}, "/guards/0/required_gain", "0.02"),
        ({"guards": [{"metric": "loss"}]}, "/guards", "no other metric can share"),
        ({"metric": "brier", "guards": [{"metric": "fnr"}]}, "/guards", "`threshold`"),
        ({"metric": "brier", "guards": [{"metric": "net_benefit"}]}, "/guards/0/threshold", "0.15"),
        (
            {"metric": "brier", "guards": [{"metric": "auc", "threshold": 0.5}]},
            "/guards/0/threshold",
            "does not use",
        ),
        ({"threshold": 0.5, "guards": [{"metric": "error", "threshold": 0.5}]}, "/guards", "twice"),
        (
            {"threshold": 0.5, "guards": [{"metric": "auc"}], "columns": {"count": "n"}},
            "/columns/count",
            "`auc`",
        ),
    ],
)
def test_settings_that_are_missing_or_unused_are_refused(spec, pointer, words):
    reply = send(BEYOND, **spec)
    refused(reply, "invalid_spec", words)
    assert reply.faults[0].pointer == pointer


@pytest.mark.parametrize(
    "spec",
    [
        {"metric": "brier"},
        {"metric": "net_benefit", "threshold": 0.2},
        {"threshold": 0.5, "calibration": True},
        {"threshold": 0.5, "guards": [{"metric": "brier"}]},
    ],
)
def test_what_needs_probabilities_of_two_classes_refuses_anything_else(spec):
    per_cent = send(outcomes([1, 0], [0.2, 0.3], [0.5, 40]), **spec)
    refused(per_cent, "not_a_probability", "from 0 to 1", column="personalized", rows=[2])
    refused(send(outcomes([0, 1, 2], [0.2] * 3), **spec), "needs_two_classes")


def test_each_model_and_each_guard_may_have_its_own_threshold():
    table = people()
    own = {"generic": 0.3, "personalized": 0.25}
    questions = [
        {"metric": "fnr", "threshold": own},
        {"metric": "net_benefit", "threshold": 0.1},
        {"metric": "net_benefit", "threshold": 0.4},
        {"metric": "cost", "threshold": 0.2, "costs": COSTS},
        {"metric": "log_loss", "max_difference": 7},
        {"metric": "auc"},
    ]
    result = audit(table, metric="brier", guards=questions)
    for guard, question in zip(result.guards, questions, strict=True):
        alone = audit(table, **question).bop
        assert (guard.method, guard.guaranteed) == (alone.method, alone.guaranteed)
        assert (guard.estimate, guard.lower) == pytest.approx((alone.estimate, alone.lower))
        assert guard.upper > alone.upper  # every guard's groups share the chance of `violated`
    assert (result.bop.guaranteed, result.guaranteed) == (True, False)
    missed = [np.mean(table[model][table["label"] == 1] < own[model]) for model in own]
    assert result.guards[0].overall_gain == pytest.approx(missed[0] - missed[1])
    assert "net benefit at a threshold of 0.4" in result.report()


def test_a_tally_serves_fewer_guards_than_it_was_made_for_but_not_others():
    table, guards = people(), [{"metric": "auc"}, {"metric": "fnr", "threshold": 0.2}]
    spec = {"groups": ["g"], "threshold": 0.5, "calibration": True}
    tally = bop_audit.make_tally(table, guards=guards, **spec)
    for changes in ({"guards": guards[1:]}, {"calibration": False}, {"metric": "net_benefit"}):
        again, fresh = audit(tally, **changes), audit(table, **spec | changes)
        assert (again.groups[0].lower, again.data) == (fresh.groups[0].lower, fresh.data)
    for member, value in [
        ("guards", [{"metric": "brier"}]),
        ("guards", [{"metric": "fnr", "threshold": 0.3}]),
        ("metric", "auc"),
    ]:
        with pytest.raises(bop_audit.AuditError, match=f"`{member}`"):
            audit(tally, **{member: value})
    with pytest.raises(bop_audit.AuditError, match="`score_range`"):
        audit(tally, guards=guards, score_range=[0, 2])
    with pytest.raises(bop_audit.AuditError, match="`guards`"):
        _ = tally + bop_audit.make_tally(table, **spec)


def test_net_benefit_is_true_positives_less_priced_false_ones():
    table = people()
    result = audit(table, metric="net_benefit", threshold=0.2)
    for line, inside in [
        (result.bop, table["g"] >= 0),
        *((g, table["g"] == int(g.group["g"])) for g in result.groups),
    ]:
        worth = np.where(table["label"], 1, -0.25)[inside]
        acts = table["generic"][inside] >= 0.2, table["personalized"][inside] >= 0.2, True
        found = line.generic_net_benefit, line.personalized_net_benefit, line.treat_all_net_benefit
        assert found == pytest.approx([np.mean(worth * each) for each in acts])
    assert "treat_all_net_benefit" in result.to_frame().columns


@pytest.mark.parametrize(
    ("threshold", "warned"), [(0.15, True), (0.4, False), (0.6, False), (0.7, True)]
)
def test_error_at_a_lopsided_threshold_points_to_net_benefit(threshold, warned):
    table = people()
    assert ("`net_benefit`" in audit(table, threshold=threshold).summary) == warned
    margins = table | {"generic": table["generic"] * 4 - 2}
    assert "`net_benefit`" not in audit(margins, threshold=threshold).summary


def test_calibration_matches_the_rows_and_sets_no_verdict():
    table = people()
    result = audit(table, metric="brier", calibration=True)
    assert result.bop.lower == pytest.approx(audit(table, metric="brier").bop.lower, abs=1e-12)
    for group, curves in zip(result.groups, result.calibration.curves[1:], strict=True):
        inside = table["g"] == int(group.group["g"])
        label = table["label"][inside]
        for total, drawn in zip(group.calibration, curves.models, strict=True):
            score = table[total.model][inside]
            exact = stats.binomtest(label.sum(), 1000).proportion_ci(0.95)
            assert (total.observed, total.expected) == (label.sum(), pytest.approx(score.sum()))
            assert [total.ratio, total.lower, total.upper] == pytest.approx(
                np.array([label.mean(), *exact]) / score.mean()
            )
            assert drawn.net_benefit == pytest.approx(
                [
                    np.mean((score >= t) * np.where(label, 1, -t / (1 - t)))
                    for t in result.calibration.thresholds
                ]
            )
            ends = np.cumsum([point.rows for point in drawn.reliability])
            parts = np.split(np.argsort(score), ends[:-1])
            assert (ends[-1], 8 <= len(parts) <= 10) == (1000, True)
            for point, part in zip(drawn.reliability, parts, strict=True):
                assert point.observed == pytest.approx(label[part].mean())
                # A score that is alone in its step of 0.005 is kept as the step's middle.
                assert point.predicted == pytest.approx(score[part].mean(), abs=0.0025)


def test_calibration_takes_counted_lines_and_one_model():
    data = as_csv([["F", 1, 0.25, 30], ["F", 0, 0.25, 70]], ["g", "label", "personalized", "n"])
    spec = {"threshold": 0.5, "calibration": True, "columns": {"generic": None, "count": "n"}}
    [total] = send(data, **spec)["result"]["calibration"]["overall"]
    assert (total["observed"], total["expected"], total["ratio"]) == (30, 25, 1.2)


def test_the_rows_needed_give_about_the_promised_power():
    small = people(size=400) | {"g": np.zeros(400, int)}
    spec = {"metric": "brier", "required_gain": 0.018}
    needed = audit(small, **spec).groups[0].rows_needed
    drawn = np.random.default_rng(0).integers(0, 400, 600 * needed)
    samples = {name: column[drawn] for name, column in small.items()}
    frame = audit(samples | {"g": np.arange(len(drawn)) % 600}, **spec).to_frame()
    assert (frame["finding"] == "certified").mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({}, "give `disagreement`"),
        ({"sd": 0.1, "disagreement": 0.1}, "in its place"),
        ({"sd": 0.5, "max_difference": 0.3}, "`max_difference`"),
        ({"sd": -1}, "`sd`"),
        ({"sd": 1e20}, "No audit could be large enough"),
    ],
)
def test_the_planner_refuses_what_cannot_be(query, words):
    with pytest.raises(bop_audit.AuditError) as refusal:
        bop_audit.limits.plan(**{"groups": 4, "gain": 0.02, **query})
    refused(refusal.value, "invalid_parameter", words)
