import base64
import hashlib
import io
import json
import stat
import subprocess
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

import bop_audit
from app.cli.verifying import verify_file
from app.services.proof import envelopes, signing
from bop_audit import AuditError, model_digest
from tests.app.reviewing import audited, gate, in_seconds, lift, review
from tests.support import bearer, counts, post, run, running_service

COSIGN = Path(__file__).parents[3] / ".venv-s3/bin/cosign"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proof")
    policies = {"bound": {"require_digest": True, "open": ["groups", "columns"]}}
    with running_service(database_url=f"sqlite:///{folder}/a.db", policies=policies) as client:
        client.headers.update(bearer(client, "admin"))
        client.reviewer, client.folder = bearer(client, "review"), folder
        yield client


@pytest.fixture
def release(service, tmp_path, request):
    """An audited model's file, the gate's query for it, and the public key."""
    (tmp_path / "model.bin").write_text(request.node.name)
    (tmp_path / "other.bin").write_text("other")
    digest = model_digest(tmp_path / "model.bin")
    audit_id = audited(service, model={"name": request.node.name, "version": "1", "digest": digest})
    (tmp_path / "public.pem").write_text(
        service.get("/v1/signing-keys").json()["items"][0]["public_key"]
    )
    (tmp_path / "wrong.pem").write_text(
        envelopes.public_pem(ec.generate_private_key(ec.SECP256R1()))
    )
    query = {"model": request.node.name, "model_version": "1", "digest": digest}
    (tmp_path / "release.json").write_bytes(
        service.get("/v1/gate/attestation", params=query).content
    )
    (tmp_path / "audit.json").write_bytes(service.get(f"/v1/audits/{audit_id}/attestation").content)
    return audit_id, query


def predicate(reply):
    return json.loads(base64.b64decode(reply.json()["payload"]))["predicate"]


def test_a_folders_digest_is_that_of_sha256sum(tmp_path):
    for name in ("b", "a b", "in/c", "bop_audit/spec.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    listed = subprocess.run(
        ["sha256sum", "--zero", "a b", "b", "in/c"], cwd=tmp_path, capture_output=True
    ).stdout
    assert model_digest(tmp_path) == f"sha256:{hashlib.sha256(listed).hexdigest()}"
    with pytest.raises(AuditError, match="check the path"):
        model_digest(tmp_path / "absent")


def test_the_gate_opens_for_the_audited_bytes_only(service, release):
    _, query = release
    named = {"model": query["model"], "model_version": "1"}
    other = {"digest": "sha256:" + "0" * 64}
    assert [
        gate(service, **named, **q)["code"] for q in ({"digest": query["digest"]}, {}, other)
    ] == ["certified", "digest_required", "digest_mismatch"]
    audited(service, model={"name": "plain", "version": "1"})
    assert gate(service, model="plain", model_version="1", **other)["code"] == "digest_mismatch"


def test_a_policy_may_require_a_digest(service):
    reply = post(service, policy="bound", model={"name": "m", "version": "1"})
    assert (reply.status_code, reply.json()["code"]) == (422, "digest_required")


def test_a_rejection_follows_the_digest_to_other_names(service, release):
    audit_id, query = release
    rejection = review(service, audit_id, "reject", service.reviewer).json()
    audited(service, model={"name": "laundered", "version": "9", "digest": query["digest"]})
    renamed = query | {"model": "laundered", "model_version": "9"}
    assert gate(service, **renamed)["code"] == "rejected"
    assert service.get("/v1/gate/attestation", params=renamed).status_code == 409
    lift(service, rejection, service.reviewer)
    assert gate(service, **renamed)["allowed"]


def test_only_a_gate_that_is_open_for_everybody_attests_and_not_beyond_its_waiver(service):
    query = {
        "model": "partly",
        "model_version": "1",
        "digest": "sha256:" + "1" * 64,
        "rollout": True,
    }
    model = {"name": "partly", "version": "1", "digest": query["digest"]}
    audit_id = post(service, counts(helped=(90, 5), hurt=(5, 60), model=model)).json()["id"]
    assert gate(service, **query)["code"] == "certified_in_part"
    assert service.get("/v1/gate/attestation", params=query).json()["code"] == "gate_closed"
    waiver = review(service, audit_id, "waive", service.reviewer, expires_at=in_seconds(600)).json()
    ends = predicate(service.get("/v1/gate/attestation", params=query))["expires_at"]
    assert datetime.fromisoformat(ends) == datetime.fromisoformat(waiver["expires_at"])
    assert gate(service, model="partly", model_version="1")["code"] == "digest_required"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"model": "other.bin"}, "another model"),
        ({"key": "wrong.pem"}, "signature"),
        ({"key": "model.bin"}, "no public key"),
        ({"file": "audit.json"}, "type"),
        ({"file": "model.bin"}, "neither"),
        ({"project": "other"}, "project"),
        ({"policy": "bound"}, "policy"),
    ],
)
def test_verify_checks_all_of_a_release(release, tmp_path, change, words):
    given = {
        "file": "release.json",
        "key": "public.pem",
        "model": "model.bin",
        "project": "default",
        "policy": None,
    } | change
    arguments = (
        *(tmp_path / given[name] for name in ("file", "key", "model")),
        given["project"],
        given["policy"],
        "release",
    )
    if words is None:
        assert "may be released" in verify_file(*arguments)
    else:
        with pytest.raises(AuditError, match=words):
            verify_file(*arguments)


