"""The digest of a registered version's files, as `model_digest` gives it for their download."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import httpx

from app.integrations import mlflow_artifacts
from app.integrations.mlflow_artifacts import Location
from app.integrations.mlflow_client import Version
from bop_audit.digests import NOT_THE_MODEL, file_hash, folder_digest

_ANY_SIZE = 2**40  # only the operator's own registry is read, and one file at a time


def version_digest(client: httpx.Client, version: Version, scratch: Path) -> str | None:
    """None where the version's source is no folder that MLflow serves."""
    for candidates in mlflow_artifacts.locations(client, version, "."):
        if len(candidates) != 1 or (candidates[0].path == "." and not candidates[0].model_id):
            continue  # a run's root holds more than the model
        root = replace(candidates[0], path=candidates[0].path[:-1].rstrip("/"))
        if hashes := dict(_hashes(client, root, "", scratch)):
            return folder_digest(hashes)
    return None


def _hashes(
    client: httpx.Client, folder: Location, prefix: str, scratch: Path
) -> Iterator[tuple[str, str]]:
    found = mlflow_artifacts.listing(client, folder)
    for name in (*found.sizes, *found.folders):
        if prefix + name in NOT_THE_MODEL:
            continue
        if name in found.folders:
            inner = replace(folder, path=f"{folder.path}/{name}".lstrip("/"))
            yield from _hashes(client, inner, f"{prefix}{name}/", scratch)
        else:
            mlflow_artifacts.download(client, folder, name, scratch, _ANY_SIZE, lambda: None)
            yield prefix + name, file_hash(scratch)
