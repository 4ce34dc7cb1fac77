"""The route that lists policies."""

from fastapi import APIRouter

from app.api.auth import Reader, Service
from app.api.problems import documented
from app.services.audits import policies
from bop_audit.schemas.policy import PolicyList

router = APIRouter(prefix="/v1/policies", tags=["Policies"], responses=documented(401, 403, 503))


@router.get("")
def list_policies(context: Service, caller: Reader) -> PolicyList:
    """The policies that your project may use, each with its rules and the members it fixes."""
    return policies.list_policies(context.settings, caller.project)
