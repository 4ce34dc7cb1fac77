"""The guides' examples run, and give what they show."""

import doctest
import json
import os
import re
import subprocess
from pathlib import Path

import polars as pl
import pytest

from tests.bop_audit.test_estimators import PATIENTS, pipeline
from tests.support import COMMAND, running_service

ROOT = Path(__file__).parents[2]


def write_tools_output(folder):
    """Synthetic results in the layouts of lm-evaluation-harness, promptfoo and trec_eval."""
    languages, results = ["en", "sw"] * 200, []
    for model, passes in (("v1", 4), ("v2", 8)):
        cases = [
            (at, {"language": each}, at // 2 % 10 < passes) for at, each in enumerate(languages)
        ]
        samples = (
            {
                "doc_id": at,
                "doc": doc,
                "target": 0,
                "filtered_resps": [[-1.0, False]],
                "acc": float(ok),
            }
            for at, doc, ok in cases
        )
        (folder / f"samples_{model}.jsonl").write_text("\n".join(map(json.dumps, samples)))
        results += [
            {"testIdx": at, "vars": doc, "provider": {"id": model}, "success": ok}
            for at, doc, ok in cases
        ]
        lines = [
            f"{name:22}\t{at}\t{0.2 + ok / 2:.4f}"
            for at, _, ok in cases
            for name in ("map", "ndcg_cut_10")
        ]
        (folder / f"{model}.eval").write_text("\n".join([*lines, "ndcg_cut_10\tall\t0.5"]))
    (folder / "results.json").write_text(
        json.dumps({"results": {"version": 3, "results": results}})
    )
    pl.DataFrame({"language": languages}).with_row_index("id").write_csv(folder / "queries.csv")


@pytest.mark.parametrize(
    "page", ["estimators", "outputs", "survival", "experiments", "decisions", "samples"]
)
def test_a_guide_gives_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tools_output(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    found = doctest.testfile(
        str(ROOT / "docs" / f"{page}.md"), module_relative=False, encoding="utf-8"
    )
    assert (found.failed, found.attempted > (3 if page == "decisions" else 5)) == (0, True)


@pytest.mark.full
def test_the_pipeline_ends_in_a_verified_model(tmp_path):
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/proof.md").read_text(), re.S)
    pl.read_csv(ROOT / "examples/screening.csv").filter(pl.col("age") != "60+").write_csv(
        tmp_path / "table.csv"
    )
    (tmp_path / "model.bin").write_bytes(b"weights")
    with running_service(database_url=f"sqlite:///{tmp_path}/a.db") as service:
        path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
        given = {"URL": str(service.base_url).rstrip("/"), "PATH": path}
        done = subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, env=given, capture_output=True, text=True
        )
    assert "Verified. This model may be released" in done.stdout, done.stderr


def test_the_readmes_lines_print_an_answer(capsys):
    [lines] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    exec(lines, {"pipeline": pipeline(), "patients": PATIENTS})
    assert capsys.readouterr().out.startswith("Release")
