"""in-toto statements in DSSE envelopes, signed with ECDSA P-256. Nothing here needs a database."""

import base64
import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import orjson
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bop_audit.errors import AuditError
from bop_audit.schemas.proof import Attestation, Signature

AUDIT, RELEASE, EXPORT = (f"urn:bop-audit:{kind}:v1" for kind in ("audit", "release", "export"))
_STATEMENT = "https://in-toto.io/Statement/v1"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"


def unverified(detail: str) -> AuditError:
    return AuditError("not_verified", detail)


def public_pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form).decode()


def key_id(key: ec.EllipticCurvePrivateKey) -> str:
    return hashlib.sha256(public_pem(key).encode()).hexdigest()


def _signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return f"DSSEv1 {len(_PAYLOAD_TYPE)} {_PAYLOAD_TYPE} {len(payload)} ".encode() + payload


def seal(
    key: ec.EllipticCurvePrivateKey,
    kind: str,
    subjects: Mapping[str, str],
    predicate: Mapping[str, Any],
) -> Attestation:
    """`subjects` has each name's SHA-256, in hexadecimal."""
    subject = [{"name": name, "digest": {"sha256": value}} for name, value in subjects.items()]
    payload = orjson.dumps(
        {"_type": _STATEMENT, "subject": subject, "predicateType": kind, "predicate": predicate}
    )
    signature = key.sign(_signed_bytes(payload), ec.ECDSA(hashes.SHA256()))
    return Attestation(
        payloadType=_PAYLOAD_TYPE,
        payload=base64.b64encode(payload).decode(),
        signatures=[Signature(keyid=key_id(key), sig=base64.b64encode(signature).decode())],
    )


def unseal(document: bytes, public_key: bytes, kind: str) -> tuple[dict[str, str], dict[str, Any]]:
    """The subjects and the predicate, if this key signed them as a statement of this kind."""
    try:
        key = serialization.load_pem_public_key(public_key)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise unverified("The key is no public key in PEM: take one from GET /v1/signing-keys.")
    try:
        envelope = Attestation.model_validate_json(document)
        payload, [signature] = (
            base64.b64decode(envelope.payload, validate=True),
            envelope.signatures,
        )
        key.verify(
            base64.b64decode(signature.sig, validate=True),
            _signed_bytes(payload),
            ec.ECDSA(hashes.SHA256()),
        )
    except InvalidSignature:
        raise unverified(
            "The signature does not hold: the statement was changed, or another key signed it."
        ) from None
    except ValueError:
        raise unverified("The file is neither an attestation nor an export.") from None
    statement = orjson.loads(payload)
    if envelope.payloadType != _PAYLOAD_TYPE or statement.get("predicateType") != kind:
        raise unverified(
            f"The statement is of the type {statement.get('predicateType')}, not {kind}."
        )
    return {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}, statement[
        "predicate"
    ]


def check_attestation(
    document: bytes, public_key: bytes, kind: str, *, digest: str, project: str, policy: str | None
) -> dict[str, Any]:
    """The predicate, if it is about these bytes, this project and this policy, and still holds."""
    subjects, predicate = unseal(document, public_key, kind)
    if digest.removeprefix("sha256:") not in subjects.values():
        raise unverified("The attestation is about another model than this file.")
    for name, wanted in (("project", project), ("policy", policy)):
        if predicate[name] != wanted:
            raise unverified(
                f"The attestation's {name} is {predicate[name] or 'none'}, not {wanted or 'none'}."
            )
    if kind == RELEASE and datetime.fromisoformat(predicate["expires_at"]) <= datetime.now(UTC):
        raise unverified(f"The attestation ran out at {predicate['expires_at']}: fetch a new one.")
    return predicate
