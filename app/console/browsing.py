"""The inbox, and the pages that list audits, models and monitors."""

from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Request, Response
from markupsafe import Markup

from app.api.auth import Service
from app.api.monitors import rendered_monitor
from app.api.reports import rendered
from app.console.pages import Visitor, page, page_router, parsed, plain
from app.queries import AuditQuery, GateQuery, GroupQuery, MonitorQuery, PageQuery
from app.services import reports
from app.services.audits import stored
from app.services.context import Context
from app.services.keys import Caller
from app.services.monitors import stored as monitors
from app.services.releases import gate, reviews
from bop_audit.analysis.comparison import compare
from bop_audit.errors import NotFound
from bop_audit.explain.measure import Measure
from bop_audit.explain.wording import group_name
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Condition
from bop_audit.schemas.review import Gate

router = page_router()
_PAGE, _INBOX, _VERSIONS, _GROUPS, _SOON_DAYS = 25, 8, 8, 32, 14


def _audits(context: Context, caller: Caller, limit: int, **filters: str) -> Any:
    query = parsed(AuditQuery, {**filters, "limit": limit})
    return plain(stored.list_audits(context, caller.project, query, {}))


@router.get("/")
def inbox(request: Request, context: Service, caller: Visitor) -> Response:
    watched = plain(monitors.list_monitors(context, caller.project, MonitorQuery(limit=200)))
    return page(
        request,
        "inbox",
        pending=_audits(context, caller, _INBOX, review="pending"),
        latest=_audits(context, caller, _INBOX),
        alarms=[each for each in watched["items"] if each["alarm"] and each["status"] == "open"],
        ending=plain(reviews.ending_soon(context, caller.project, _SOON_DAYS)),
    )


@router.get("/audits")
def audits(request: Request, context: Service, caller: Visitor) -> Response:
    filters = {name: request.query_params.get(name, "") for name in ("model", "action", "review")}
    found = _audits(
        context, caller, _PAGE, cursor=request.query_params.get("cursor", ""), **filters
    )
    return page(request, "audits", found=found, filters=filters)


@router.get("/models")
def models(
    request: Request, context: Service, caller: Visitor, cursor: str | None = None
) -> Response:
    found = stored.list_models(context, caller.project, PageQuery(limit=_PAGE, cursor=cursor))
    return page(request, "models", found=plain(found))


def gate_for(context: Context, project: str, audit: Mapping[str, Any]) -> Gate | None:
    """The answer to a pipeline that has the audited bytes, and can serve by group."""
    model = audit["model"]
    if not (model and model["version"]):
        return None
    query = GateQuery(
        model=model["name"],
        model_version=model["version"],
        policy=audit["policy"],
        digest=model.get("digest"),
        rollout=True,
    )
    return gate.for_version(context, project, query)


@router.get("/model")
def model(
    request: Request, context: Service, caller: Visitor, name: str, cursor: str = ""
) -> Response:
    found = _audits(context, caller, _VERSIONS, model=name, cursor=cursor)
    if not (name and found["items"]):
        raise NotFound("model_not_found", "Your project has no audit of a model with this name.")
    compared = [each for each in found["items"] if each["result"] and each["result"]["bop"]][::-1]
    gains: dict[str, dict[str, Any]] = {}
    for audit in compared:
        lines = plain(
            stored.list_groups(context, caller.project, audit["id"], GroupQuery(limit=_GROUPS))
        )
        for line in lines["items"]:
            gains.setdefault(group_name(line["group"]).strip("()"), {})[audit["id"]] = line
    return page(
        request,
        "model",
        name=name,
        found=found,
        gates={each["id"]: gate_for(context, caller.project, each) for each in found["items"]},
        compared=compared,
        measures={each["id"]: measure_of(each["metric"]) for each in compared},
        gains=sorted(gains.items())[:_GROUPS],
    )


def measure_of(metric: str) -> Measure:
    return Measure(Condition(METRICS[metric]))


@router.get("/compare")
async def side_by_side(request: Request, caller: Visitor, audit: str, other: str) -> Response:
    found = orjson.loads(
        await rendered(request, caller.project, compare, audit, other, start=0, limit=200)
    )
    measures = {side: measure_of(found[side]["metric"]) for side in ("audit", "other")}
    return page(request, "compare", found=found, measures=measures)


@router.get("/monitors")
def monitor_list(request: Request, context: Service, caller: Visitor) -> Response:
    filters = {name: request.query_params.get(name, "") for name in ("model", "verdict")}
    query = parsed(
        MonitorQuery, filters | {"limit": _PAGE, "cursor": request.query_params.get("cursor", "")}
    )
    return page(
        request,
        "monitors",
        found=plain(monitors.list_monitors(context, caller.project, query)),
        filters=filters,
    )


@router.get("/monitors/{name}")
async def monitor(request: Request, caller: Visitor, name: str) -> Response:
    whole = await rendered_monitor(request, caller.project, reports.monitor_page, name, 0)
    body = whole.decode().partition("<main>")[2].rpartition("</main>")[0]
    return page(request, "monitor", name=name, report=Markup(body))
