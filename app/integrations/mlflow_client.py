"""Calls to MLflow's registry, and what their failures mean. All go to the operator's address."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx

from app.config.registry import Registry
from bop_audit.errors import NotFound, Unavailable
from bop_audit.schemas.registry import DEFAULT_WORKSPACE, full_name

API = "/api/2.0/mlflow"
WORKSPACE_HEADER = "X-MLFLOW-WORKSPACE"
_MOST_COPIES = 10


class Refused(Unavailable):
    """MLflow answered with an error. This class itself stands for those that pass."""

    status = 0


class RefusedForNow(Refused):
    """An error that is worth a few minutes of retries, but seldom passes by itself."""


class RefusedForGood(Refused):
    """The same call will always get this answer."""


@contextmanager
def connect(registry: Registry, workspace: str) -> Iterator[httpx.Client]:
    # A server without workspaces refuses the header, even for the default one.
    headers = {} if workspace == DEFAULT_WORKSPACE else {WORKSPACE_HEADER: workspace}
    auth = None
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
def request(
    client: httpx.Client, method: str, path: str, **options: Any
) -> Iterator[httpx.Response]:
    try:
        with client.stream(method, path, **options) as response:
            if not response.is_success:
                response.read()
                raise _error(response, f"{method} {path}")
            yield response
    except (httpx.HTTPError, ValueError) as error:
        raise Unavailable(
            "registry_unreachable",
            f"MLflow gave no usable answer to {method} {path} ({type(error).__name__}). Check the "
            "registry's `url`, and `SSL_CERT_FILE` if a private authority signed its certificate.",
        ) from error


def call(client: httpx.Client, method: str, path: str, /, **arguments: object) -> Any:
    options = {"params" if method == "GET" else "json": arguments}
    with request(client, method, API + path, **options) as response:
        response.read()
        return response.json()


def _error(response: httpx.Response, asked: str) -> NotFound | Refused:
    try:
        body = dict(response.json())
    except (TypeError, ValueError):
        # MLflow's authentication answers in plain words. A page of HTML tells nothing.
        body = {} if "<" in response.text else {"message": response.text}
    status, code = response.status_code, body.get("error_code")
    # A proxy can answer 404 too. Only MLflow's own error code shows that a thing is gone.
    if status == 404 and code == "RESOURCE_DOES_NOT_EXIST":
        return NotFound("not_in_registry", "MLflow has no such version, run or file.")
    kind: type[Refused]
    if body.get("artifacts_presigned_only"):
        kind = RefusedForGood
        fix = (
            "bop-audit calls no store itself, so set the registry's `url` to an MLflow server "
            "that runs without `--artifacts-presigned-only`."
        )
    elif code == "FEATURE_DISABLED" or (code and status in (400, 501)):
        kind, fix = RefusedForGood, "Correct the version, or the registry's settings."
    elif status == 403 and "Invalid Host header" in response.text:
        kind = Refused  # like an outage, it ends when the operator restarts MLflow
        fix = f"Start MLflow with {response.url.netloc.decode()} in its `--allowed-hosts`."
    elif status == 403:  # rights to a new model are often granted just after it is made
        kind = RefusedForNow
        fix = "Give the registry's credentials READ on the experiment and MANAGE on the model."
    elif status == 500 and "artifact" in asked:
        kind = RefusedForNow
        fix = "The MLflow server itself must be able to read the artifact store: see its log."
    else:
        kind, fix = Refused, "Check its health, and the registry's `url` and credentials."
    message = " ".join(str(body.get("message", "")).split())[:500]
    said = f': "{message}"' if message else ""
    error = kind("registry_refused", f"MLflow answered {status} to {asked}{said}. {fix}")
    error.status = status
    return error


@dataclass(frozen=True)
class Version:
    workspace: str
    name: str
    number: str
    created_at: int
    source: str
    run_id: str | None
    tags: dict[str, str]

    @property
    def key(self) -> dict[str, str]:
        return {"name": self.name, "version": self.number}

    @property
    def full_name(self) -> str:
        return full_name(self.workspace, self.name)


def _version(client: httpx.Client, fields: dict[str, Any]) -> Version:
    return Version(
        workspace=client.headers.get(WORKSPACE_HEADER, DEFAULT_WORKSPACE),
        name=fields["name"],
        number=str(fields["version"]),
        created_at=int(fields["creation_timestamp"]),
        source=fields.get("source", ""),
        run_id=fields.get("run_id") or None,
        tags={tag["key"]: tag.get("value", "") for tag in fields.get("tags", [])},
    )


def get_version(client: httpx.Client, name: str, number: str) -> Version:
    reply = call(client, "GET", "/model-versions/get", name=name, version=number)
    return _version(client, reply["model_version"])


def lineage(client: httpx.Client, version: Version) -> Iterator[tuple[str, str]]:
    """The name and number of the version, and then of each that it was copied from."""
    yield version.name, version.number
    with suppress(NotFound):
        for _ in range(_MOST_COPIES):
            if not (source := re.fullmatch(r"models:/(.+)/([0-9]+)", version.source)):
                return
            yield source[1], source[2]
            version = get_version(client, source[1], source[2])


def _search(client: httpx.Client, kind: str, **query: object) -> Iterator[dict[str, Any]]:
    while True:
        page = call(client, "GET", f"/{kind}/search", max_results=200, **query)
        yield from page.get(kind.replace("-", "_"), [])
        if not page.get("next_page_token"):
            return
        query["page_token"] = page["next_page_token"]


def versions_since(client: httpx.Client, milliseconds: float) -> Iterator[Version]:
    """The versions that were created, renamed or otherwise changed at or after that time."""
    for fields in _search(client, "model-versions", order_by="last_updated_timestamp DESC"):
        if int(fields["last_updated_timestamp"]) < milliseconds:
            return
        yield _version(client, fields)


def alias_holders(client: httpx.Client, alias: str) -> Iterator[tuple[str, str]]:
    """The model's name and the number of every version that has the alias."""
    for model in _search(client, "registered-models"):
        if number := _holder(model, alias):
            yield model["name"], number


def _holder(model: dict[str, Any], alias: str) -> str | None:
    holders = (str(held["version"]) for held in model.get("aliases", []) if held["alias"] == alias)
    return next(holders, None)


def set_tag(client: httpx.Client, version: Version, key: str, value: str) -> None:
    call(client, "POST", "/model-versions/set-tag", **version.key, key=key, value=value)


def delete_tag(client: httpx.Client, version: Version, key: str) -> None:
    call(client, "DELETE", "/model-versions/delete-tag", **version.key, key=key)


def alias_holder(client: httpx.Client, name: str, alias: str) -> str | None:
    """The number of the model's version that has the alias."""
    reply = call(client, "GET", "/registered-models/get", name=name)
    return _holder(reply["registered_model"], alias)


def set_alias(client: httpx.Client, version: Version, alias: str) -> None:
    call(client, "POST", "/registered-models/alias", **version.key, alias=alias)


def delete_alias(client: httpx.Client, name: str, alias: str) -> None:
    call(client, "DELETE", "/registered-models/alias", name=name, alias=alias)
