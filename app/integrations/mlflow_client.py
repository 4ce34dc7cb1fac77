"""MLflow's registry: versions, with their tags and aliases."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from app.integrations.mlflow_http import WORKSPACE_HEADER, call
from bop_audit.errors import NotFound
from bop_audit.schemas.registry import DEFAULT_WORKSPACE, full_name

_MOST_COPIES = 10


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
