"""A model's digest, which binds an audit to the bytes that it is about."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from bop_audit.errors import AuditError

# MLflow keeps an audit's own files beside the model's, and adds this file to each download.
NOT_THE_MODEL = ("bop_audit", "registered_model_meta")


def model_digest(path: str | os.PathLike[str]) -> str:
    """`sha256:` and the hash of a file. For a folder, that of the list of its files' hashes."""
    root = Path(path)
    if root.is_file():
        return f"sha256:{file_hash(root)}"
    hashes = {
        file.relative_to(root).as_posix(): file_hash(file)
        for folder, _, names in os.walk(root, onerror=_refuse, followlinks=True)
        for file in (Path(folder, name) for name in names)
        if file.relative_to(root).parts[0] not in NOT_THE_MODEL
    }
    if not hashes:
        raise AuditError("file_not_found", f"The folder {root} holds no model: check the path.")
    return folder_digest(hashes)


def _refuse(error: OSError) -> None:
    raise AuditError("file_not_found", f"{error.filename} cannot be read: check the path.")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_digest(hashes: Mapping[str, str]) -> str:
    """The hash of what `sha256sum --zero` prints for these paths, in the order of their bytes."""
    names = sorted(hashes, key=os.fsencode)
    listing = b"".join(os.fsencode(f"{hashes[name]}  {name}\0") for name in names)
    return f"sha256:{hashlib.sha256(listing).hexdigest()}"
