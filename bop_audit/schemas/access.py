"""Keys, and links that open one report without a key."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from bop_audit.schemas.audit import Page
from bop_audit.schemas.members import Member
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import Section

RoleName = Literal["read", "review", "write", "admin"]
_DAY = 86_400
DEFAULT_LINK_SECONDS = 7 * _DAY


class KeyRequest(Member):
    """A key to make, in the caller's project."""

    role: RoleName
    """Every role reads. `review` also reviews, `write` also submits, and `admin` does all."""
    name: str | None = Field(None, min_length=1, max_length=256, examples=["nightly pipeline"])
    """What it is for."""
    expires_at: datetime | None = Field(None, strict=False)
    """When it stops working. It cannot outlast the key that makes it, and by default ends then."""


class Key(Section):
    """An API key, without its secret."""

    id: str
    """The key's id, which records show as `submitted_by`."""
    project: str
    """The project that it reaches."""
    role: Annotated[RoleName, OPEN_ENUM]
    """What it may do."""
    name: str | None
    """What it is for."""
    created_at: datetime
    """When it was made."""
    created_by: str | None
    """The id of the key that made it. Null if none did."""
    expires_at: datetime | None
    """When it stops working."""
    revoked_at: datetime | None
    """When it was revoked."""


class NewKey(Key):
    """A key that was just made."""

    key: str = Field(repr=False)
    """The secret, shown this once. Send it as `Authorization: Bearer KEY`."""


class KeyPage(Page):
    """A page of keys."""

    items: list[Key]
    """Newest first, with those that are revoked or have expired."""


class LinkRequest(Member):
    """The terms of a link to an audit's report."""

    expires_in: int = Field(DEFAULT_LINK_SECONDS, gt=0, le=30 * _DAY)
    """For how many seconds it works: a week by default, and 30 days at most."""
    min_group_size: int = Field(0, ge=0, le=2**53)
    """Hide groups with fewer rows than this. Whoever has the link cannot change it."""


class Link(Section):
    """A link to one report, without its secret."""

    id: str
    """The link's id, by which it is revoked."""
    min_group_size: int
    """Groups with fewer rows are hidden."""
    created_at: datetime
    """When it was made."""
    created_by: str | None
    """The id of the key that made it. Null where no key was needed."""
    expires_at: datetime
    """When it stops working."""
    revoked_at: datetime | None
    """When it was revoked."""


class NewLink(Link):
    """A link that was just made."""

    url: str = Field(repr=False)
    """The address, shown this once. Whoever has it can read the report."""


class LinkPage(Page):
    """A page of an audit's links."""

    items: list[Link]
    """Newest first, with those that are revoked or have expired."""
