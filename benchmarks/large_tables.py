"""Large audits, beside the least that reading the same file could cost."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks import synthetic
from benchmarks.harness import Line, check, race, started, timed
from tests.support import http_client


def count_rows(path: Path) -> pl.DataFrame:
    """The floor for a table of classes: a streaming group-by count that checks nothing."""
    scan = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    return scan.group_by(pl.all()).len().collect(engine="streaming")


def check_counts(audit: dict[str, Any], counted: pl.DataFrame) -> None:
    for group in audit["result"]["groups"]:
        lines = counted.filter(**group["group"])
        helped = lines.filter(pl.col("generic") != pl.col("label"), personalized=pl.col("label"))
        expected = (lines["len"].sum(), helped["len"].sum())
        check((group["rows"], group["helped"]) == expected, "a group's counts")


def mean_brier_gains(path: Path, groups: list[str]) -> pl.DataFrame:
    """The floor for a table of scores: one streaming query that checks nothing."""
    scan = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    before, after = ((pl.col(model) - pl.col("label")) ** 2 for model in synthetic.OUTCOMES[1:])
    return scan.group_by(groups).agg(gain=(before - after).mean()).collect(engine="streaming")


def aucs_by_group(path: Path, groups: list[str]) -> pl.DataFrame:
    from sklearn.metrics import roc_auc_score

    parts = pl.read_parquet(path).partition_by(groups, as_dict=True)
    gains = [
        roc_auc_score(rows["label"], rows["personalized"])
        - roc_auc_score(rows["label"], rows["generic"])
        for rows in parts.values()
    ]
    return pl.DataFrame(list(parts), groups, orient="row").with_columns(gain=pl.Series(gains))


def check_gains(audit: dict[str, Any], expected: pl.DataFrame, within: float) -> None:
    for group in audit["result"]["groups"]:
        gain = expected.filter(**group["group"])["gain"].item()
        check(abs(group["gain"] - gain) < within, "a group's gain")


SCORED = [
    ("csv", "error at a threshold", {"threshold": 0.5}, 2),
    ("csv", "Brier", {"metric": "brier"}, 2),
    ("parquet", "error at a threshold", {"threshold": 0.5}, 2.2),
    ("parquet", "Brier", {"metric": "brier"}, 2.5),
    ("parquet", "AUC", {"metric": "auc"}, 6),
]


def real_tables(folder: Path, quick: bool) -> Iterator[Line]:
    rows, groups = 1_000_000 if quick else 10_000_000, synthetic.spec(16)["groups"]
    with started(folder) as service:
        for kind, work, members, most in SCORED:
            path = synthetic.write(folder, kind, rows, scores=True)
            upload = partial(service.upload, path, {"groups": groups, **members})
            (ours, audit), (floor, gains) = race(
                3 if quick else 5, upload, partial(mean_brier_gains, path, groups)
            )
            with service.weighed() as samples:  # apart, since weighing takes time
                upload()
            if work == "Brier":
                check_gains(audit, gains, 1e-9)
            yield Line(
                f"{rows:,} rows with ids and scores, {kind}, {work}",
                f"{ours:.2f} s, {ours / floor:.2f}x the floor's {floor:.2f} s; {max(samples):.0f} "
                f"MB",
                f"{most}x; 1.5 GB",
                ours <= most * floor and max(samples) < 1500,
            )
        peer, gains = timed(partial(aucs_by_group, path, groups))
        check_gains(audit, gains, 1e-9)
        measured = f"{ours:.2f} s against {peer:.2f} s, {peer / ours:.1f}x faster"
        yield Line("The same, beside scikit-learn by group", measured, "3x", 3 * ours <= peer)


def against_the_floor(folder: Path, quick: bool) -> Iterator[Line]:
    rows = 2_000_000 if quick else 10_000_000
    cases = [("csv", 16, 2), ("parquet", 16, 1.5), ("csv", 1024, 2), ("parquet", 1024, 2)]
    with started(folder) as service:
        for kind, groups, most in cases[:2] if quick else cases:
            path = synthetic.write(folder, kind, rows, groups)
            (ours, audit), (floor, counted) = race(
                3 if quick else 5,
                partial(service.upload, path, synthetic.spec(groups)),
                partial(count_rows, path),
            )
            check_counts(audit, counted)
            yield Line(
                f"{rows:,} rows of classes, {groups:,} groups, {kind}",
                f"{ours:.2f} s, {ours / floor:.2f}x the floor's {floor:.2f} s",
                f"{most}x",
                ours <= most * floor,
            )
        path = synthetic.write(folder, "csv", 1_000_000)
        [(ours, _)] = race(3, partial(service.upload, path, synthetic.spec(16)))
        yield Line("1,000,000 rows of classes, 16 groups, csv", f"{ours:.2f} s", "1 s", ours < 1)


def averaged_people(folder: Path, quick: bool) -> Iterator[Line]:
    rows, path = 1_000_000 if quick else 10_000_000, folder / "visits.parquet"
    people, groups = rows * 3 // 10, synthetic.spec(16)["groups"]
    person = np.random.default_rng(0).permutation(rows) % people
    visits = pl.read_parquet(synthetic.write(folder, "parquet", rows, scores=True))
    visits.with_columns(
        pl.col(groups).gather(person), id=pl.format("patient-{}", pl.Series(person))
    ).write_parquet(path)
    del visits
    spec = {"groups": groups, "metric": "brier", "columns": {"subject": "id"}, "repeats": "average"}
    with started(folder) as service, service.weighed() as samples:
        seconds, audit = timed(partial(service.upload, path, spec))
    check(audit["result"]["data"]["rows"] == people, "the number of people")
    measured = f"{seconds:.1f} s; {max(samples):.0f} MB"
    yield Line(
        f"{rows:,} rows averaged into {people:,} people, parquet",
        measured,
        "6 s; 1.5 GB",
        seconds <= 6 and max(samples) < 1500,
    )


def json_columns(folder: Path, quick: bool) -> Iterator[Line]:
    rows, path = 200_000 if quick else 1_000_000, folder / "request.json"
    frame = synthetic.table(rows)
    body = orjson.dumps({**synthetic.spec(16), "data": frame.to_dict(as_series=False)})
    path.write_bytes(body)
    with started(folder) as service:
        (ours, audit), (parse, _) = race(
            2 if quick else 5, partial(service.post_json, path), lambda: len(orjson.loads(body))
        )
    check_counts(audit, frame.group_by(pl.all()).len())
    measured = f"{ours:.2f} s, {ours / parse:.2f}x orjson's {parse:.2f} s"
    yield Line(f"{rows:,} rows as JSON columns", measured, "3x", ours <= 3 * parse)


def ten_times_the_rows(folder: Path, quick: bool) -> Iterator[Line]:
    small = 200_000 if quick else 10_000_000
    for kind in ("csv",) if quick else ("parquet", "csv"):
        seconds, peaks = [], []
        for rows in (small, 10 * small):
            path = synthetic.write(folder, kind, rows)
            with started(folder) as service, service.weighed() as samples:
                upload = partial(service.upload, path, synthetic.spec(16))
                [(took, audit)] = race(1 if quick else 3, upload)
            check(audit["result"]["data"]["rows"] == rows, "the number of rows")
            seconds.append(took)
            peaks.append(max(samples))
        path.unlink()
        yield _growth(f"{rows:,} rows of classes, {kind}", seconds, peaks, 1000)


def ten_times_the_groups(folder: Path, quick: bool) -> Iterator[Line]:
    """Each group has 50 rows with scores."""
    seconds, peaks, path = [], [], folder / "groups.parquet"
    for groups in (200, 2000) if quick else (5000, 50_000):
        synthetic.in_many_groups(50 * groups, groups).write_parquet(path)
        with started(folder) as service, service.weighed() as samples:
            [(took, audit)] = race(
                1, partial(service.upload, path, {"groups": ["g"], "metric": "brier"})
            )
        check(audit["result"]["data"]["groups"] == groups, "the number of groups")
        seconds.append(took)
        peaks.append(max(samples))
    yield _growth(f"{groups:,} groups of 50 rows, Brier", seconds, peaks, 1500)


def _growth(work: str, seconds: list[float], peaks: list[float], megabytes: int) -> Line:
    return Line(
        work,
        f"{seconds[1]:.1f} s and {peaks[1]:.0f} MB; at a tenth of that, {seconds[0]:.2f} s and "
        f"{peaks[0]:.0f} MB",
        f"11x; {megabytes / 1000:g} GB",
        seconds[1] <= 11 * seconds[0] and peaks[1] < megabytes,
    )


def whole_earth(folder: Path, quick: bool) -> Iterator[Line]:
    attributes, path = 14 if quick else 18, folder / "earth.parquet"
    frame, groups = synthetic.whole_earth(attributes), 2**attributes
    frame.write_parquet(path)
    spec = {"groups": frame.columns[:attributes], "columns": {"count": "n"}}
    with started(folder) as service, http_client(service.url) as client:
        with service.weighed() as samples:
            seconds, audit = timed(partial(service.upload, path, spec))
        data = audit["result"]["data"]
        check((data["rows"], data["groups"]) == (frame["n"].sum(), groups), "people and groups")
        pages = [
            partial(client.get, f"/v1/audits/{audit['id']}/groups", params={"cursor": at, **only})
            for at in range(0, groups, groups // 16)
            for only in ({}, {"finding": "inconclusive"}, {"finding": "violated"})
        ]
        slowest = max(timed(lambda page=page: page().raise_for_status())[0] for page in pages)
    yield Line(
        f"8 billion people in {groups:,} groups, as counts",
        f"{seconds:.1f} s, {max(samples):.0f} MB; slowest page {slowest * 1000:.0f} ms",
        "10 s, 2 GB; 100 ms",
        seconds < 10 and max(samples) < 2000 and slowest < 0.1,
    )
