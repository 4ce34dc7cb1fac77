"""Routes that give signed proof."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.audits import AuditId
from app.api.auth import Reader, Service
from app.api.downloads import documented_download, download
from app.api.problems import documented
from app.queries import GateQuery
from app.services.proof import attestations, exports, signing
from bop_audit.schemas.proof import Attestation, SigningKeys

router = APIRouter(prefix="/v1", tags=["Proof"], responses=documented(401, 403, 404, 409, 422, 503))


@router.get("/audits/{id}/attestation")
def get_attestation(context: Service, caller: Reader, audit_id: AuditId) -> Attestation:
    """What the audit found, signed. It is no permission to release: see `/gate/attestation`."""
    return attestations.of_audit(context, caller.project, audit_id)


@router.get("/gate/attestation")
def get_release_attestation(
    context: Service, caller: Reader, query: Annotated[GateQuery, Query()]
) -> Attestation:
    """A signed permission to release to everybody, for at most a day. A closed gate gives 409."""
    return attestations.of_release(context, caller.project, query)


@router.get(
    "/audits/{id}/export",
    response_class=Response,
    responses=documented_download("A zip file."),
)
def export_audit(context: Service, caller: Reader, audit_id: AuditId) -> Response:
    """The spec, tally, result, reviews and report, with a signed list of their hashes."""
    return download(exports.export(context, caller.project, audit_id), f"{audit_id}.zip")


@router.get("/signing-keys")
def list_signing_keys(context: Service, _: Reader) -> SigningKeys:
    """The public keys that check attestations and exports, the newest first."""
    return signing.list_keys(context)
