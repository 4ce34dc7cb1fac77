"""JSON logs on standard error. They hold no exception text, which may quote rows or secrets."""

import logging
import sys
import traceback
from pathlib import Path

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from bop_audit.errors import AuditError

log: FilteringBoundLogger = structlog.get_logger()


class FaultInChild(Exception):
    """An unexpected exception in a child process, reduced to what may be logged."""

    @classmethod
    def of(cls, error: BaseException) -> "FaultInChild":
        return cls(_description(error))


def _description(error: BaseException) -> EventDict:
    if isinstance(error, FaultInChild):
        return dict(error.args[0])
    fields: EventDict = {
        "error": error.code if isinstance(error, AuditError) else type(error).__name__
    }
    if error.__cause__:
        fields["cause"] = type(error.__cause__).__name__
    if not isinstance(error, AuditError):
        fields["stack"] = [
            f"{'/'.join(Path(frame.filename).parts[-3:])}:{frame.lineno} {frame.name}"
            for frame in traceback.extract_tb(error.__traceback__)[-12:]
        ]
    return fields


def _describe_exception(_: object, __: str, event: EventDict) -> EventDict:
    raised = event.pop("exc_info", None)
    raised = sys.exc_info() if raised is True else raised
    error = raised[1] if isinstance(raised, tuple) else raised
    if isinstance(error, BaseException):
        event.update(_description(error))
    return event


def configure_logs(level: str) -> None:
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exception,
    ]
    render = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*processors, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    # Libraries log only warnings and errors. Their other lines hold URLs, which may hold tokens.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(foreign_pre_chain=processors, processor=render)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("python_multipart").disabled = True  # it quotes bytes of a broken body
    logging.getLogger("python_multipart.multipart").disabled = True
