"""AUC from rows to verdict, on synthetic people, against every pair of them."""

import numpy as np
import pytest
from scipy import special

import bop_audit
from bop_audit.arrays import Bins
from bop_audit.stats import dirichlet


def pairs(label, score):
    """By positive and negative: 1 if they are in order, and a half for a tie."""
    return (np.sign(score[label == 1][:, None] - score[label == 0]) + 1) / 2


def people(seed=0, size=600, noise=(1.2, 0.7)):
    rng = np.random.default_rng(seed)
    label, common = (rng.random(size) < 0.3).astype(int), rng.standard_normal(size)
    generic, personalized = (
        special.expit(label * 1.5 + common / 2 + rng.normal(0, s, size)) for s in noise
    )
    return {
        "g": np.zeros(size, int),
        "label": label,
        "generic": generic,
        "personalized": personalized,
    }


def audit(table, **spec):
    return bop_audit.audit(table, groups=["g"], metric="auc", **spec)


def on_grids(table, confidence=0.95, **spec):
    tally = bop_audit.make_tally(table, groups=["g"], metric="auc", **spec)
    return bop_audit.audit(tally, confidence=confidence)


def codes(result):
    return [warning.code for warning in result.warnings]


def changes(table):
    return pairs(table["label"], table["personalized"]) - pairs(table["label"], table["generic"])


@pytest.mark.parametrize(("way", "rounding"), [(audit, 1e-12), (on_grids, 0.001)])
def test_bounds_are_those_of_the_unrounded_placements(way, rounding):
    table = people()
    change = changes(table)
    gain, by_class = change.mean(), (change.mean(axis=0), change.mean(axis=1))
    marks = {"required": 0, "level": 0.05, "upper_level": 0.05}
    each = [
        dirichlet.bounds(Bins(1, 0 * x.astype(int), 0 * x + 1, x, 0 * x), 1, **marks)
        for x in by_class
    ]
    error = sum(x.var(ddof=1) / len(x) for x in by_class) ** 0.5

    [group] = way(table).groups
    assert group.gain == pytest.approx(gain, abs=rounding)
    assert group.standard_error == pytest.approx(error, rel=10 * rounding)
    assert gain - group.lower == pytest.approx(
        np.hypot(*(gain - b.lower[0] for b in each)), rel=0.03
    )
    assert group.upper - gain == pytest.approx(
        np.hypot(*(b.upper[0] - gain for b in each)), rel=0.03
    )
    textbook = audit(table, bounds="asymptotic")
    assert (textbook.bop.method, textbook.bop.tests.delong.rejects_null) == ("delong", True)
    assert gain - textbook.bop.lower == pytest.approx(1.645 * error, rel=0.03)


def test_the_p_value_is_the_level_at_which_the_bound_meets_the_required_gain():
    table = people()
    [group] = audit(table, required_gain=0.02).groups
    assert 0.001 < group.p_value < 0.5
    assert audit(table, confidence=1 - group.p_value).bop.lower == pytest.approx(0.02, abs=1e-6)
    assert audit(table, required_gain=group.gain - 0.002).groups[0].p_value == 1


@pytest.mark.parametrize("crowded", ["generic", "personalized"])
@pytest.mark.parametrize("width", [1e-1, 1e-2, 1e-3, 1e-6])
def test_rounding_never_moves_a_bound_past_the_exact_gain(crowded, width):
    table = people(size=3000, noise=(0.7, 0.75))
    table[crowded] = 0.3 + width * table[crowded]
    # With so many copies there is no sampling error left to hide behind.
    copies = {name: np.tile(column, 30) for name, column in table.items()}
    exact = changes(table).mean()

    result = on_grids(copies, confidence=0.51)
    assert exact < 0
    assert result.bop.lower <= exact <= result.bop.upper
    assert ("crowded_scores" in codes(result)) == (width < 0.1)
    ranges = {"generic": [0, 1], "personalized": [0, 1], crowded: [0.3, 0.3 + width]}
    mended = on_grids(table, score_range=ranges)
    assert mended.bop.estimate == pytest.approx(exact, abs=0.001)
    assert "crowded_scores" not in codes(mended)


