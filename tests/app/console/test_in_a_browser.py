import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

import bop_audit
from app.services import people
from tests.app.console.visiting import key_for
from tests.app.reviewing import audited, gate, review
from tests.bop_audit.tables.test_layouts import WIDE
from tests.support import bearer, eventually, running_service

pytestmark = pytest.mark.full
MODULES = Path(__file__).parents[3] / ".venv-node"
KEY = RSAKey.generate_key(2048, {"kid": "first"})
POLICIES = {"board": {"require_review": True, "open": ["groups", "columns", "metric"]}}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    port, own = free_port(), free_port()
    given = {
        "modules": str(MODULES),
        "port": port,
        "returnUrl": f"http://127.0.0.1:{own}/sign-in/callback",
        "key": KEY.as_dict(private=True),
    }
    roles = [
        {"group": g, "project": "default", "role": r}
        for g, r in {"board": "review", "team": "write", "boss": "admin"}.items()
    ]
    oidc = {
        "issuer": f"http://127.0.0.1:{port}",
        "client_id": "bop-audit",
        "client_secret": "made-up",
        "audience": "api",
        "roles": roles,
    }

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{oidc['issuer']}/jwks").is_success

    with subprocess.Popen(
        ["node", Path(__file__).with_name("provider.mjs"), json.dumps(given)]
    ) as provider:
        try:
            eventually(answers)
            yield {
                "database_url": f"sqlite:///{tmp_path_factory.mktemp('oidc')}/a.db",
                "port": own,
                "oidc": oidc,
                "policies": POLICIES,
            }
        finally:
            provider.terminate()


@pytest.fixture
def visit(browser):
    """Opens a page with cookies of its own, from which nothing leaves this machine."""
    pages, errors = [], []

    def opened(service, **options):
        page = browser.new_page(base_url=str(service.base_url), **options)
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        page.on("pageerror", errors.append)
        page.on(
            "console",
            lambda line: (
                "Content Security Policy" in line.text
                and "/interaction" not in page.url
                and errors.append(line.text)
            ),
        )
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert errors == []


