"""The planner and the two limits, each with the curve of the rows that it needs."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from fastapi import Request, Response
from pydantic import BaseModel

from app.console.pages import Visitor, page, page_router, parsed
from app.queries import EstimationQuery, PlanQuery, TestingQuery
from bop_audit import limits
from bop_audit.errors import AuditError

router = page_router()
_GROUP_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)


class Calculator(NamedTuple):
    title: str
    query: type[BaseModel]
    function: Callable[..., Any]
    needed: str  # the answer's field with the rows needed
    fields: dict[str, tuple[str, str]]  # each one's label and first value


_SIZE = {"rows": ("People", "20000"), "groups": ("Groups", "8")}
_CALCULATORS = {
    "plan": Calculator(
        "How many people do I need?",
        PlanQuery,
        limits.plan,
        "rows",
        {
            "groups": _SIZE["groups"],
            "gain": ("Gain that you expect", "0.02"),
            "disagreement": ("Share on whom the models disagree", "0.1"),
            "sd": ("Or: standard deviation of a gain", ""),
            "max_difference": ("With that: largest possible gain", ""),
            "required_gain": ("Required gain", "0"),
            "power": ("Chance of a certificate", "0.8"),
        },
    ),
    "testing": Calculator(
        "Can any test tell?",
        TestingQuery,
        limits.testing,
        "min_rows",
        _SIZE | {"epsilon": ("Gain to detect", "0.01")},
    ),
    "estimation": Calculator(
        "Can the smallest gain be estimated?",
        EstimationQuery,
        limits.estimation,
        "min_rows",
        _SIZE | {"mse": ("Mean squared error allowed", "0.0025")},
    ),
}


@router.get("/plan")
def plan(
    request: Request, _: Visitor, kind: Literal["plan", "testing", "estimation"] = "plan"
) -> Response:
    chosen = _CALCULATORS[kind]
    given = {
        name: request.query_params.get(name, usual) for name, (_, usual) in chosen.fields.items()
    }
    shown = {"calculators": _CALCULATORS, "kind": kind, "given": given}
    try:
        inputs = parsed(chosen.query, given).model_dump(exclude_none=True)
        answer = chosen.function(**inputs)
        inputs.pop("rows", None)
        found = (
            getattr(chosen.function(**inputs | {"groups": n}), chosen.needed) for n in _GROUP_COUNTS
        )
        curve = {n: rows for n, rows in zip(_GROUP_COUNTS, found, strict=True) if rows}
    except AuditError as error:
        return page(request, "plan", 422, error=error, **shown)
    return page(request, "plan", answer=answer, curve=curve, **shown)
