"""Signed statements, and the keys that check them."""

from bop_audit.schemas.result_base import Section


class Signature(Section):
    """One signature of an envelope."""

    keyid: str
    """The signing key's id. It is a hint, and is not itself signed."""
    sig: str
    """ECDSA P-256 with SHA-256, in DER and then base64."""


class Attestation(Section):
    """An in-toto statement in a DSSE envelope, as cosign reads it."""

    payloadType: str
    """Always `application/vnd.in-toto+json`."""
    payload: str
    """The statement, in base64."""
    signatures: list[Signature]
    """Exactly one."""


class SigningKey(Section):
    """A key that has signed for this service."""

    id: str
    """The SHA-256 of `public_key`."""
    public_key: str
    """In PEM."""


class SigningKeys(Section):
    """Every key that has signed for this service."""

    items: list[SigningKey]
    """The newest first."""
