"""Complete a version's spec, and tally its table like an upload."""

from typing import Any

import httpx
import orjson

from app.config.registry import Registry
from app.config.settings import Settings
from app.integrations import mlflow_client
from app.integrations.mlflow_client import Version
from app.services.audits.submission import Submission, Upload, tally_upload
from app.services.registry import baselines, files
from app.services.runtime.scratch import scratch_folder
from bop_audit.errors import Invalid, spec_error
from bop_audit.schemas.spec_checks import parse_spec

_LONGEST_NAME = 256  # that of the spec's `model.name`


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
        own = files.download(settings, client, version, folder / "table")
        if own is None:
            return None
        if not isinstance(own.spec, dict):
            parse_spec(own.spec)  # refuses it in the usual words
        assert isinstance(own.spec, dict)
        document = _complete_spec(own.spec, registry, client, version)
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
            f"or log this model's own files in its {files.FOLDER} folder.",
            "/model/name",
            "other_model",
        )
    model = {"name": version.full_name, "version": version.number}
    return {**document, "model": model, "policy": registry.policy or document.get("policy")}
