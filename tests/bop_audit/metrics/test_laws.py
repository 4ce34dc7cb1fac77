"""Every metric in the catalogue obeys the same laws, on synthetic people."""

import math
import random
from statistics import fmean

import numpy as np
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
    "deviance": mean_of(lambda y, p: 2 * (p - y - y * math.log(p))),
    "pinball": mean_of(lambda y, p: 0.8 * (y - p) if y > p else 0.2 * (p - y)),
    "loss": mean_of(lambda y, p: p),
    "score": mean_of(lambda y, p: -p),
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
    if metric.parameter_name:
        spec[metric.parameter_name] = {"power": 1, "quantile": 0.8}[metric.parameter_name]
    if metric.loss_bound is None and not metric.bound_from_range:
        spec["max_difference"] = 50
    elif metric.loss_bound is None and not (metric.needs_label and metric.bound_on_probabilities):
        spec["value_range"] = [0, 1]
    if metric.takes_costs:
        spec["costs"] = {"false_positive": 2, "false_negative": 5}
    return spec | ({"threshold": THRESHOLD} if metric.inputs is Inputs.CLASSES else {})


def figures(result):
    return flat(result.model_dump(exclude={"summary"}))


def through_a_tally(table, spec):
    """Rows are ranked exactly, and a tally that adds up has a grid. Nothing else may differ."""
    is_ranked = spec["metric"] == "auc"
    return bop_audit.audit(bop_audit.make_tally(table, **spec) if is_ranked else table, **spec)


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
    assert figures(added) == close_to(figures(through_a_tally(table, spec)))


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
    rows = [(f"{y}{p}", y, p, 1 - p) for y in (0, 1) for p in (1e-9, 1 - 1e-9)]
    rows += [("both", y, abs(1 - y - 1e-9), abs(y - 1e-9)) for y in (0, 1)]
    table = pl.DataFrame(rows, ["g", "label", "generic", "personalized"], orient="row")
    gains = bop_audit.audit(table, **spec_for(metric)).to_frame()["gain"]
    assert 0 < gains.abs().max() <= (parse_spec(spec_for(metric)).condition.loss_bound or math.inf)


def test_the_summary_and_reports_speak_of_it_in_its_own_words(metric):
    result = bop_audit.audit(people(), **spec_for(metric))
    for text in (result.summary, result.report(), result.report(format="markdown")):
        assert metric.words in text
    assert ("percentage point" in result.summary) == metric.is_rate


def test_the_docs_have_a_row_for_it(metric):
    lines = (ROOT / "docs" / "methods.md").read_text().splitlines()
    assert any(f"`{metric.name}`" in line.split("|")[1] for line in lines if line.startswith("|"))


def estimates(result):
    """Every figure that is no bound, test or size."""
    described = result.model_dump(include={"entropy", "parity"})
    for entry in described["entropy"] or ():
        for name in set(entry) - {"total", "within", "between", "between_by_attribute", "change"}:
            del entry[name]
    frame = result.to_frame().sort("g")
    columns = frame.select("^.*(risk|gain|auc|net_benefit|_rate|precision)$").to_dict(
        as_series=False
    )
    return flat([described, columns, result.bop.overall_gain, result.decision.overall.gain])


def bounds(result):
    lines = [*sorted(result.groups, key=lambda line: line.group["g"]), result.decision.overall]
    return [bound - line.gain for line in lines for bound in (line.lower, line.upper)]


def weighted(table, weights, **spec):
    table = table.with_columns(w=weights)
    return bop_audit.audit(table, columns={"weight": "w"}, max_weight=table["w"].max(), **spec)


def test_equal_weights_change_no_estimate_and_hardly_a_bound(metric):
    table, spec = people(), spec_for(metric)
    plain, found = bop_audit.audit(table, **spec), weighted(table, 7.3, **spec)
    assert estimates(found) == close_to(estimates(plain))
    assert bounds(found) == pytest.approx(bounds(plain), rel=0.06 if metric.is_rate else 1e-4)
    assert found.guaranteed == plain.guaranteed
    assert found.data.effective_rows == pytest.approx(400)


