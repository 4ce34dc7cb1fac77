"""Causes of refusal. Each has a stable code, and a detail that names the cause and the fix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Fault:
    """Where a problem lies: a JSON pointer into the spec, or a column and its first data rows."""

    detail: str
    pointer: str | None = None
    column: str | None = None
    rows: Sequence[int] | None = None


class AuditError(Exception):
    """A detail may quote users' values, so only the code is ever logged."""

    def __init__(self, code: str, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.faults = tuple(faults)

    def __reduce__(self) -> tuple[Any, ...]:
        # By default, unpickling would call the class with the detail alone.
        return type(self).__new__, (type(self), self.detail), self.__dict__


class Unparsable(AuditError):
    """The request itself is broken."""


class Unauthenticated(AuditError):
    """No valid key or signature came with the request."""


class Forbidden(AuditError):
    """The caller may not do this."""


class NotFound(AuditError):
    """There is no such thing, as far as this caller may know."""


class Conflict(AuditError):
    """The thing is not in a state that allows this."""


class TooLarge(AuditError):
    """The input is over a limit in bytes, or needs too much memory or time."""


class UnknownFormat(AuditError):
    """The input is in no format that can be read."""


class Invalid(AuditError):
    """The spec, the data or a parameter is readable but wrong."""


class Unavailable(AuditError):
    """The same request may succeed later."""


def spec_error(detail: str, pointer: str, code: str = "invalid_spec") -> Invalid:
    return Invalid(code, detail, [Fault(detail, pointer=pointer)])


def data_error(
    code: str, detail: str, column: str | None = None, rows: Sequence[int] = ()
) -> Invalid:
    return Invalid(code, detail, [Fault(detail, column=column, rows=list(rows))])


_SEND_LESS = (
    "Send Parquet, or grouped lines with `columns.count`, or reduce the table where it lives with "
    "`bop-audit tally`."
)


def too_large(what: str, limit: int, fix: str = _SEND_LESS) -> TooLarge:
    return TooLarge("too_large", f"{what} is over the limit of {limit:,} bytes. {fix}")
