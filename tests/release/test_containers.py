"""What can be checked of the containers without Docker's daemon."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.postgres import free_port
from tests.support import ROOT


@pytest.mark.parametrize(
    ("dotenv", "url", "password"),
    [
        ("", "postgresql://bop@database/bop", "own"),
        ("BOP_DATABASE_URL=postgresql://a@b/c\nPGPASSWORD=other", "postgresql://a@b/c", "other"),
    ],
)
def test_compose_takes_the_database_from_dotenv(tmp_path, dotenv, url, password):
    compose = shutil.which("docker-compose", path=f"{ROOT}/.venv-s3/bin:{os.environ['PATH']}")
    if not compose:
        pytest.skip("docker-compose was not found")
    for name in ("docker-compose.yml", "compose.env"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".env").write_text(f"POSTGRES_PASSWORD=own\n{dotenv}\n")
    command = [compose, "config", "--format=json"]
    printed = subprocess.check_output(command, cwd=tmp_path, env={"HOME": str(tmp_path)})
    for name in ("api", "worker"):
        variables = json.loads(printed)["services"][name]["environment"]
        assert (variables["BOP_DATABASE_URL"], variables["PGPASSWORD"]) == (url, password)


def test_the_images_health_check_asks_the_service_and_no_proxy(serve, tmp_path):
    [command] = re.findall(r"^HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)

    def exit_code(client):
        env = {"BOP_PORT": str(client.base_url.port)}
        env["http_proxy"] = f"http://127.0.0.1:{free_port()}"
        return subprocess.run([sys.executable, *json.loads(command)[1:]], env=env).returncode

    assert exit_code(serve(worker=False)) == 0
    assert exit_code(serve(worker=False, temp_dir=tmp_path / "no" / "such")) == 1
