"""Against a real MLflow server, with versions registered by MLflow's own client."""

import json
import shutil
import time
from pathlib import Path

import pytest

import bop_audit
from app.services.registry.jobs import advance_checks
from app.services.runtime import leases
from app.services.verification import verify
from tests.app.integrations.mlflow_server import BASE, SECRET, ask, checks, mlflow_server
from tests.app.reviewing import HARMED, gate, in_seconds, review
from tests.support import bearer, eventually, running_service

pytestmark = pytest.mark.full


def test_the_test_call_gets_a_friendly_answer(registry):
    with registry.service():
        answer = registry.client.test_webhook(registry.webhook.webhook_id)
    assert (answer.success, answer.response_status) == (True, 200)
    assert "ready" in answer.response_body


def test_a_certified_version_gets_the_alias_and_a_violated_one_does_not(registry):
    with registry.service() as service:
        good = registry.register("credit", in_run=registry.files())
        tags = registry.tags_when(good, "succeeded")
        # The logged model's own files win over those of the run that it shares.
        bad = registry.register("credit", registry.files(), in_model=registry.files(**HARMED))
        assert registry.tags_when(bad, "succeeded")["verdict"] == "violated"

        audit = service.get(f"/v1/audits/{tags['audit_id']}").json()
        assert tags["action"] == "release"
        assert (tags["verdict"], tags["version"], registry.alias("credit")) == (
            "certified",
            "1",
            "1",
        )
        assert float(tags["lower"]) == audit["result"]["bop"]["lower"]
        assert float(tags["upper"]) == audit["result"]["bop"]["upper"]
        assert audit["model"] == {"name": "credit", "version": "1"}
        assert (audit["policy"], audit["submitted_by"]) == ("gate", "mlflow:main")
        report = registry.client.download_artifacts(good.run_id, tags["report"], registry.folder)
        assert audit["record_hash"] in Path(report).read_text()
        assert len(checks(service, "credit")) == 2, "our own tags and alias started a check"


def test_the_recorded_digest_is_that_of_the_download(registry):
    files = registry.files()
    (files.parent / "weights").mkdir()
    (files.parent / "weights" / "layer 1.bin").write_bytes(b"synthetic weights")
    (files.parent / "MLmodel").write_text("flavors: {}")
    with registry.service() as service:
        version = registry.register("hashed", in_model=files)
        tags = registry.tags_when(version, "succeeded")
        folder = registry.mlflow.artifacts.download_artifacts(f"models:/hashed/{version.version}")
        digest = service.get(f"/v1/audits/{tags['audit_id']}").json()["model"]["digest"]
        assert digest == bop_audit.model_digest(folder)

        question = {"model": "hashed", "model_version": version.version, "policy": "gate"}
        codes = [
            service.get("/v1/gate", params=question | more).json()["code"]
            for more in ({}, {"digest": "sha256:" + "0" * 64}, {"digest": digest})
        ]
        assert codes == ["digest_required", "digest_mismatch", "certified"]


def test_a_late_upload_is_audited_and_never_moves_the_alias_back(registry):
    with registry.service():
        late = registry.register("late")
        assert "verdict" not in registry.tags_when(late, "pending")
        registry.tags_when(registry.register("late", registry.files()), "succeeded")
        registry.client.log_artifacts(late.run_id, registry.files(), "bop_audit")

        assert registry.tags_when(late, "succeeded")["verdict"] == "certified"
        assert registry.alias("late") == "2"


def test_a_version_with_no_data_is_no_pass_until_it_is_asked_for_again(registry):
    with registry.service(upload_wait_seconds=0.5) as service:
        version = registry.register("empty")
        assert set(registry.tags_when(version, "no_data")) == {"status", "error"}
        assert registry.alias("empty") is None

        registry.client.log_artifacts(version.run_id, registry.files(), "bop_audit")
        service.post(f"{BASE}/audits", json={"model": "empty", "model_version": 1})
        assert "error" not in registry.tags_when(version, "succeeded", verdict="certified")

        assert registry.alias("empty") == "1"
        registry.client.log_artifacts(version.run_id, registry.files(**HARMED), "bop_audit")
        service.post(f"{BASE}/audits", json={"model": "empty", "model_version": 1})
        registry.tags_when(version, "succeeded", verdict="violated")
        assert registry.alias("empty") is None

        assert ask(service, "empty", 9)["status"] == "not_found"


