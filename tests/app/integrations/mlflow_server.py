"""A real MLflow server, and shorthands for registering versions with MLflow's own client."""

import base64
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.postgres import free_port
from tests.support import ANY_TABLE, counts, eventually, http_client, running_service

BASE = "/v1/integrations/mlflow/main"
PASSWORD = "password-for-tests"
SECRET = "secret-for-tests"
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_WEBHOOK_ALLOWED_SCHEMES": "http,https",
    "MLFLOW_WEBHOOK_ALLOW_PRIVATE_IPS": "true",
    "MLFLOW_ALLOWED_HOST_ADDRESSED_ARTIFACT_SCHEMES": "http,mlflow-artifacts",
    "MLFLOW_WEBHOOK_CACHE_TTL": "0",  # the cache mixes up the webhooks of workspaces
    "MLFLOW_WEBHOOK_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_WEBHOOK_SECRET_ENCRYPTION_KEY": base64.urlsafe_b64encode(bytes(32)).decode(),
    "MLFLOW_FLASK_SERVER_SECRET_KEY": SECRET,
    "MLFLOW_AUTH_ADMIN_PASSWORD": PASSWORD,
    "MLFLOW_TRACKING_USERNAME": "admin",
    "MLFLOW_TRACKING_PASSWORD": PASSWORD,
    # Should a client for S3 be installed, it finds nobody, and looks nowhere else.
    "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
    "AWS_ACCESS_KEY_ID": "made-up",
    "AWS_SECRET_ACCESS_KEY": "made-up",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "1",
}
# Without the cache, every call would spend most of its time on hashing the password.
AUTHENTICATION = """[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///users
admin_username = admin
auth_cache_ttl_seconds = 600
"""


@contextmanager
def mlflow_server(folder, *flags):
    """The address of a server that keeps everything in the folder."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [Path(sys.executable).with_name("mlflow"), "server", "--workers", "1", *flags]
    command += ["--host", "127.0.0.1", "--port", str(port), "--backend-store-uri", "sqlite:///db"]
    (folder / "auth.ini").write_text(AUTHENTICATION)

    def answers():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        for name, value in {**QUIET, "MLFLOW_AUTH_CONFIG_PATH": f"{folder}/auth.ini"}.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, process_group=0)
        try:
            with http_client(url) as client:
                eventually(answers, 180)
            yield url
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


class Registry:
    """A server with the workspaces `default` and `team`, and a user for each level of rights."""

    def __init__(self, url, folder):
        import mlflow
        from mlflow.server.auth.client import AuthServiceClient

        mlflow.set_tracking_uri(url)
        self.mlflow, self.client, self.url, self.folder = mlflow, mlflow.MlflowClient(), url, folder
        self.port = free_port()
        hook = f"http://127.0.0.1:{self.port}{BASE}/events"
        events = ["model_version.created", "model_version_tag.set", "model_version_alias.created"]
        mlflow.create_workspace("team")
        users, self.experiments = AuthServiceClient(url), {}
        rights = {"manager": "MANAGE", "editor": "EDIT", "reader": "READ"}
        for user in rights:
            users.create_user(user, PASSWORD)
        for workspace in ("team", "default"):
            with self.workspace(workspace):
                self.webhook = self.client.create_webhook("audit", hook, events, secret=SECRET)
                self.experiments[workspace] = self.client.create_experiment("audited")
            for user, right in rights.items():
                role = users.create_role(workspace, user)
                users.add_role_permission(role.id, "registered_model", "*", right)
                users.add_role_permission(
                    role.id, "experiment", "*", "EDIT" if user == "manager" else "READ"
                )
                users.assign_role(user, role.id)

    @contextmanager
    def workspace(self, name):
        self.mlflow.set_workspace(name)
        self.current = name
        try:
            yield
        finally:
            self.mlflow.set_workspace(None)
            self.current = "default"

    def run(self):
        return self.mlflow.start_run(experiment_id=self.experiments[self.current])

    def service(self, rules=None, worker=True, database=None, **changes):
        main = {"url": self.url, "webhook_secret": SECRET, "policy": "gate", "alias": "passed"}
        main |= {"username": "manager", "password": PASSWORD}
        return running_service(
            worker,
            database_url=database or f"sqlite:///{self.folder}/audits.db",
            port=self.port,
            policies={"gate": {**ANY_TABLE, "required_gain": -0.01, **(rules or {})}},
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

    def logged_model(self, files=None, name="model"):
        model = self.mlflow.initialize_logged_model(name=name)
        if files:
            self.client.log_model_artifacts(model.model_id, str(files.parent))
        return model

    def register(self, name, in_run=None, in_model=None):
        with self.run():
            if in_run:
                self.mlflow.log_artifacts(in_run, "bop_audit")
            model = self.logged_model(in_model)
            return self.mlflow.register_model(f"models:/{model.model_id}", name)

    def tags(self, version):
        tags = self.client.get_model_version(version.name, version.version).tags
        return {key.removeprefix("bop_audit."): value for key, value in tags.items()}

    def tags_when(self, version, status, **other):
        def probe():
            time.sleep(0.1)
            tags = self.tags(version)
            assert tags.get("status") != "failed" or status == "failed", tags
            return tags if tags.items() >= {"status": status, **other}.items() else None

        return eventually(probe)

    def alias(self, name):
        return self.client.get_registered_model(name).aliases.get("passed")


def checks(service, model):
    return service.get(f"{BASE}/audits", params={"model": model}).json()["items"]


def ask(service, model, version, **more):
    """Request a check, and return it once it has ended."""
    body = {"model": model, "model_version": version, **more}
    location = service.post(f"{BASE}/audits", json=body).raise_for_status().headers["location"]

    def ended():
        time.sleep(0.1)
        check = service.get(location).json()
        return check["status"] not in ("queued", "waiting", "auditing") and check

    return eventually(ended)
