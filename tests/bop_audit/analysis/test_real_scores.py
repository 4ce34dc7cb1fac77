"""Probabilities for real people, against figures that were computed apart from the product."""

import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

import bop_audit
from bop_audit.analysis.gains import verdict_methods
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.stats import clusters
from bop_audit.tables.local import local_limits
from bop_audit.tables.reading import read_table

# The other cases in `scores.json` hold the bounds of an earlier method.
CASES = [*(("scores", at) for at in (0, 2, 4, 5, 6, 7)), *(("outcomes", at) for at in range(3))]


def expected_in(shared, name):
    return json.loads((shared / "expected" / f"{name}.json").read_text())


@pytest.mark.parametrize(("name", "case"), CASES)
def test_the_expected_figures_hold(shared, name, case):
    expected = expected_in(shared, name)["audits"][case]
    result = bop_audit.audit(shared / "data" / expected["file"], **expected["spec"]).model_dump()
    groups = {tuple(group["group"].values()): group for group in result["groups"]}
    ranks = expected["spec"].get("metric") == "auc"

    assert (result["verdict"], len(groups)) == (expected["verdict"], len(expected["groups"]))
    for line in expected["groups"]:
        group = groups[tuple(line["group"])]
        assert (group["rows"], group["finding"]) == (line["rows"], line["finding"])
        for name in line.keys() & {
            "gain",
            "generic_auc",
            "personalized_auc",
            "standard_error",
            "degrees_of_freedom",
        }:
            assert group[name] == pytest.approx(line[name], abs=0.001 if ranks else 1e-9)
        for name in ("lower", "upper"):
            distance = line[name] - line["gain"]
            assert group[name] - group["gain"] == pytest.approx(distance, rel=0.02)
    if wanted := expected.get("decision"):
        decision = result["decision"]
        released = [
            list(name) for name, line in groups.items() if line["rollout"] == "personalized"
        ]
        may_gain = [
            line for line in expected["groups"] if line["gain"] > wanted["generic_risk"] / 100
        ]
        action = "collect_more" if wanted["negligible"] and may_gain else wanted["action"]
        assert (decision["action"], decision["negligible"]) == (action, wanted["negligible"])
        assert sorted(released) == sorted(wanted["personalized"])
        assert decision["share_confirmed"] == pytest.approx(wanted["share"])
        assert decision["worthwhile_gain"] == pytest.approx(wanted["generic_risk"] / 100, rel=1e-3)
        overall, gain = decision["overall"], wanted["overall"]["gain"]
        assert overall["gain"] == pytest.approx(gain, abs=0.001 if ranks else 1e-9)
        for name in ("lower", "upper"):
            distance = wanted["overall"][name] - gain
            assert overall[name] - overall["gain"] == pytest.approx(distance, rel=0.02)


def test_the_bound_from_clusters_totals_is_the_expected_one(shared):
    columns = {"weight": "weight", "stratum": "stratum", "cluster": "psu"}
    spec = parse_spec({"groups": ["race"], "metric": "brier", "columns": columns})
    table = pl.read_csv(shared / "data" / "nhanes2_survey.csv")
    [method] = verdict_methods(read_table(table, spec, local_limits(None)).cleaned, spec)
    gain = method.observed.gain
    found = clusters.bounds(method.clusters, (gain, gain), required=0, level=0.05, upper_level=0.05)
    expected = expected_in(shared, "outcomes")["clusters"]["groups"]
    assert method.clusters.effective == pytest.approx([g["effective_clusters"] for g in expected])
    lower = np.array([group["lower"] for group in expected], dtype=float)
    assert found.lower - gain == pytest.approx(lower - gain, rel=0.02, nan_ok=True)
    assert np.isnan(lower).tolist() == [True, True, False]


@pytest.fixture
def diabetes(shared):
    return pl.read_csv(shared / "data" / "nhanes_diabetes.csv")


@pytest.mark.full
def test_auc_and_brier_score_match_scikit_learn(diabetes):
    from sklearn.metrics import brier_score_loss, roc_auc_score

    ranks, brier = (bop_audit.audit(diabetes, groups="race", metric=m) for m in ("auc", "brier"))
    for result, field, score, tolerance in [
        (ranks, "auc", roc_auc_score, 3e-4),
        (brier, "risk", brier_score_loss, 1e-12),
    ]:
        parts = [(group, diabetes.filter(race=group.group["race"])) for group in result.groups]
        for line, rows in [(result.bop, diabetes), *parts]:
            for model in ("generic", "personalized"):
                peer = score(rows["label"], rows[model])
                assert getattr(line, f"{model}_{field}") == pytest.approx(peer, abs=tolerance)


@pytest.mark.full
def test_net_benefit_and_decision_curves_match_dcurves(diabetes):
    from dcurves import dca

    spec = {"metric": "net_benefit", "threshold": 0.15, "calibration": True}
    result = bop_audit.audit(diabetes, groups="sex", **spec)
    thresholds = result.calibration.thresholds
    for group, curves in zip(result.groups, result.calibration.curves[1:], strict=True):
        rows = diabetes.filter(sex=group.group["sex"]).to_pandas()
        peer = dca(rows, "label", ["generic", "personalized"], thresholds=thresholds)
        ours = {model.model: model.net_benefit for model in curves.models} | {
            "all": curves.treat_all
        }
        for name, curve in ours.items():
            theirs = peer[peer.model == name].net_benefit.to_numpy()
            assert curve == pytest.approx(theirs, abs=1e-12)
            field = f"{name}_net_benefit".replace("all_", "treat_all_")
            assert getattr(group, field) == pytest.approx(theirs[thresholds.index(0.15)])


@pytest.mark.full
def test_delongs_error_matches_proc(shared):
    if not shutil.which("Rscript"):
        pytest.skip("R was not found")
    program = """
        rows <- read.csv(commandArgs(TRUE))
        for (part in split(rows, rows$race)) {
          curve <- function(score) pROC::roc(part$label, score, direction = "<", quiet = TRUE)
          test <- pROC::roc.test(curve(part$personalized), curve(part$generic), method = "delong")
          gain <- test$estimate[1] - test$estimate[2]
          cat(gain, gain / test$statistic, "")
        }"""
    file = shared / "data" / "nhanes_diabetes.csv"
    printed = subprocess.check_output(["Rscript", "-e", program, file], text=True)
    gains, errors = np.array(printed.split(), dtype=float).reshape(-1, 2).T

    frame = bop_audit.audit(file, groups="race", metric="auc").to_frame().sort("race")
    assert frame["gain"].to_list() == pytest.approx(gains, abs=0.001)
    assert frame["standard_error"].to_list() == pytest.approx(errors, rel=0.02)
