"""Download from S3, Google Cloud Storage and Azure, through obstore.

obstore's own messages hold addresses and may hold secrets, so they are matched, and never shown.
"""

import os
import re
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from app.config.settings import Settings
from app.config.store import Store
from bop_audit.errors import AuditError, Invalid, Unavailable, too_large
from bop_audit.schemas.input_limits import MIB

if TYPE_CHECKING:
    from obstore.store import ObjectStore

NOT_FOUND = "source_not_found"
_VARIABLE_PREFIXES = {"s3": "aws_", "gs": "google_", "az": "azure_", "abfss": "azure_"}
_ENDPOINT = re.compile(r"(aws_|google_|azure_)?(storage_)?(endpoint(_url(_s3)?)?|base_url)")
# obstore takes these apart from the options of the store itself.
_TRANSPORT = (
    "allow_http",
    "connect_timeout",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "read_timeout",
    "root_certificate",
    "timeout",
)
_LASTING_CAUSES = {
    r"redirect without LOCATION": "The bucket is in another region: correct the store's `region`.",
    r"ExpiredToken|TokenRefreshRequired": "The store's credentials have expired: renew them.",
    r"BlobArchived|InvalidObjectState": "The object is archived: restore it to an online tier.",
    r"Content-Length Header missing": (
        "The store gives no length, as for an object that it decompresses on the way: upload it "
        "without a `Content-Encoding`."
    ),
    r"Header missing": "What answers at the store's `endpoint` is not such a store: correct it.",
    r"InvalidCertificate": "The store's TLS certificate is not trusted: set `root_certificate`.",
    r"builder error|InvalidUri": "The store's `endpoint` or `region` makes no valid address.",
    r"status code: 4(?!08|29)": "The store rejects the request: check its settings.",
}


def _variables(store: Store) -> dict[str, str]:
    """The cloud's usual environment variables, named as options: `AWS_REGION` is `region`."""
    prefix = _VARIABLE_PREFIXES[store.url.partition(":")[0]]
    named = {name.lower(): value for name, value in os.environ.items()}
    return {name.removeprefix(prefix): v for name, v in named.items() if name.startswith(prefix)}


def _options(store: Store) -> dict[str, Any]:
    return {
        name.lower(): value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in store.options.items()
    }


def _client(settings: Settings, store: Store) -> "ObjectStore":
    from obstore.store import from_url

    transport: Any = {
        "timeout": timedelta(seconds=settings.child_seconds),
        "read_timeout": timedelta(seconds=settings.upload_idle_seconds),
    }
    if store.url.startswith("gs:"):  # or Google would decompress an object, and give no length
        transport["default_headers"] = {"accept-encoding": "gzip"}
    # Once it is given any `client_options`, obstore ignores those in the environment.
    given = _variables(store) | _options(store)
    transport |= {name: given[name] for name in _TRANSPORT if name in given}
    config: Any = {name: v for name, v in _options(store).items() if name not in _TRANSPORT}
    client: ObjectStore = from_url(
        store.url,
        config=config,
        client_options=transport,
        retry_config={"max_retries": 2},  # the job is tried again later, and holds no slot then
    )
    return client


def check_stores(settings: Settings) -> None:
    """Refuse to start with a store that could never be read. It opens no connection."""
    for name, store in settings.stores.items():
        if mistake := _mistake_in(settings, store):
            raise Invalid("invalid_settings", f"Correct the store {name!r}: {mistake}.")


def _mistake_in(settings: Settings, store: Store) -> str | None:
    variables, options = _variables(store), _options(store)
    given = variables | options
    allows_http = str(given.get("allow_http")).lower() in ("true", "1", "yes", "y", "on")
    where = options if any(map(_ENDPOINT.fullmatch, options)) else variables
    for endpoint in (str(where[name]).lower() for name in where if _ENDPOINT.fullmatch(name)):
        if not endpoint.startswith(("https://", "http://")):
            return "its endpoint must start with https:// or http://"
        if endpoint.startswith("http://") and not allows_http:
            return "its endpoint has no TLS, so set `allow_http = true` in its `options`"
    has_credentials = any(name.endswith(("access_key_id", "skip_signature")) for name in given)
    if store.url.startswith("s3:") and variables.get("profile") and not has_credentials:
        return (
            "obstore does not read AWS_PROFILE. Give it `access_key_id` and `secret_access_key`, "
            "or unset AWS_PROFILE to use the machine's own role"
        )
    try:
        _client(settings, store)
    except ImportError:
        return "it needs an extra: pip install 'bop-audit[stores]'"
    except BaseException:  # it panics on some options
        return f"obstore refuses its `url`, or one of the options {sorted(store.options)}"
    return None


def download(settings: Settings, store: Store, path: str, to: Path) -> str | None:
    """Save the object, and give its ETag. Only `Unavailable` is worth another try."""
    limit = settings.max_upload_bytes
    with to.open("wb") as file:
        try:
            reply = _client(settings, store).get(path)
            size, etag = reply.meta["size"], reply.meta["e_tag"]
            if size > limit:
                raise too_large("The object", limit)
            file.writelines(reply.stream(min_chunk_size=MIB))
        except BaseException as error:  # a panic in Rust does not derive from Exception
            if isinstance(error, AuditError | MemoryError) or getattr(error, "errno", None):
                raise
            raise _explained(error) from None
    if to.stat().st_size != size:  # a CSV file that is cut at a line's end would read without error
        raise _outage("It sent only a part of the object.")
    return etag


def _explained(error: BaseException) -> AuditError:
    from obstore.exceptions import PermissionDeniedError, UnauthenticatedError

    if isinstance(error, FileNotFoundError):
        return Invalid(
            NOT_FOUND,
            "The store has no object at this URL. Upload the table, as one file, and then submit "
            "it under a new `event_id`.",
        )
    text = re.sub(r"https?://\S+", "", str(error))  # or the object's name could pass for a cause
    status = re.search(r"status code: (\d{3})(?:.*?<Code>([A-Za-z]{1,64})</Code>)?", text, re.S)
    answer = f"It answered {' '.join(filter(None, status.groups()))}." if status else ""
    text = text[status.start() :] if status else text
    cause = next((c for pattern, c in _LASTING_CAUSES.items() if re.search(pattern, text)), None)
    is_archived = "InvalidObjectState" in text  # S3 says so with a 403
    if isinstance(error, PermissionDeniedError | UnauthenticatedError) and not is_archived:
        return Invalid(
            "source_forbidden",
            f"The store refuses to give this object. {answer} Check that it exists, and ask the "
            "operator whether the store's credentials may read it.",
        )
    if cause:
        return Invalid("source_unreadable", f"{cause} {answer}".strip())
    timed_out = re.search(r"timed out|Timeout|TimedOut", text)
    return _outage(answer or ("It timed out." if timed_out else "The connection failed."))


def _outage(cause: str) -> Unavailable:
    return Unavailable(
        "source_unavailable",
        f"The store could not be read. {cause} The operator should check it and its settings.",
    )
