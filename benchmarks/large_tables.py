"""Large audits, beside the least that reading the same file could cost."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from benchmarks import synthetic
from benchmarks.harness import Line, check, race, started, timed
from tests.support import http_client


def count_rows(path: Path) -> pl.DataFrame:
    """The floor: a streaming group-by count that checks nothing."""
    scan = pl.scan_csv(path) if path.suffix == ".csv" else pl.scan_parquet(path)
    return scan.group_by(pl.exclude("id", "score")).len().collect(engine="streaming")


def check_counts(audit: dict[str, Any], counted: pl.DataFrame) -> None:
    for group in audit["result"]["groups"]:
        lines = counted.filter(**group["group"])
        helped = lines.filter(pl.col("generic") != pl.col("label"), personalized=pl.col("label"))
        expected = (lines["len"].sum(), helped["len"].sum())
        check((group["rows"], group["helped"]) == expected, "a group's counts")


def against_the_floor(folder: Path, quick: bool) -> Iterator[Line]:
    rows = 2_000_000 if quick else 10_000_000
    cases = [("csv", 16, 2), ("parquet", 16, 1.5), ("csv", 1024, 2), ("parquet", 1024, 2)]
    cases = cases[:2] if quick else [*cases, ("csv with unused id and score columns", 16, 2)]
    with started(folder) as service:
        for kind, groups, most in cases:
            path = synthetic.write(folder, kind.split()[0], rows, groups, ids=" " in kind)
            (ours, audit), (floor, counted) = race(
                3 if quick else 5,
                partial(service.upload, path, synthetic.spec(groups)),
                partial(count_rows, path),
            )
            check_counts(audit, counted)
            yield Line(
                f"{rows:,} rows, {groups:,} groups, {kind}",
                f"{ours:.2f} s, {ours / floor:.2f}x the floor's {floor:.2f} s",
                f"{most}x",
                ours <= most * floor,
            )
        path = synthetic.write(folder, "csv", 1_000_000)
        [(ours, _)] = race(3, partial(service.upload, path, synthetic.spec(16)))
        yield Line("1,000,000 rows, 16 groups, csv", f"{ours:.2f} s", "1 s", ours < 1)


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
        yield Line(
            f"{rows:,} rows, {kind}",
            f"{seconds[1]:.1f} s, {seconds[1] / seconds[0]:.1f}x a tenth of them; "
            f"{peaks[1]:.0f} MB against {peaks[0]:.0f} MB",
            "11x; 1 GB",
            seconds[1] <= 11 * seconds[0] and peaks[1] < 1000,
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
        "30 s, 2 GB; 100 ms",
        seconds < 30 and max(samples) < 2000 and slowest < 0.1,
    )
