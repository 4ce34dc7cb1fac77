"""Every metric in the catalogue obeys the same laws, on synthetic people."""

import math
import random
from statistics import fmean

import polars as pl
import pytest

import bop_audit
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Inputs
from bop_audit.schemas.spec_checks import parse_spec
from tests.bop_audit.tables.tables import WRITERS, close_to, flat
from tests.support import ROOT

pytestmark = pytest.mark.parametrize("metric", METRICS.values(), ids=list(METRICS))
THRESHOLD = 0.4


def mean_of(loss, used=(0, 1)):
    return lambda pairs: fmean(loss(y, p) for y, p in pairs if y in used)


def wrong(label, score):
    return (score >= THRESHOLD) != label


# A group's risk from its (label, prediction) pairs, written apart from the product.
RISKS = {
    "error": mean_of(wrong),
    "fpr": mean_of(wrong, [0]),
    "fnr": mean_of(wrong, [1]),
    "squared_error": mean_of(lambda y, p: (y - p) ** 2),
    "absolute_error": mean_of(lambda y, p: abs(y - p)),
    "log_loss": mean_of(lambda y, p: -math.log(p if y else 1 - p)),
    "loss": mean_of(lambda y, p: p),
    "brier": mean_of(lambda y, p: (y - p) ** 2),
    "cost": mean_of(lambda y, p: wrong(y, p) * (5 if y else 2)),
    "net_benefit": mean_of(lambda y, p: wrong(y, p) * (1 if y else THRESHOLD / (1 - THRESHOLD))),
    "auc": lambda pairs: fmean(
        (p < q) + (p == q) / 2 for y, p in pairs if y for z, q in pairs if not z
    ),
}


def people(size=400):
    rng = random.Random(4)
    labels = [int(rng.random() < 0.4) for _ in range(size)]

    def scores(noise):
        return [round(min(max(rng.gauss(0.3 + 0.3 * y, noise), 0.01), 0.99), 3) for y in labels]

    return pl.DataFrame(
        {
            "g": [rng.choice("abc") for _ in labels],
            "label": labels,
            "generic": scores(0.25),
            "personalized": scores(0.15),
        }
    )


def spec_for(metric):
    spec = {"groups": ["g"], "metric": metric.name, "bootstrap": {"resamples": 0}}
    if metric.takes_costs:
        spec["costs"] = {"false_positive": 2, "false_negative": 5}
    return spec | ({"threshold": THRESHOLD} if metric.inputs is Inputs.CLASSES else {})


def figures(result):
    return flat(result.model_dump(exclude={"summary"}))


def by_group(result):
    return {group.group["g"]: group for group in result.groups}


def test_risks_and_gains_are_those_of_the_rows(metric):
    table = people()
    groups = by_group(bop_audit.audit(table, **spec_for(metric)))
    assert sorted(groups) == ["a", "b", "c"]
    for name, group in groups.items():
        rows = table.filter(g=name)
        before, after = (
            RISKS[metric.name](rows.select("label", model).rows())
            for model in ("generic", "personalized")
        )
        found = group.generic_risk, group.personalized_risk, group.gain
        assert found == pytest.approx((before, after, before - after), abs=1e-12)
        assert group.lower < group.gain < group.upper


def test_any_split_of_the_rows_adds_up_to_the_same_result(metric):
    table, spec = people(), spec_for(metric)
    parts = [table[:1], table[1:1], table[1:3], table[3:250], table[250:]]
    saved = [bop_audit.make_tally(part, **spec).to_bytes() for part in parts]
    added = bop_audit.audit(sum(map(bop_audit.Tally.from_bytes, saved)), **spec)
    assert figures(added) == close_to(figures(bop_audit.audit(table, **spec)))


def test_swapping_the_models_negates_the_gains_and_mirrors_the_bounds(metric):
    table, spec = people().filter(g="a"), spec_for(metric)
    swap = {"generic": "personalized", "personalized": "generic"}
    [group] = bop_audit.audit(table, **spec).groups
    [swapped] = bop_audit.audit(table, columns=swap, **spec).groups
    assert group.gain != 0
    assert (swapped.gain, swapped.lower, swapped.upper) == pytest.approx(
        (-group.gain, -group.upper, -group.lower)
    )


def test_row_order_and_format_do_not_matter(metric, tmp_path):
    table, spec = people(150), spec_for(metric)
    expected, rows = figures(bop_audit.audit(table, **spec)), table.rows()
    for name in ("windows", "json records", "parquet"):
        random.Random(name).shuffle(rows)
        (tmp_path / "table").write_bytes(WRITERS[name](rows, table.columns))
        assert figures(bop_audit.audit(tmp_path / "table", **spec)) == close_to(expected), name


def test_no_row_gains_more_than_the_reach(metric):
    """The models are at opposite extremes, in groups of one row and in one of both classes."""
    rows = [(f"{y}{p}", y, p, 1 - p) for y in (0, 1) for p in (0.0, 1.0)]
    rows += [("both", y, 1.0 - y, float(y)) for y in (0, 1)]
    table = pl.DataFrame(rows, ["g", "label", "generic", "personalized"], orient="row")
    gains = bop_audit.audit(table, **spec_for(metric)).to_frame()["gain"]
    assert 0 < gains.abs().max() <= (parse_spec(spec_for(metric)).condition.reach or math.inf)


def test_the_summary_and_reports_speak_of_it_in_its_own_words(metric):
    result = bop_audit.audit(people(), **spec_for(metric))
    for text in (result.summary, result.report(), result.report(format="markdown")):
        assert metric.words in text
    assert ("percentage point" in result.summary) == metric.is_rate


def test_the_docs_have_a_row_for_it(metric):
    lines = (ROOT / "docs" / "methods.md").read_text().splitlines()
    assert any(f"`{metric.name}`" in line.split("|")[1] for line in lines if line.startswith("|"))
