"""Installed outside the checkout, from the wheel and from git."""

import json
import subprocess
import sys
import venv

import pytest

from tests import support
from tests.support import ROOT, http_client, process, run, upload

pytestmark = pytest.mark.full
EXAMPLE = ROOT / "examples" / "screening.csv"


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_migrates_serves_audits_and_reports(programs, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # the wheel, from the sdist
        [package] = (tmp_path / "dist").glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    pip = programs / "pip"
    call(pip, "uninstall", "-qy", "bop-audit")
    call(pip, "install", "-q", "--no-compile", "-c", ROOT / "requirements" / "base.txt", package)
    monkeypatch.setattr(support, "COMMAND", str(programs / "bop-audit"))

    installed = {item["name"].lower() for item in json.loads(call(pip, "list", "--format=json"))}
    assert installed.isdisjoint({"mlflow", "pyspark", "fairlearn", "aif360", "pandas", "pytest"})
    assert run("migrate").returncode == 0
    with process("serve") as server, http_client(server.url) as client:
        audit = upload(client, EXAMPLE.read_bytes(), groups=["sex", "age"]).json()
        assert audit["result"]["verdict"] == "violated"
        assert audit["record_hash"] in client.get(f"/v1/audits/{audit['id']}/report").text
        assert client.get("/docs").status_code == 200
        for path in ("/", f"/audits/{audit['id']}", "/console.css", "/console.js"):
            assert client.get(path, headers={"Accept": "text/html"}).status_code == 200, path
    assert run("verify", "--recompute").stdout.strip() == audit["record_hash"]
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    program = f"import bop_audit; print(bop_audit.audit({str(EXAMPLE)!r}, groups=['sex']).report())"
    assert call(programs / "python", "-c", program).startswith("<!doctype html>")
    spark = run("tally", EXAMPLE, "--groups", "sex", "--engine", "spark", "--output", "t")
    assert (spark.returncode, "Traceback" in spark.stderr) == (1, False)
