import pytest

from app.config import Settings, load_settings
from app.services.context import Context
from bop_audit.errors import Invalid
from tests.support import bearer, counts, post, running_service

POLICIES = {
    "release": {
        "required_gain": -0.01,
        "guards": [{"metric": "fpr"}],
        "bootstrap": {"resamples": 99},
        "metadata": {"board": "clinical"},
    },
    "by-group": {"groups": ["g"]},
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


def test_repeating_a_policy_or_asking_for_more_is_no_conflict(governed):
    guards = [{"metric": "fpr", "required_gain": 0}]
    reply = post(
        governed,
        policy="release",
        required_gain=-0.01,
        guards=guards,
        confidence=0.99,
        positive_label=True,
    )
    assert reply.status_code == 201


def test_a_policy_with_no_pass_mark_leaves_it_to_the_caller(governed):
    body = counts(policy="by-group", required_gain=-0.5)
    del body["groups"]
    assert post(governed, body).json()["spec"]["groups"] == ["g"]


@pytest.mark.parametrize(
    ("member", "pointer"),
    [
        ({"required_gain": -0.5}, "/required_gain"),
        ({"guards": []}, "/guards"),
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


def test_a_mistyped_policy_stops_the_start():
    with pytest.raises(Invalid, match="Did you mean `required_gain`"):
        Context(Settings(policies={"p": {"required_gian": 0.1}}))


def test_variables_override_the_file_and_errors_keep_secrets(tmp_path, monkeypatch):
    file = tmp_path / "bop.toml"
    file.write_text('port = 1\nmax_groups = 7\n[mlflow.main]\nurl = "http://127.0.0.1:9"\n')
    monkeypatch.setenv("BOP_CONFIG", str(file))
    monkeypatch.setenv("BOP_PORT", "2")
    monkeypatch.setenv("BOP_MLFLOW__MAIN__WEBHOOK_SECRET", "hunter2")

    settings = load_settings()
    assert (settings.port, settings.max_groups) == (2, 7)
    assert settings.mlflow["main"].webhook_secret.get_secret_value() == "hunter2"

    monkeypatch.setenv("BOP_MLFLOW__MAIN__POLICY", "absent")
    with pytest.raises(Invalid, match="'absent' is used but not defined") as refusal:
        load_settings()
    assert "hunter2" not in str(refusal.value)
