"""Calls to MLflow, and what their failures mean. Every call goes to the operator's address."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from app.config.registry import Registry
from bop_audit.errors import NotFound, Unavailable
from bop_audit.schemas.registry import DEFAULT_WORKSPACE

API = "/api/2.0/mlflow"
WORKSPACE_HEADER = "X-MLFLOW-WORKSPACE"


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
