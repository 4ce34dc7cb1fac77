"""Every metric with every pair of features ends in a consistent result or a clear refusal."""

import csv
import io
import itertools
import random

import numpy as np
import polars as pl
import pytest

import bop_audit
from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.result import Result
from tests.bop_audit.metrics.test_laws import spec_for
from tests.bop_audit.tables.tables import close_to, flat

FEATURES = {
    "weights": {"columns": {"weight": "w"}},
    "repeats": {"columns": {"subject": "person"}, "repeats": "average"},
    "clusters": {"columns": {"cluster": "site", "stratum": "region"}},
    "counts": {"columns": {"count": "n"}},
    "guards": {
        "guards": [
            {
                "metric": "cost",
                "threshold": 0.3,
                "costs": {"false_positive": 1, "false_negative": 3},
            },
            {"metric": "brier", "required_gain": -0.2},
        ]
    },
    "guard on auc": {"guards": [{"metric": "auc", "required_gain": -0.2}]},
    "slices": {"explore": ["region", {"column": "age", "bins": [40]}]},
    "without": {"without": {"g": "other", "age": "generic"}},
    "join": {"join_on": "row"},
    "envy": {"envy": {"columns": {"as_a": {"g": "a", "h": 0}}}},
    "fallback": {"fallback_groups": [{"g": "b"}]},
    "coverage": {
        "exclude_groups": [{"g": "a", "h": 1}],
        "expected_groups": [{"g": "absent", "h": 0}],
    },
    "gaps": {"on_missing": "drop"},
    "calibration": {"calibration": True},
    "tradeoff": {"tradeoff": {"score": "personalized", "gammas": [0.05]}},
    "textbook": {"bounds": "asymptotic"},
    "one model": {"columns": {"generic": None}},
}
# Each of these is a refusal that the docs promise, for a pair that cannot go together.
REFUSALS = {"invalid_spec", "lone_cluster"}
CASES = list(itertools.product(METRICS, itertools.combinations(FEATURES, 2)))


def people(rng, size, gaps):
    """Synthetic, with one group of three rows, one of a single class, and some weights of 0."""
    person = rng.integers(0, size // 2, size)
    group = np.array(["a", "b", "c"])[person % 3].astype(object)
    group[:3], person[:3] = "Zanzibar", size
    label = (rng.random(size) < 0.4) & ~((group == "c") & (person % 2 == 0))
    columns = {"row": np.arange(size), "person": person, "g": group.tolist(), "h": person % 2}
    columns |= {"site": person // 6 % 3, "region": person // 18 % 2, "age": 20 + person % 50}
    columns |= {
        "w": rng.lognormal(0, 1, size) * (rng.random(size) > 0.03),
        "n": rng.integers(0, 4, size),
    }
    noise = {
        "generic": 0.3,
        "personalized": rng.choice([0.1, 0.3, 0.45]),
        "other": 0.25,
        "as_a": 0.2,
    }
    scores = {name: np.clip(rng.normal(0.3 + 0.35 * label, sd), 0, 1) for name, sd in noise.items()}
    table = pl.DataFrame(columns | scores | {"label": label.astype(int)})
    holes = ["label", *scores] if gaps else []
    return table.with_columns(
        pl.when(pl.Series(rng.random(size) > 0.05)).then(name) for name in holes
    )


def check_consistent(result, spec):
    Result.model_validate_json(result.model_dump_json())
    lines = [*result.groups, *result.all_slices(), *(result.attributes or ())]
    for line in lines:
        if line.lower is not None:
            assert line.lower - 1e-9 <= line.gain <= line.upper + 1e-9
    if result.verdict is None:
        assert result.decision is None
        return
    verdicts = {result.bop.verdict, *(guard.verdict for guard in result.guards)}
    assert (result.verdict == "certified") == (verdicts == {"certified"})
    assert (result.verdict == "violated") == ("violated" in verdicts)
    assert result.bop.rows == sum(line.rows for line in result.groups)
    released = [line for line in result.groups if line.rollout == "personalized"]
    assert all(line.finding == "certified" for line in released)
    assert len(released) == result.decision.groups_confirmed
    assert bool(released) == result.decision.action.startswith("release")
    assert result.decision.overall.gain == pytest.approx(result.bop.overall_gain)
    if spec["columns"].keys() & {"weight", "cluster"}:
        assert not result.guaranteed


def check_reports(result):
    assert len(list(csv.reader(io.StringIO(result.report(format="csv"))))) == 1 + result.data.groups
    for form, least in itertools.product(("html", "markdown", "csv"), (0, 15)):
        text = result.report(format=form, min_group_size=least)
        assert not least or "Zanzibar" not in text
        assert form == "csv" or not {"None", "nan"} & set(
            text.replace("None:", "").replace("None ", "").split()
        )


def run(metric, features):
    """Whether it gave a result."""
    rng = np.random.default_rng([*f"{metric}{features}".encode()])
    table = people(rng, rng.choice([60, 500, 2000]), "gaps" in features)
    spec = spec_for(METRICS[metric]) | {"groups": ["g", "h"], "columns": {}}
    for added in (FEATURES[name] for name in features):
        spec |= added | {"columns": spec["columns"] | added.get("columns", {})}
    parts = {}
    if "join" in features:
        table, parts = (
            table.drop("personalized"),
            {"personalized": table["row", "personalized"].reverse()},
        )
        spec |= {"tradeoff": spec["tradeoff"] | {"score": "other"}} if "tradeoff" in spec else {}
    try:
        result, refusal = bop_audit.audit(table, **parts, **spec), None
    except bop_audit.AuditError as error:
        refusal = error
    if refusal:
        assert refusal.code in REFUSALS | ({"column_in_two_roles"} if metric == "loss" else set())
        assert "`" in refusal.detail
        return False
    check_consistent(result, spec)
    check_reports(result)
    saved = bop_audit.make_tally(table, **parts, **spec).to_bytes()
    again = bop_audit.audit(bop_audit.Tally.from_bytes(saved), **spec)
    assert flat(again.model_dump()) == close_to(flat(result.model_dump()))
    return True


@pytest.mark.parametrize(
    "case", [("fpr", ("envy", "calibration")), *random.Random(0).sample(CASES, 25)], ids=str
)
def test_some_pairs(case):
    run(*case)


@pytest.mark.full
@pytest.mark.parametrize("metric", METRICS)
def test_every_pair(metric):
    results = [run(*case) for case in CASES if case[0] == metric]
    assert sum(results) > len(results) / 3
