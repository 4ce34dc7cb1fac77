"""A throwaway MinIO on loopback, with made-up credentials."""

import os
import shutil
import subprocess
from contextlib import suppress

import httpx
from obstore.store import S3Store

from tests.postgres import free_port
from tests.support import ROOT, eventually, http_client

USER, PASSWORD, BUCKET = "made-up-user", "made-up-password", "holdouts"


def find_minio():
    return shutil.which("minio") or shutil.which(ROOT / ".venv-s3" / "bin" / "minio")


def options_for(port):
    address = f"http://127.0.0.1:{port}"
    return {
        "endpoint": address,
        "allow_http": True,
        "region": "us-east-1",
        "access_key_id": USER,
        "secret_access_key": PASSWORD,
        "metadata_endpoint": address,  # never asked, since there are credentials
    }


class S3:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.options = options_for(self.port)
        (folder / "data" / BUCKET).mkdir(parents=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        login = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        command = [find_minio(), "server", "--quiet", "--address", f"127.0.0.1:{self.port}", "data"]
        self.process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=quiet | login | {"HOME": str(self.folder), "PATH": os.environ["PATH"]},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

        def is_ready():
            assert self.process.poll() is None
            with suppress(httpx.TransportError):
                return client.get("/minio/health/cluster").is_success

        with http_client(self.options["endpoint"]) as client:
            eventually(is_ready)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def put(self, path, content):
        """The object's ETag."""
        return S3Store(BUCKET, config=self.options).put(path, content)["e_tag"]

    def stores(self, prefix="", **changes):
        store = {"url": f"s3://{BUCKET}/{prefix}", "projects": ["default"], "options": self.options}
        return {"main": store | changes}
