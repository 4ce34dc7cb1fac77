"""Every AUC of an audit is that of all pairs of its synthetic people, on any scale of scores."""

import numpy as np
import polars as pl
import pytest

import bop_audit
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import read_table
from bop_audit.tally.file import encode

SPEC = {"groups": ["g", "h"], "explore": ["e"], "metric": "auc"}
SCALES = {
    "probabilities": lambda x: 1 / (1 + np.exp(-x)),
    "within 1e-6": lambda x: 0.3 + 1e-7 * x,
    "huge": lambda x: 1e200 * x,
    "tiny": lambda x: 1e-300 * x,
    "points with ties": lambda x: np.round(3 * x).astype(int),
    "float32": lambda x: (100 + 1e-3 * x).astype(np.float32),
}


def people(scale="probabilities", size=900):
    rng = np.random.default_rng(1)
    label = rng.integers(0, 2, size)
    noise = {"generic": 1.5, "personalized": 1, "no g": 1.2}
    scores = {name: SCALES[scale](label + rng.normal(0, sd, size)) for name, sd in noise.items()}
    return pl.DataFrame(
        {
            "g": rng.choice(["north", "NORTH", "south"], size, p=[0.4, 0.1, 0.5]),
            "h": rng.integers(0, 2, size),
            "e": rng.choice(["x", "y", "z"], size),
            "label": label,
            "w": rng.lognormal(size=size),
            **scores,
        }
    )


def over_all_pairs(rows, model, weight):
    positives, negatives = (rows.filter(label=label) for label in (1, 0))
    order = np.sign(np.subtract.outer(positives[model].to_numpy(), negatives[model].to_numpy()))
    weights = np.outer(positives[weight], negatives[weight]) if weight else None
    return np.average((order.astype(float) + 1) / 2, weights=weights)


def gain(table, group=None, baseline="generic", weight=None):
    chosen = (pl.col(c).cast(str).str.to_lowercase() == v for c, v in (group or {}).items())
    rows = table.filter(True, *chosen)
    before, after = (over_all_pairs(rows, model, weight) for model in (baseline, "personalized"))
    return pytest.approx(after - before, abs=1e-9)


def sent(table, **spec):
    """The tally as the  sends it, and the service stores it."""
    tally = read_table(table, parse_spec(SPEC | spec), InputLimits()).tally
    return bop_audit.Tally.from_bytes(encode(tally))


def check_all(result, table, weight=None):
    assert (len(result.groups), len(result.slices.items)) == (4, 19)
    assert result.bop.overall_gain == gain(table, weight=weight)
    for each in [*result.groups, *result.slices.items]:
        assert each.gain == gain(table, each.group, weight=weight)


@pytest.mark.parametrize("scale", SCALES)
def test_groups_slices_and_the_whole_are_ranked_exactly(scale):
    table = people(scale)
    result = bop_audit.audit(table, **SPEC)
    check_all(result, table)
    assert "crowded_scores" not in [warning.code for warning in result.warnings]
    assert not result.doubts


@pytest.mark.parametrize("scale", ["within 1e-6", "points with ties"])
@pytest.mark.parametrize("weight", [None, "w"])
def test_rows_that_spill_to_disk_are_ranked_as_one_table(monkeypatch, scale, weight):
    monkeypatch.setattr("bop_audit.tables.spill.ROWS_AT_ONCE", 250)
    monkeypatch.setattr("bop_audit.tables.table.batch_rows", lambda shape: 200)
    monkeypatch.setattr("bop_audit.tables.ranking.exact._SCOPES_AT_ONCE", 4)
    table = people(scale)
    check_all(bop_audit.audit(table, **SPEC, columns={"weight": weight}), table, weight)


@pytest.mark.full
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_each_auc_is_that_of_scikit_learn(scale, weight):
    from sklearn.metrics import roc_auc_score

    table = people(scale, size=50_000)
    for group in bop_audit.audit(
        table, groups="h", metric="auc", columns={"weight": weight}
    ).groups:
        rows = table.filter(h=int(group.group["h"]))
        wanted = [
            roc_auc_score(rows["label"], rows[model], sample_weight=weight and rows[weight])
            for model in ("generic", "personalized")
        ]
        assert [group.generic_auc, group.personalized_auc] == pytest.approx(wanted, abs=1e-12)


def test_dropped_excluded_and_fallback_rows_are_ranked_as_they_would_be_served():
    table = people().with_columns(generic=pl.when(pl.int_range(pl.len()) > 20).then("generic"))
    left_out = {
        "exclude_groups": [{"g": "south", "h": 0}],
        "fallback_groups": [{"g": "north", "h": 1}],
    }
    result = bop_audit.audit(table, **SPEC, **left_out, on_missing="drop", without={"g": "no g"})

    is_south, is_one = pl.col("g") == "south", pl.col("h") == 1
    audited = table.drop_nulls().filter(~is_south | is_one)
    served = pl.when(~is_south & is_one).then("generic").otherwise("personalized")
    assert result.bop.overall_gain == gain(audited.with_columns(personalized=served))
    judged = audited.filter(is_south | ~is_one)
    for each in result.slices.items:
        assert each.gain == gain(judged, each.group)
    [worth] = result.attributes
    assert worth.gain == gain(judged, baseline="no g")
    assert [value.gain for value in worth.values] == [
        gain(judged, {"g": name}, "no g") for name in ("north", "south")
    ]


def test_an_increasing_change_of_the_scores_leaves_the_placements_as_they_are():
    first, second = (
        sent(people(scale))._counted.sections["placements/generic"]
        for scale in ("probabilities", "within 1e-6")
    )
    assert first.count.tolist() == second.count.tolist()
    for name, sums in first.sums.items():
        assert sums == pytest.approx(second.sums[name], abs=1e-12)


def test_what_is_sent_does_not_grow_with_the_rows():
    few, many = (len(sent(people(size=size)).to_bytes()) for size in (20_000, 100_000))
    assert many < 1.2 * few  # the rarest bins fill up


def test_what_is_sent_gives_the_result_of_the_rows_and_may_change_its_required_gain():
    table = people("within 1e-6")
    check_all(bop_audit.audit(sent(table), required_gain=0.01), table)


@pytest.mark.parametrize(
    "change",
    [
        {"groups": ["g"]},
        {"explore": []},
        {"exclude_groups": [{"h": 0}]},
        {"fallback_groups": [{"h": 0}]},
        {"positive_label": 0},
    ],
)
def test_placements_serve_no_spec_that_would_rank_other_people(change):
    table = people()
    with pytest.raises(bop_audit.AuditError, match=f"`{next(iter(change))}`.*tally the rows again"):
        bop_audit.audit(sent(table), **change)
    assert bop_audit.audit(bop_audit.make_tally(table, **SPEC), **change).groups


def test_grids_add_up_and_placements_do_not():
    table = people()
    halves = table[:400], table[400:]
    added = bop_audit.audit(sum(bop_audit.make_tally(half, **SPEC) for half in halves))
    for each in [*added.groups, *added.slices.items]:
        assert each.gain == pytest.approx(gain(table, each.group).expected, abs=0.002)
    with pytest.raises(bop_audit.AuditError, match="no rows can be added"):
        sent(halves[0]) + sent(halves[1])
