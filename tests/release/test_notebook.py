"""Three lines in a real notebook, beside a package of the user's own that is called `app`."""

import html

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.full
CELL = f"""import pandas, bop_audit
table = pandas.read_csv({str(ROOT / "examples" / "screening.csv")!r})
bop_audit.audit(table, groups=["sex", "age"])"""


def test_a_notebook_shows_the_report(tmp_path):
    import nbclient
    from nbformat.v4 import new_code_cell, new_notebook

    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__init__.py").write_text("raise SystemExit('the wrong app')")
    notebook = nbclient.execute(new_notebook(cells=[new_code_cell(CELL)]), cwd=tmp_path)

    [output] = notebook.cells[0].outputs
    assert "Recommendation" in html.unescape(output.data["text/html"])
    assert output.data["text/plain"].startswith("AuditResult(verdict='violated'")
