"""Wire the routes into an application."""

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry, ProcessCollector

from app.api import (
    audits,
    calculators,
    keys,
    links,
    mlflow,
    monitors,
    operations,
    policies,
    proof,
    reports,
    reviews,
    webhooks,
)
from app.api.intake import Intake
from app.api.locations import PublicLocations
from app.api.observation import Observe
from app.api.openapi import complete_document
from app.api.probes import Probes
from app.api.problems import handle_problems, refuse_repeated_parameters
from app.api.rendering import Renderer
from app.console.site import add_console
from app.services.context import Context
from bop_audit.version import __version__

_DESCRIPTION = """Does every group benefit from a personalized model, and can this much data tell?

Post labels, a generic and a personalized model's predictions, and each person's groups to
`/v1/audits`. Gate a release on `result.verdict` being `certified`, or on `/v1/gate`, which also
heeds reviews. After release, send each new batch of cases to a monitor, at `/v1/monitors`.

Later releases may add fields to replies, and values to any enum in a reply. Ignore a field that
you do not know, and never take a value that you do not know for a pass.
"""


def create_app(context: Context) -> FastAPI:
    app = FastAPIOffline(
        title="bop-audit",
        version=__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        strict_content_type=False,  # JSON needs no Content-Type; `auth` keeps web pages out
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        # Its logs would carry exception texts, which may quote rows.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    app.state.context = context
    app.state.intake = Intake(context)
    app.state.renderer = Renderer()
    app.state.probes = Probes(context, registry)

    modules = (
        audits,
        reports,
        reviews,
        links,
        monitors,
        calculators,
        policies,
        keys,
        mlflow,
        webhooks,
        proof,
    )
    for module in modules:
        app.include_router(module.router, dependencies=[Depends(refuse_repeated_parameters)])
    app.include_router(operations.router)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=context.settings.allowed_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["Location", "Retry-After"],
    )
    app.add_middleware(PublicLocations)
    app.add_middleware(Observe, registry=registry)
    handle_problems(app)
    add_console(app)
    complete_document(app)
    return app
