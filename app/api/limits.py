"""Routes of the calculators."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.analysis import calculators
from app.api.auth import Reader
from app.api.problems import documented
from app.schemas.limits import EstimationLimits, Plan, TestingLimits
from app.schemas.queries import EstimationQuery, PlanQuery, TestingQuery

router = APIRouter(prefix="/v1/limits", tags=["Limits"], responses=documented(401, 403, 422, 503))


@router.get("/testing")
def testing_limits(_: Reader, query: Annotated[TestingQuery, Query()]) -> TestingLimits:
    """Can any test tell that every group gains? Give two or all of rows, groups and epsilon."""
    return calculators.testing_limits(**query.arguments())


@router.get("/estimation")
def estimation_limits(_: Reader, query: Annotated[EstimationQuery, Query()]) -> EstimationLimits:
    """How well can the smallest gain be estimated? Give two or all of rows, groups and mse."""
    return calculators.estimation_limits(**query.arguments())


@router.get("/plan")
def plan(_: Reader, query: Annotated[PlanQuery, Query()]) -> Plan:
    """How many rows would a certificate need?"""
    return calculators.plan(**query.arguments())
