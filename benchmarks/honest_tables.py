"""Synthetic tables with no input mistake in them, of the kinds that look most like one."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bop_audit.tables.duplicates import FEW_ROWS

Table = dict[str, np.ndarray]
Case = tuple[Table, dict[str, Any]]
SIZES = (20, 40, 100, 400, 4000)


def _risks(rng: np.random.Generator, rows: int, rate: float, strength: float) -> Table:
    """The generic model sees one feature, and both models are a little off."""
    first, second, *errors = rng.normal(size=(4, rows))
    odds = logit(rate) + strength * first
    return {
        "label": (rng.random(rows) < expit(odds + strength * second / 2)).astype(int),
        "generic": expit(odds + 0.3 * errors[0]),
        "personalized": expit(odds + strength * second / 2 + 0.3 * errors[1]),
    }


def _any_question(rng: np.random.Generator, table: Table, rate: float) -> Case:
    questions: list[dict[str, Any]] = [
        {"threshold": 0.5},
        {"metric": "net_benefit", "threshold": rate},
        *({"metric": name} for name in ("brier", "log_loss", "auc", "squared_error")),
    ]
    at = rng.integers(len(questions) + 2)
    if at < len(questions):
        return table, questions[at]
    cut = 0.5 if at == len(questions) else rate
    return table | {name: (table[name] >= cut) * 1 for name in ("generic", "personalized")}, {}


def weak_models(rng: np.random.Generator, rows: int) -> Case:
    rate = rng.uniform(0.2, 0.8)
    return _any_question(rng, _risks(rng, rows, rate, rng.choice([0, 0.1, 0.3, 0.6])), rate)


def rare_outcomes(rng: np.random.Generator, rows: int) -> Case:
    rate = rng.choice([0.002, 0.01, 0.05])
    return _any_question(rng, _risks(rng, rows, rate, rng.choice([0.2, 1, 2])), rate)


def common_outcomes(rng: np.random.Generator, rows: int) -> Case:
    rate = rng.choice([0.8, 0.95, 0.99])
    return _any_question(rng, _risks(rng, rows, rate, rng.choice([0.2, 1, 2])), rate)


def _fitted(rng: np.random.Generator, rows: int, draw: Callable[[np.ndarray], np.ndarray]) -> Table:
    """Least squares on one feature and on two, fitted to other rows."""
    fit = int(rng.choice([100, 1000]))
    features = np.column_stack([np.ones(rows + fit), rng.normal(size=(rows + fit, 2))])
    label = draw(features[:, 1] + features[:, 2] / 2)
    table = {"label": label[fit:]}
    for name, width in (("generic", 2), ("personalized", 3)):
        coefficients = np.linalg.lstsq(features[:fit, :width], label[:fit])[0]
        table[name] = features[fit:, :width] @ coefficients
    return table


def linear_probabilities(rng: np.random.Generator, rows: int) -> Case:
    odds, strength = logit(rng.choice([0.03, 0.2, 0.5, 0.95])), rng.choice([0.5, 2, 6])
    table = _fitted(rng, rows, lambda x: 1.0 * (rng.random(len(x)) < expit(odds + strength * x)))
    return table, {"metric": "squared_error"} if rng.random() < 0.5 else {"threshold": 0.5}


def claim_counts(rng: np.random.Generator, rows: int) -> Case:
    first, second = rng.normal(size=(2, rows))
    rate = rng.choice([0.05, 0.2, 0.6, 2]) * np.exp(0.4 * first)
    finer = rate * np.exp(0.3 * second)
    label = rng.poisson(finer * rng.gamma(2, 0.5, rows))
    return {"label": label, "generic": rate, "personalized": finer}, {"metric": "squared_error"}


def claim_amounts(rng: np.random.Generator, rows: int) -> Case:
    table, spec = claim_counts(rng, rows)
    label = (table["label"] * rng.lognormal(6, 1, rows)).round()
    return {name: column * np.exp(6.5) for name, column in table.items()} | {"label": label}, spec


def whole_numbers(rng: np.random.Generator, rows: int) -> Case:
    low, high = [(1, 2), (1, 3), (1, 5), (0, 2), (0, 10), (-1, 1), (-2, 2)][rng.integers(7)]
    centre, strength = low + (high - low) * rng.uniform(0.3, 0.7), rng.choice([0.2, 0.5, 1])

    def draw(x: np.ndarray) -> np.ndarray:
        spread = (strength * x + rng.normal(size=len(x))) * (high - low) / 3
        return np.clip((centre + spread).round(), low, high)

    return _fitted(rng, rows, draw), {"metric": rng.choice(["squared_error", "absolute_error"])}


def several_classes(rng: np.random.Generator, rows: int) -> Case:
    classes = [(0, 1, 2), (-1, 0, 1), (1, 2, 3, 4)][rng.integers(3)]
    label, *guesses = rng.choice(classes, (3, rows))
    right = rng.random((2, rows)) < rng.choice([0, 0.3, 0.8])
    generic, personalized = np.where(right, label, guesses)
    return {"label": label, "generic": generic, "personalized": personalized}, {"classes": classes}


def rare_successes(rng: np.random.Generator, rows: int) -> Case:
    """Both models' results for each person, of which most are 0, as with clicks or revenue."""
    rate, shared = rng.choice([0.005, 0.03, 0.1, 0.3]), rng.choice([0, 0, 0.5])
    common, *own = rng.random((3, rows)) < rate
    hits = np.where(rng.random(rows) < shared, common, own)
    generic, personalized = hits * (rng.lognormal(0, 1, rows) if rng.random() < 0.5 else 1)
    spec = {"metric": rng.choice(["score", "loss"])}
    return {"generic": generic, "personalized": personalized}, spec


def labels_missing_by_chance(rng: np.random.Generator, rows: int) -> Case:
    table, spec = _any_question(rng, _risks(rng, rows, 0.3, 1), 0.3)
    label = np.where(rng.random(rows) < rng.choice([0.01, 0.03, 0.05]), np.nan, table["label"])
    return table | {"label": label}, spec | {"on_missing": "drop"}


def added_parts(rng: np.random.Generator, rows: int) -> Case:
    """Two to four parts of one size, just large enough for equal counts to be doubted."""
    rate, parts = rng.choice([0.01, 0.05, 0.3]), rng.integers(2, 5)
    size = FEW_ROWS + max(rows // 20, 1)
    table, spec = _any_question(rng, _risks(rng, parts * size, rate, 1), rate)
    return table | {"part": np.arange(parts * size) // size}, spec


def further_models(rng: np.random.Generator, rows: int) -> Case:
    """A weak model without an attribute, or a trade-off on a weak score."""
    table = _risks(rng, rows, 0.3, 1)
    table["further"] = expit(logit(table["generic"]) * rng.choice([0, 0.3]) + rng.normal(size=rows))
    uses = {"without": {"g": "further"}}, {"tradeoff": {"score": "further", "gammas": [1]}}
    return table, {"threshold": 0.5, **uses[rng.integers(2)]}


KINDS = (
    weak_models,
    rare_outcomes,
    common_outcomes,
    linear_probabilities,
    claim_counts,
    claim_amounts,
    whole_numbers,
    several_classes,
    rare_successes,
    labels_missing_by_chance,
    added_parts,
    further_models,
)


def cases(kind: Callable[[np.random.Generator, int], Case], count: int) -> Iterator[Case]:
    rng = np.random.default_rng(KINDS.index(kind))
    for at in range(count):
        table, spec = kind(rng, SIZES[at % len(SIZES)])
        yield table | {"g": rng.integers(2, size=len(table["generic"]))}, {"groups": ["g"], **spec}
