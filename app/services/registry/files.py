"""Fetch a version's spec and table from its registry, and tally them like an upload."""

import httpx
import orjson

from app.config.registry import Registry
from app.config.settings import Settings
from app.integrations import mlflow_client
from app.integrations.mlflow_client import ArtifactTree, Version
from app.services.audits.submission import Submission, Upload, tally_upload
from app.services.runtime.scratch import scratch_folder
from bop_audit.errors import Invalid, spec_error, too_large
from bop_audit.tables.formats.json_text import parse_json

FOLDER = "bop_audit"
_SPEC_PATH = f"{FOLDER}/spec.json"


def tree_with_spec(client: httpx.Client, version: Version) -> ArtifactTree | None:
    trees = mlflow_client.trees(client, version)
    return next(
        (t for t in trees if _SPEC_PATH in mlflow_client.file_sizes(client, t, FOLDER)), None
    )


def fetch_submission(
    settings: Settings, registry: Registry, client: httpx.Client, version: Version
) -> Submission | None:
    """The version's tallied table, or None while its files are missing or still being uploaded."""
    tree = tree_with_spec(client, version)
    sizes = mlflow_client.file_sizes(client, tree, FOLDER) if tree else {}
    tables = [path for path in sizes if path != _SPEC_PATH and "/." not in path]
    if len(tables) > 1:
        raise Invalid(
            "several_tables", f"{FOLDER}/ must hold spec.json and one table, but has {tables[:10]}."
        )
    if tree is None or not tables or not (sizes.get(_SPEC_PATH) and sizes[tables[0]]):
        return None
    with scratch_folder(settings) as folder:
        spec, table = folder / "spec", folder / "table"
        for path, target, limit in (
            (_SPEC_PATH, spec, settings.max_spec_bytes),
            (tables[0], table, settings.max_upload_bytes),
        ):
            if sizes[path] > limit:
                raise too_large(path, limit)
            if mlflow_client.download(client, tree, path, target, limit) != sizes[path]:
                return None
        # A half-uploaded CSV file reads without error, so check that no file has grown meanwhile.
        if mlflow_client.file_sizes(client, tree, FOLDER) != sizes:
            return None
        document = _complete_spec(
            parse_json(spec.read_bytes(), settings), registry, client, version
        )
        return tally_upload(settings, registry.project, Upload(table, orjson.dumps(document)))


def _complete_spec(
    document: object, registry: Registry, client: httpx.Client, version: Version
) -> object:
    """Put the version and the registry's policy in the spec, unless the spec contradicts them."""
    if not isinstance(document, dict):
        return document
    if registry.policy and document.get("policy") not in (None, registry.policy):
        raise spec_error(
            f"This registry fixes `policy` at {registry.policy!r}: leave it out of the spec.",
            "/policy",
            "policy_conflict",
        )
    named_model = document["model"].get("name") if isinstance(document.get("model"), dict) else None
    if named_model is not None and named_model not in mlflow_client.lineage(client, version):
        raise spec_error(
            f"The spec is for the model {named_model!r}, not {version.name!r}. Correct `model`, "
            f"or log this model's own files in its {FOLDER} folder.",
            "/model/name",
            "other_model",
        )
    model = {"name": version.name, "version": version.number}
    return {**document, "model": model, "policy": registry.policy or document.get("policy")}