def test_whole_weights_give_the_estimates_of_repeated_rows(metric):
    table, spec = people(), spec_for(metric)
    weights = pl.Series(np.random.default_rng(1).integers(1, 9, table.height))
    repeated = table[np.repeat(np.arange(table.height), weights)]
    found = weighted(table, weights, **spec)
    assert estimates(found) == close_to(estimates(bop_audit.audit(repeated, **spec)))
    assert found.data.rows == 400


def test_the_unit_of_the_weights_does_not_matter(metric):
    table, spec = people(), spec_for(metric)
    weights = pl.Series(np.random.default_rng(2).lognormal(0, 1, table.height))
    first = weighted(table, weights, **spec)
    for factor in (1.4e-9, 1.7e12):
        scaled = weighted(table, weights * factor, **spec)
        assert estimates(scaled) == close_to(estimates(first))
        assert bounds(scaled) == pytest.approx(bounds(first), rel=1e-3)


DESIGN = {"weight": "w", "cluster": "site", "stratum": "region", "subject": "id"}


def surveyed(metric):
    rng, table = np.random.default_rng(3), people()
    table = table.with_columns(id=pl.int_range(400), w=rng.uniform(1, 2, 400))
    table = table.with_columns(site=pl.col("id") // 2, region=pl.col("id") % 2)
    return table, spec_for(metric) | {"columns": DESIGN, "max_weight": 2}


def test_any_split_of_a_survey_adds_up_to_the_same_result(metric):
    table, spec = surveyed(metric)
    spec["columns"] = DESIGN | {"subject": None}
    saved = [
        bop_audit.make_tally(part, **spec).to_bytes() for part in (table[:0], table[:2], table[2:])
    ]
    added = bop_audit.audit(sum(map(bop_audit.Tally.from_bytes, saved)), **spec)
    assert figures(added) == close_to(figures(through_a_tally(table, spec)))


def test_copies_of_each_persons_rows_change_nothing_once_averaged(metric):
    table, spec = surveyed(metric)
    if metric.inputs is Inputs.RANKS:
        with pytest.raises(bop_audit.AuditError, match=r"one row a person.*`brier`"):
            bop_audit.audit(table, repeats="average", **spec)
        return
    once = bop_audit.audit(table, **spec)
    copies = pl.concat([table] * 5).sample(fraction=1, shuffle=True, seed=1)
    found = bop_audit.audit(copies, repeats="average", **spec)
    assert (found.data.rows, found.data.lines) == (400, 2000)
    assert estimates(found) == close_to(estimates(once))
    assert bounds(found) == pytest.approx(bounds(once), rel=1e-3)


def test_a_slice_is_the_audit_of_coarser_groups_at_its_share_of_the_level(metric):
    table, spec = surveyed(metric)
    table = table.with_columns(h=pl.col("id") // 7 % 2)
    slices = bop_audit.audit(table, explore="h", **spec).slices
    assert [level.attributes for level in slices.levels] == [["h"], ["g", "h"]]
    assert slices.count == len(slices.items) == 8
    coarse = bop_audit.audit(table, **spec | {"groups": ["h"], "confidence": 1 - 0.05 / 16})
    for group in coarse.groups:
        [found] = [each for each in slices.items if each.group == group.group]
        assert (found.rows, found.lower is None) == (group.rows, False)
        assert (found.gain, found.lower) == pytest.approx((group.gain, group.lower))


def test_a_fallback_group_is_scored_with_the_generic_model_on_both_sides(metric):
    table, spec = surveyed(metric)
    is_kept = pl.col("g") == "b"
    mixed = table.with_columns(
        personalized=pl.when(is_kept).then("generic").otherwise("personalized")
    )
    gaps = table.with_columns(personalized=pl.when(~is_kept).then("personalized"))
    found = bop_audit.audit(gaps, fallback_groups=[{"g": "b"}], **spec)
    assert estimates(found) == close_to(estimates(bop_audit.audit(mixed, **spec)))
    kept = by_group(found)["b"]
    assert (kept.gain, kept.finding, kept.rollout) == (0, None, "generic")
    alone = bop_audit.audit(table, exclude_groups=[{"g": "b"}], **spec)
    assert found.verdict == alone.verdict
    assert by_group(found)["a"].upper == pytest.approx(by_group(alone)["a"].upper, rel=0.01)
