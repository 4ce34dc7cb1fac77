"""Download a version's spec and table from its registry, and tally them like an upload."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx
import orjson

from app.config.registry import Registry
from app.config.settings import Settings
from app.integrations import mlflow_artifacts, mlflow_client
from app.integrations.mlflow_artifacts import Listing, Location
from app.integrations.mlflow_client import Version
from app.services.audits.submission import Submission, Upload, tally_upload
from app.services.registry import baselines
from app.services.registry.digests import version_digest
from app.services.runtime.scratch import scratch_folder
from app.services.runtime.slots import raise_if_stopped
from bop_audit.errors import Invalid, spec_error, too_large
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.faults import quote
from bop_audit.tables.json_text import parse_json

_LONGEST_NAME = 256  # that of the spec's `model.name`
FOLDER = "bop_audit"
REPORTS = "reports"
_SPEC = "spec.json"
# What Spark, Dask, Arrow and Ray write into a table's folder.
_PART = re.compile(r"part[-.].*|.+=.*|_SUCCESS|_delta_log|.+\.(parquet|csv|arrow|jsonl)(\.gz)?")


def fetch_submission(
    settings: Settings, registry: Registry, client: httpx.Client, version: Version
) -> Submission | None:
    """The version's tallied table, or None while its files are missing or still being uploaded."""
    if len(version.full_name) > _LONGEST_NAME:
        raise Invalid(
            "name_too_long",
            f"The model's name, with its workspace, is over the limit of {_LONGEST_NAME} "
            "characters. Rename the model.",
        )
    with scratch_folder(settings) as folder:
        own = download(settings, client, version, folder / "table")
        if own is None:
            return None
        if not isinstance(own.spec, dict):
            parse_spec(own.spec)  # refuses it in the usual words
        assert isinstance(own.spec, dict)
        document = _complete_spec(own.spec, registry, client, version)
        document["model"]["digest"] = version_digest(client, version, folder / "model")
        alias = baselines.chosen(registry, document)
        document, models = baselines.without_baseline(document), {}
        if alias:
            baseline = baselines.fetch(settings, registry, client, version, alias, folder)
            settings, document = baselines.joined_to(baseline, settings, document)
            models = {"generic": baseline.table}
        upload = Upload(own.table, orjson.dumps(document), models)
        return tally_upload(settings, registry.project, upload)


def _complete_spec(
    document: dict[str, Any], registry: Registry, client: httpx.Client, version: Version
) -> dict[str, Any]:
    """Put the version and the registry's policy in the spec, unless the spec contradicts them."""
    if registry.policy and document.get("policy") not in (None, registry.policy):
        raise spec_error(
            f"This registry fixes `policy` at {registry.policy!r}: leave it out of the spec.",
            "/policy",
            "policy_conflict",
        )
    named_model = document["model"].get("name") if isinstance(document.get("model"), dict) else None
    if named_model not in (None, version.full_name) and not any(
        name == named_model for name, _ in mlflow_client.lineage(client, version)
    ):
        raise spec_error(
            f"The spec is for the model {named_model!r}, not {version.name!r}. Correct `model`, "
            f"or log this model's own files in its {FOLDER} folder.",
            "/model/name",
            "other_model",
        )
    model = {"name": version.full_name, "version": version.number}
    return {**document, "model": model, "policy": registry.policy or document.get("policy")}


@dataclass(frozen=True)
class Files:
    spec: object  # as the author wrote it
    table: Path


def _contents(client: httpx.Client, location: Location) -> Listing:
    """The folder without hidden files, and without the reports that this service wrote."""
    found = mlflow_artifacts.listing(client, location)
    sizes = {name: size for name, size in found.sizes.items() if not name.startswith(".")}
    return replace(found, sizes=sizes, folders=found.folders - {REPORTS})


def locate(client: httpx.Client, version: Version) -> tuple[Location, Listing] | None:
    """The nearest folder that holds anything. The run's never stands in for a model's own."""
    for candidates in mlflow_artifacts.locations(client, version, FOLDER):
        for location in candidates:
            found = _contents(client, location)
            if not (found.sizes or found.folders):
                continue
            if len(candidates) > 1:
                raise Invalid(
                    "ambiguous_source",
                    f"The version's source fits {len(candidates)} logged models of its run, and "
                    f"{location.model_id} has its own {FOLDER} folder. Register the one that you "
                    "mean as `models:/MODEL_ID`.",
                )
            return location, found
    return None


def download(settings: Settings, client: httpx.Client, version: Version, to: Path) -> Files | None:
    """Save the table as `to`. None while the files are missing or still being uploaded."""
    if not (located := locate(client, version)):
        return None
    location, found = located
    table = _table_in(client, location, found)
    if table is None or not (found.sizes.get(_SPEC) and found.sizes[table]):
        return None
    spec = to.with_suffix(".spec")
    for name, target, limit in (
        (_SPEC, spec, settings.max_spec_bytes),
        (table, to, settings.max_upload_bytes),
    ):
        if found.sizes[name] > limit:
            raise too_large(f"{location.path}/{name}", limit)
        size = mlflow_artifacts.download(client, location, name, target, limit, raise_if_stopped)
        if size != found.sizes[name]:
            return None
    # A half-uploaded CSV file reads without error, so check that no file has grown meanwhile.
    if _contents(client, location).sizes != found.sizes:
        return None
    return Files(parse_json(spec.read_bytes(), settings), to)


def _table_in(client: httpx.Client, location: Location, found: Listing) -> str | None:
    tables = sorted(found.sizes.keys() - {_SPEC})
    if len(tables) > 1:
        raise Invalid(
            "several_tables",
            f"{location.path}/ must hold {_SPEC} and one table, but has {tables[:10]}.",
        )
    if tables:
        return tables[0]
    for folder in sorted(found.folders)[:10]:
        inside = _contents(client, replace(location, path=f"{location.path}/{folder}"))
        if any(map(_PART.fullmatch, [*inside.sizes, *inside.folders])):
            # Parts arrive one by one and in no order, and some of them could pass where all fail.
            raise Invalid(
                "table_in_parts",
                f"The table {quote(folder)} is a folder of parts, and MLflow cannot say when all "
                f"of them have arrived. Log one file in {location.path}/: the whole table, or the "
                "tally that `bop-audit tally` makes of the parts.",
            )
    return None