def test_an_attestation_runs_out_within_a_day(service, release):
    facts = predicate(service.get("/v1/gate/attestation", params=release[1]))
    assert datetime.fromisoformat(facts["expires_at"]) <= datetime.now(UTC) + timedelta(hours=24)
    key = signing.require_key(service.context)
    old = envelopes.seal(
        key, envelopes.RELEASE, {"m": "0"}, facts | {"expires_at": "2020-01-01T00:00Z"}
    )
    with pytest.raises(AuditError, match="ran out"):
        envelopes.check_attestation(
            old.model_dump_json().encode(),
            envelopes.public_pem(key).encode(),
            envelopes.RELEASE,
            digest="0",
            project="default",
            policy=None,
        )


@pytest.mark.full
@pytest.mark.skipif(not COSIGN.exists(), reason="needs cosign")
def test_cosign_accepts_the_release_and_nothing_else(release, tmp_path):
    def passes(file="release.json", key="public.pem", model="model.bin"):
        command = [
            COSIGN,
            "verify-blob-attestation",
            "--key",
            key,
            "--signature",
            file,
            "--type",
            envelopes.RELEASE,
            "--insecure-ignore-tlog",
            model,
        ]
        offline = {"HOME": str(tmp_path), "HTTPS_PROXY": "http://127.0.0.1:1"}
        return (
            subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True).returncode == 0
        )

    assert [
        passes(),
        passes(model="other.bin"),
        passes(key="wrong.pem"),
        passes(file="audit.json"),
    ] == [True, False, False, False]


def repacked(service, audit_id, path, change):
    with zipfile.ZipFile(
        io.BytesIO(service.get(f"/v1/audits/{audit_id}/export").content)
    ) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (files | change(files)).items():
            if content is not None:
                archive.writestr(name, content)
    return path


@pytest.mark.full
def test_an_export_verifies_with_no_database_and_fails_on_any_change(service, release, tmp_path):
    path = repacked(service, release[0], tmp_path / "e.zip", lambda _: {})
    done = run("verify", path, "--key", "public.pem", cwd=tmp_path)
    assert (done.returncode, "same result again" in done.stdout) == (0, True)
    assert not [*tmp_path.glob("*.db")]
    changes = [{"more.txt": b""}, {"../outside": b""}, {"report.html": bytes(50_000_000)}]
    with zipfile.ZipFile(path) as archive:
        changes += [
            {n: new} for n in archive.namelist() for new in (None, b"x" + archive.read(n)[1:])
        ]
    for change in changes:
        repacked(service, release[0], path, lambda _, change=change: change)
        with pytest.raises(AuditError):
            verify_file(path, tmp_path / "public.pem", None, None, None, "release")
    assert run("verify", path, "--key", "public.pem", cwd=tmp_path).returncode == 1


def test_an_erased_audit_has_no_export(service, release):
    service.delete(f"/v1/audits/{release[0]}")
    assert {
        service.get(f"/v1/audits/{release[0]}/{part}").status_code
        for part in ("export", "attestation")
    } == {404}


def test_a_new_key_leaves_the_old_one_listed_and_neither_secret_is_stored(database_url, tmp_path):
    listed, signed = [], []
    for name in ("first.pem", "second.pem"):
        signing._create(tmp_path / name)
        with running_service(database_url=database_url, signing_key=tmp_path / name) as service:
            client = bop_audit.Client(str(service.base_url))
            signed.append(client.attestation(audited(service)))
            listed = [key.public_key.encode() for key in client.signing_keys()]
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
        secret = (tmp_path / name).read_bytes().splitlines()[1]
        assert all(secret not in file.read_bytes() for file in tmp_path.glob("*.db*"))
    for document, key in zip(signed, listed[::-1], strict=True):
        assert envelopes.unseal(document, key, envelopes.AUDIT)[1]["verdict"] == "certified"
