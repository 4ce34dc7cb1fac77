"""Error replies, after RFC 9457."""

from bop_audit import errors
from bop_audit.schemas.result_base import Section

STATUS_OF_ERROR: dict[type[errors.AuditError], int] = {
    errors.Unparsable: 400,
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnknownFormat: 415,
    errors.Invalid: 422,
    errors.Unavailable: 503,
}


class ProblemItem(Section):
    """One fault, and where it lies."""

    detail: str
    """The cause and the fix."""
    pointer: str | None = None
    """A JSON pointer into the spec."""
    parameter: str | None = None
    """The query parameter or header."""
    column: str | None = None
    """The column of the data."""
    rows: list[int] | None = None
    """The first few data rows, counted from 1."""


class Problem(Section):
    """Why a request was refused."""

    type: str
    """Always `about:blank`: programs should branch on `code`."""
    title: str
    """The HTTP status in words."""
    status: int
    """The HTTP status."""
    code: str
    """A stable name for the cause."""
    detail: str
    """The cause and the fix."""
    errors: list[ProblemItem]
    """Each fault, with its place."""
