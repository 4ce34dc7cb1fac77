"""The guide to monitors runs, and what it shows is what it prints."""

import pytest

from tests.release.test_docs import blocks, blocks_not_printed, shell
from tests.support import ROOT

PAGE = "docs/monitors.md"


@pytest.mark.full
def test_the_guide_leads_from_the_first_batch_to_an_alarm(serve, tmp_path, monkeypatch, capsys):
    client = serve()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    printed = shell("\n".join(blocks(PAGE, "sh")), client, tmp_path)
    program = "\n".join(blocks(PAGE, "python"))
    exec(program.replace("127.0.0.1:8000", client.base_url.netloc.decode()), {})

    shown = blocks(PAGE, "text")
    assert shown
    assert blocks_not_printed(shown, printed + capsys.readouterr().out) == []
    assert "The alarm sounded" in (tmp_path / "monitor.html").read_text()
