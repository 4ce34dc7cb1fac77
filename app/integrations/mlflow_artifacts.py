"""Find, read and write a version's files, always through the MLflow server."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from app.integrations.mlflow_client import Refused, Version, call, lineage, request
from bop_audit.errors import Invalid, NotFound, too_large

_MODEL_ID = r"(m-[0-9A-Za-z]+)"
# The server resolves each of these forms by its path alone, whichever host it names.
_PROXIED = re.compile(
    r"(?:mlflow-artifacts:(?://[^/]*)?|https?://.*?/api/2\.0/mlflow-artifacts/artifacts)/+([^/].*)"
)


@dataclass(frozen=True)
class Location:
    """A folder among a run's files or a logged model's, for which MLflow has different routes."""

    path: str
    run_id: str | None = None
    model_id: str | None = None


@dataclass(frozen=True)
class Listing:
    sizes: dict[str, int]  # of the files, by name
    folders: frozenset[str]
    root_uri: str


def locations(client: httpx.Client, version: Version, folder: str) -> Iterator[list[Location]]:
    """Where the version's `folder` may be, from the model's own files out to its run's.

    Each list has several locations only if the version does not say which logged model it is.
    """
    stored = version.source
    if stored.startswith("models:/") and not re.fullmatch(f"models:/{_MODEL_ID}", stored):
        # A copy's source is the version that it came from.
        reply = call(client, "GET", "/model-versions/get-download-uri", **version.key)
        stored = reply["artifact_uri"]
    stored, run_id = stored.rstrip("/"), version.run_id
    if model := re.fullmatch(f"(?:models:|.*/models)/{_MODEL_ID}(?:/artifacts(/.+)?)?", stored):
        if model[2]:
            yield [Location(f"{model[2].strip('/')}/{folder}", model_id=model[1])]
        yield [Location(folder, model_id=model[1])]
    else:
        by_run = re.fullmatch(r"runs:/+([^/]+)(?:/+(.*))?", stored)
        run_id = by_run[1] if by_run else run_id
        by_location = re.fullmatch(f".*/{re.escape(run_id or '')}/artifacts/(.+)", stored)
        path = by_run[2] if by_run else by_location[1] if by_location else None
        if run_id and path:
            yield [Location(f"{path}/{folder}", run_id=run_id)]
        if run_id:
            ids = _logged_models(client, version, run_id, path)
            yield [Location(folder, model_id=model_id) for model_id in ids]
    if run_id:
        yield [Location(folder, run_id=run_id)]


def _logged_models(
    client: httpx.Client, version: Version, run_id: str, path: str | None
) -> list[str]:
    """The ids of the run's logged models that a source without an id may stand for."""
    models = list(_models_of_run(client, run_id))
    if path:
        return [model["model_id"] for model in models if model["name"] == path.split("/")[0]]
    # The registry forgets a version's `model_id`, but notes the version on that logged model.
    ours = set(lineage(client, version))
    return [model["model_id"] for model in models if ours & _registered_as(model)]


def _models_of_run(client: httpx.Client, run_id: str) -> Iterator[dict[str, Any]]:
    run = call(client, "GET", "/runs/get", run_id=run_id)["run"]
    query = {
        "experiment_ids": [run["info"]["experiment_id"]],
        "filter": f"source_run_id = '{run['info']['run_id']}'",
    }
    while True:
        try:
            page = call(client, "POST", "/logged-models/search", **query)
        except Refused as error:
            if error.status == 404 and not run.get("outputs"):
                return  # before version 3, MLflow had no logged models
            raise
        yield from (model["info"] for model in page.get("models", []))
        if not page.get("next_page_token"):
            return
        query["page_token"] = page["next_page_token"]


def _registered_as(model: dict[str, Any]) -> set[tuple[str, str]]:
    tags = {tag["key"]: tag.get("value") for tag in model.get("tags", [])}
    try:
        versions = orjson.loads(tags.get("mlflow.modelVersions") or "[]")
        return {(version["name"], str(version["version"])) for version in versions}
    except (KeyError, TypeError, ValueError):  # anyone may edit a tag
        return set()


def listing(client: httpx.Client, location: Location) -> Listing:
    """What the folder holds. One that does not exist holds nothing."""
    try:
        if location.model_id:
            route = f"/logged-models/{location.model_id}/artifacts/directories"
            reply = call(client, "GET", route, artifact_directory_path=location.path)
        else:
            reply = call(
                client, "GET", "/artifacts/list", run_id=location.run_id, path=location.path
            )
    except NotFound:
        if location.model_id:  # it may have had files of its own, so the run's cannot stand in
            raise Invalid(
                "logged_model_gone",
                f"The version's logged model {location.model_id} is deleted, or in another "
                "workspace. Register a model that is logged in this one.",
            ) from None
        reply = {}
    entries = {entry["path"].rpartition("/")[2]: entry for entry in reply.get("files", [])}
    folders = frozenset(name for name, entry in entries.items() if entry.get("is_dir"))
    sizes = {name: int(entries[name].get("file_size", 0)) for name in entries.keys() - folders}
    return Listing(sizes, folders, reply.get("root_uri", ""))


def download(
    client: httpx.Client,
    location: Location,
    name: str,
    target: Path,
    limit: int,
    on_block: Callable[[], None],
) -> int:
    """Save a file of at most `limit` bytes to `target`, and give its size. `on_block` may raise."""
    path = f"{location.path}/{name}".lstrip("/")
    if location.model_id:
        # The route for a version's files reads only below its source, and no `runs:/` source.
        route = f"/ajax-api/2.0/mlflow/logged-models/{location.model_id}/artifacts/files"
        query = {"artifact_file_path": path}
    else:
        route, query = "/get-artifact", {"run_id": str(location.run_id), "path": path}
    with request(client, "GET", route, params=query) as response, target.open("wb") as file:
        for block in response.iter_bytes():
            on_block()
            if file.tell() + len(block) > limit:
                raise too_large(path, limit)
            file.write(block)
        return file.tell()


def upload(client: httpx.Client, location: Location, name: str, content: bytes) -> bool:
    """Store a file through MLflow. False if MLflow does not proxy the artifact store.

    The service calls only addresses from its settings, so it never writes to a store directly.
    """
    proxied = _PROXIED.fullmatch(listing(client, location).root_uri)
    if not proxied:
        return False
    path = f"{proxied[1]}/{location.path}/{name}"
    if {".", ".."} & set(path.split("/")):
        return False
    with request(
        client, "PUT", quote(f"/api/2.0/mlflow-artifacts/artifacts/{path}"), content=content
    ):
        return True
