"""Every field is taken from the spec's JSON schema, so that a new one cannot be forgotten."""

import pytest

from app.config.settings import Settings
from app.services.audits.policies import bind_spec, field_names
from bop_audit.errors import Invalid
from bop_audit.schemas.spec import Spec

STRICT = {"groups": ["g"]}
PASS_MARK = {"required_gain": -0.01, "open": ["groups"]}
CHOSEN = "a value that is no default"


def samples(schema, definitions):
    """For each field under `schema`: its name, and a document that sets only that field."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].split("/")[-1]]
    for branch in schema.get("anyOf", []) + schema.get("oneOf", []):
        yield from samples(branch, definitions)
    for name, item in samples(schema["items"], definitions) if "items" in schema else ():
        yield name, [item]
    for name, field in schema.get("properties", {}).items():
        yield name, {name: CHOSEN}
        for inner, value in samples(field, definitions):
            yield f"{name}.{inner}", {name: value}


SCHEMA = Spec.model_json_schema()
FIELDS = dict(samples(SCHEMA, SCHEMA["$defs"]))


def bind(policy, **spec):
    return bind_spec(Settings(policies={"p": policy}), "default", {"policy": "p", **spec})


def conflicts(policy, **spec):
    """The places that the policy refuses. A sample's value may be invalid, which is no conflict."""
    try:
        bind(policy, **spec)
    except Invalid as error:
        return [fault.pointer for fault in error.faults if error.code == "policy_conflict"]
    return []


def test_the_walk_finds_every_field():
    assert sorted(FIELDS) == sorted(field_names())
    assert {"columns.count", "guards.costs.false_negative", "tradeoff.split.fit"} < set(FIELDS)


@pytest.mark.parametrize("name", sorted(set(FIELDS) - {"policy"}))
def test_a_policy_closes_every_field_until_it_is_opened(name):
    outer = name.partition(".")[0]
    found = conflicts({}, **FIELDS[name])
    expected = [] if outer in ("model", "metadata") else [outer]
    assert [pointer.split("/")[1] for pointer in found] == expected
    assert conflicts({"open": [outer]}, **FIELDS[name]) == []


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
            PASS_MARK | {"threshold": {"generic": 0.4, "personalized": 0.5}},
            {"threshold": 0.5},
            ["/threshold"],
        ),
        (STRICT, {"chosen_in_advance": ["exclude_groups"]}, ["/chosen_in_advance"]),
        (
            STRICT | {"exclude_groups": [{"g": "a"}], "open": ["fallback_groups"]},
            {"chosen_in_advance": ["exclude_groups", "fallback_groups"]},
            ["/chosen_in_advance"],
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
    assert not bind(STRICT | {"open": ["columns"]}, columns={"subject": "id"}).require_subject


def test_only_the_lists_that_a_policy_fixes_count_as_chosen_in_advance():
    policy = STRICT | {"exclude_groups": [{"g": "a"}], "open": ["fallback_groups"]}
    assert bind(policy, fallback_groups=[{"g": "b"}]).chosen_in_advance == ["exclude_groups"]


def test_a_tally_of_given_losses_may_name_no_label():
    assert bind(STRICT | {"metric": "loss"}, columns={"label": None}).columns.label is None
    with pytest.raises(Invalid, match="Name a label column"):
        bind(STRICT, columns={"label": None})


def test_a_misspelled_field_is_still_called_one():
    with pytest.raises(Invalid, match="Did you mean `metadata`"):
        bind(STRICT, metadta={})
