"""What a release stores beyond the kinds of record that 0.1.0 had. It is a project of its own."""

import numpy as np
import polars as pl

from tests.app.monitoring import open_monitor, send
from tests.app.reviewing import review
from tests.support import bearer

# Between them, their tallies hold every kind of section.
SPECS = {
    "scores": {
        "metric": "brier",
        "calibration": True,
        "explore": ["site"],
        "without": {"sex": "no_sex"},
        "guards": [{"metric": "auc"}, {"metric": "net_benefit", "threshold": 0.3}],
    },
    "survey": {
        "metric": "brier",
        "columns": {"weight": "weight", "cluster": "site", "stratum": "region"},
        "guards": [{"metric": "auc"}],
    },
    "visits": {
        "metric": "absolute_error",
        "columns": {"subject": "person"},
        "repeats": "average",
        "guards": [{"metric": "fnr", "threshold": 0.5}],
    },
}


def synthetic_table(rows=300):
    random = np.random.default_rng(0)
    risk, person = random.uniform(0.1, 0.9, rows), np.arange(rows) // 2
    scores = {
        name: np.clip(risk + random.normal(0, noise, rows), 0.01, 0.99).round(2)
        for name, noise in (("generic", 0.3), ("no_sex", 0.2), ("personalized", 0.05))
    }
    columns = {
        "person": person,
        "sex": np.where(person % 2, "female", "male"),
        "site": person // 2 % 6,
        "region": person // 2 % 2,
        "weight": random.integers(1, 9, rows),
        "label": (random.random(rows) < risk).astype(int),
    }
    return pl.DataFrame(columns | scores).write_csv().encode()


def record_second_project(client, submit, folder):
    """Gives its key, its audits by the name of their tally file, and other replies by path."""
    key = bearer(client, "admin", "second")
    client.headers.update(key)
    audits = {}
    for name, members in SPECS.items():
        spec = {"groups": ["sex"], "model": {"name": name, "version": "1"}, **members}
        audits[name] = submit(synthetic_table(), spec | {"metadata": {"é": "1"}})
        (folder / f"{name}.tally").write_bytes(client.get(f"{audits[name]}/tally").content)

    reviewed = audits["visits"]
    reviewer = bearer(client, "review", "second")
    review(client, reviewed.rpartition("/")[2], "reject", reviewer).raise_for_status()
    client.post(f"{reviewed}/links", json={"min_group_size": 20}).raise_for_status()
    open_monitor(client).raise_for_status()
    for batch in (1, 2):
        send(client, batch).raise_for_status()

    paths = [
        *(f"{audits['scores']}/{part}" for part in ("groups", "slices", "rollout")),
        *(f"{reviewed}/{part}" for part in ("reviews", "links")),
        "/v1/gate?model=visits&model_version=1",
        "/v1/audits?metadata.é=1",
        "/v1/keys",
        "/v1/monitors/m",
        "/v1/monitors/m/batches",
    ]
    return {
        "key": key,
        "audits": {name: client.get(path).json() for name, path in audits.items()},
        "replies": {path: client.get(path).raise_for_status().json() for path in paths},
    }
