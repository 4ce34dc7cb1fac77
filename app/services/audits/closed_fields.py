"""Which fields of a spec a policy forbids its submitter to set.

The fields are read from the spec's model, so a new one is closed without any change here. They are
named as in a policy's `open`: `columns.label`, `guards.threshold`.
"""

from collections.abc import Iterator
from typing import Any

from pydantic.fields import FieldInfo

from app.config.settings import ConfiguredPolicy
from bop_audit.schemas.policy import inner_fields, is_default
from bop_audit.schemas.spec import Spec

Path = tuple[str | int, ...]

HORIZON = "horizon"  # a monitor's setting, which `open` may list beside the spec's fields
_ALWAYS_OPEN = ("model", "metadata", "policy")


def field_names(fields: dict[str, FieldInfo] = Spec.model_fields) -> Iterator[str]:
    """The name of every spec field, nested ones included."""
    for name, field in fields.items():
        yield name
        yield from (f"{name}.{inner}" for inner in field_names(inner_fields(field)))


def name_of(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def is_open(policy: ConfiguredPolicy, name: str) -> bool:
    """Opening a field opens all that is inside it."""
    return any(f"{name}.".startswith(f"{entry}.") for entry in (*_ALWAYS_OPEN, *policy.open))


def closed_choices(policy: ConfiguredPolicy, document: dict[str, Any]) -> list[Path]:
    """The paths at which a spec sets a field that the policy neither fixes nor opens."""
    closed = [
        path
        for path in _choices(document, Spec.model_fields, policy.fixed, ())
        if not is_open(policy, name_of(path))
    ]
    # A tally of given losses names no label. Under any other metric, a null label is refused.
    if ("columns", "label") in closed and document["columns"]["label"] is None:
        closed.remove(("columns", "label"))
    outermost = {path for path in closed if len(path) == 1}
    return [path for path in closed if len(path) == 1 or path[:1] not in outermost]


def _choices(
    given: dict[str, Any], fields: dict[str, FieldInfo], fixed: dict[str, Any], parent: Path
) -> Iterator[Path]:
    """The fields that `given` changes from their defaults, apart from those that are `fixed`."""
    for name, field in fields.items():
        if name not in given or is_default(field, given[name]):
            continue
        value, path, inner = given[name], (*parent, name), inner_fields(field)
        if name in fixed:
            # A spec may add keys to a policy's outermost objects. All else must equal the policy's.
            if not parent and isinstance(value, dict) and isinstance(fixed[name], dict):
                yield from _choices(value, inner, fixed[name], path)
        elif inner and isinstance(value, dict):
            inside = list(_choices(value, inner, {}, path))
            # An object whose default is null turns something on just by being there.
            yield from inside or ([path] if field.default is None else [])
        else:
            yield path
            for index, item in enumerate(value if inner and isinstance(value, list) else []):
                if isinstance(item, dict):
                    yield from _choices(item, inner, {}, (*path, index))