@pytest.mark.parametrize(
    ("spec", "file", "cause"),
    [
        ({"groups": ["sex"]}, None, "sex"),
        ({"required_gain": -0.9}, None, "policy"),
        ({"policy": "mine"}, None, "policy"),
        ({"model": {"name": "another"}}, None, "another"),
        ({}, "second.csv", "one table"),
        ({}, "holdout.csv", "over the limit"),
    ],
)
def test_bad_files_are_no_pass(registry, spec, file, cause):
    files = registry.files(**spec)
    if file:
        (files / file).write_bytes(b"x" * 10_001)
    with registry.service():
        tags = registry.tags_when(registry.register("bad", files), "invalid")
    assert cause in tags["error"]
    assert (tags.get("verdict"), registry.alias("bad")) == (None, None)


def test_a_check_beyond_the_policys_attempts_is_invalid(registry):
    with registry.service({"max_audits_per_version": 1}) as service:
        version = registry.register("tried", registry.files(**HARMED))
        assert registry.tags_when(version, "succeeded")["attempt"] == "1"
        registry.client.log_artifacts(version.run_id, registry.files(), "bop_audit")
        service.post(f"{BASE}/audits", json={"model": "tried", "model_version": 1})

        assert "used up its audits" in registry.tags_when(version, "invalid")["error"]
        assert len(service.get("/v1/audits?model=tried").json()["items"]) == 1
        assert registry.alias("tried") is None


def test_a_copy_is_judged_on_its_own(registry):
    with registry.service(upload_wait_seconds=0.5):
        source = registry.register("source", in_model=registry.files(model={"name": "source"}))
        original = registry.tags_when(source, "succeeded")
        copy = registry.client.copy_model_version("models:/source/1", "copy")
        assert (
            registry.tags_when(copy, "succeeded", model="copy")["audit_id"] != original["audit_id"]
        )

        bare = registry.register("source")
        registry.tags_when(bare, "no_data")
        for key in ("status", "verdict", "lower"):
            registry.client.set_model_version_tag("source", "2", f"bop_audit.{key}", original[key])
        heir = registry.client.copy_model_version("models:/source/2", "heir")
        assert set(registry.tags_when(heir, "no_data")) == {"status", "error"}


def test_a_sweep_finds_what_was_missed_while_the_service_was_down(registry):
    # Neither name fits in an audit, and the second not even in a check.
    long = [registry.register("n" * length, registry.files()) for length in (257, 401)]
    missed = registry.register("missed", registry.files())
    time.sleep(1)  # for MLflow to try the delivery, and fail
    with registry.service(sweep_seconds=0.3) as service:
        assert registry.tags_when(missed, "succeeded")["verdict"] == "certified"
        assert [check["cause"] for check in checks(service, "missed")] == ["sweep"]
        assert "limit of 256" in registry.tags_when(long[0], "invalid")["error"]

        # A new model under the old name starts again at version 1.
        registry.client.delete_registered_model("missed")
        again = registry.register("missed", registry.files(**HARMED))
        assert registry.tags_when(again, "succeeded")["verdict"] == "violated"
        assert len(service.get("/v1/audits?model=missed").json()["items"]) == 2


def test_an_unreachable_registry_delays_a_check_and_says_why(registry):
    with registry.service(url=f"{registry.url}/wrong") as service:
        version = registry.register("delayed", registry.files())
        [check] = eventually(lambda: [c for c in checks(service, "delayed") if c["detail"]])
        assert (check["status"], registry.tags(version)) == ("queued", {})
    with registry.service():
        assert registry.tags_when(version, "succeeded")["verdict"] == "certified"


