"""Real tables, posted to a server, against figures that were computed apart from the product."""

import json

import pytest

from bop_audit import limits
from tests.bop_audit.tables import tables

ADULT = ["sex", "race", "immigration"]


@pytest.fixture
def audited(shared):
    def audit(table, **spec):
        data = (shared / "data" / f"{table}.csv").read_bytes()
        return tables.result(data, **{"bootstrap": {}} | spec)

    return audit


@pytest.fixture
def expected(shared):
    return lambda name: json.loads((shared / "expected" / f"{name}.json").read_text())


def assert_matches(found, wanted, tolerance=1e-7):
    """Every member of `wanted`, at any depth."""
    if isinstance(wanted, dict):
        for name, value in wanted.items():
            integrated = name in ("lower", "upper", "p_value")
            assert_matches(found[name], value, 3e-4 if integrated else tolerance)
    elif isinstance(wanted, list):
        for item, value in zip(found, wanted, strict=True):
            assert_matches(item, value, tolerance)
    elif isinstance(wanted, float):
        assert found == pytest.approx(wanted, rel=tolerance, abs=0)
    else:
        assert found == wanted


def benefit(result):
    tests = result["bop"]["tests"]
    paired = tests["mcnemar"] or tests["paired_t"]
    return result["bop"] | paired | {"verdict": result["verdict"], "groups": result["groups"]}


@pytest.mark.parametrize(
    ("key", "spec"),
    [
        ("error", {}),
        ("fnr", {"metric": "fnr"}),
        ("fpr", {"metric": "fpr"}),
        ("error, required_gain -0.01", {"required_gain": -0.01}),
        ("error, required_gain -0.02", {"required_gain": -0.02}),
    ],
)
def test_adult(audited, expected, key, spec):
    assert_matches(benefit(audited("adult", groups=ADULT, **spec)), expected("adult")[key])


@pytest.mark.parametrize(
    ("key", "settings"),
    [("entropy", {}), ("entropy, a 1, c 1", {"a": 1, "c": 1, "alphas": [1, 2]})],
)
def test_adult_entropy(audited, expected, key, settings):
    result = audited("adult", groups=ADULT, entropy=settings)
    assert_matches(result["entropy"], expected("adult")[key])


def test_the_adult_summary_can_be_acted_on(audited):
    summary = audited("adult", groups=ADULT)["summary"]
    for words in (
        "(sex: Male, race: NonWhite, immigration: Immigrant)",
        "may lose up to 1.5 percentage points (15 mistakes in 1,000 people)",
        "The false positive rate rises",
    ):
        assert words in summary


def test_adult_envy(audited, expected, shared):
    header = (shared / "data" / "adult_envy.csv").read_text().partition("\n")[0].split(",")
    columns = {
        name: dict(zip(ADULT, name[3:].split("|"), strict=True))
        for name in header
        if name.startswith("as:")
    }
    envy = audited("adult_envy", groups=ADULT, envy={"columns": columns})["envy"]
    found = envy["pairs"][0] | envy | {"pairs": len(envy["pairs"])}
    assert_matches(found, expected("adult")["envy (data/adult_envy.csv), tolerance 0.01"])
    assert envy["pairs_untested"] == 0


def test_adult_tradeoff(audited, expected):
    wanted = expected("adult_tradeoff")
    result = audited(
        "adult_scores",
        groups=["sex"],
        columns={"generic": None, "personalized": None, "count": "count"},
        tradeoff={
            "score": "score",
            "gammas": [solution["gamma"] for solution in wanted["solutions"]],
            "split": {"column": "split", "fit": "train"},
        },
    )
    section = result["tradeoff"]
    assert_matches(section, {name: wanted[name] for name in ("min_gamma", "solutions")})
    assert round(section["solutions"][1]["best_threshold"]["fit"]["error"], 2) == 0.49
    assert section["between_trend"] == "rises"
    assert "tradeoff_accepts_nearly_everyone" in [item["code"] for item in result["warnings"]]


def test_oulad(audited, expected):
    result = audited("oulad", groups=["sex", "disability", "age_band"])
    assert_matches(benefit(result), expected("oulad")["error"])
    assert (result["data"]["unobserved_groups"], result["entropy"]) == (2, None)
    assert "does not cover 2 possible groups" in result["summary"]


def test_student(audited, expected):
    result = audited(
        "student", groups=["sex", "address"], metric="squared_error", bounds="asymptotic"
    )
    assert_matches(benefit(result), expected("student")["squared_error"])


def test_paired_bounds(expected):
    for case in expected("paired_bounds")["cases"]:
        agree = case["rows"] - case["helped"] - case["hurt"]
        lines = [f"a,1,0,1,{case['helped']}", f"a,1,1,0,{case['hurt']}", f"a,0,0,0,{agree}"]
        table = "\n".join(["g,label,generic,personalized,n", *lines])
        (group,) = tables.result(table.encode(), columns={"count": "n"})["groups"]
        assert {name: group[name] for name in case} == pytest.approx(case, abs=6e-5)


def test_limits_and_plans(expected):
    wanted = expected("limits")
    for line in wanted["figure_1"]["table"]:
        for place, rows in enumerate(wanted["figure_1"]["rows"]):
            asked = {"rows": rows, "epsilon": line["epsilon"]}
            found = limits.testing(**asked).model_dump()
            for name in ("max_groups", "max_attributes"):
                assert found[name] == line[name][place]
    for asked in wanted["plan"]:
        rows = asked.pop("rows_per_group")
        found = limits.plan(**asked).model_dump()
        assert found["rows_per_group"] == pytest.approx(rows, rel=0.002)
