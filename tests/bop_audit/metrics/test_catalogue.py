import ast
import re
import shutil
import subprocess
import sys

import pytest

from bop_audit.metrics.catalogue import METRICS
from tests.support import ROOT


def names_compared(source):
    """The metrics' names that some code compares a value with."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.MatchValue):
            found = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
            about_a_metric = "metric" in ast.unparse(node) or isinstance(node, ast.MatchValue)
            yield from (value for value in found if value in METRICS and about_a_metric)


def test_no_file_compares_a_metrics_name_with_a_string():
    assert list(names_compared("if spec.metric in ('fpr', 'x'): pass")) == ["fpr"]
    files = [*(ROOT / "app").rglob("*.py"), *(ROOT / "bop_audit").rglob("*.py")]
    assert [file.name for file in files if any(names_compared(file.read_text()))] == []


@pytest.mark.full
def test_the_documented_steps_add_a_loss(tmp_path):
    page = (ROOT / "docs" / "contributing.md").read_text()
    [source] = re.findall(r"```python\n(.*?)```", page, re.S)
    metrics = shutil.copytree(ROOT / "bop_audit", tmp_path / "bop_audit") / "metrics"
    (metrics / "huber.py").write_text(source)
    catalogue = (metrics / "catalogue.py").read_text()
    (metrics / "catalogue.py").write_text(catalogue.replace("= (\n", '= (\n"huber:HUBER",\n'))

    table = {"g": [1, 1], "label": [3, 7], "generic": [0, 7], "personalized": [3, 6.5]}
    program = (
        f"import bop_audit; tally = bop_audit.make_tally({table}, groups='g', metric='huber'); "
        "result = bop_audit.audit(bop_audit.Tally.from_bytes(tally.to_bytes())); "
        "print(result.bop.overall_gain, 'Huber loss' in result.report())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == [str((2.5 - 0.125) / 2), "True"]
