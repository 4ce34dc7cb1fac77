"""Every metric with every pair of features gives a consistent result, unless they conflict."""

import csv
import io
import itertools
import os
import random

import pytest

import bop_audit
from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.result import Result
from tests.bop_audit.feature_pairs import AMOUNTS, CASES, FEATURES, PAIRS, case, is_refused
from tests.bop_audit.tables.tables import close_to, flat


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


def check(metric, features):
    tables, spec = case(metric, features)
    if is_refused(metric, features):
        with pytest.raises(bop_audit.AuditError, match="`") as caught:
            bop_audit.audit(**tables, **spec)
        # A metric that takes no classes finds the lists only when it reads a joined part.
        takes_no_classes = metric in (*AMOUNTS, "loss", "score")
        in_a_part = {*features} == {"join", "three classes"} and takes_no_classes
        assert caught.value.code == ("nested_value" if in_a_part else "invalid_spec")
        return
    result = bop_audit.audit(**tables, **spec)
    check_consistent(result, spec)
    check_reports(result)
    saved = bop_audit.make_tally(**tables, **spec).to_bytes()
    again = bop_audit.audit(bop_audit.Tally.from_bytes(saved), **spec)
    if metric == "auc" or "guard on auc" in features:  # a tally that adds up has scores on a grid
        check_consistent(again, spec)
        assert again.bop is None or again.bop.overall_gain == pytest.approx(
            result.bop.overall_gain, abs=2e-3
        )
    else:
        assert flat(again.model_dump()) == close_to(flat(result.model_dump()))


@pytest.mark.parametrize(
    ("metric", "features"),
    [
        ("fpr", ("envy", "calibration")),
        ("auc", ("coverage", "time to an event")),
        *random.Random(0).sample(CASES, 6),
    ],
    ids=str,
)
def test_some_pairs(metric, features):
    check(metric, features)


@pytest.mark.full
@pytest.mark.parametrize("first", list(FEATURES)[:-1])
def test_every_pair(first):
    """Each pair with one metric that allows it and one that does not. `ALL_PAIRS=1` takes all."""
    for features in (pair for pair in PAIRS if pair[0] == first):
        metrics = random.Random(str(features)).sample(list(METRICS), len(METRICS))
        by_outcome = {is_refused(metric, features): metric for metric in metrics}
        for metric in metrics if os.environ.get("ALL_PAIRS") else by_outcome.values():
            check(metric, features)
