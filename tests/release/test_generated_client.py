import importlib
import os
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest

from tests.support import ROOT, counts


@pytest.mark.full
def test_a_generated_client_submits_and_reads_an_audit(serve, tmp_path, monkeypatch):
    members = {"groups": ["sex", "age"], "required_gain": -0.02, "bootstrap": {"resamples": 99}}
    client = serve(policies={"release": {"strict": True, **members}})
    (tmp_path / "openapi.json").write_bytes(client.get("/openapi.json").content)
    programs = Path(sys.executable).parent
    command = [programs / "openapi-python-client", "generate", "--path=openapi.json", "--meta=none"]
    env = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    generation = subprocess.run(
        [*command, "--output-path=sdk"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert generation.returncode == 0, generation.stderr
    monkeypatch.syspath_prepend(tmp_path)
    sdk, models, types, submit, get, listing = (
        importlib.import_module(f"sdk{name}")
        for name in (
            "",
            ".models",
            ".types",
            ".api.audits.submit_audit",
            ".api.audits.get_audit",
            ".api.audits.list_audits",
        )
    )
    file = types.File(BytesIO((ROOT / "examples" / "screening.csv").read_bytes()), "table.csv")

    with sdk.Client(base_url=str(client.base_url)) as caller:
        first = submit.sync(client=caller, body=models.JsonSubmission.from_dict(counts()))
        form = models.FormSubmission(spec=models.Spec(policy="release"), file=file)
        second = get.sync(submit.sync(client=caller, body=form).id, client=caller)
        newest = listing.sync(client=caller, limit=1).items[0]
        refusal = get.sync("absent", client=caller)

    assert (first.result.verdict, second.result.verdict) == ("certified", "violated")
    assert second.result.groups[0].group.to_dict() == {"sex": "female", "age": "60+"}
    assert (second.spec.required_gain, second.spec.bootstrap.resamples) == (-0.02, 99)
    assert (newest.id, refusal.code) == (second.id, "audit_not_found")
