"""A refused submission leaves no audit, but the gate must not go on trusting the one before it."""

from app.services.audits import annotations
from app.services.context import Context
from app.services.keys import Caller
from app.services.registry import queue
from app.storage import audits
from bop_audit.schemas.review import Refusal


def record_refusal(context: Context, caller: Caller, refusal: Refusal) -> None:
    """Note it on the version's latest audit under that policy, which a later audit supersedes."""
    version = caller.project, refusal.model, refusal.model_version
    with context.database.write() as connection:
        audit = audits.last_attempt(connection, *version, refusal.policy)
        if audit is not None and audit.later_refusal is None:
            annotations.annotate(connection, [audit], "later_refusal", refusal.code, caller.name)
            queue.follow_gate(context.settings, connection, *version)