def test_true_ties_count_half_and_cost_no_width():
    table = people()
    table |= {model: table[model].round(1) for model in ("generic", "personalized")}
    result = on_grids(table)
    assert result.bop.estimate == pytest.approx(changes(table).mean(), abs=1e-12)
    assert "crowded_scores" not in codes(result)


def test_a_shift_of_a_whole_group_changes_the_overall_auc_alone():
    table = people()
    table["g"] = np.arange(600) % 2
    table["generic"] = table["generic"].round(2) / 2
    table["personalized"] = table["generic"] + table["g"] / 2
    result = audit(table)
    assert [group.gain for group in result.groups] == pytest.approx([0, 0], abs=1e-12)
    assert result.bop.overall_gain == pytest.approx(changes(table).mean(), abs=1e-12)
    assert result.bop.overall_gain < -0.1
    assert "ranks its own people only" in result.report(format="markdown")


def test_a_group_that_lacks_a_class_has_no_gain_and_blocks_a_certificate():
    table = people(noise=(3, 0.3))
    assert audit(table).verdict == "certified"
    table["g"] = np.where((table["label"] == 0) & (np.arange(600) < 50), 1, 0)
    result = audit(table)
    assert (result.verdict, result.bop.lower) == ("inconclusive", None)
    assert (result.groups[1].gain, result.groups[1].rows > 0) == (None, True)
    assert "one of the two classes" in result.groups[1].reason


def test_a_score_off_the_grid_is_refused_with_the_fix():
    table = people()
    in_points = table | {"generic": 100 * table["generic"]}
    with pytest.raises(bop_audit.AuditError, match=r"`generic`.*`score_range`") as refusal:
        on_grids(in_points)
    assert (refusal.value.code, refusal.value.faults[0].rows) == (
        "score_out_of_range",
        [1, 2, 3, 4, 5],
    )
    ranged = on_grids(in_points, score_range={"generic": [0, 100], "personalized": [0, 1]})
    assert ranged.bop.estimate == pytest.approx(audit(table).bop.estimate, abs=1e-4)


def test_one_model_and_envy_have_an_auc_too():
    table = people() | {"g": np.arange(600) % 2}
    inside = {name: column[table["g"] == 1] for name, column in table.items()}
    alone = audit(table, columns={"generic": None})
    exact = pairs(inside["label"], inside["personalized"]).mean()
    assert (alone.groups[1].generic_auc, alone.verdict) == (None, None)
    assert alone.groups[1].personalized_auc == pytest.approx(exact, abs=1e-12)
    assert "lowest first" in alone.report()

    envy = audit(table | {"as 0": table["generic"]}, envy={"columns": {"as 0": {"g": 0}}}).envy
    assert envy.pairs[0].gain == pytest.approx(changes(inside).mean(), abs=1e-12)
    assert (envy.method, envy.guaranteed) == ("dirichlet", False)


@pytest.mark.parametrize("way", [audit, on_grids])
def test_models_that_rank_alike_are_called_identical(way):
    table = people()
    assert "identical_models" in codes(way(table | {"personalized": table["generic"]}))
    assert "identical_models" not in codes(way(table))


def test_the_rows_needed_give_about_the_promised_power():
    small = people(size=400, noise=(1, 0.8))
    needed = audit(small).groups[0].rows_needed
    drawn = np.random.default_rng(0).integers(0, 400, 200 * needed)
    samples = {name: column[drawn] for name, column in small.items()}
    findings = audit(samples | {"g": np.arange(len(drawn)) % 200}).to_frame()["finding"]
    assert (findings == "certified").mean() == pytest.approx(0.8, abs=0.09)
