"""Against a real MLflow server, with versions registered by MLflow's own client."""

import base64
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.postgres import free_port
from tests.support import counts, eventually, http_client, running_service

pytestmark = pytest.mark.full
SECRET = "secret-for-tests"
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_WEBHOOK_ALLOWED_SCHEMES": "http,https",
    "MLFLOW_WEBHOOK_ALLOW_PRIVATE_IPS": "true",
    "MLFLOW_WEBHOOK_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_WEBHOOK_SECRET_ENCRYPTION_KEY": base64.urlsafe_b64encode(bytes(32)).decode(),
}
BASE = "/v1/integrations/mlflow/main"
HARMED = {"hurt": (20, 200)}


class Registry:
    def __init__(self, url, folder):
        import mlflow

        mlflow.set_tracking_uri(url)
        self.mlflow, self.client, self.url, self.folder = mlflow, mlflow.MlflowClient(), url, folder
        self.port = free_port()
        hook = f"http://127.0.0.1:{self.port}{BASE}/events"
        events = ["model_version.created", "model_version_tag.set", "model_version_alias.created"]
        self.webhook = self.client.create_webhook("audit", hook, events, secret=SECRET)

    def service(self, rules=None, **changes):
        main = {"url": self.url, "webhook_secret": SECRET, "policy": "gate", "alias": "passed"}
        return running_service(
            database_url=f"sqlite:///{self.folder}/audits.db",
            port=self.port,
            policies={"gate": {"required_gain": -0.01, **(rules or {})}},
            mlflow={"main": {**main, "sweep_seconds": 0, **changes}},
            max_upload_bytes=10_000,
        )

    def files(self, **options):
        spec = counts(**options)
        lines = [",".join(map(str, line.values())) for line in spec.pop("data")]
        folder = self.folder / str(time.time_ns()) / "bop_audit"
        folder.mkdir(parents=True)
        (folder / "spec.json").write_text(json.dumps(spec))
        (folder / "holdout.csv").write_text("\n".join(["g,label,generic,personalized,n", *lines]))
        return folder

    def register(self, name, in_run=None, in_model=None):
        with self.mlflow.start_run():
            model = self.mlflow.initialize_logged_model(name="model")
            if in_run:
                self.mlflow.log_artifacts(in_run, "bop_audit")
            if in_model:
                self.client.log_model_artifacts(model.model_id, str(in_model.parent))
            return self.mlflow.register_model(f"models:/{model.model_id}", name)

    def tags(self, version):
        tags = self.client.get_model_version(version.name, version.version).tags
        return {key.removeprefix("bop_audit."): value for key, value in tags.items()}

    def tags_when(self, version, status, **other):
        def probe():
            time.sleep(0.1)
            tags = self.tags(version)
            assert tags.get("status") != "failed", tags
            return tags if tags.items() >= {"status": status, **other}.items() else None

        return eventually(probe)

    def alias(self, name):
        return self.client.get_registered_model(name).aliases.get("passed")


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    command = [Path(sys.executable).with_name("mlflow"), "server", "--workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--backend-store-uri", "sqlite:///db"]

    def answers():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name, value in QUIET.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, process_group=0)
        try:
            with http_client(f"http://127.0.0.1:{port}") as client:
                eventually(answers, 180)
            yield Registry(f"http://127.0.0.1:{port}", folder)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def checks(service, model):
    return service.get(f"{BASE}/audits", params={"model": model}).json()["items"]


def test_the_test_call_gets_a_friendly_answer(registry):
    with registry.service():
        answer = registry.client.test_webhook(registry.webhook.webhook_id)
    assert (answer.success, answer.response_status) == (True, 200)
    assert "ready" in answer.response_body


def test_a_certified_version_gets_the_alias_and_a_violated_one_does_not(registry):
    with registry.service() as service:
        good = registry.register("credit", in_run=registry.files())
        tags = registry.tags_when(good, "succeeded")
        # The logged model's own files win over those of the run that it shares.
        bad = registry.register("credit", registry.files(), in_model=registry.files(**HARMED))
        assert registry.tags_when(bad, "succeeded")["verdict"] == "violated"

        audit = service.get(f"/v1/audits/{tags['audit_id']}").json()
        assert (tags["verdict"], tags["version"], registry.alias("credit")) == (
            "certified",
            "1",
            "1",
        )
        assert float(tags["lower"]) == audit["result"]["bop"]["lower"]
        assert float(tags["upper"]) == audit["result"]["bop"]["upper"]
        assert audit["model"] == {"name": "credit", "version": "1"}
        assert (audit["policy"], audit["submitted_by"]) == ("gate", "mlflow:main")
        report = registry.client.download_artifacts(good.run_id, tags["report"], registry.folder)
        assert audit["record_hash"] in Path(report).read_text()
        assert len(checks(service, "credit")) == 2, "our own tags and alias started a check"


