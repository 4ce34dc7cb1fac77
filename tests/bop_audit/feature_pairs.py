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
    "guard on other columns": {
        "guards": [
            {
                "metric": "loss",
                "value_range": [0, 1],
                "columns": {"generic": "slow", "personalized": "fast"},
            }
        ]
    },
    "three classes": {"classes": ["0", "1", "2"], "positive_label": "1"},
    "time to an event": {"columns": {"time": "days", "event": "label"}, "horizon": 30},
    "long form": {"columns": {"arm": "model", "value": "value"}, "join_on": "row"},
    "experiment": {"columns": {"arm": "model", "value": "value"}, "allocation": 0.5},
}
PAIRS = list(itertools.combinations(FEATURES, 2))
CASES = list(itertools.product(METRICS, PAIRS))
# What cannot go together, as the docs say. Everything else must give a result.
_NO_LABEL = ["guards", "guard on auc", "calibration"]
_NO_CLASSES = ["guards", "guard on auc", "tradeoff"]
AMOUNTS = ["squared_error", "absolute_error", "deviance", "pinball"]
_MORE_MODELS = ["without", "envy", "tradeoff"]
_CONFLICTS = {
    "counts": [
        *["squared_error", "absolute_error", "log_loss", "loss", "score", "brier", "auc"],
        *["deviance", "pinball", "repeats", "guards", "guard on auc", "guard on other columns"],
    ],
    "repeats": ["auc", "guard on auc"],
    "one model": [
        *["guards", "guard on auc", "guard on other columns", "slices", "without", "fallback"],
        *["long form", "experiment"],
    ],
    "three classes": [*AMOUNTS, "loss", "score", "join", "tradeoff", "time to an event"],
    "time to an event": [
        *[*AMOUNTS, "loss", "score", "log_loss", "guard on other columns", "weights", "clusters"],
        *["counts", "repeats", "join", "tradeoff", "slices", "long form", "experiment"],
    ],
    "long form": [*_MORE_MODELS, "counts", "join", "experiment"],
    "experiment": [
        *(name for name, metric in METRICS.items() if metric.needs_label),
        *[*_MORE_MODELS, "weights", "clusters", "fallback", "textbook", "join"],
    ],
    "deviance": _NO_CLASSES,
    "pinball": _NO_CLASSES,
    "loss": _NO_LABEL,
    "score": _NO_LABEL,
    "brier": ["guards"],  # a metric may not guard itself
    "auc": ["guard on auc"],
}


def is_refused(metric, features):
    chosen = {metric, *features}
    if "experiment" in chosen and metric in ("loss", "score"):
        chosen.discard("counts")  # its lines are grouped by their outcome too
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
        "slow": rng.uniform(0.2, 1, size),
        "fast": rng.uniform(0, 0.5, size),
        "days": rng.exponential(60, size),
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


def laid_out(table, features, spec):
    """The same people, in the layout that the features ask for."""
    models = "generic", "personalized"
    if "three classes" in features:
        third = pl.when(pl.col("label") == 0, pl.col("row") % 3 == 0).then(2).otherwise("label")
        table = table.with_columns(label=third).with_columns(
            pl.when(score.is_not_null())
            .then(pl.concat_list(0.6 * (1 - score), score, 0.4 * (1 - score)))
            .alias(score.meta.output_name())
            for score in map(pl.col, (*models, "other", "as_a"))
        )
    if "arm" in spec["columns"]:
        own = {"columns": {"value": "slow"}}
        spec["guards"] = [each | own if "columns" in each else each for each in spec["guards"]]
        table = pl.concat(table.with_columns(model=pl.lit(name), value=name) for name in models)
    if "experiment" in features:
        table = table.filter((pl.col("person") // 6 % 2 == 0) == (pl.col("model") == "generic"))
    return table


def case(metric, features):
    """The tables, by the keyword that `audit` takes each under, and the spec."""
    rng = np.random.default_rng([*f"{metric}{features}".encode()])
    table = people(rng, rng.choice([200, 500, 2000]), "missing values" in features)
    spec = spec_for(METRICS[metric]) | {"groups": ["g", "h"], "columns": {}, "guards": []}
    for added in (FEATURES[name] for name in features):
        columns = spec["columns"] | added.get("columns", {})
        spec |= added | {"columns": columns, "guards": spec["guards"] + added.get("guards", [])}
    table = laid_out(table, features, spec)
    if "join" not in features:
        return {"table": table}, spec
    if "tradeoff" in spec:
        spec["tradeoff"] = spec["tradeoff"] | {"score": "other"}
    model = table["row", "personalized"].reverse()
    return {"table": table.drop("personalized"), "personalized": model}, spec
