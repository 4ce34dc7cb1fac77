"""Find a version's spec and table in its registry, and download them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from app.config.settings import Settings
from app.integrations import mlflow_artifacts
from app.integrations.mlflow_artifacts import Listing, Place
from app.integrations.mlflow_client import Version
from app.services.runtime.stopping import raise_if_stopped
from bop_audit.errors import Invalid, too_large
from bop_audit.tables.faults import quote
from bop_audit.tables.json_text import parse_json

FOLDER = "bop_audit"
REPORTS = "reports"
_SPEC = "spec.json"
# What Spark, Dask, Arrow and Ray write into a table's folder.
_PART = re.compile(r"part[-.].*|.+=.*|_SUCCESS|_delta_log|.+\.(parquet|csv|arrow|jsonl)(\.gz)?")


@dataclass(frozen=True)
class Files:
    spec: object  # as the author wrote it
    table: Path


def _contents(client: httpx.Client, place: Place) -> Listing:
    """The folder without hidden files, and without the reports that this service wrote."""
    found = mlflow_artifacts.listing(client, place)
    sizes = {name: size for name, size in found.sizes.items() if not name.startswith(".")}
    return replace(found, sizes=sizes, folders=found.folders - {REPORTS})


def locate(client: httpx.Client, version: Version) -> tuple[Place, Listing] | None:
    """The nearest folder that holds anything. The run's never stands in for a model's own."""
    for candidates in mlflow_artifacts.places(client, version, FOLDER):
        for place in candidates:
            found = _contents(client, place)
            if not (found.sizes or found.folders):
                continue
            if len(candidates) > 1:
                raise Invalid(
                    "ambiguous_source",
                    f"The version's source fits {len(candidates)} logged models of its run, and "
                    f"{place.model_id} has its own {FOLDER} folder. Register the one that you "
                    "mean as `models:/MODEL_ID`.",
                )
            return place, found
    return None


def download(settings: Settings, client: httpx.Client, version: Version, to: Path) -> Files | None:
    """Save the table as `to`. None while the files are missing or still being uploaded."""
    if not (located := locate(client, version)):
        return None
    place, found = located
    table = _table_in(client, place, found)
    if table is None or not (found.sizes.get(_SPEC) and found.sizes[table]):
        return None
    spec = to.with_suffix(".spec")
    for name, target, limit in (
        (_SPEC, spec, settings.max_spec_bytes),
        (table, to, settings.max_upload_bytes),
    ):
        if found.sizes[name] > limit:
            raise too_large(f"{place.path}/{name}", limit)
        size = mlflow_artifacts.download(client, place, name, target, limit, raise_if_stopped)
        if size != found.sizes[name]:
            return None
    # A half-uploaded CSV file reads without error, so check that no file has grown meanwhile.
    if _contents(client, place).sizes != found.sizes:
        return None
    return Files(parse_json(spec.read_bytes(), settings), to)


def _table_in(client: httpx.Client, place: Place, found: Listing) -> str | None:
    tables = sorted(found.sizes.keys() - {_SPEC})
    if len(tables) > 1:
        raise Invalid(
            "several_tables",
            f"{place.path}/ must hold {_SPEC} and one table, but has {tables[:10]}.",
        )
    if tables:
        return tables[0]
    for folder in sorted(found.folders)[:10]:
        inside = _contents(client, replace(place, path=f"{place.path}/{folder}"))
        if any(map(_PART.fullmatch, [*inside.sizes, *inside.folders])):
            # Parts arrive one by one and in no order, and some of them could pass where all fail.
            raise Invalid(
                "table_in_parts",
                f"The table {quote(folder)} is a folder of parts, and MLflow cannot say when all "
                f"of them have arrived. Log one file in {place.path}/: the whole table, or the "
                "tally that `bop-audit tally` makes of the parts.",
            )
    return None
