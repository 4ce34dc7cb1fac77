import re
from urllib.parse import quote

import polars as pl
import pytest
import sqlalchemy as sa

import bop_audit
from app.services import keys
from bop_audit.schemas.spec import Spec
from tests.app.console.visiting import send, signed_in, token_of
from tests.app.reviewing import audited, in_seconds, review
from tests.bop_audit.tables.test_experiments import TRIAL
from tests.bop_audit.tables.test_layouts import CLAIMS, CLASSES, LONG, MAPPED, SPREAD, WIDE
from tests.bop_audit.tables.test_time_to_event import COHORT
from tests.support import bearer, counts, running_service

TEXT = '"><i id=mine>{{7*7}}'
PORTAL = "https://portal.example"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    policies = {"board": {"required_approvals": 2, "open": ["groups", "columns"]}}
    url = f"sqlite:///{tmp_path_factory.mktemp('console')}/a.db"
    with running_service(database_url=url, policies=policies, allowed_origins=[PORTAL]) as client:
        client.headers.update(bearer(client, "write"))
        client.ids = [audited(client, model={"name": TEXT, "version": TEXT + v}) for v in "12"]
        monitors = bop_audit.Client(str(client.base_url), key=client.headers["Authorization"][7:])
        monitors.open_monitor("live", groups=["g"], metric="brier")
        monitors.add_batch("live", "first", WIDE.with_columns(g=pl.lit(TEXT)))
        yield client


def own_pages(service):
    first, second = service.ids
    return [
        f"/audits/{first}",
        f"/compare?audit={first}&other={second}",
        f"/model?name={quote(TEXT)}",
        "/monitors/live",
    ]


LISTS = [
    "/",
    "/audits",
    f"/audits?model={quote(TEXT)}",
    "/models",
    "/monitors",
    "/plan",
    "/plan?kind=testing",
    "/plan?kind=estimation",
]


@pytest.mark.parametrize("role", ["read", "review", "write", "admin"])
def test_each_role_gets_its_pages_and_text_stays_text(service, role):
    allowed = {"/new": role in ("write", "admin"), "/admin": role == "admin"}
    with signed_in(service, role) as visitor:
        for path in [*LISTS, *own_pages(service), *allowed]:
            reply = visitor.get(path)
            assert reply.status_code == (200 if allowed.get(path, True) else 403), path
            assert "<i id" not in reply.text
            assert "script-src 'self'" in reply.headers["content-security-policy"]


def forms(service):
    audit = f"/audits/{service.ids[0]}"
    return {
        f"{audit}/reviews": (
            {"review", "admin"},
            {"decision": "approve", "reviewer": TEXT, "reason": TEXT},
        ),
        f"{audit}/links": ({"review", "write", "admin"}, {"expires_in": "60"}),
        "/admin": ({"admin"}, {"role": "read", "name": TEXT}),
    }


@pytest.mark.parametrize("role", ["read", "review", "write", "admin"])
def test_each_form_needs_its_role_and_its_token(service, role):
    with signed_in(service, role) as visitor, signed_in(service, "admin") as other:
        for path, (roles, fields) in forms(service).items():
            for token in ({}, {"csrf": token_of(other)}):
                assert visitor.post(path, data=fields | token).status_code == 403
            reply = send(visitor, path, **fields)
            assert reply.status_code in ((200, 303) if role in roles else (403,)), path
            assert "<i id" not in reply.text + visitor.get(f"/audits/{service.ids[0]}").text
        for path in ("/sign-out", "/sign-in", "/project"):
            assert visitor.post(path).status_code == 403
        assert (
            visitor.post("/new", data={"step": "example"}, files={"file": b""}).status_code == 403
        )
        assert visitor.post("/v1/audits", json=counts()).status_code == 401


def test_another_project_sees_and_changes_nothing(service):
    with signed_in(service, "admin", "other") as visitor:
        assert {visitor.get(path).status_code for path in own_pages(service)} == {404}
        assert not any(
            "mine" in visitor.get(path).text
            for path in ("/", "/audits", "/models", "/monitors", "/admin")
        )
        assert [
            send(visitor, path, **fields).status_code
            for path, (_, fields) in forms(service).items()
        ] == [404, 404, 200]
        own = service.headers["Authorization"].split("_")[1]
        assert send(visitor, "/admin", revoke=own).status_code == 404


