"""Tell the service of a table that was refused here, or its gate would trust an earlier audit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from bop_audit.client.connection import Connection
from bop_audit.errors import AuditError, Forbidden, Unauthenticated
from bop_audit.schemas.review import Refusal

# These say nothing about the model's rows.
_ABOUT_THE_REQUEST = ("invalid_spec", "invalid_parameter", "policy_required", "unknown_policy")
_NOT_TOLD = "The service could not be told of this, so its gate still goes by any earlier audit."


@contextmanager
def reporting_refusals(connection: Connection, spec: Mapping[str, Any]) -> Iterator[None]:
    """Report an error from reading a table in this block, and raise it."""
    try:
        yield
    except OSError as error:
        if not report_refusal(connection, spec, AuditError("unreadable_file", str(error))):
            error.add_note(_NOT_TOLD)
        raise
    except (Unauthenticated, Forbidden):
        raise
    except AuditError as error:
        if error.code not in _ABOUT_THE_REQUEST and not report_refusal(connection, spec, error):
            error.detail += f" {_NOT_TOLD}"
            error.args = (error.detail,)
        raise


def report_refusal(connection: Connection, spec: Mapping[str, Any], error: AuditError) -> bool:
    """False if the service should have heard of the error, and has not."""
    if refusal := Refusal.of(spec, error):
        try:
            connection.request("POST", "/v1/gate/refusals", json=refusal.model_dump())
        except AuditError:
            return False
    return True