def test_a_models_own_files_win_however_it_is_registered(registry):
    client = registry.client
    with registry.run() as active:
        run = active.info
        client.log_artifacts(run.run_id, registry.files(), "bop_audit")
        client.log_artifacts(run.run_id, registry.files(**HARMED), "in_run/bop_audit")
        model = registry.logged_model(registry.files(**HARMED))
        registry.logged_model(name="plain")
    sources = [
        {"source": f"runs:/{run.run_id}/model", "run_id": run.run_id},
        {"source": model.artifact_location, "model_id": model.model_id},
        {"source": "s3://exported/model", "model_id": model.model_id},
        {"source": f"runs:/{run.run_id}/in_run", "run_id": run.run_id},
        {"source": f"{run.artifact_uri}/in_run", "run_id": run.run_id},
        {"source": "models:/sources/1"},
    ]
    client.create_registered_model("sources")
    with registry.service():
        for source in sources:
            version = client.create_model_version("sources", **source)
            assert registry.tags_when(version, "succeeded")["verdict"] == "violated", source
        assert registry.alias("sources") is None

        plain = client.create_model_version("sources", f"runs:/{run.run_id}/plain", run.run_id)
        assert registry.tags_when(plain, "succeeded")["verdict"] == "certified"


def test_the_runs_files_never_stand_in_for_those_that_a_model_may_have(registry):
    client, half = registry.client, registry.files(**HARMED)
    (half / "spec.json").unlink()
    with registry.run() as active:
        run_id = active.info.run_id
        client.log_artifacts(run_id, registry.files(), "bop_audit")
        registry.logged_model(registry.files(**HARMED), "checkpoint")
        registry.logged_model(None, "checkpoint")
        unfinished = registry.logged_model(half)
    client.create_registered_model("unclear")
    with registry.service(upload_wait_seconds=0) as service:
        either = client.create_model_version("unclear", f"runs:/{run_id}/checkpoint", run_id)
        assert "fits 2 logged models" in registry.tags_when(either, "invalid")["error"]

        version = registry.mlflow.register_model(f"models:/{unfinished.model_id}", "unclear")
        assert "verdict" not in registry.tags_when(version, "no_data")
        client.delete_logged_model(unfinished.model_id)
        assert ask(service, "unclear", 2)["status"] == "failed"  # MLflow answers 403
    assert registry.alias("unclear") is None


def test_with_the_right_to_edit_alone_a_second_audit_still_ends_a_pass(registry):
    with registry.service(username="editor") as service:
        versions = []
        for _ in range(2):
            versions.append(registry.register("edited", registry.files()))
            registry.tags_when(versions[-1], "succeeded", verdict="certified")
        for version in versions:
            registry.client.log_artifacts(version.run_id, registry.files(**HARMED), "bop_audit")

        assert ask(service, "edited", 2)["status"] == "succeeded"
        assert registry.tags(versions[1])["verdict"] == "violated"
        assert registry.alias("edited") == "1"

        # Now no certified version is left to move the alias to.
        assert ask(service, "edited", 1)["status"] == "failed"
        tags = registry.tags(versions[0])
        assert (tags["status"], tags["verdict"]) == ("failed", "violated")
        assert "still has the alias" in tags["error"]
        assert "MANAGE" in tags["error"]

        heir = registry.register("edited")
        registry.tags_when(heir, "pending")
        for key, value in {"verdict": "certified", "lower": "0.5"}.items():
            registry.client.set_model_version_tag("edited", "3", f"bop_audit.{key}", value)
        registry.client.log_artifacts(heir.run_id, registry.files(groups=["sex"]), "bop_audit")
        tags = registry.tags_when(heir, "invalid")
        assert (tags["verdict"], tags["lower"]) == ("none", "")

    with registry.service(upload_wait_seconds=0) as service:
        registry.client.log_artifacts(versions[0].run_id, registry.files(groups=[]), "bop_audit")
        assert ask(service, "edited", 1)["status"] == "invalid"
        assert registry.alias("edited") is None


