"""A client that is generated from the OpenAPI document, as a portal's authors would make one."""

import importlib
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path

import pytest

from tests.support import ROOT, bearer, counts

pytestmark = pytest.mark.full
EXAMPLE = (ROOT / "examples" / "screening.csv").read_bytes()
MEMBERS = {"groups": ["sex", "age"], "required_gain": -0.02, "bootstrap": {"resamples": 99}}
POLICIES = {"release": {"strict": True, "require_review": True, **MEMBERS}}


@pytest.fixture(scope="module")
def sdk(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    (folder / "openapi.json").write_bytes(client.get("/openapi.json").content)
    programs = Path(sys.executable).parent
    command = [programs / "openapi-python-client", "generate", "--path=openapi.json", "--meta=none"]
    env = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    generation = subprocess.run(
        [*command, "--output-path=sdk", "--fail-on-warning"],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
    )
    assert generation.returncode == 0, generation.stdout + generation.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        importlib.import_module("sdk.models")
        yield importlib.import_module("sdk")


def call(caller, operation, *arguments, **options):
    module = importlib.import_module(f"sdk.api.{operation}")
    return module.sync_detailed(*arguments, client=caller, **options).parsed


def test_it_submits_and_reads_an_audit(sdk, serve):
    client, models = serve(policies=POLICIES), sdk.models
    file = sdk.types.File(BytesIO(EXAMPLE), "table.csv")
    with sdk.Client(base_url=str(client.base_url)) as caller:
        first = call(caller, "audits.submit_audit", body=models.JsonSubmission.from_dict(counts()))
        form = models.FormSubmission(spec=models.Spec(policy="release"), file=file)
        second = call(caller, "audits.get_audit", call(caller, "audits.submit_audit", body=form).id)
        newest = call(caller, "audits.list_audits", limit=1).items[0]
        refusal = call(caller, "audits.get_audit", "absent")

    assert (first.result.verdict, second.result.verdict) == ("certified", "violated")
    assert second.result.groups[0].group.to_dict() == {"sex": "female", "age": "60+"}
    assert (second.spec.required_gain, second.spec.bootstrap.resamples) == (-0.02, 99)
    assert (newest.id, refusal.code) == (second.id, "audit_not_found")


def test_it_takes_a_release_through_its_review(sdk, serve, s3):
    s3.put("generated.csv", EXAMPLE)
    client, models = serve(policies=POLICIES, stores=s3.stores()), sdk.models
    admin = sdk.AuthenticatedClient(
        str(client.base_url), bearer(client, "admin")["Authorization"][7:]
    )
    made = [
        call(admin, "keys.create_key", body=models.KeyRequest(role=models.KeyRequestRole(role)))
        for role in ("write", "review")
    ]
    pipeline, board = (sdk.AuthenticatedClient(str(client.base_url), each.key) for each in made)
    version = {"model": "screening", "model_version": "2", "policy": "release"}

    def submit(number):
        body = models.JsonSubmission(
            source=models.Source(url="s3://holdouts/generated.csv"),
            event_id=f"screening:{number}",
            model=models.ModelRef(name="screening", version=number),
            policy=call(pipeline, "policies.list_policies").items[0].name,
        )
        return call(pipeline, "audits.submit_audit", body=body, prefer="wait=60")

    old, new = submit("1"), submit("2")
    assert (submit("2").id, new.result.verdict) == (new.id, "violated")
    assert not call(pipeline, "reviews.get_gate", **version).allowed
    assert call(board, "reports.compare_audits", new.id, old.id).changed_count == 0
    link = call(pipeline, "links.create_link", new.id, body=models.LinkRequest(expires_in=60))
    visitor, token = sdk.Client(base_url=str(client.base_url)), link.url.split("/")[-1]
    assert new.record_hash in call(visitor, "links.get_shared_report", token)

    waiver = models.ReviewRequest(
        decision=models.ReviewRequestDecision.WAIVE,
        reviewer="The board",
        reason="A fix is due.",
        expires_at=datetime.now(UTC) + timedelta(hours=1),
    )
    recorded = call(board, "reviews.add_review", new.id, body=waiver)
    assert call(pipeline, "reviews.get_gate", **version).allowed
    assert call(board, "reviews.list_reviews", new.id).items == [recorded]
    assert call(board, "reviews.list_models").items[0].latest_audit.latest_review == recorded

    call(pipeline, "links.revoke_link", new.id, link.id)
    call(admin, "keys.revoke_key", made[1].id)
    assert call(visitor, "links.get_shared_report", token).code == "link_not_found"
    assert call(board, "reviews.list_models").code == "invalid_key"
