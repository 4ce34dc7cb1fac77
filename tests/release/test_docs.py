"""The docs' commands run, and what the docs show is what they print."""

import json
import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from app.config import Registry, Settings
from app.services.context import Context
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def shell(script, client, folder):
    script = script.replace("127.0.0.1:8000", client.base_url.netloc.decode())
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_part_of(shown, whole):
    if isinstance(shown, dict):
        return all(is_part_of(value, whole[key]) for key, value in shown.items())
    if isinstance(shown, list):
        return all(map(is_part_of, shown, whole))
    return shown == (round(whole, 4) if isinstance(whole, float) else whole)


def test_the_example_is_what_its_generator_prints():
    lines = runpy.run_path(str(ROOT / "examples" / "make_screening.py"))["lines"]()
    assert (ROOT / "examples" / "screening.csv").read_text().splitlines() == lines


def test_the_readme_shows_the_reply_that_its_request_gets(client):
    [request] = [block for block in blocks("README.md", "sh") if block.startswith("curl")]
    shown = json.loads(blocks("README.md", "json")[0])
    assert is_part_of(shown, json.loads(shell(request, client, ROOT)))


@pytest.mark.full
def test_the_tutorial_runs_and_prints_what_it_shows(serve, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # Its first block installs and starts the service, as this test's fixtures have.
    printed = shell("\n".join(blocks("docs/tutorial.md", "sh")[1:]), serve(), tmp_path)

    for shown in blocks("docs/tutorial.md", "text"):
        assert " ".join(shown.split()) in " ".join(printed.split())
    assert (tmp_path / "report.html").read_text().startswith("<!doctype html>")


def test_the_portal_recipe_runs(client, monkeypatch):
    monkeypatch.chdir(ROOT)
    [recipe] = [block for block in blocks("docs/integrations.md", "python") if "httpx" in block]
    names = {}
    exec(recipe, names)
    audit = names["audit"](
        client, ROOT / "examples" / "screening.csv", {"groups": ["sex", "age"]}, "r"
    )
    assert audit["result"]["verdict"] == "violated"


def test_the_settings_in_the_docs_are_complete_and_valid(tmp_path):
    text = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in text] == []
    text = (ROOT / "docs" / "integrations.md").read_text()
    assert [name for name in Registry.model_fields if name not in text] == []

    files = [(ROOT / "examples" / "bop-audit.toml").read_text()]
    files += [block for page in PAGES for block in blocks(page, "toml")]
    for file in files:
        file = file.replace("whsec_...", "whsec_" + "A" * 32)
        values = tomllib.loads(files[0]) | tomllib.loads(file)
        assert Context(Settings(**values)).settings.policies


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
