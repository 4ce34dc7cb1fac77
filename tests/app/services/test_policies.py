import json

import pytest

from app.config.settings import Settings, load_settings
from app.services.context import Context
from bop_audit.errors import Invalid
from bop_audit.schemas.spec import Spec
from tests.promises.record import EXAMPLE, RELEASES, RICH_SPEC, with_more_columns
from tests.support import bearer, counts, post, run, running_service, upload

POLICIES = {
    "release": {
        "open": ["groups", "columns", "bootstrap.seed"],
        "required_gain": -0.01,
        "guards": [{"metric": "fpr"}],
        "bootstrap": {"resamples": 99},
        "metadata": {"board": "clinical"},
    },
    "by-group": {"groups": ["g"], "open": ["columns", "required_gain"]},
}
PROJECTS = {"any": {"require_policy": True}, "one": {"require_policy": ["release"]}}


@pytest.fixture(scope="module")
def governed(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('policies')}/db"
    with running_service(database_url=url, policies=POLICIES, projects=PROJECTS) as client:
        client.headers.update(bearer(client))
        yield client


def test_a_policy_fills_in_the_spec_and_is_recorded(governed):
    audit = post(governed, policy="release", bootstrap={"seed": 4}, metadata={"a": "b"}).json()

    assert (audit["policy"], audit["spec"]["required_gain"]) == ("release", -0.01)
    assert audit["spec"]["bootstrap"] == {"resamples": 99, "seed": 4}
    assert audit["metadata"] == {"board": "clinical", "a": "b"}
    assert audit["result"]["guards"][0]["metric"] == "fpr"
    listed = governed.get("/v1/audits?policy=release").json()["items"]
    assert audit["id"] in [item["id"] for item in listed]


def test_repeating_a_policy_is_no_conflict(governed):
    guards = [{"metric": "fpr", "required_gain": 0}]
    reply = post(
        governed,
        policy="release",
        required_gain=-0.01,
        guards=guards,
    )
    assert reply.status_code == 201


def test_a_member_at_its_default_gives_way_to_the_policy(governed):
    defaults = {"required_gain": 0, "guards": [], "bootstrap": {"resamples": 999, "seed": 4}}
    spec = post(governed, policy="release", **defaults).json()["spec"]
    assert (spec["required_gain"], len(spec["guards"])) == (-0.01, 1)
    assert spec["bootstrap"] == {"resamples": 99, "seed": 4}


def test_a_policy_that_opens_the_pass_mark_leaves_it_to_the_caller(governed):
    body = counts(policy="by-group", required_gain=-0.5)
    del body["groups"]
    assert post(governed, body).json()["spec"]["groups"] == ["g"]


@pytest.mark.parametrize(
    ("member", "pointer"),
    [
        ({"required_gain": -0.5}, "/required_gain"),
        ({"guards": [{"metric": "fnr"}]}, "/guards"),
        ({"bootstrap": {"resamples": 0}}, "/bootstrap/resamples"),
        ({"metadata": {"board": "none"}}, "/metadata/board"),
        ({"confidence": 0.51}, "/confidence"),
        ({"metric": "fnr"}, "/metric"),
        ({"on_missing": "drop"}, "/on_missing"),
        ({"positive_label": 0}, "/positive_label"),
        ({"exclude_groups": [{"g": "g1"}]}, "/exclude_groups"),
    ],
)
def test_an_author_cannot_move_the_pass_mark(governed, member, pointer):
    problem = post(governed, policy="release", **member).json()
    assert (problem["status"], problem["code"]) == (422, "policy_conflict")
    assert [error["pointer"] for error in problem["errors"]] == [pointer]


@pytest.mark.parametrize(
    ("project", "policy", "code"),
    [
        ("default", "relase", "unknown_policy"),
        ("default", ["release"], "unknown_policy"),
        ("any", None, "policy_required"),
        ("one", "by-group", "unknown_policy"),
    ],
)
def test_a_project_can_be_held_to_its_policies(governed, project, policy, code):
    key = bearer(governed, project=project)
    problem = post(governed, headers=key, policy=policy).json()
    assert problem["code"] == code
    assert "release" in problem["detail"]
    assert post(governed, headers=key, policy="release").status_code == 201


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"required_gian": 0.1}, "Did you mean `required_gain`"),
        ({"require_garantee": True}, "Did you mean `require_guarantee`"),
        ({"open": ["columns.lable"]}, "Did you mean `columns.label`"),
        ({"open": ["strict"]}, "not a spec field"),
        ({"groups": ["g"], "open": ["chosen_in_advance"]}, "only a policy can vouch"),
        ({}, r'must set `groups`.* open = \["groups", "columns.label"'),
        (
            {"strict": False, "groups": ["g"], "columns": {"label": "y"}, "open": ["explore"]},
            r'open = \["explore", "columns.generic", "columns.personalized"\]',
        ),
        ({"groups": ["g"], "metric": "cost"}, "needs the price"),
    ],
)
def test_a_mistyped_or_unusable_policy_stops_the_start(policy, cause):
    with pytest.raises(Invalid, match=cause):
        Context(Settings(policies={"p": policy}))


