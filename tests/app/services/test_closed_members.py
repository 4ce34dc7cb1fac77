"""Every member is taken from the spec's JSON schema, so that a new one cannot be forgotten."""

import json

import pytest

from app.config.settings import Settings
from app.services.audits.closed_members import member_names
from app.services.audits.policies import bind_spec
from bop_audit.errors import Invalid
from bop_audit.schemas.spec import Spec
from tests.promises.record import RELEASES

STRICT = {"strict": True, "groups": ["g"]}
PASS_MARK = {"required_gain": -0.01}
CHOSEN = "a value that is no default"


def samples(schema, definitions):
    """For each member under `schema`: its name, and a document that sets only that member."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].split("/")[-1]]
    for branch in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from samples(branch, definitions)
    for name, item in samples(schema["items"], definitions) if "items" in schema else ():
        yield name, [item]
    for name, member in schema.get("properties", {}).items():
        yield name, {name: CHOSEN}
        for inner, value in samples(member, definitions):
            yield f"{name}.{inner}", {name: value}


SCHEMA = Spec.model_json_schema()
MEMBERS = dict(samples(SCHEMA, SCHEMA["$defs"]))
RELEASED = json.loads((RELEASES / "0.1.0" / "openapi.json").read_text())["components"]["schemas"]
FIRST_RELEASE = dict(samples(RELEASED["Spec"], RELEASED))


def bind(policy, **spec):
    return bind_spec(Settings(policies={"p": policy}), "default", {"policy": "p", **spec})


def conflicts(policy, **spec):
    """The places that the policy refuses. A sample's value may be invalid, which is no conflict."""
    try:
        bind(policy, **spec)
    except Invalid as error:
        return [fault.pointer for fault in error.faults if error.code == "policy_conflict"]
    return []


def test_the_walk_finds_every_member():
    assert sorted(MEMBERS) == sorted(member_names())
    assert {"columns.count", "guards.costs.false_negative", "tradeoff.split.fit"} < set(MEMBERS)


@pytest.mark.parametrize("name", sorted(set(MEMBERS) - {"policy"}))
def test_a_strict_policy_closes_every_member_until_it_is_opened(name):
    outer = name.partition(".")[0]
    found = conflicts({"strict": True}, **MEMBERS[name])
    expected = [] if outer in ("model", "metadata") else [outer]
    assert [pointer.split("/")[1] for pointer in found] == expected
    assert conflicts({"strict": True, "open": [outer]}, **MEMBERS[name]) == []


@pytest.mark.parametrize("name", sorted(set(MEMBERS) - {"policy"}))
def test_a_pass_mark_closes_every_member_that_the_first_release_lacked(name):
    policy = {"confidence": 0.99}
    is_harmless = name.split(".")[0] in ("calibration", "join_on", "explore", "without")
    is_new = name not in FIRST_RELEASE and not is_harmless
    assert bool(conflicts(policy, **MEMBERS[name])) == is_new
    assert conflicts({**policy, "open": [name]}, **MEMBERS[name]) == []
    assert conflicts({"epsilon": 0.02}, **MEMBERS[name]) == []


@pytest.mark.parametrize(
    ("policy", "spec", "pointers"),
    [
        (STRICT, {"threshold": 2}, ["/threshold"]),
        (STRICT, {"columns": {"count": "id"}}, ["/columns/count"]),
        (STRICT, {"confidence": 0.99}, ["/confidence"]),
        (STRICT, {"tradeoff": {"alpha": 0}}, ["/tradeoff"]),
        (STRICT, {"groups": ["h"]}, ["/groups"]),
        (
            STRICT | {"open": ["columns.label"]},
            {"columns": {"label": "y", "generic": "personalized"}},
            ["/columns/generic"],
        ),
        (
            STRICT | {"open": ["columns"], "columns": {"label": "y"}},
            {"columns": {"label": "z", "generic": "old"}},
            ["/columns/label"],
        ),
        (
            PASS_MARK,
            {"threshold": {"generic": 2, "personalized": 0.5}},
            ["/threshold/generic", "/threshold/personalized"],
        ),
        (
            PASS_MARK | {"threshold": {"generic": 0.4, "personalized": 0.5}},
            {"threshold": 0.5},
            ["/threshold"],
        ),
        (
            PASS_MARK,
            {"threshold": 0.5, "guards": [{"metric": "fpr"}, {"metric": "fnr", "threshold": 2}]},
            ["/guards/1/threshold"],
        ),
        ({"metric": "net_benefit", "threshold": 0.2}, {"positive_label": 0}, ["/positive_label"]),
        (
            {"metric": "cost", "costs": {"false_positive": 1, "false_negative": 5}},
            {"positive_label": "no"},
            ["/positive_label"],
        ),
    ],
)
def test_a_way_around_a_policy_is_named(policy, spec, pointers):
    assert conflicts(policy, **{"groups": ["g"], **spec}) == pointers


def test_defaults_and_the_policys_own_values_are_no_conflict():
    policy = STRICT | PASS_MARK | {"guards": [{"metric": "fnr"}], "columns": {"label": "y"}}
    bound = bind(policy)
    assert (bound.required_gain, bound.columns.label) == (-0.01, "y")
    for spec in (Spec(groups=["g"], policy="p"), bound):
        assert (
            bind(policy, **{k: v for k, v in spec.model_dump().items() if k != "policy"}) == bound
        )


def test_a_policy_that_fixes_the_ids_requires_them():
    policy = {"groups": ["g"], "columns": {"subject": "id"}, "open": ["require_subject"]}
    assert bind(policy).require_subject
    assert bind(policy, require_subject=False, columns={"subject": None}) == bind(policy)
    assert not bind({"groups": ["g"]}, columns={"subject": "id"}).require_subject


def test_open_lifts_the_limits_on_members_of_the_first_release():
    policy = PASS_MARK | {"open": ["on_missing"]}
    assert bind(policy, groups=["g"], on_missing="drop").on_missing == "drop"


def test_a_tally_of_given_losses_may_name_no_label():
    assert bind(STRICT | {"metric": "loss"}, columns={"label": None}).columns.label is None
    with pytest.raises(Invalid, match="Name a label column"):
        bind(STRICT, columns={"label": None})


def test_a_misspelled_member_is_still_called_one():
    with pytest.raises(Invalid, match="Did you mean `metadata`"):
        bind(STRICT, metadta={})
