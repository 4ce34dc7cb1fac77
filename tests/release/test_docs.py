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

from app.config.receiver import Receiver
from app.config.registry import Registry
from app.config.settings import Project, Settings
from app.config.store import Store
from app.services.context import Context
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def shell(script, client, folder):
    script = script.replace("127.0.0.1:8000", client.base_url.netloc.decode())
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env["COLUMNS"] = "100"
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_part_of(shown, whole):
    """A shown reply may leave out fields and round to four places, but its lists are whole."""
    if isinstance(shown, dict):
        return isinstance(whole, dict) and all(
            key in whole and is_part_of(value, whole[key]) for key, value in shown.items()
        )
    if isinstance(shown, list):
        same_length = isinstance(whole, list) and len(shown) == len(whole)
        return same_length and all(map(is_part_of, shown, whole))
    return shown == (round(whole, 4) if isinstance(whole, float) else whole)


def blocks_not_printed(shown_blocks, printed):
    """Each block must be a run of whole lines, after the block before. Only spacing may differ."""

    def lines(text):
        return [line.split() for line in text.splitlines() if line.strip()]

    rest, missing = lines(printed), []
    for block in shown_blocks:
        shown = lines(block)
        starts = [start for start in range(len(rest)) if rest[start : start + len(shown)] == shown]
        if starts:
            rest = rest[starts[0] + len(shown) :]
        else:
            missing.append(block)
    return missing


@pytest.mark.parametrize(
    ("shown", "matches"),
    [
        ({"gains": [0.1235, 2]}, True),
        ({"gains": [0.1235]}, False),
        ({"gains": [0.1235, 2, 3]}, False),
        ({"gains": [0.12, 2]}, False),
        ({"absent": None}, False),
    ],
)
def test_a_shown_reply_must_match_whole_lists(shown, matches):
    assert is_part_of(shown, {"gains": [0.123456, 2], "rows": 10}) == matches


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        (["a 1\nb 2", "c 3"], []),
        (["a"], ["a"]),
        (["a 1\nc 3"], ["a 1\nc 3"]),
        (["b 2", "a 1"], ["a 1"]),
        (["a 1", "a 1"], ["a 1"]),
    ],
)
def test_shown_output_must_match_whole_lines_in_order(shown, missing):
    assert blocks_not_printed(shown, " a   1\nb 2\nc 3\n") == missing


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

    shown = blocks("docs/tutorial.md", "text")
    assert shown
    assert blocks_not_printed(shown, printed) == []
    assert (tmp_path / "report.html").read_text().startswith("<!doctype html>")


@pytest.mark.full
def test_the_ready_specs_run_and_give_what_is_shown(client, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    printed = shell("\n".join(blocks("docs/choosing.md", "sh")), client, tmp_path)
    shown = blocks("docs/choosing.md", "text")
    assert len(shown) == 4
    assert "".join(shown) in printed


def test_the_library_page_runs_and_prints_what_it_shows(serve, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    program = "\n".join(blocks("docs/library.md", "python"))
    exec(program.replace("127.0.0.1:8000", serve().base_url.netloc.decode()), {})

    assert capsys.readouterr().out == "".join(blocks("docs/library.md", "text"))
    assert (tmp_path / "audit.html").read_text().startswith("<!doctype html>")


def test_each_setting_has_a_table_row_of_its_own():
    text = (ROOT / "docs" / "operations.md").read_text()
    [section] = re.findall(r"^## Settings\n(.*?)^## ", text, re.M | re.S)
    rows = re.findall(r"^\| `(\w+)` \| [^|]+ \| [^|]+ \|$", section, re.M)
    assert sorted(rows) == sorted(Settings.model_fields)


def test_each_setting_of_a_registry_store_project_or_receiver_is_a_key_in_an_example():
    examples = [tomllib.loads(block) for page in PAGES for block in blocks(page, "toml")]

    def tables_under(name, parents):
        return [table for parent in parents for table in parent.get(name, {}).values()]

    projects = tables_under("projects", examples)
    for section, tables in [
        (Registry, tables_under("mlflow", examples)),
        (Store, tables_under("stores", examples)),
        (Project, projects),
        (Receiver, tables_under("webhooks", projects)),
    ]:
        assert {key for table in tables for key in table} == set(section.model_fields)


def test_the_settings_in_the_docs_are_valid():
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