def test_a_policy_is_listed_with_its_rules_apart_from_its_members(serve):
    rules = {
        "strict": True,
        "open": ["columns.count"],
        "require_guarantee": True,
        "require_review": True,
        "required_approvals": 2,
        "max_audits_per_version": 2,
        "require_digest": True,
    }
    client = serve(policies={"p": {**rules, "groups": ["g"]}})
    assert client.get("/v1/policies").json()["items"] == [
        {"name": "p", "spec": {"groups": ["g"]}, **rules}
    ]
    model = {"name": "m", "version": "1", "digest": "sha256:" + "0" * 64}
    assert post(client, policy="p", model=model).json()["result"]["verdict"] == "certified"
    assert post(client, policy="p", model=model, threshold=2).json()["code"] == "policy_conflict"


SCORES = b"g,label,generic,personalized\n" + b"a,1,0.4,0.8\na,0,0.5,0.25\n" * 30
GUARANTEED = {
    "p": {
        "require_guarantee": True,
        "open": sorted(Spec.model_fields.keys() - {"chosen_in_advance"}),
    }
}


def test_a_required_guarantee_refuses_exactly_the_audits_that_lack_one(serve):
    client, seen = serve(policies=GUARANTEED), set()
    for spec, pointer in [
        ({"metric": "brier"}, None),
        ({"metric": "log_loss", "max_difference": 5}, None),
        ({"threshold": 0.5, "bounds": "asymptotic"}, None),
        ({"metric": "brier", "bounds": "asymptotic"}, "/bounds"),
        ({"metric": "loss"}, "/metric"),
        ({"metric": "auc"}, "/metric"),
        ({"metric": "brier", "guards": [{"metric": "auc"}]}, "/guards"),
    ]:
        guaranteed = upload(client, SCORES, groups=["g"], **spec).json()["result"]["guaranteed"]
        bound = upload(client, SCORES, groups=["g"], policy="p", **spec).json()
        assert guaranteed == (pointer is None) == (bound["status"] == "succeeded")
        assert [error["pointer"] for error in bound.get("errors", [])] == [pointer] * bool(pointer)
        seen.add(bound.get("code"))
    assert seen == {None, "policy_conflict"}


def test_a_required_guarantee_names_weights_and_clusters_as_the_cause(serve):
    client = serve(policies=GUARANTEED)
    table = b"g,label,generic,personalized,w\n" + b"a,1,0,1,2\na,0,0,0,3\n" * 5
    for role, words in (("weight", "weighted rows"), ("cluster", "clusters")):
        problem = upload(client, table, groups=["g"], policy="p", columns={role: "w"}).json()
        assert (problem["errors"][0]["pointer"], words in problem["detail"]) == (
            f"/columns/{role}",
            True,
        )


def test_a_required_guarantee_refuses_a_tally_that_would_get_students_bounds(serve, tmp_path):
    client, spec = serve(policies=GUARANTEED), {**RICH_SPEC, "max_difference": 100, "policy": "p"}
    old_tally = RELEASES / "0.1.0" / "rich.tally"
    assert upload(client, with_more_columns(EXAMPLE), **spec).json()["result"]["guaranteed"]
    problem = upload(client, old_tally.read_bytes(), **spec).json()
    assert (problem["code"], "0.2.0 or later" in problem["detail"]) == ("policy_conflict", True)

    (tmp_path / "spec.json").write_text(json.dumps(spec))
    local = run(
        "audit", old_tally, "--spec", tmp_path / "spec.json", policies=json.dumps(GUARANTEED)
    )
    assert (local.returncode, problem["detail"] in local.stderr) == (1, True)


def test_variables_override_the_file_and_errors_keep_secrets(tmp_path, monkeypatch):
    file = tmp_path / "bop.toml"
    file.write_text('port = 1\nmax_groups = 7\n[mlflow.main]\nurl = "http://127.0.0.1:9"\n')
    monkeypatch.setenv("BOP_CONFIG", str(file))
    monkeypatch.setenv("BOP_PORT", "2")
    monkeypatch.setenv("BOP_MLFLOW__MAIN__WEBHOOK_SECRET", "hunter2")
    monkeypatch.setenv("BOP_POLICIES__P__REQUIRED_GAIN", "-0.02")
    monkeypatch.setenv("BOP_POLICIES__P__STRICT", "true")

    settings = load_settings()
    assert (settings.policy("p").strict, settings.policy("p").fixed) == (
        True,
        {"required_gain": -0.02},
    )
    assert (settings.port, settings.max_groups) == (2, 7)
    assert settings.mlflow["main"].webhook_secret.get_secret_value() == "hunter2"

    monkeypatch.setenv("BOP_MLFLOW__MAIN__POLICY", "absent")
    with pytest.raises(Invalid, match="'absent' is used but not defined") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)
