"""A synthetic table and a spec for every metric with every pair of features."""

import itertools

import numpy as np
import polars as pl

from bop_audit.metrics.catalogue import METRICS
from tests.bop_audit.metrics.test_laws import spec_for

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
    "missing values": {"on_missing": "drop"},
    "calibration": {"calibration": True},
    "tradeoff": {"tradeoff": {"score": "personalized", "gammas": [0.05]}},
    "textbook": {"bounds": "asymptotic"},
    "one model": {"columns": {"generic": None}},
}
CASES = list(itertools.product(METRICS, itertools.combinations(FEATURES, 2)))
# What cannot go together, as the docs say. Everything else must give a result.
_NO_LABEL = ["guards", "guard on auc", "calibration"]
_NO_CLASSES = ["guards", "guard on auc", "tradeoff"]
_CONFLICTS = {
    "counts": [
        *["squared_error", "absolute_error", "log_loss", "loss", "score", "brier", "auc"],
        *["deviance", "pinball", "repeats", "guards", "guard on auc"],
    ],
    "repeats": ["auc", "guard on auc"],
    "one model": ["guards", "guard on auc", "slices", "without", "fallback"],
    "deviance": _NO_CLASSES,
    "pinball": _NO_CLASSES,
    "loss": _NO_LABEL,
    "score": _NO_LABEL,
    "brier": ["guards"],  # a metric may not guard itself
    "auc": ["guard on auc"],
}


def is_refused(metric, features):
    chosen = {metric, *features}
    return any(chosen.intersection(_CONFLICTS.get(name, ())) for name in chosen)


def people(rng, size, with_missing):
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
    scores = {
        name: np.clip(rng.normal(0.3 + 0.35 * label, sd), 1e-9, 1) for name, sd in noise.items()
    }
    table = pl.DataFrame(columns | scores | {"label": label.astype(int)})
    holes = ["label", *scores] if with_missing else []
    return table.with_columns(
        pl.when(pl.Series(rng.random(size) > 0.05)).then(name) for name in holes
    )


def case(metric, features):
    """The tables, by the keyword that `audit` takes each under, and the spec."""
    rng = np.random.default_rng([*f"{metric}{features}".encode()])
    table = people(rng, rng.choice([200, 500, 2000]), "missing values" in features)
    spec = spec_for(METRICS[metric]) | {"groups": ["g", "h"], "columns": {}, "guards": []}
    for added in (FEATURES[name] for name in features):
        columns = spec["columns"] | added.get("columns", {})
        spec |= added | {"columns": columns, "guards": spec["guards"] + added.get("guards", [])}
    if "join" not in features:
        return {"table": table}, spec
    if "tradeoff" in spec:
        spec["tradeoff"] = spec["tradeoff"] | {"score": "other"}
    model = table["row", "personalized"].reverse()
    return {"table": table.drop("personalized"), "personalized": model}, spec
