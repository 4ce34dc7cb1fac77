"""The service's signing key. Its private half lives in a file, and nowhere else."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from app.config.settings import Settings
from app.services.context import Context
from app.services.proof import envelopes
from app.storage.database import Lock, Now, hold
from app.storage.rows import insert, rows_in_any_project
from app.storage.schema import signing_keys
from bop_audit.errors import Conflict
from bop_audit.schemas.proof import SigningKey, SigningKeys

_MAKE_ONE = (
    "The operator makes one with `openssl ecparam -name prime256v1 -genkey -noout`, and names its "
    "file in `signing_key`."
)


def _path(settings: Settings) -> Path | None:
    url = sa.make_url(settings.database_url.get_secret_value())
    if settings.signing_key or url.get_backend_name() != "sqlite":
        return settings.signing_key
    path = Path(f"{url.database}.signing-key.pem")
    if not path.exists():
        _create(path)
    return path


def _create(path: Path) -> None:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(*form, serialization.NoEncryption())
    # Only its owner can read a temporary file, and of two processes only one can make the link.
    with tempfile.NamedTemporaryFile(dir=path.parent) as file, suppress(FileExistsError):
        file.write(pem)
        file.flush()
        os.fsync(file.fileno())
        os.link(file.name, path)


def publish_key(context: Context) -> ec.EllipticCurvePrivateKey | None:
    """The key in use, whose public half is then on the list. None if there is none."""
    if (path := _path(context.settings)) is None:
        return None
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not (isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256R1)):
        raise Conflict("no_signing_key", f"The signing key's file holds no P-256 key. {_MAKE_ONE}")
    with context.database.write() as connection:
        hold(connection, Lock.KEYS)
        if not rows_in_any_project(connection, signing_keys, id=envelopes.key_id(key)).first():
            public = {"id": envelopes.key_id(key), "public_key": envelopes.public_pem(key)}
            insert(connection, signing_keys, created_at=Now(), **public)
    return key


def require_key(context: Context) -> ec.EllipticCurvePrivateKey:
    if (key := publish_key(context)) is None:
        raise Conflict("no_signing_key", f"This service has no signing key. {_MAKE_ONE}")
    return key


def list_keys(context: Context) -> SigningKeys:
    publish_key(context)
    with context.database.read() as connection:
        rows = rows_in_any_project(connection, signing_keys).all(signing_keys.c.created_at.desc())
    return SigningKeys(items=[SigningKey(id=row.id, public_key=row.public_key) for row in rows])
