"""Thresholds, bins and clusters put each synthetic row where its author would."""

import numpy as np
import polars as pl
import pytest

import bop_audit


@pytest.mark.parametrize("kind", [np.float16, np.float32])
@pytest.mark.parametrize("edge", [0.1, 0.3, 0.7])
@pytest.mark.parametrize("as_stored", [False, True])
def test_a_value_at_a_threshold_or_a_bin_edge_is_compared_as_numpy_does(kind, edge, as_stored):
    near = np.array([np.nextafter(kind(edge), kind(0)), edge, np.nextafter(kind(edge), kind(1))])
    scores = np.repeat(near.astype(kind), [1, 2, 4])
    cut = float(kind(edge)) if as_stored else edge
    table = {"x": scores, "label": [1] * 7, "generic": 0 * scores, "personalized": scores}
    result = bop_audit.audit(table, groups=[{"column": "x", "bins": [cut]}], threshold=cut)
    reaching = int((scores >= cut).sum())
    assert sorted((g.rows, g.helped) for g in result.groups) == [(1, 0), (reaching, reaching)]


def test_text_from_float32_scores_meets_a_threshold_taken_from_them(tmp_path):
    (tmp_path / "t.csv").write_text("g,label,generic,personalized\na,1,0.1,0.3\na,0,0.1,0.2\n")
    result = bop_audit.audit(tmp_path / "t.csv", groups="g", threshold=float(np.float32(0.3)))
    assert (result.groups[0].helped, result.groups[0].hurt) == (1, 0)


def at_sites(names, **more):
    rng = np.random.default_rng(2)
    label, generic = rng.integers(0, 2, (2, 240))
    sites = np.resize(names, 240)
    columns = {"label": label, "generic": generic, "personalized": label, "site": sites}
    return pl.DataFrame({"g": ["a"] * 240, **columns, **more})


def audit(table, columns=None, **spec):
    columns = {"cluster": "site"} | (columns or {})
    return bop_audit.audit(table, groups="g", columns=columns, bounds="asymptotic", **spec)


SITES = ["Northside", "NORTHSIDE", "Southside", " southside", "Eastgate", "Eastgate"]


@pytest.mark.parametrize("metric", ["error", "auc"])
def test_spellings_of_a_site_are_one_cluster_also_across_parts(metric):
    table = at_sites(SITES)
    tidy = table.with_columns(pl.col("site").str.strip_chars().str.to_lowercase())
    [wanted] = audit(tidy, metric=metric).groups
    spec = {"groups": "g", "metric": metric, "columns": {"cluster": "site"}}
    parts = sum(bop_audit.make_tally(part, **spec) for part in table.partition_by("site"))
    for result in (audit(table, metric=metric), bop_audit.audit(parts, bounds="asymptotic")):
        [found] = result.groups
        assert (found.degrees_of_freedom, found.lower) == (2, pytest.approx(wanted.lower))
        assert any("5 became 3" in warning.detail for warning in result.warnings)
    assert audit(table, spellings="exact").groups[0].degrees_of_freedom == 4


def test_codes_that_differ_in_case_are_refused_until_the_spec_decides():
    table = at_sites(["b7", "c1", "B7", "d2"])
    with pytest.raises(bop_audit.AuditError, match="`spellings`") as refusal:
        audit(table)
    assert (refusal.value.code, refusal.value.faults[0].rows[:2]) == ("ambiguous_spellings", [1, 3])
    assert audit(table, spellings="merge").groups[0].degrees_of_freedom == 2
    assert audit(table, spellings="exact").groups[0].degrees_of_freedom == 3


def test_spellings_of_a_stratum_are_one_stratum_with_the_same_clusters():
    table = at_sites([1, 2], region=np.resize(["Coast", "Coast", "COAST", "COAST", *"ii"], 240))
    data = audit(table, {"stratum": "region"}).data
    assert (data.strata, data.clusters) == (2, 4)


def test_a_person_at_two_spellings_of_one_site_is_in_one_cluster():
    table = at_sites(SITES, person=np.arange(240) // 2)
    assert audit(table, {"subject": "person"}, repeats="average").data.clusters == 3


def test_shares_of_people_round_alike_in_any_order_of_the_rows():
    rng = np.random.default_rng(0)
    # Each of 21 people has half of their rows in each class, so each class has 10.5 people.
    person = np.repeat(np.arange(21), 2 * rng.choice([3, 5, 7, 11], 21))
    label, size = np.arange(len(person)) % 2, len(person)
    models = {name: rng.integers(0, 2, size) for name in ("generic", "personalized")}
    table = pl.DataFrame({"g": ["a"] * size, "person": person, "label": label, **models})
    spec = {"groups": "g", "columns": {"subject": "person"}, "repeats": "average"}
    found = {
        rates.rows
        for seed in range(8)
        for model in bop_audit.audit(table.sample(size, shuffle=True, seed=seed), **spec)
        .groups[0]
        .rates
        for rates in (model.true_positive_rate, model.false_positive_rate)
    }
    assert found == {11}