def test_a_late_upload_is_audited_and_never_moves_the_alias_back(registry):
    with registry.service():
        late = registry.register("late")
        assert "verdict" not in registry.tags_when(late, "pending")
        registry.tags_when(registry.register("late", registry.files()), "succeeded")
        registry.client.log_artifacts(late.run_id, registry.files(), "bop_audit")

        assert registry.tags_when(late, "succeeded")["verdict"] == "certified"
        assert registry.alias("late") == "2"


def test_a_version_with_no_data_is_no_pass_until_it_is_asked_for_again(registry):
    with registry.service(upload_wait_seconds=0.5) as service:
        version = registry.register("empty")
        assert set(registry.tags_when(version, "no_data")) == {"status", "error"}
        assert registry.alias("empty") is None

        registry.client.log_artifacts(version.run_id, registry.files(), "bop_audit")
        service.post(f"{BASE}/audits", json={"model": "empty", "model_version": 1})
        assert "error" not in registry.tags_when(version, "succeeded", verdict="certified")

        assert registry.alias("empty") == "1"
        registry.client.log_artifacts(version.run_id, registry.files(**HARMED), "bop_audit")
        service.post(f"{BASE}/audits", json={"model": "empty", "model_version": 1})
        registry.tags_when(version, "succeeded", verdict="violated")
        assert registry.alias("empty") is None

        absent = service.post(f"{BASE}/audits", json={"model": "empty", "model_version": 9})
        eventually(lambda: service.get(absent.headers["location"]).json()["status"] == "not_found")


@pytest.mark.parametrize(
    ("spec", "file", "cause"),
    [
        ({"groups": ["sex"]}, None, "sex"),
        ({"required_gain": -0.9}, None, "policy"),
        ({"policy": "mine"}, None, "policy"),
        ({"model": {"name": "another"}}, None, "another"),
        ({}, "second.csv", "one table"),
        ({}, "holdout.csv", "over the limit"),
    ],
)
def test_bad_files_are_no_pass(registry, spec, file, cause):
    files = registry.files(**spec)
    if file:
        (files / file).write_bytes(b"x" * 10_001)
    with registry.service():
        tags = registry.tags_when(registry.register("bad", files), "invalid")
    assert cause in tags["error"]
    assert (tags.get("verdict"), registry.alias("bad")) == (None, None)


def test_a_check_beyond_the_policys_attempts_is_invalid(registry):
    with registry.service({"max_audits_per_version": 1}) as service:
        version = registry.register("tried", registry.files(**HARMED))
        assert registry.tags_when(version, "succeeded")["attempt"] == "1"
        registry.client.log_artifacts(version.run_id, registry.files(), "bop_audit")
        service.post(f"{BASE}/audits", json={"model": "tried", "model_version": 1})

        assert "used up its audits" in registry.tags_when(version, "invalid")["error"]
        assert len(service.get("/v1/audits?model=tried").json()["items"]) == 1
        assert registry.alias("tried") is None


def test_a_copy_is_judged_on_its_own(registry):
    with registry.service(upload_wait_seconds=0.5):
        source = registry.register("source", in_model=registry.files(model={"name": "source"}))
        original = registry.tags_when(source, "succeeded")
        copy = registry.client.copy_model_version("models:/source/1", "copy")
        assert (
            registry.tags_when(copy, "succeeded", model="copy")["audit_id"] != original["audit_id"]
        )

        bare = registry.register("source")
        registry.tags_when(bare, "no_data")
        for key in ("status", "verdict", "lower"):
            registry.client.set_model_version_tag("source", "2", f"bop_audit.{key}", original[key])
        heir = registry.client.copy_model_version("models:/source/2", "heir")
        assert set(registry.tags_when(heir, "no_data")) == {"status", "error"}


def test_a_sweep_finds_what_was_missed_while_the_service_was_down(registry):
    missed = registry.register("missed", registry.files())
    time.sleep(1)  # for MLflow to try the delivery, and fail
    with registry.service(sweep_seconds=0.3) as service:
        assert registry.tags_when(missed, "succeeded")["verdict"] == "certified"
        assert [check["cause"] for check in checks(service, "missed")] == ["sweep"]

        # A new model under the old name starts again at version 1.
        registry.client.delete_registered_model("missed")
        again = registry.register("missed", registry.files(**HARMED))
        assert registry.tags_when(again, "succeeded")["verdict"] == "violated"
        assert len(service.get("/v1/audits?model=missed").json()["items"]) == 2


def test_an_unreachable_registry_delays_a_check_and_says_why(registry):
    with registry.service(url=f"{registry.url}/wrong") as service:
        version = registry.register("delayed", registry.files())
        [check] = eventually(lambda: [c for c in checks(service, "delayed") if c["detail"]])
        assert (check["status"], registry.tags(version)) == ("queued", {})
    with registry.service():
        assert registry.tags_when(version, "succeeded")["verdict"] == "certified"
