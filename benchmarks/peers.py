"""Whole audits over HTTP, beside other libraries that are handed their data in memory."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from aif360.sklearn import metrics as aif360
from fairlearn.metrics import MetricFrame
from sklearn.metrics import zero_one_loss

from benchmarks import synthetic
from benchmarks.harness import Line, check, race, started, timed

MODELS = ("generic", "personalized")
SPEC = {**synthetic.spec(16), "entropy": {"a": 1, "c": 1}}  # the only benefit that AIF360 knows


def fairlearn_errors(frame: pd.DataFrame, **intervals: Any) -> dict[str, pd.Series]:
    given = {"y_true": frame["label"], "sensitive_features": frame[SPEC["groups"]], **intervals}
    return {
        m: MetricFrame(metrics=zero_one_loss, y_pred=frame[m], **given).by_group for m in MODELS
    }


def check_errors(audit: dict[str, Any], errors: dict[str, pd.Series]) -> None:
    for group in audit["result"]["groups"]:
        for model in MODELS:
            theirs = errors[model][tuple(group["group"].values())]
            check(math.isclose(group[f"{model}_risk"], theirs), "an error rate, from Fairlearn")


def aif360_entropy(
    frame: pd.DataFrame, group_id: Any
) -> dict[tuple[str, int], tuple[float, float]]:
    label = frame["label"]
    return {
        (model, alpha): (
            aif360.generalized_entropy_error(label, frame[model], alpha=alpha),
            aif360.between_group_generalized_entropy_error(
                label, frame[model], prot_attr=group_id, alpha=alpha
            ),
        )
        for model in MODELS
        for alpha in (1, 2)
    }


def _line(work: str, ours: float, theirs: float, least: int) -> Line:
    measured = f"{ours * 1000:.0f} ms against {theirs:.2f} s, {theirs / ours:,.1f}x faster"
    return Line(work, measured, f"{least:,}x", theirs >= least * ours)


def against_peers(folder: Path, quick: bool) -> Iterator[Line]:
    with started(folder) as service:

        def audit_of(rows: int) -> tuple[float, dict[str, Any], pd.DataFrame]:
            path = synthetic.write(folder, "parquet", rows)
            [(seconds, audit)] = race(9, partial(service.upload, path, SPEC))
            return seconds, audit, pd.read_parquet(path)

        rows = 100_000 if quick else 1_000_000
        ours, audit, frame = audit_of(rows)
        theirs, errors = timed(partial(fairlearn_errors, frame))
        check_errors(audit, errors)
        yield _line(f"{rows:,} rows, parquet, beside Fairlearn", ours, theirs, 100)

        group_id = frame.groupby(SPEC["groups"]).ngroup().to_numpy()
        [(theirs, entropy)] = race(1 if quick else 3, partial(aif360_entropy, frame, group_id))
        figures = {(e["model"], e["alpha"]): e for e in audit["result"]["entropy"]}
        for key, (total, between) in entropy.items():
            check(math.isclose(figures[key]["total"], total), "the total, from AIF360")
            check(math.isclose(figures[key]["between"], between, rel_tol=1e-6), "between groups")
        yield _line(f"{rows:,} rows, parquet, beside AIF360", ours, theirs, 5)

        if not quick:
            ours, audit, frame = audit_of(100_000)
            intervals = {"n_boot": 100, "ci_quantiles": [0.025, 0.975], "random_state": 0}
            theirs, errors = timed(partial(fairlearn_errors, frame, **intervals))
            check_errors(audit, errors)
            yield _line("100,000 rows, beside Fairlearn with `n_boot=100`", ours, theirs, 1000)
