"""Losses and scores that the caller has computed: their direction, and whom they are about."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import bop_audit
from tests.bop_audit.tables.cleaning.doubting import BOTH, assert_doubted, codes
from tests.bop_audit.tables.tables import WRITERS

LIMITED = {"groups": "g", "max_difference": 1}


def ndcg(prefix="ndcg@10", sign=1):
    """Synthetic queries, on which the personalized model's NDCG is 0.1 lower."""
    rng = np.random.default_rng(0)
    generic = rng.uniform(0.4, 0.8, 600)
    values = {"generic": generic, "personalized": generic + rng.normal(-0.1, 0.03, 600)}
    table = {"g": np.arange(600) % 2} | {f"{prefix} {role}": sign * values[role] for role in BOTH}
    return table, LIMITED | {"columns": {role: f"{prefix} {role}" for role in BOTH}}


@pytest.mark.parametrize(
    "name", ["ndcg@10", "nDCG10", "meanAccuracy", "Recall_at_5", "rewards", "judge.rating", "F1"]
)
def test_a_score_under_loss_is_doubted_and_the_advice_finds_the_harm(name):
    table, spec = ndcg(name)
    assert_doubted(result := bop_audit.audit(table, metric="loss", **spec), "loss_is_a_score")
    assert "set `metric` to `score`" in result.summary
    advised = bop_audit.audit(table, metric="score", **spec)
    assert (advised.verdict, advised.doubts) == ("violated", [])
    group = advised.groups[0]
    assert group.gain == pytest.approx(group.personalized_score - group.generic_score)
    assert group.generic_score == pytest.approx(0.6, abs=0.02)


@pytest.mark.parametrize(
    "name", ["rating_error", "brier_score", "one_minus_recall", "1-ndcg", "operating", "account"]
)
def test_a_loss_may_mention_a_score(name):
    table, spec = ndcg(name)
    assert bop_audit.audit(table, metric="loss", **spec).verdict == "certified"


def test_a_negated_score_is_not_told_to_change_its_signs():
    table, spec = ndcg("neg_ndcg", sign=-1)
    result = bop_audit.audit(table, metric="loss", **spec)
    assert (result.verdict, codes(result)) == ("violated", ["loss_is_a_score"])
    assert "give the score itself under `score`" in result.summary
    assert "sign" not in result.summary


@pytest.mark.parametrize(("name", "code"), [("rmse", "score_is_a_loss"), ("neg_log_loss", None)])
def test_a_loss_under_score(name, code):
    table, spec = ndcg(name, sign=1 if code else -1)
    assert codes(bop_audit.audit(table, metric="score", **spec)) == [code] * bool(code)


@pytest.mark.parametrize("form", ["csv", "json records", "parquet", "xlsx"])
def test_a_pass_or_a_fail_is_a_score_and_no_loss(form, tmp_path):
    rows = [("a", False, True)] * 3 + [("a", True, True), ("a", True, False)]
    (path := tmp_path / "table").write_bytes(WRITERS[form](rows, ["g", *BOTH]))
    [group] = bop_audit.audit(path, groups="g", metric="score").groups
    assert (group.generic_score, group.personalized_score) == pytest.approx((0.4, 0.8))
    with pytest.raises(bop_audit.AuditError, match="finite numbers"):
        bop_audit.audit(path, groups="g", metric="loss")


@pytest.mark.parametrize(
    ("passed", "failed", "guaranteed"), [(1, 0, True), (True, False, True), (1, 0.5, False)]
)
def test_only_passes_and_fails_have_a_range_by_themselves(passed, failed, guaranteed):
    generic = [failed] * 30 + [passed] * 20
    table = {"g": [1] * 50, "generic": generic, "personalized": [passed] * 48 + [failed] * 2}
    found = bop_audit.audit(table, groups="g", metric="score")
    promised = bop_audit.audit(table, groups="g", metric="score", value_range=[0, 1])
    assert (promised.verdict, promised.guaranteed) == ("certified", True)
    assert found.guaranteed == guaranteed
    assert found.groups[0].lower == (promised.groups[0].lower if guaranteed else None)


def test_a_score_is_a_negated_loss_with_the_span_as_its_limit():
    table, spec = ndcg("value")
    negated, _ = ndcg("value", sign=-1)
    [score, _] = bop_audit.audit(
        table, groups="g", columns=spec["columns"], metric="score", value_range=[0, 1]
    ).groups
    [loss, _] = bop_audit.audit(negated, metric="loss", **spec).groups
    assert (score.gain, score.lower, score.upper) == pytest.approx(
        (loss.gain, loss.lower, loss.upper)
    )
    with pytest.raises(bop_audit.AuditError, match=r"runs from 0\.4\d* to 0\.7"):
        bop_audit.audit(table, metric="score", value_range=[0.5, 1], **spec)


def experiment(rows, amounts, filler=0.0):
    """A synthetic A/B test: 80% get the personalized model, which halves their conversion."""
    rng = np.random.default_rng(1)
    treated = rng.random(rows) < 0.8
    value = (rng.random(rows) < np.where(treated, 0.1, 0.2)) * amounts(rng, rows)
    arms = {"generic": np.where(treated, filler, value)}
    return {"g": np.arange(rows) % 2, **arms, "personalized": np.where(treated, value, filler)}


@pytest.mark.parametrize("metric", ["score", "loss"])
@pytest.mark.parametrize("amounts", [lambda *_: 1.0, lambda rng, n: rng.lognormal(0, 2, n)])
def test_an_experiment_filled_up_with_zeros(metric, amounts):
    spec = {"groups": "g", "metric": metric, "bounds": "asymptotic"}
    table = pl.DataFrame(experiment(4000, amounts))
    assert_doubted(bop_audit.audit(table, **spec), "one_model_a_row")
    parts = sum(bop_audit.make_tally(part, **spec) for part in table.iter_slices(999))
    assert codes(bop_audit.audit(parts, **spec)) == ["one_model_a_row"]


def test_an_experiment_with_empty_cells_is_not_told_to_fill_them():
    with pytest.raises(bop_audit.AuditError, match=r"never a stand-in such as 0.*A/B test"):
        bop_audit.audit(experiment(100, lambda *_: 1.0, np.nan), groups="g", metric="score")


@pytest.mark.parametrize("ones", range(22, 29))
def test_columns_without_overlap_are_doubted_once_chance_is_under_a_thousandth(ones):
    generic = np.arange(120) < ones
    table = {"g": [1] * 120, "generic": generic * 1, "personalized": generic[::-1] * 1}
    doubted = codes(bop_audit.audit(table, groups="g", metric="loss")) == ["one_model_a_row"]
    assert doubted == (stats.hypergeom.pmf(0, 120, ones, ones) < 1e-3) == (ones > 25)


def test_each_model_may_fail_in_another_group():
    first = np.arange(400) < 200
    table = {"g": first, "generic": first * 0.5, "personalized": ~first * 0.5}
    assert not bop_audit.audit(table, groups="g", metric="loss").doubts
