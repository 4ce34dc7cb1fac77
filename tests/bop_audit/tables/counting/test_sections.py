"""The cleaned tally against the rows themselves."""

import math
import random
from collections import Counter
from fractions import Fraction
from statistics import fmean, pvariance

import pytest

from bop_audit.errors import Invalid
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Condition
from bop_audit.tables import spill
from bop_audit.tables.formats import text
from tests.bop_audit.tables.tables import HEADER, as_csv, outcomes, read

LOSSES = {
    "squared_error": lambda y, p: (y - p) ** 2,
    "absolute_error": lambda y, p: abs(y - p),
    "log_loss": lambda y, p: -math.log(p if y else 1 - p),
    "loss": lambda y, p: p,
}
ENVY = {"columns": {"other": {"g": "a"}}}
WIDE = [*HEADER, "other"]


def scored(labels, size=300):
    rng = random.Random(1)
    return [
        [rng.choice("ab"), rng.choice(labels), rng.random(), rng.random(), rng.random()]
        for _ in range(size)
    ]


def losses_of(comparison):
    [name] = comparison.losses
    return Condition(METRICS[name]).observe(comparison)


def classes_of(comparison):
    [counts] = comparison.predicted.values()
    return counts


def assert_moments(moments, rows, baseline, loss):
    for at, group in enumerate("ab"):
        pairs = [(loss(r[1], r[baseline]), loss(r[1], r[3])) for r in rows if r[0] == group]
        gains = [before - after for before, after in pairs]
        expected = (
            *map(fmean, zip(*pairs, strict=True)),
            fmean(gains),
            pvariance(gains) * len(gains),
        )
        found = moments.baseline_risk, moments.risk, moments.gain, moments.sample.squares
        assert moments.rows[at] == len(pairs)
        assert [column[at] for column in found] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("metric", LOSSES)
@pytest.mark.parametrize(
    ("labels", "positive"),
    [((0, 1), None), ((-1, 1), None), ((1, 0), 0), (("x", "z"), "z"), ((1, 2), 2)],
)
def test_losses_of_probabilities_match_the_rows(tmp_path, monkeypatch, metric, labels, positive):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    rows = scored(labels)
    spec = {"metric": metric, "positive_label": positive, "envy": ENVY}
    cleaned = read(tmp_path, as_csv(rows, WIDE), **spec).cleaned

    def loss(label, predicted):
        return LOSSES[metric](label == labels[1], predicted)

    assert_moments(losses_of(cleaned.models), rows, 2, loss)
    assert_moments(losses_of(cleaned.misreports[0].comparison), rows, 4, loss)
    if metric != "loss":
        rarer = [min(Counter(r[1] for r in rows if r[0] == g).values()) for g in "ab"]
        assert losses_of(cleaned.models).sample.rarer_label_rows.tolist() == rarer


