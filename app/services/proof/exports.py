"""One audit as a zip that an outside auditor can check with a public key alone."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from app.services import reports
from app.services.audits import stored
from app.services.chained import agree
from app.services.context import Context
from app.services.proof import attestations, envelopes, signing
from app.services.proof.envelopes import unverified
from bop_audit.analysis.audit import analyse
from bop_audit.report.html import render_html
from bop_audit.schemas.spec import Spec
from bop_audit.tables.reading import load_tally
from bop_audit.version import METHOD_VERSION

_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 2**24


def export(context: Context, project: str, audit_id: str) -> bytes:
    audit, key = stored.get_succeeded(context, project, audit_id), signing.require_key(context)
    facts = attestations.facts(audit)
    files = {
        "spec.json": audit.spec.encode(),
        "tally.bop": stored.get_tally_file(context, project, audit_id),
        "result.json": audit.result.encode(),
        "groups.jsonl": b"\n".join(each.strip() for each in stored.all_groups(context, audit)),
        "reviews.json": orjson.dumps(facts.pop("reviews")),
        "report.html": reports.render(
            context, project, reports.audit_page, render_html, [audit_id]
        ).encode(),
    }
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    facts["sizes"] = {name: len(content) for name, content in files.items()}
    files[_MANIFEST] = (
        envelopes.seal(key, envelopes.EXPORT, hashes, facts).model_dump_json().encode()
    )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def check_export(path: Path, public_key: bytes) -> dict[str, Any]:
    """The signed facts, with whether the result could be `recomputed`. Nothing is unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            hashes, facts = envelopes.unseal(
                _read(archive, _MANIFEST, _LARGEST_MANIFEST), public_key, envelopes.EXPORT
            )
            if sorted(archive.namelist()) != sorted([*hashes, _MANIFEST]):
                raise unverified("A file was added to the export, or removed from it.")
            files = {name: _read(archive, name, facts["sizes"][name]) for name in hashes}
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError):
        raise unverified(f"The zip is damaged, or has no {_MANIFEST}.") from None
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != hashes[name]:
            raise unverified(f"{name} was changed.")
    return facts | {"recomputed": _recomputes(files)}


def _read(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    """One byte too many is enough to fail, so a file that swells is never read whole."""
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile  # other methods are unpacked without a limit
    with archive.open(name) as file:
        return file.read(most + 1)


def _recomputes(files: Mapping[str, bytes]) -> bool:
    """False if another release's method gave the result, which today's need not repeat."""
    result, spec = orjson.loads(files["result.json"]), Spec.model_validate_json(files["spec.json"])
    if result.get("method_version", 1) != METHOD_VERSION:
        return False
    fresh = analyse(load_tally(files["tally.bop"], spec), spec)
    groups = [*map(orjson.loads, files["groups.jsonl"].splitlines())]
    if not agree(
        [result, groups], [orjson.loads(fresh.result.model_dump_json()), [*fresh.groups()]]
    ):
        raise unverified("The tally and the spec give another result than the signed one.")
    return True
