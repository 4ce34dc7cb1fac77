"""Bounds allow for the losses, weights and clusters that a sample may have missed."""

import math

import numpy as np
import polars as pl
import pytest

import bop_audit

WEIGHTED = {"columns": {"weight": "w"}}
CLUSTERED = {"columns": {"cluster": "site"}}


def pupils(rows, sites=10, seed=0):
    """Synthetic grades from 0 to 20, which the personalized model predicts far better."""
    rng = np.random.default_rng(seed)
    label = rng.uniform(5, 15, rows)
    columns = {"g": np.arange(rows) % 2, "site": np.arange(rows) // 2 % sites, "label": label}
    columns["generic"] = label + rng.choice([-1, 1], rows) * rng.uniform(3, 5, rows)
    columns["personalized"] = label + rng.uniform(-0.5, 0.5, rows)
    return pl.DataFrame(columns | {"w": rng.uniform(1, 3, rows)})


def audit(table, **spec):
    return bop_audit.audit(table, **{"groups": "g", "metric": "squared_error"} | spec)


def refusal(table, **spec):
    with pytest.raises(bop_audit.AuditError) as caught:
        audit(table, **spec)
    return caught.value


@pytest.mark.parametrize(
    ("rows", "spec", "advice", "followed"),
    [
        (600, {}, "`value_range`", {"value_range": [0, 20]}),
        (600, {}, "`value_range`", {"max_difference": 25}),
        (1000, {"required_gain": 5}, "`value_range`", {"value_range": [0, 20]}),
        (600, WEIGHTED | {"value_range": [0, 20]}, "`max_weight`", {"max_weight": 3}),
        (600, WEIGHTED | {"max_weight": 3}, "`value_range`", {"value_range": [0, 20]}),
        (600, WEIGHTED, "and `max_weight`", {"value_range": [0, 20], "max_weight": 3}),
        (
            1000,
            WEIGHTED | {"max_difference": 25, "required_gain": 14.8},
            "`max_weight`",
            {"max_weight": 3},
        ),
        (4000, CLUSTERED, "in `explore`", {"columns": {}, "explore": "site"}),
        (4000, CLUSTERED, '"asymptotic"', {"bounds": "asymptotic"}),
    ],
)
def test_an_audit_that_lacks_a_limit_names_it_and_is_certified_with_it(
    rows, spec, advice, followed
):
    table = pupils(rows)
    result = audit(table, **spec)
    assert result.verdict == "inconclusive"
    for text in (result.summary, result.report(format="markdown")):
        assert advice in text
    assert audit(table, **spec | followed).verdict == "certified"


def test_a_loss_with_no_limit_needs_1000_rows_in_the_judged_groups():
    table = pupils(1000)
    assert audit(table).bop.lower is not None
    for short in (audit(table[1:]), audit(table, fallback_groups=[{"g": 0}])):
        assert (short.bop.lower, short.bop.reach) == (None, None)


@pytest.mark.parametrize(
    ("spec", "reach"),
    [
        ({"metric": "squared_error"}, 0.8**2),
        ({"metric": "absolute_error"}, 0.8),
        ({"metric": "brier"}, 0.8**2 + 2 * 0.1 * 0.8),
        ({"metric": "loss"}, 0.8),
        ({"metric": "log_loss"}, math.log(9)),
        ({"metric": "loss", "max_difference": 0.7}, 0.7),
        ({"metric": "loss", "max_difference": 7}, 0.8),
    ],
)
def test_a_range_of_values_gives_the_loss_bound(spec, reach):
    label = [0, 1] if spec["metric"] in ("brier", "log_loss") else [0.2, 0.8]
    table = {"g": [0, 0], "label": label, "generic": [0.5, 0.5], "personalized": [0.1, 0.9]}
    result = audit(table, value_range=[0.1, 0.9], **spec)
    assert (result.bop.reach, result.guaranteed) == (pytest.approx(reach), True)


@pytest.mark.parametrize("column", ["label", "generic", "personalized"])
def test_a_value_outside_the_range_is_refused_with_the_range_seen(column):
    table = pupils(50)
    table[7, column] = 21.5
    error = refusal(table, value_range=[0, 20])
    assert error.code == "beyond_value_range"
    assert f"`{column}` runs from {table[column].min():.9g} to 21.5" in str(error)


def test_a_row_heavier_than_promised_is_refused():
    table = pupils(50)
    table[7, "w"] = 4
    error = refusal(table, max_weight=3, **WEIGHTED)
    assert (error.code, "a weight of 4," in str(error)) == ("beyond_max_weight", True)


@pytest.mark.parametrize(
    ("rows", "spec"),
    [
        (200, {}),
        (2000, {"required_gain": 5}),
        (200, WEIGHTED | {"max_weight": 5}),
        (300, {"fallback_groups": [{"g": 0}]}),
    ],
)
def test_the_break_even_difference_is_the_largest_promise_that_certifies(rows, spec):
    table = pupils(rows)
    largest = audit(table, **spec).bop.break_even_difference
    verdicts = [audit(table, max_difference=largest * f, **spec).verdict for f in (1, 1.001)]
    assert verdicts == ["certified", "inconclusive"]


def test_there_is_no_break_even_difference_where_no_promise_would_do():
    assert audit(pupils(200), required_gain=20).bop.break_even_difference is None
    assert audit(pupils(4000), **CLUSTERED).bop.break_even_difference is None


def test_a_certificate_takes_29_clusters_and_says_what_harm_it_covers():
    few, enough = (audit(pupils(sites * 200, sites), **CLUSTERED) for sites in (28, 29))
    assert (few.verdict, few.bop.lower) == ("inconclusive", None)
    assert enough.verdict == "certified"
    assert enough.bop.covered_cluster_share == pytest.approx(1 - 0.05 ** (1 / 29))
    assert "9.9% of clusters" in enough.summary
    # An upper bound is at a stricter level, and so takes more clusters.
    assert [group.upper for group in enough.groups] == [None, None]
    assert f"at least +{enough.bop.lower:.0f}"[:11] in enough.report()


@pytest.mark.parametrize("left_out_by", ["fallback_groups", "exclude_groups"])
def test_the_rest_are_judged_at_their_share_of_the_level_once_groups_are_left_out(left_out_by):
    table = pupils(900).with_columns(g=(pl.int_range(900) >= 300).cast(int))
    spec = {"value_range": [0, 20], left_out_by: [{"g": 1}]}

    def lower(rows, **spec):
        return audit(rows, **spec).bop.lower

    alone = table.filter(g=0)
    stricter = lower(alone, value_range=[0, 20], confidence=1 - 0.05 / 3)
    assert lower(table, **spec) == pytest.approx(stricter)
    in_advance = lower(table, chosen_in_advance=[left_out_by], **spec)
    assert in_advance == pytest.approx(lower(alone, value_range=[0, 20]))


def test_an_attribute_that_matters_greatly_to_a_few_is_not_negligible():
    """Without it, the risk of 5% of people is understated by 10 points."""
    rng = np.random.default_rng(0)
    minority = rng.random(20_000) < 0.05
    risk = 0.3 + 0.1 * minority
    table = {"g": minority, "label": rng.random(20_000) < risk, "personalized": risk}
    table |= dict.fromkeys(("generic", "blind"), np.full(20_000, 0.3))
    result = audit(table, metric="brier", without={"g": "blind"})
    [attribute] = result.attributes
    assert attribute.upper < result.decision.worthwhile_gain
    assert attribute.finding != "negligible"
    assert (result.decision.negligible, result.decision.action != "keep_generic") == (True, True)


@pytest.mark.parametrize("seed", range(8))
def test_the_order_of_rows_moves_no_bound(seed):
    table = pupils(4500, 80, seed).with_columns(pl.col("label", "generic", "personalized").round(1))
    table = table.with_columns(id=pl.int_range(4500) % 1500, w=pl.col("w").round(1) + 0.1)
    averaged = {"columns": {"weight": "w", "subject": "id"}, "repeats": "average"}
    spec = [{}, WEIGHTED, CLUSTERED, averaged][seed % 4]
    found = [audit(table.sample(fraction=1, shuffle=True, seed=s), **spec) for s in (1, 2)]
    first, second = (
        each.to_frame().sort("g").select("lower", "upper").to_numpy() for each in found
    )
    assert first == pytest.approx(second, rel=1e-9)


def test_a_lower_bound_stays_below_the_gain_whatever_the_weights():
    table = {"g": [0] * 3, "label": [0, 1, 0], "generic": [0, 1, 1], "personalized": [1, 1, 0]}
    [group] = audit(table | {"w": [1e30, 1, 1]}, metric="error", max_weight=1e30, **WEIGHTED).groups
    assert group.lower <= group.gain <= group.upper