def test_namesakes_in_two_workspaces_are_audited_apart(registry):
    with registry.service({"max_audits_per_version": 1}) as service:
        good = registry.register("twin", registry.files())
        registry.tags_when(good, "succeeded")
        with registry.workspace("team"):
            bad = registry.register("twin", in_model=registry.files(**HARMED))
            tags = registry.tags_when(bad, "succeeded")
            assert (tags["verdict"], registry.alias("twin")) == ("violated", None)
            assert tags["report"].startswith("bop_audit/reports/")
        assert (registry.tags(good)["verdict"], registry.alias("twin")) == ("certified", "1")
        audit = service.get(f"/v1/audits/{tags['audit_id']}").json()
        assert audit["model"] == {"name": "team/twin", "version": "1"}
        assert [check["workspace"] for check in checks(service, "twin")] == ["team", "default"]
        assert "used up its audits" in ask(service, "twin", 1, workspace="team")["detail"]
        assert registry.tags(good)["status"] == "succeeded"

    with registry.workspace("team"):
        missed = registry.register("twin", registry.files())
        time.sleep(1)  # for MLflow to try the delivery, and fail
        with registry.service(sweep_seconds=60, sweep_days=30 / 86_400):
            assert registry.tags_when(missed, "succeeded")["verdict"] == "certified"


def test_a_lasting_error_ends_the_check_with_mlflows_own_words(registry):
    with registry.service(alias="latest"):
        tags = registry.tags_when(registry.register("reserved", registry.files()), "failed")
    assert "is reserved" in tags["error"]

    with registry.service(username="reader", upload_wait_seconds=0) as service:
        check = ask(service, "reserved", 1)
    assert check["status"] == "failed"
    assert "Permission denied" in check["detail"]


def test_a_table_in_parts_is_refused_with_the_fix(registry):
    files = registry.files()
    (files / "holdout").mkdir()
    (files / "holdout.csv").rename(files / "holdout" / "part-00000.csv")
    with registry.service():
        tags = registry.tags_when(registry.register("parts", files), "invalid")
    assert "`holdout` is a folder of parts" in tags["error"]


def predictions(registry, right, column="personalized", order=1, **spec):
    """Files of 400 people, of whom a model gets the first `right` right. `generic` gets half."""
    folder = registry.files()
    people = [
        f"{at},a,{at % 2},{at % 2 ^ (at >= 200)},{at % 2 ^ (at >= right)}" for at in range(400)
    ]
    (folder / "holdout.csv").write_text(
        "\n".join([f"id,g,label,generic,{column}", *people[::order]])
    )
    spec = {"groups": ["g"], "columns": {"personalized": column}, **spec}
    (folder / "spec.json").write_text(json.dumps(spec))
    return folder


STRICT = {"groups": ["g"], "open": ["columns.personalized"]}


def test_a_challenger_is_compared_with_the_champions_own_predictions(registry):
    with registry.service(STRICT, baseline="@passed") as service:
        first = registry.register("duel", predictions(registry, 320, "old", order=-1))
        assert "names no version" in registry.tags_when(first, "invalid")["error"]
        registry.client.set_registered_model_alias("duel", "passed", "1")
        assert "this very version" in ask(service, "duel", 1)["detail"]

        # It beats its own `generic` column and the champion's, but not the champion.
        forged = {"mlflow.baseline_version": "7"}
        weaker = registry.register("duel", predictions(registry, 260, metadata=forged))
        tags = registry.tags_when(weaker, "succeeded", verdict="violated")
        assert float(tags["estimate"]) == pytest.approx((260 - 320) / 400)
        assert (tags["baseline"], tags["baseline_version"]) == ("@passed", "1")
        audit = service.get(f"/v1/audits/{tags['audit_id']}").json()
        assert audit["metadata"] == {"mlflow.baseline": "@passed", "mlflow.baseline_version": "1"}
        assert (audit["spec"]["join_on"], audit["spec"]["columns"]["generic"]) == ("id", "old")

    # Both beat version 1, and they arrive together. The second must meet the new champion.
    best, good = (registry.register("duel", predictions(registry, right)) for right in (390, 360))
    time.sleep(1)  # for MLflow to try the deliveries, and fail
    with registry.service(STRICT, worker=False) as service:
        for number in (3, 4):
            service.post(f"{BASE}/audits", json={"model": "duel", "model_version": number})
    with registry.service(STRICT, baseline="@passed"):
        registry.tags_when(best, "succeeded", verdict="certified", baseline_version="1")
        registry.tags_when(good, "succeeded", verdict="violated", baseline_version="3")
    assert registry.alias("duel") == "3"


