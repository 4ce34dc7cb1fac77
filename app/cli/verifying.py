"""Check an attestation or an export, with no service and no database."""

import zipfile
from pathlib import Path

import bop_audit


def verify_file(
    file: Path,
    key: Path,
    model_file: Path | None,
    project: str | None,
    policy: str | None,
    kind: str,
) -> str:
    """What was shown, in a sentence. Any fault raises."""
    from app.services.proof import envelopes, exports

    digest = model_file and bop_audit.model_digest(model_file)
    if not zipfile.is_zipfile(file):
        if not (digest and project):
            raise envelopes.unverified(
                "This is no export. An attestation needs --model-file and --project."
            )
        wanted = envelopes.RELEASE if kind == "release" else envelopes.AUDIT
        facts = envelopes.check_attestation(
            file.read_bytes(),
            key.read_bytes(),
            wanted,
            digest=digest,
            project=project,
            policy=policy,
        )
        if kind == "release":
            return f"Verified. This model may be released until {facts['expires_at']}."
        return f"Verified. Its audit {facts['audit_id']} has the verdict {facts['verdict']}."
    facts = exports.check_export(file, key.read_bytes())
    signed = facts | {"digest": (facts["model"] or {}).get("digest")}
    for name, value in {"digest": digest, "project": project, "policy": policy}.items():
        if value not in (None, signed[name]):
            raise envelopes.unverified(f"The export's {name} is {signed[name]}, not {value}.")
    result = "Its tally gives the same result again."
    if not facts["recomputed"]:
        result = "It was not computed again, since its method is that of another release."
    return f"Verified. The audit {facts['audit_id']} has the verdict {facts['verdict']}. {result}"