def test_a_stranger_is_sent_to_sign_in_and_back(service):
    report = f"/v1/audits/{service.ids[0]}/report"
    with signed_in(service) as visitor:
        for path in [*LISTS, *own_pages(service), report]:
            assert visitor.get(path).headers["location"].startswith("/sign-in?next=")
        assert send(visitor, "/sign-in", key=TEXT).status_code == 401
        key = service.headers["Authorization"][7:]
        for wanted in (
            "//evil.example",
            "https://evil.example",
            "/\\evil.example",
            "/\t/evil.example",
            report,
        ):
            reply = send(visitor, "/sign-in", key=key, next=wanted)
            assert reply.headers["location"] == (report if wanted == report else "/")
        assert {"httponly", "samesite=lax"} <= {
            *reply.headers.get_list("set-cookie")[0].lower().split("; ")
        }
        assert visitor.get(report).status_code == 200
        assert (
            "Secure"
            in visitor.post(
                "/sign-in",
                data={"csrf": token_of(visitor), "key": key},
                headers={"X-Forwarded-Proto": "https"},
            ).headers["set-cookie"]
        )


@pytest.mark.parametrize("end", ["revoked", "expired", "signed out"])
def test_a_session_ends(service, end):
    with signed_in(service, "read") as visitor:
        assert visitor.get("/").status_code == 200
        if end == "revoked":
            keys.revoke_in_any_project(service.context, visitor.key)
        elif end == "expired":
            with service.context.database.write() as connection:
                connection.execute(sa.text("UPDATE sessions SET expires_at = 1"))
        else:
            send(visitor, "/sign-out")
        assert visitor.get("/").status_code == 303


def test_an_open_service_needs_no_sign_in_but_a_token(tmp_path):
    with (
        running_service(database_url=f"sqlite:///{tmp_path}/a.db") as service,
        signed_in(service) as visitor,
    ):
        assert "Audit your own file" in visitor.get("/").text
        assert visitor.post("/admin", data={"role": "admin"}).status_code == 403
        assert (
            "Release" in visitor.get(submit(visitor, None, step="example").headers["location"]).text
        )


def test_only_allowed_origins_may_call_and_frame(service):
    for origin, allowed in ((PORTAL, PORTAL), ("https://other.example", None)):
        reply = service.get(f"/v1/audits/{service.ids[0]}/report", headers={"Origin": origin})
        assert reply.headers.get("access-control-allow-origin") == allowed
    assert reply.headers["content-security-policy"].endswith(f"frame-ancestors {PORTAL}")


def test_an_audit_waits_until_it_has_its_approvals(database_url):
    policies = {"board": {"required_approvals": 2, "open": ["groups", "columns"]}}
    with running_service(database_url=database_url, policies=policies) as service:
        service.headers.update(bearer(service, "write"))

        def listed(**query):
            return [each["id"] for each in service.get("/v1/audits", params=query).json()["items"]]

        audited(service, policy="board")
        latest, rejected = audited(service, policy="board"), audited(service, model={"name": "b"})
        assert listed(review="pending") == [rejected, latest]
        first, second = bearer(service, "review"), bearer(service, "review")
        review(service, rejected, "reject", first)
        for _ in range(2):
            review(service, latest, "approve", first)
        assert listed(review="pending") == [latest]
        review(service, latest, "approve", second, expires_at=in_seconds(3600))
        assert (
            listed(review="pending"),
            listed(action="keep_generic"),
            len(listed(action="release")),
        ) == ([], [], 3)
        with signed_in(service, "read") as visitor:
            assert "Ends soon" in visitor.get("/").text


def submit(visitor, table, **fields):
    content = b"" if table is None else table.write_csv().encode()
    return visitor.post(
        "/new",
        data={"csrf": token_of(visitor), "step": "audit", **fields},
        files={"file": ("t.csv", content)},
    )


BY_ARM = {
    "columns.arm": "model",
    "columns.value": "p",
    "arms.generic": "v1",
    "arms.personalized": "v2",
}