def test_a_release_from_the_registry_through_the_review_board(registry, browser, tmp_path):
    database = f"sqlite:///{tmp_path}/release.db"
    with registry.service(STRICT, database=database, baseline="@champion") as service:
        service.headers.update(bearer(service, "admin"))
        made = [service.post("/v1/keys", json={"role": role}) for role in ("review", "read")]
        board, pipeline = ({"Authorization": f"Bearer {reply.json()['key']}"} for reply in made)
        registry.tags_when(registry.register("loan", predictions(registry, 320)), "invalid")
        registry.client.set_registered_model_alias("loan", "champion", "1")
        challenger = registry.register("loan", predictions(registry, 260))
        tags = registry.tags_when(challenger, "succeeded", verdict="violated", baseline_version="1")

        def answer():
            return gate(service, pipeline, model="loan", model_version=2, policy="gate")

        assert (answer()["allowed"], answer()["audit_id"]) == (False, tags["audit_id"])

        audit = f"/v1/audits/{tags['audit_id']}"
        with browser.new_page() as page:
            page.goto(f"{service.base_url}{audit}/report")
            assert "/sign-in?next=" in page.url
            assert page.goto(service.post(f"{audit}/links").json()["url"]).status == 200
            assert page.title() == "Audit of loan: violated"

            terms = {"reviewer": "<b>Board</b>", "expires_at": in_seconds(6)}
            assert review(service, tags["audit_id"], "waive", board, **terms).status_code == 201
            assert answer()["allowed"]
            page.reload()
            assert "by <b>Board</b>" in page.locator("#reviews").inner_text()
        eventually(lambda: not answer()["allowed"])
        assert answer()["code"] == "waiver_expired"
        eventually(lambda: registry.alias("loan") is None)

        assert verify(service.context, recompute=True).faults == []
        with service.context.database.write() as connection:
            connection.exec_driver_sql(
                "UPDATE reviews SET document = json_set(document, '$.expires_at', "
                "'2999-01-01T00:00Z')"
            )
        assert answer()["allowed"]
        [fault] = verify(service.context).faults
        assert "the review was edited" in fault


def test_a_version_chooses_its_baseline_only_where_the_operator_lets_it(registry):
    with registry.service(policy=None):
        weak = registry.register(
            "picky", predictions(registry, 240, metadata={"mlflow.baseline": "@x"})
        )
        assert "baseline" not in registry.tags_when(weak, "succeeded")
        registry.client.set_registered_model_alias("picky", "weak", "1")
        version = registry.register("picky", predictions(registry, 300, baseline="@weak"))
        tags = registry.tags_when(version, "succeeded", baseline_version="1")
        assert float(tags["estimate"]) == pytest.approx((300 - 240) / 400)

    for rules, settings, cause in [
        (STRICT, {}, "get around the policy"),
        ({}, {}, "get around the policy"),
        (STRICT, {"baseline": "@passed"}, "fixes `baseline`"),
    ]:
        with registry.service(rules, **settings) as service:
            assert cause in ask(service, "picky", 2)["detail"]

    with registry.service(STRICT, allowed_baselines=["@weak"]) as service:
        assert ask(service, "picky", 2)["status"] == "succeeded"
        # The join opens nothing else.
        for member, cause in [
            ({"join_on": "g"}, "does not let"),
            ({"on_missing": "drop"}, "does not let"),
            ({"columns": {"generic": "label"}}, "leave `columns.generic` out"),
        ]:
            files = predictions(registry, 300, baseline="@weak", **member)
            registry.client.log_artifacts(version.run_id, files, "bop_audit")
            assert cause in ask(service, "picky", 2)["detail"]