def sign_in(page, service, way, group, path="/"):
    page.goto(path)
    if way == "key":
        page.get_by_label("key").fill(
            key_for(service, {"board": "review", "team": "write", "boss": "admin"}[group])
        )
        page.keyboard.press("Enter")
        page.get_by_text("Sign out").wait_for()
        return page
    page.get_by_text("your organization").click()
    page.fill("[name=login]", group)
    page.fill("[name=password]", "any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    page.locator(".brand").wait_for()
    return page


@pytest.fixture
def spreadsheet(tmp_path):
    WIDE.select(
        Sex="g", outcome="label", old="generic", new="personalized", age="slow_generic"
    ).write_excel(path := tmp_path / "mine.xlsx")
    return path


def fill_in(page, spreadsheet):
    page.get_by_role("link", name="Audit a file").click()
    page.set_input_files("[type=file]", spreadsheet)
    page.get_by_label("The model without").select_option("old")


@pytest.mark.parametrize("way", ["key", "provider"])
def test_from_a_spreadsheet_to_an_open_gate_across_a_restart(settings, visit, spreadsheet, way):
    with running_service(**settings) as service:
        author = sign_in(visit(service), service, way, "team")
        fill_in(author, spreadsheet)
        author.fill("[name='model.name']", way)
        author.fill("[name='model.version']", "1")
        author.get_by_label("Policy").select_option("board")
        author.locator("[name=groups]").last.uncheck()
        author.get_by_text("Run the audit").click()
        assert "Choose a column" in author.locator(".wrong #refusal").inner_text()
        author.get_by_label("The model with the").select_option("new")
    author.get_by_text("Run the audit").click()
    author.get_by_text("still here").wait_for()
    with running_service(**settings) as service:
        author.get_by_text("Run the audit").click()
        author.get_by_text("Gate closed").wait_for()
        assert "Release" in author.locator(".verdict").inner_text()

        board = sign_in(visit(service), service, way, "board")
        board.get_by_role("link", name=f"{way} version 1").click()
        if way == "key":
            board.get_by_label("Your name").fill("The board")
        board.get_by_role("button", name="Waive").click()
        assert "reason" in board.locator("#refusal").inner_text()
        board.get_by_role("button", name="Approve").click()
        board.get_by_text("Gate open").wait_for()
        assert "Approved by The board" in board.locator("aside").inner_text()
        answer = gate(service, bearer(service), model=way, model_version="1", policy="board")
        assert answer["code"] == "approved"
        if way == "provider":
            assert answer["review"]["reviewer"].startswith("person:")
            people.forget(service.context, answer["review"]["submitted_by"])
            author.reload()
            assert "The board" not in author.content()


def test_it_works_without_script(tmp_path, visit, spreadsheet):
    with running_service(database_url=f"sqlite:///{tmp_path}/a.db") as service:
        page = visit(service, java_script_enabled=False)
        page.goto("/new")
        page.set_input_files("[type=file]", spreadsheet)
        page.get_by_text("Read its columns").click()
        assert not page.get_by_label("Time of follow-up").is_visible()
        page.get_by_label("The model without").select_option("old")
        page.get_by_label("The model with the").select_option("new")
        page.set_input_files("[type=file]", spreadsheet)
        page.get_by_text("Run the audit").click()
        assert "/audits/" in page.url


@pytest.mark.parametrize("fault", ["state", "nonce", "code_verifier", "group"])
def test_a_faulty_sign_in_gets_nothing(settings, visit, fault):
    with running_service(**settings) as service:
        page = visit(service)
        page.goto("/sign-in/provider?next=//evil.example")
        [cookie] = [each for each in page.context.cookies() if each["name"] == "bop_sign_in"]
        assert "evil" not in cookie["value"]
        page.context.add_cookies(
            [cookie | {"value": cookie["value"].replace(f"{fault}=", f"{fault}=x")}]
        )
        page.fill("[name=login]", "stranger" if fault == "group" else "board")
        page.fill("[name=password]", "any")
        page.get_by_role("button", name="Sign-in").click()
        page.get_by_role("button", name="Continue").click()
        page.get_by_text("None of your groups" if fault == "group" else "Sign-in failed").wait_for()
        page.goto("/")
        assert "/sign-in" in page.url


def token(settings, group="boss", key=KEY, alg="RS256", **claims):
    claims = {
        "iss": settings["oidc"]["issuer"],
        "aud": "api",
        "sub": group,
        "groups": [group],
        "exp": int(time.time()) + 60,
    } | claims
    return {
        "Authorization": f"Bearer {jwt.encode({'alg': alg, 'kid': 'first'}, claims, key, [alg])}"
    }


@pytest.mark.filterwarnings("ignore")
def test_the_api_takes_only_the_issuers_own_tokens(settings):
    faults = [
        {"iss": "http://127.0.0.1:1"},
        {"aud": "bop-audit"},
        {"exp": 1},
        {"exp": None},
        {"key": RSAKey.generate_key(2048)},
        {"alg": "none"},
        {"alg": "HS256", "key": OctKey.import_key(KEY.as_dict()["n"])},
    ]
    with running_service(**settings) as service:
        assert service.get("/v1/audits").status_code == 401
        for given, status in [
            ({}, 200),
            ({"group": "stranger"}, 403),
            *((each, 401) for each in faults),
        ]:
            assert (
                service.get("/v1/audits", headers=token(settings, **given)).status_code == status
            ), given
        boss = token(settings)
        own_key = service.post("/v1/keys", json={"role": "write"}, headers=boss).json()["key"]
        for submitter in (boss, {"Authorization": f"Bearer {own_key}"}):
            audit_id = audited(service, submitter)
            assert review(service, audit_id, "approve", boss).json()["code"] == "own_audit"
        assert review(service, audit_id, "approve", token(settings, "board")).status_code == 201


@pytest.mark.parametrize(("scheme", "width"), [("light", 1400), ("dark", 375)])
def test_every_page_is_accessible_and_fits(tmp_path, visit, spreadsheet, scheme, width):
    with running_service(database_url=f"sqlite:///{tmp_path}/a.db", policies=POLICIES) as service:
        page = visit(service, color_scheme=scheme, viewport={"width": width, "height": 900})

        def check(name):
            page.evaluate((MODULES / "node_modules/axe-core/axe.min.js").read_text())
            found = page.evaluate("axe.run({preload: false})")["violations"]
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=f"{folder}/{scheme}-{name}.png", full_page=name == "form")
            assert [(each["id"], each["nodes"][0]["html"]) for each in found] == [], name
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name

        page.goto("/")
        check("welcome")
        page.get_by_text("Try a synthetic example").click()
        page.locator(".verdict").wait_for()
        ids = [
            audited(service, policy="board", model={"name": "credit", "version": v}) for v in "12"
        ]
        client = bop_audit.Client(str(service.base_url))
        client.open_monitor("live", groups=["g"], metric="brier")
        client.add_batch(
            "live", "first", WIDE.with_columns(generic="personalized", personalized="generic")
        )
        example = page.url
        key_for(service, "read")
        page.goto("/")
        check("sign-in")
        sign_in(page, service, "key", "boss")
        paths = {
            "inbox": "/",
            "example": example,
            "audit": f"/audits/{ids[1]}",
            "model": "/model?name=credit",
            "compare": f"/compare?audit={ids[0]}&other={ids[1]}",
            "monitor": "/monitors/live",
            "lost": "/nothing",
        }
        for name, path in (
            paths | {n: f"/{n}" for n in ("audits", "models", "monitors", "plan", "admin", "new")}
        ).items():
            page.goto(path)
            check(name)
        fill_in(page, spreadsheet)
        page.get_by_text("Run the audit").click()
        page.locator("#refusal").wait_for()
        check("form")
