"""MLflow's REST API. Every call goes to the operator's address, whatever a version names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from app.config.registry import Registry
from bop_audit.errors import NotFound, Unavailable, too_large

_API = "/api/2.0/mlflow"
_MOST_COPIES = 10
_MODEL_ID = r"(m-[0-9A-Za-z]+)"


@dataclass(frozen=True)
class Version:
    name: str
    number: str
    created_at: int
    source: str
    run_id: str | None
    tags: dict[str, str]

    @property
    def key(self) -> dict[str, str]:
        return {"name": self.name, "version": self.number}


@dataclass(frozen=True)
class ArtifactTree:
    """How to reach a run's files or a logged model's, for which MLflow has different routes."""

    list_route: str
    folder_parameter: str
    download_route: str
    query: dict[str, str]


@contextmanager
def connect(registry: Registry) -> Iterator[httpx.Client]:
    headers, auth = {}, None
    if registry.token:
        headers["Authorization"] = f"Bearer {registry.token.get_secret_value()}"
    elif registry.username:
        auth = (
            registry.username,
            registry.password.get_secret_value() if registry.password else "",
        )
    with httpx.Client(
        base_url=str(registry.url),
        headers=headers,
        auth=auth,
        # MLflow copies a whole file out of its store before it sends the first byte.
        timeout=httpx.Timeout(300, connect=10),
        follow_redirects=False,
    ) as client:
        yield client


@contextmanager
def _request(
    client: httpx.Client, method: str, path: str, **options: Any
) -> Iterator[httpx.Response]:
    try:
        with client.stream(method, path, **options) as response:
            # A proxy can answer 404 too. Only MLflow's own error code shows that a thing is gone.
            if response.status_code == 404 and b"RESOURCE_DOES_NOT_EXIST" in response.read():
                raise NotFound("not_in_registry", "MLflow has no such version, run or file.")
            if not response.is_success:
                raise Unavailable(
                    "registry_refused",
                    f"MLflow answered {response.status_code} to {method} {path}. Check its health, "
                    "the registry's `url`, and that its credentials may read and edit the model.",
                )
            yield response
    except (httpx.HTTPError, ValueError) as error:
        raise Unavailable(
            "registry_unreachable",
            f"MLflow gave no usable answer to {method} {path} ({type(error).__name__}).",
        ) from error


def _call(client: httpx.Client, method: str, path: str, /, **arguments: object) -> Any:
    options = {"params" if method == "GET" else "json": arguments}
    with _request(client, method, _API + path, **options) as response:
        response.read()
        return response.json()


def _version(fields: dict[str, Any]) -> Version:
    return Version(
        name=fields["name"],
        number=str(fields["version"]),
        created_at=int(fields["creation_timestamp"]),
        source=fields.get("source", ""),
        run_id=fields.get("run_id") or None,
        tags={tag["key"]: tag.get("value", "") for tag in fields.get("tags", [])},
    )


def get_version(client: httpx.Client, name: str, number: str) -> Version:
    reply = _call(client, "GET", "/model-versions/get", name=name, version=number)
    return _version(reply["model_version"])


def lineage(client: httpx.Client, version: Version) -> Iterator[str]:
    """The version's model, and then each model that it was copied from."""
    yield version.name
    with suppress(NotFound):
        for _ in range(_MOST_COPIES):
            if not (source := re.fullmatch(r"models:/(.+)/([0-9]+)", version.source)):
                return
            yield source[1]
            version = get_version(client, source[1], source[2])


def newest_versions(client: httpx.Client) -> Iterator[Version]:
    query = {"order_by": "creation_timestamp DESC", "max_results": 200}
    while True:
        page = _call(client, "GET", "/model-versions/search", **query)
        yield from map(_version, page.get("model_versions", []))
        if not page.get("next_page_token"):
            return
        query["page_token"] = page["next_page_token"]


def trees(client: httpx.Client, version: Version) -> Iterator[ArtifactTree]:
    """Where the version's files may be. Its logged model comes first: a run may hold several."""
    model_id = re.fullmatch(f"models:/{_MODEL_ID}", version.source)
    if not model_id and version.source.startswith("models:/"):
        # A copy's source is the version that it came from.
        stored = _call(client, "GET", "/model-versions/get-download-uri", **version.key)
        model_id = re.search(f"/models/{_MODEL_ID}/artifacts$", stored["artifact_uri"])
    if model_id:
        listing = f"/logged-models/{model_id[1]}/artifacts/directories"
        yield ArtifactTree(
            listing, "artifact_directory_path", "/model-versions/get-artifact", version.key
        )
    if version.run_id:
        yield ArtifactTree("/artifacts/list", "path", "/get-artifact", {"run_id": version.run_id})


def _listing(client: httpx.Client, tree: ArtifactTree, folder: str) -> dict[str, Any]:
    try:
        return dict(
            _call(client, "GET", tree.list_route, **tree.query, **{tree.folder_parameter: folder})
        )
    except NotFound:
        return {}


def file_sizes(client: httpx.Client, tree: ArtifactTree, folder: str) -> dict[str, int]:
    files = _listing(client, tree, folder).get("files", [])
    return {f["path"]: int(f.get("file_size", 0)) for f in files if not f.get("is_dir")}


def download(client: httpx.Client, tree: ArtifactTree, path: str, target: Path, limit: int) -> int:
    """Save a file of at most `limit` bytes to `target`, and return its size."""
    query = {**tree.query, "path": path}
    with (
        _request(client, "GET", tree.download_route, params=query) as response,
        target.open("wb") as file,
    ):
        for block in response.iter_bytes():
            if file.tell() + len(block) > limit:
                raise too_large(path, limit)
            file.write(block)
        return file.tell()


def upload(client: httpx.Client, tree: ArtifactTree, path: str, content: bytes) -> bool:
    """Store a file through MLflow. False if MLflow does not proxy the artifact store.

    The service calls only addresses from its settings, so it never writes to a store directly.
    """
    root = _listing(client, tree, path.partition("/")[0]).get("root_uri", "")
    proxied = re.fullmatch(r"mlflow-artifacts:/([^/].*)", root)
    if not proxied or {".", ".."} & set(proxied[1].split("/")):
        return False
    target = quote(f"/api/2.0/mlflow-artifacts/artifacts/{proxied[1]}/{path}")
    with _request(client, "PUT", target, content=content):
        return True


def set_tag(client: httpx.Client, version: Version, key: str, value: str) -> None:
    _call(client, "POST", "/model-versions/set-tag", **version.key, key=key, value=value)


def delete_tag(client: httpx.Client, version: Version, key: str) -> None:
    _call(client, "DELETE", "/model-versions/delete-tag", **version.key, key=key)


def _alias_holder(client: httpx.Client, version: Version, alias: str) -> int:
    """The number of the version that has the alias, or 0."""
    model = _call(client, "GET", "/registered-models/get", name=version.name)["registered_model"]
    holders = [int(held["version"]) for held in model.get("aliases", []) if held["alias"] == alias]
    return max(holders, default=0)


def advance_alias(client: httpx.Client, version: Version, alias: str) -> None:
    if int(version.number) > _alias_holder(client, version, alias):
        _call(client, "POST", "/registered-models/alias", **version.key, alias=alias)


def withdraw_alias(client: httpx.Client, version: Version, alias: str) -> None:
    if int(version.number) == _alias_holder(client, version, alias):
        _call(client, "DELETE", "/registered-models/alias", name=version.name, alias=alias)