def test_the_alias_stays_if_the_baseline_moves_during_the_audit(registry):
    versions = [registry.register("moved", predictions(registry, n)) for n in (240, 390, 300)]
    registry.client.set_registered_model_alias("moved", "champion", "1")
    time.sleep(1)  # for MLflow to try the deliveries, and fail
    with registry.service(worker=False, baseline="@champion") as service:
        service.post(f"{BASE}/audits", json={"model": "moved", "model_version": 3})
        while checks(service, "moved")[0]["status"] != "auditing":
            lease = eventually(lambda: leases.claim(service.context, "registry"))
            advance_checks(service.context, lease)
    registry.client.set_registered_model_alias("moved", "champion", "2")
    with registry.service(baseline="@champion"):
        assert "no longer @champion" in registry.tags_when(versions[2], "failed")["error"]
    assert registry.alias("moved") is None


def test_files_that_mlflow_cannot_hand_out_end_the_check_with_the_cause(registry, tmp_path):
    """This server also has neither authentication nor workspaces."""
    flags = ["--artifacts-presigned-only", "--artifacts-destination", "s3://unreadable"]
    with mlflow_server(tmp_path, *flags) as url:
        client = registry.mlflow.MlflowClient(url, url)
        near = client.create_run(client.create_experiment("near", str(tmp_path / "files"))).info
        far = client.create_run(client.create_experiment("far", "s3://unreadable")).info
        shutil.copytree(registry.files(), Path(near.artifact_uri, "bop_audit"))
        gone = client.create_logged_model(near.experiment_id, source_run_id=near.run_id).model_id
        client.create_registered_model("m")
        for run in (near, far):
            client.create_model_version("m", f"runs:/{run.run_id}/model", run.run_id)
        client.create_model_version("m", f"models:/{gone}", model_id=gone)
        client.delete_logged_model(gone)
        main = {"url": url, "webhook_secret": SECRET, "sweep_seconds": 0, "upload_wait_seconds": 0}
        database = f"sqlite:///{tmp_path}/audits.db"
        with running_service(database_url=database, mlflow={"main": main}) as service:
            for number, status, cause in [
                (1, "failed", "downloaded directly from storage"),
                (2, "failed", "must be able to read the artifact store"),
                (3, "invalid", "is deleted"),
            ]:
                assert ask(service, "m", number)["status"] == status
                assert cause in client.get_model_version("m", number).tags["bop_audit.error"]
            assert "not enabled" in ask(service, "m", 1, workspace="team")["detail"]


def test_the_report_is_uploaded_under_every_form_of_a_proxied_store(registry, tmp_path):
    """Only a server without workspaces lets an experiment choose its store."""
    with mlflow_server(tmp_path) as url:
        client, host = registry.mlflow.MlflowClient(url, url), url.removeprefix("http://")
        roots = f"mlflow-artifacts://{host}/kept", f"{url}/api/2.0/mlflow-artifacts/artifacts/a"
        main = {"url": url, "webhook_secret": SECRET, "sweep_seconds": 0}
        database = f"sqlite:///{tmp_path}/audits.db"
        with running_service(database_url=database, mlflow={"main": main}) as service:
            for root in roots:
                name = root.partition(":")[0]
                run_id = client.create_run(client.create_experiment(name, root)).info.run_id
                client.log_artifacts(run_id, registry.files(), "bop_audit")
                client.create_registered_model(name)
                client.create_model_version(name, f"runs:/{run_id}/model", run_id)

                assert ask(service, name, 1)["status"] == "succeeded"
                tags = client.get_model_version(name, "1").tags
                report = client.download_artifacts(run_id, tags["bop_audit.report"], tmp_path)
                assert tags["bop_audit.audit_id"] in Path(report).read_text()


def test_a_refused_host_header_names_the_flag_that_cures_it(tmp_path):
    with mlflow_server(tmp_path, "--allowed-hosts", "mlflow.example") as url:
        main = {"url": url, "webhook_secret": SECRET, "sweep_seconds": 0}
        database = f"sqlite:///{tmp_path}/audits.db"
        with running_service(database_url=database, mlflow={"main": main}) as service:
            service.post(f"{BASE}/audits", json={"model": "m", "model_version": 1})
            detail = eventually(lambda: checks(service, "m")[0]["detail"])
    assert f"{url.removeprefix('http://')} in its `--allowed-hosts`" in detail
    assert "MANAGE" not in detail