@pytest.mark.parametrize("labels", [(0, 1, 2), (3.5, 7), tuple(range(-50, 5000))])
@pytest.mark.parametrize("block", [120, 2**20])
def test_regression_takes_the_label_as_a_number(tmp_path, monkeypatch, labels, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    rows = scored(labels, 30)
    cleaned = read(tmp_path, as_csv(rows, WIDE), metric="squared_error").cleaned
    assert_moments(losses_of(cleaned.models), rows, 2, LOSSES["squared_error"])
    assert (cleaned.classes, losses_of(cleaned.models).sample.rarer_label_rows is None) == (
        (),
        len(labels) > 2,
    )


def test_a_large_mean_costs_the_variance_no_digits(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    rng = random.Random(2)
    losses = [1e6 + rng.random() for _ in range(2000)]
    data = as_csv(outcomes(losses, losses, [0] * 2000))
    exact = pvariance(map(Fraction, losses)) * 2000
    found = losses_of(read(tmp_path, data, metric="loss").cleaned.models).sample.squares[0]
    assert found == pytest.approx(float(exact), rel=1e-9)


def test_a_gain_that_varies_only_by_rounding_has_no_variance(tmp_path):
    data = as_csv(outcomes([0] * 90, [0.3, 0.4, 0.8] * 30, [0.2, 0.3, 0.7] * 30))
    assert losses_of(
        read(tmp_path, data, metric="loss").cleaned.models
    ).sample.squares.tolist() == [0]


def test_log_loss_is_clipped(tmp_path):
    models = read(tmp_path, as_csv(outcomes([1], [0], [1])), metric="log_loss").cleaned.models
    assert losses_of(models).baseline_risk[0] == pytest.approx(15 * math.log(10))


@pytest.mark.parametrize("metric", ["error", "log_loss"])
def test_thresholded_counts_match_the_rows(tmp_path, metric):
    rows = scored((0, 1))
    cleaned = read(tmp_path, as_csv(rows, WIDE), metric=metric, threshold=0.4, envy=ENVY).cleaned
    for comparison, at in [(cleaned.models, 2), (cleaned.misreports[0].comparison, 4)]:
        cells = [("ab".index(r[0]), r[1], int(r[at] >= 0.4), int(r[3] >= 0.4)) for r in rows]
        assert all(
            classes_of(comparison).confusion[cell] == n for cell, n in Counter(cells).items()
        )
        wrong = Counter((g, int(y != a), int(y != b)) for g, y, a, b in cells)
        assert all(classes_of(comparison).mistakes[cell] == n for cell, n in wrong.items())


def test_one_model_is_its_own_baseline(tmp_path):
    data = as_csv(outcomes([0, 1, 1], ["x"] * 3, [0, 0, 1]))
    cleaned = read(tmp_path, data, columns={"generic": None}).cleaned
    assert classes_of(cleaned.models).mistakes.tolist() == [[[2, 0], [0, 1]]]


def test_every_score_on_an_edge_lands_in_its_own_step(tmp_path):
    rows = [["a", step % 2, step / 200, "fit" if step < 150 else ""] for step in range(201)]
    spec = {
        "columns": {"generic": None, "personalized": None},
        "tradeoff": {"score": "s", "split": {"column": "part", "fit": "fit"}},
    }
    data = as_csv(rows, ["g", "label", "s", "part"])
    cleaned = read(tmp_path, data, **spec).cleaned
    scores = cleaned.scores
    found = zip(scores.step, scores.fit, scores.positive, scores.count, strict=True)
    assert sorted(found) == [(step, step < 150, step % 2, 1) for step in range(201)]
    assert (cleaned.models, cleaned.rows.tolist()) == (None, [201])
    spec["tradeoff"]["split"]["fit"] = "train"
    with pytest.raises(Invalid, match="No row has `train`"):
        read(tmp_path, data, **spec)


def test_a_gap_in_an_envy_column_costs_the_audit_no_row(tmp_path):
    data = as_csv([["a", 1, 0, 1, ""], ["b", 1, 0, 1, 1], ["b", 1, 1, 0, ""]], WIDE)
    with pytest.raises(Invalid) as refusal:
        read(tmp_path, data, envy=ENVY)
    assert refusal.value.faults[0].rows == [3]
    cleaned = read(tmp_path, data, envy=ENVY, on_missing="drop").cleaned
    assert (cleaned.rows.tolist(), cleaned.rows_dropped.tolist()) == ([1, 2], [0, 0])
    assert classes_of(cleaned.misreports[0].comparison).mistakes[1].sum() == 1
    assert [notice.code for notice in cleaned.notices] == ["dropped_from_section"]


def test_envy_columns_are_held_to_the_classes_and_groups(tmp_path):
    with pytest.raises(Invalid, match="`other`"):
        read(tmp_path, as_csv([["b", 1, 0, 1, 0.7]], WIDE), envy=ENVY)
    cleaned = read(tmp_path, as_csv([["b", 1, 0, 1, 1]], WIDE), envy=ENVY).cleaned
    assert [notice.code for notice in cleaned.notices] == ["unmatched_envy_group"]


def test_a_subject_repeated_in_a_far_batch_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(spill, "ROWS_AT_ONCE", 300)
    rows = [["a", 1, 0, 1, person] for person in [*range(2000), *range(0, 2000, 50)]]
    assert (
        read(tmp_path, as_csv(rows[:2000], WIDE), columns={"subject": "other"}).tally.rows == 2000
    )
    with pytest.raises(Invalid, match=r"In 40 rows.*2001, 2002"):
        read(tmp_path, as_csv(rows, WIDE), columns={"subject": "other"})
