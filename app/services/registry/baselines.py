"""`baseline = "@champion"`: compare a version with the predictions of the one that has an alias."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from app.config.registry import BASELINE_PATTERN, Registry
from app.config.settings import Settings
from app.integrations import mlflow_client
from app.integrations.mlflow_client import Version
from app.services.registry import submission
from bop_audit.errors import AuditError, Invalid, Unavailable, spec_error
from bop_audit.schemas.members import Columns
from bop_audit.schemas.policy import filled_in
from bop_audit.schemas.registry import BASELINE_KEY, BASELINE_VERSION_KEY
from bop_audit.tables.faults import quote

_USUAL = Columns()


@dataclass(frozen=True)
class Baseline:
    alias: str  # with its `@`
    version: str
    table: Path
    column: str  # that version's own predictions


def chosen(registry: Registry, document: dict[str, Any]) -> str | None:
    """The baseline of the registry or of the spec. An author must not pick a weak opponent."""
    own = document.get("baseline")
    if own in (None, registry.baseline, *registry.allowed_baselines):
        return own or registry.baseline
    if not (isinstance(own, str) and re.fullmatch(BASELINE_PATTERN, own)):
        raise spec_error('`baseline` should be an alias, such as "@champion".', "/baseline")
    if registry.baseline:
        cause = f"This registry fixes `baseline` at {registry.baseline!r}"
    elif document["policy"] is not None:
        cause = f"This `baseline` could get around the policy {document['policy']!r}"
    else:
        return own
    raise spec_error(
        f"{cause}: leave it out of the spec, or ask the operator to list it in the registry's "
        "`allowed_baselines`.",
        "/baseline",
        "policy_conflict",
    )


def without_baseline(document: dict[str, Any]) -> dict[str, Any]:
    """The spec without `baseline`, and without a record of one that its author made up."""
    spec = {name: value for name, value in document.items() if name != "baseline"}
    if isinstance(metadata := spec.get("metadata"), dict):
        ours = BASELINE_KEY, BASELINE_VERSION_KEY
        spec["metadata"] = {key: value for key, value in metadata.items() if key not in ours}
    return spec


def fetch(
    settings: Settings,
    registry: Registry,
    client: httpx.Client,
    version: Version,
    alias: str,
    folder: Path,
) -> Baseline:
    number = mlflow_client.alias_holder(client, version.name, alias.removeprefix("@"))
    if number in (None, version.number):
        raise Invalid(
            "no_baseline",
            f"The baseline {alias} names {'this very' if number else 'no'} version of the model. "
            "Give that alias to the version to compare with, then ask for the audit again.",
        )
    assert number is not None
    try:
        holder = mlflow_client.get_version(client, version.name, number)
        found = submission.download(settings, client, holder, folder / "baseline")
        if found is None:
            raise Invalid(
                "no_baseline",
                f"It has no {submission.FOLDER}/spec.json with a table beside it. Log both, then "
                "ask "
                "for the audit again.",
            )
        return Baseline(alias, number, found.table, _predictions_in(found.spec, settings, registry))
    except Unavailable:
        raise
    except AuditError as error:
        error.detail = f"In the baseline {alias}, which is version {number}: {error.detail}"
        raise


def _predictions_in(document: object, settings: Settings, registry: Registry) -> str:
    """The column that holds a version's own predictions, by its spec and policy."""
    if isinstance(document, dict):
        policy = settings.policy(registry.policy or str(document.get("policy") or ""))
        columns = filled_in(document, policy.fixed).get("columns", {})
        if isinstance(columns, dict):
            column = columns.get("personalized", _USUAL.personalized)
            if isinstance(column, str):
                return column
    raise Invalid("no_baseline", "Its spec must name its predictions in `columns.personalized`.")


def joined_to(
    baseline: Baseline, settings: Settings, document: dict[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """The settings and the spec under which the baseline's table is the `generic` part.

    What the join needs is added to the policy too, which would otherwise take it for the author's
    choice and refuse it. Everything that the author wrote is still held to the policy.
    """
    columns, metadata = document.get("columns", {}), document.get("metadata", {})
    if not (isinstance(columns, dict) and isinstance(metadata, dict)):
        raise spec_error("`columns` and `metadata` should be JSON objects.", "")
    if columns.get("generic", _USUAL.generic) not in (_USUAL.generic, baseline.column):
        raise spec_error(
            f"The generic predictions are those of {baseline.alias}, in its column "
            f"{quote(baseline.column)}: leave `columns.generic` out of the spec.",
            "/columns/generic",
        )
    name = str(document["policy"] or "")
    policy = settings.policy(name)
    added = {"columns": {**policy.fixed.get("columns", {}), "generic": baseline.column}}
    join: dict[str, Any] = {}
    if document.get("join_on") is None and "join_on" not in policy.fixed:
        join["join_on"] = "id"
    if name in settings.policies:
        policies = {**settings.policies, name: policy.model_copy(update=added | join)}
        settings = settings.model_copy(update={"policies": policies})
    return settings, {
        **document,
        **join,
        "columns": {**columns, "generic": baseline.column},
        "metadata": {
            **metadata,
            BASELINE_KEY: baseline.alias,
            BASELINE_VERSION_KEY: baseline.version,
        },
    }
