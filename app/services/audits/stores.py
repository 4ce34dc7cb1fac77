"""Which object store, if any, a project may read a URL from."""

from app.config.settings import Settings
from app.config.store import Store
from bop_audit.errors import spec_error
from bop_audit.schemas.audit import Input, SourceObject


def locate(settings: Settings, project: str, url: str) -> tuple[Store, str]:
    """The store with the longest prefix that fits, and the object's path in it."""
    allowed = [store for store in settings.stores.values() if project in store.projects]
    for store in sorted(allowed, key=lambda store: len(store.url), reverse=True):
        if path := store.path_of(url):
            return store, path
    fix = (
        f"Name one object under {sorted(store.url for store in allowed)}, with no `..`, `//`, `?` "
        "or `#` in its path"
        if allowed
        else "The operator adds a store for it under [stores.NAME]"
    )
    detail = f"This project may not read that URL. {fix}."
    raise spec_error(detail, "/source/url", "source_not_allowed")


def unread(url: str, etag: str | None = None) -> Input:
    """An audit's `input` while nothing is known of its table."""
    unknown = dict.fromkeys(Input.model_fields)
    source = SourceObject(url=url, etag=etag)
    return Input.model_validate(unknown | {"format": "unread", "source": source})
