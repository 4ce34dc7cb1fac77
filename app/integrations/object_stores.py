"""Download from S3, Google Cloud Storage and Azure, through obstore."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from app.config.settings import Settings
from app.config.store import Store
from bop_audit.errors import Invalid, Unavailable, no_room, too_large
from bop_audit.schemas.input_limits import MIB

if TYPE_CHECKING:
    from obstore.store import ObjectStore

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


def _client(settings: Settings, store: Store) -> "ObjectStore":
    from obstore.store import from_url

    options: Any = {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in store.options.items()
    }
    transport: Any = {
        "timeout": timedelta(seconds=settings.child_seconds),
        "read_timeout": timedelta(seconds=settings.upload_idle_seconds),
    }
    transport |= {name: options.pop(name) for name in _TRANSPORT if name in options}
    client: ObjectStore = from_url(
        store.url,
        config=options,
        client_options=transport,
        retry_config={"max_retries": 2},  # the job is tried again later, and holds no place then
    )
    return client


def check_stores(settings: Settings) -> None:
    """Refuse to start with a store that could never be read. It opens no connection."""
    for name, store in settings.stores.items():
        try:
            _client(settings, store)
        except ImportError:
            detail = f"The store {name!r} needs an extra: pip install 'bop-audit[stores]'."
            raise Invalid("invalid_settings", detail) from None
        except BaseException as error:  # it panics on some options, and may quote a secret
            raise Invalid(
                "invalid_settings",
                f"Correct the store {name!r}: obstore refuses its `url`, or one of the options "
                f"{sorted(store.options)} ({type(error).__name__}).",
            ) from None


def download(settings: Settings, store: Store, path: str, to: Path) -> str | None:
    """Save the object, and give its ETag."""
    from obstore import exceptions

    limit = settings.max_upload_bytes
    try:
        reply = _client(settings, store).get(path)
        size, etag = reply.meta["size"], reply.meta["e_tag"]
        if size > limit:
            raise too_large("The object", limit)
        with to.open("wb") as file:
            file.writelines(reply.stream(min_chunk_size=MIB))
    except (FileNotFoundError, exceptions.NotFoundError):
        raise Invalid(
            "source_not_found",
            "The store has no object at this URL. Upload the table first, as one file, and then "
            "submit it under a new `event_id`.",
        ) from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError):
        raise Invalid(
            "source_forbidden",
            "The store refuses to give this object. Check that it exists, and ask the operator "
            "whether the store's credentials may read it.",
        ) from None
    except exceptions.BaseError as error:
        raise _outage() from error
    except OSError as error:
        raise no_room() from error
    # A CSV file that is cut at the end of a line would read without error.
    if to.stat().st_size != size:
        raise _outage()
    return etag


def _outage() -> Unavailable:
    return Unavailable(
        "source_unavailable",
        "The store could not be reached, or broke off. The operator should check its settings.",
    )
