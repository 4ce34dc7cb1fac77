"""Routes of the calculators."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.auth import Reader
from app.api.problems import documented
from app.queries import EstimationQuery, PlanQuery, TestingQuery
from bop_audit import limits
from bop_audit.schemas.result_limits import EstimationLimits, Plan, TestingLimits

router = APIRouter(prefix="/v1/limits", tags=["Limits"], responses=documented(401, 403, 422, 503))


@router.get("/testing")
def testing_limits(_: Reader, query: Annotated[TestingQuery, Query()]) -> TestingLimits:
    """Can any test tell that every group gains? Give two or all of rows, groups and epsilon."""
    return limits.testing(**query.model_dump())


@router.get("/estimation")
def estimation_limits(_: Reader, query: Annotated[EstimationQuery, Query()]) -> EstimationLimits:
    """How well can the smallest gain be estimated? Give two or all of rows, groups and mse."""
    return limits.estimation(**query.model_dump())


@router.get("/plan")
def plan(_: Reader, query: Annotated[PlanQuery, Query()]) -> Plan:
    """How many rows would a certificate need?"""
    return limits.plan(**query.model_dump())