@pytest.mark.parametrize(
    ("table", "answers", "expected"),
    [
        (
            WIDE,
            {
                "kind": "risks",
                "metric.risks": "cost",
                "threshold": ".4",
                "costs.false_positive": "1",
                "costs.false_negative": "5",
                "guard.fnr": "0.02",
                "quantile": "9",
            },
            {"guards": [{"metric": "fnr", "required_gain": -0.02}]},
        ),
        (
            LONG,
            {
                "kind": "scores",
                "long": "on",
                "join_on": "id",
                "metric_name": TEXT,
                "value_range.0": "0",
                "value_range.1": "1",
                **BY_ARM,
            },
            {"value_range": [0, 1]},
        ),
        (
            SPREAD,
            {
                "kind": "several",
                "class": [*CLASSES, ""],
                **{f"class.{role}": [*MAPPED[role].values(), ""] for role in MAPPED},
            },
            {"metric": "brier"},
        ),
        (
            CLAIMS,
            {
                "kind": "amounts",
                "metric.amounts": "deviance",
                "columns.weight": "w",
                "calibration.on": "on",
            },
            {"calibration": True},
        ),
        (
            COHORT,
            {
                "kind": "times",
                "columns.time": "time",
                "columns.event": "event",
                "horizon": "8",
                "competing_events.0": "2",
            },
            {"horizon": 8},
        ),
        (
            TRIAL,
            {
                "kind": "trial",
                "columns.arm": "arm",
                "columns.value": "value",
                "allocation": "0.5",
                "columns.generic": "h",
            },
            {"allocation": 0.5},
        ),
    ],
)
def test_the_form_offers_every_kind_and_ignores_what_it_did_not_ask(
    service, table, answers, expected
):
    with signed_in(service, "write") as visitor:
        assert 'value="g"' in submit(visitor, table, step="read").text
        address = submit(visitor, table, groups="0", **{"column.0": "g"}, **answers).headers[
            "location"
        ]
        audit = service.get(f"/v1{address}", headers={"Prefer": "wait=30"}).json()
        assert expected.items() <= Spec(**audit["spec"]).model_dump(exclude_defaults=True).items()
        assert "Recommendation" in visitor.get(address).text


def test_a_refusal_stands_at_its_field_and_keeps_the_answers(service):
    with signed_in(service, "write") as visitor:
        answers = {
            "kind": "risks",
            "groups": "0",
            "column.0": "g",
            "column.1": TEXT,
            "model.name": TEXT,
        }
        for more, field in (
            ({"required_gain": TEXT}, "required_gain"),
            ({"columns.label": TEXT}, "columns.label"),
        ):
            reply = submit(visitor, WIDE, **answers, **more)
            assert reply.status_code == 422
            assert re.search(f'name="{field}"[^>]* aria-invalid', reply.text)
            assert "<i id" not in reply.text
            assert 'name="model.name" value="&#34;&gt;' in reply.text


def test_a_suggestion_asks_what_it_cannot_tell():
    table = WIDE.select(
        y_true="label", model_a="generic", model_b="personalized", Sex="g", age="slow_generic"
    )
    found = bop_audit.suggest(table.rename({"model_a": "a", "model_b": "b"}))
    assert found.spec == {
        "groups": ["Sex", {"column": "age", "bins": pytest.approx([33, 67], abs=3)}],
        "columns": {"label": "y_true"},
        "metric": "brier",
    }
    assert [(each.field, each.candidates) for each in found.questions] == [
        (f"columns.{role}", ["a", "b"]) for role in MAPPED
    ]
    assert bop_audit.suggest(table).questions[0].field == "columns.generic"
    twice = bop_audit.suggest(WIDE.with_columns(outcome="label", sex="g"))
    assert [each.candidates for each in twice.questions if each.field == "columns.label"] == [
        ["label", "outcome"]
    ]


@pytest.mark.parametrize("form", ["csv", "parquet", "ipc", "json", "ndjson", "excel"])
def test_a_suggested_spec_runs(form, tmp_path):
    getattr(WIDE.select("label", "generic", "personalized", sex="g"), f"write_{form}")(
        path := tmp_path / "t.x"
    )
    found = bop_audit.suggest(path)
    assert (found.questions, bop_audit.audit(path, **found.spec).verdict) == ([], "certified")
