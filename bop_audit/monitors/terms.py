"""Which specs a monitor can honour. A member that it would ignore is refused."""

from collections.abc import Iterator

from bop_audit.errors import Fault, Invalid
from bop_audit.metrics.definition import Inputs
from bop_audit.schemas.spec import Spec

# A member that is added to the spec later is refused until it is listed here.
_HONOURED = frozenset(
    {
        "accept_doubts",
        "allocation",
        "arms",
        "beyond_range",
        "classes",
        "distinct_people",
        "metric_name",
        "power",
        "quantile",
        "columns",
        "chosen_in_advance",
        "confidence",
        "costs",
        "exclude_groups",
        "expected_groups",
        "fallback_groups",
        "groups",
        "guards",
        "join_on",
        "max_difference",
        "metadata",
        "metric",
        "model",
        "on_missing",
        "policy",
        "positive_label",
        "repeats",
        "require_subject",
        "required_gain",
        "spellings",
        "threshold",
        "value_range",
    }
)
_AUDIT_INSTEAD = "Remove it, and ask for it in an audit of the rows so far."
_ALTERNATIVES = {
    "bounds": "Remove it: textbook bounds do not hold when one looks after every batch.",
    "explore": "Add those columns to `groups`, open a second monitor on them, or use an audit.",
    "without": "Open a second monitor with that column as `columns.generic`, or use an audit.",
}


def check_terms(spec: Spec) -> None:
    faults = [Fault(detail, pointer=pointer) for pointer, detail in _obstacles(spec)]
    if not faults:
        return
    detail = " ".join(fault.detail for fault in faults)
    if spec.policy is not None:
        detail += " If the policy sets this, ask the operator for one that suits monitors."
    raise Invalid("not_monitorable", detail, faults)


def _obstacles(spec: Spec) -> Iterator[tuple[str, str]]:
    if len(spec.models) < 2:
        yield (
            "/columns/generic",
            "A monitor compares two models: name both columns, or use an audit for one model.",
        )
    for role in ("weight", "cluster"):
        if getattr(spec.columns, role) is not None:
            yield (
                f"/columns/{role}",
                "A monitor's bounds hold only for independent rows that count alike, so it takes "
                f"no `columns.{role}`. Use one planned audit, which does.",
            )
    if spec.allocation and not spec.distinct_people:
        yield (
            "/distinct_people",
            "A monitor keeps no ids, and people who return make its bounds too narrow. Send each "
            "person in one batch only, once their outcome is final, and promise so with "
            '`"distinct_people": true`.',
        )
    pointers = ["/metric", *(f"/guards/{index}/metric" for index in range(len(spec.guards)))]
    for pointer, condition in zip(pointers, spec.conditions, strict=True):
        name = condition.metric.name
        if condition.metric.inputs is Inputs.RANKS:
            yield (
                pointer,
                f"`{name}` compares pairs of rows, so batches do not add up. Monitor `brier` or "
                f"`net_benefit`, or use one planned audit for `{name}`.",
            )
        elif condition.loss_bound is None:
            yield (
                pointer,
                f"A monitor must know the most that one person can gain or lose, and `{name}` has "
                "no such limit. Promise the `value_range` in which its columns lie, or a "
                "`max_difference`; or use a rate, `brier`, `cost` or `net_benefit`.",
            )
    default = Spec(groups=spec.groups)
    for member, value in spec:
        if member not in _HONOURED and value != getattr(default, member):
            fix = _ALTERNATIVES.get(member, _AUDIT_INSTEAD)
            yield f"/{member}", f"A monitor does not use `{member}`. {fix}"
