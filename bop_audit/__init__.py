"""Audit whether every group benefits from a personalized model.

    result = bop_audit.audit(table, groups=["sex", "age"])
    print(result.headline)

The names in `__all__` are public, and later releases keep them working. The modules are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bop_audit.errors import AuditError
from bop_audit.version import __version__

if TYPE_CHECKING:
    from bop_audit.client.routes import Client
    from bop_audit.digests import model_digest
    from bop_audit.estimators.audit import audit_estimator
    from bop_audit.library import Tally, audit, make_tally
    from bop_audit.results import Audit, AuditResult
    from bop_audit.rollouts import Gate, Rollout
    from bop_audit.schemas.monitor import Monitor
    from bop_audit.schemas.review import Review
    from bop_audit.suggesting import suggest

__all__ = [
    "Audit",
    "AuditError",
    "AuditResult",
    "Client",
    "Gate",
    "Monitor",
    "Review",
    "Rollout",
    "Tally",
    "__version__",
    "audit",
    "audit_estimator",
    "limits",
    "make_tally",
    "model_digest",
    "suggest",
]

# These load when they are first used, so that a command which needs none of them starts fast.
_MODULES = {
    "Audit": "results",
    "AuditResult": "results",
    "Client": "client.routes",
    "Gate": "rollouts",
    "Monitor": "schemas.monitor",
    "Review": "schemas.review",
    "Rollout": "rollouts",
    "Tally": "library",
    "audit": "library",
    "audit_estimator": "estimators.audit",
    "limits": "limits",
    "make_tally": "library",
    "model_digest": "digests",
    "suggest": "suggesting",
}


def _needs_the_extra(*_: Any, **__: Any) -> None:
    detail = "`audit_estimator` needs scikit-learn: install bop-audit with the extra `sklearn`."
    raise AuditError("missing_extra", detail)


if not TYPE_CHECKING:  # or a type checker would let any misspelled name pass

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            module = import_module(f"{__name__}.{_MODULES[name]}")
        except ModuleNotFoundError as error:
            if error.name not in ("sklearn", "narwhals"):
                raise
            return _needs_the_extra
        return module if name == _MODULES[name] else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
