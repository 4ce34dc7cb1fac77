import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.worker.loop import Worker
from tests.support import COMMAND, ROOT, bearer, enqueue, eventually, run, upload

EXAMPLE = ROOT / "examples" / "screening.csv"
AUDIT = ["audit", EXAMPLE, "--groups", "sex,age"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([*AUDIT, "--required-gain", "-0.2"], 0),
        (["audit", EXAMPLE, "--groups", "gender"], 1),
        (["audit", "absent.csv", "--groups", "sex"], 1),
        (["audit", EXAMPLE], 2),
        ([*AUDIT, "--url", "localhost:8000"], 2),
        ([*AUDIT, "--min-group-size", "10"], 2),
        (AUDIT, 3),
        ([*AUDIT, "--required-gain", "-0.07"], 4),
        ([*AUDIT, "--spec", "one.json"], 5),
    ],
)
def test_the_exit_code_is_the_gate(command, tmp_path, arguments, code):
    (tmp_path / "one.json").write_text('{"columns": {"generic": null}}')
    status, out, err = command(*arguments)

    assert status == code
    assert (out == "" and err != "") if code in (1, 2) else "Verdict: " in out
    assert [path.name for path in tmp_path.iterdir()] == ["one.json"]


@pytest.mark.full
def test_a_pipe_in_gives_the_servers_result_out(client):
    piped = run("audit", "-", "--groups", "sex,age", "--format", "json", stdin=EXAMPLE.read_text())
    served = upload(client, EXAMPLE.read_bytes(), groups=["sex", "age"]).json()

    assert (piped.returncode, piped.stderr) == (3, "")
    assert json.loads(piped.stdout)["result"] == served["result"]
    assert json.loads(piped.stdout).keys() == served.keys()


@pytest.mark.full
def test_a_terminal_gets_a_progress_bar_and_the_pipe_does_not():
    screen, terminal = pty.openpty()
    arguments = [COMMAND, *AUDIT, "--format", "json"]
    env = {**os.environ, "TERM": "xterm"}
    done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=terminal, env=env)
    os.close(terminal)

    assert b"Reading" in os.read(screen, 65536)
    assert json.loads(done.stdout)["result"]["verdict"] == "violated"
    os.close(screen)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.full
def test_a_letter_that_the_terminal_lacks_is_escaped(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("g,label,generic,personalized\nΩmega,1,0,1\n", "utf-8")
    arguments = [COMMAND, "audit", tmp_path / "t.csv", "--groups", "g"]
    env = {**os.environ, "PYTHONIOENCODING": encoding}
    done = subprocess.run(arguments, capture_output=True, env=env)
    assert done.stderr == b""
    assert rb"\u03a9mega" in done.stdout


def test_group_names_cannot_drive_the_terminal(command, tmp_path):
    (tmp_path / "t.csv").write_text("g,label,generic,personalized\n\x1b[2J[red]x:smile:,1,0,1\n")
    _, out, _ = command("audit", "t.csv", "--groups", "g")
    assert "\x1b" not in out
    assert r"g: \x1b[2J[red]x:smile:" in out


@pytest.mark.parametrize("there", [False, True])
@pytest.mark.parametrize(("output", "start"), [("html", "<!doctype html>"), ("markdown", "#")])
def test_reports_are_printed(command, client, there, output, start):
    url = ["--url", client.base_url] if there else []
    code, out, _ = command(*AUDIT, "--format", output, *url)
    assert code == 3
    assert out.lower().startswith(start)
    assert "female" in out


def test_a_server_audit_uses_the_key_from_the_environment(command, serve, monkeypatch):
    client = serve()
    key = bearer(client)
    code, _, err = command(*AUDIT, "--url", client.base_url)
    assert code == 1
    assert "BOP_API_KEY" in err

    monkeypatch.setenv("BOP_API_KEY", key["Authorization"].split()[1])
    code, out, _ = command(*AUDIT, "--url", client.base_url)
    [stored] = client.get("/v1/audits", headers=key).json()["items"]
    assert code == 3
    assert stored["id"] in out


@pytest.mark.full
def test_a_busy_server_is_retried_and_gets_one_whole_audit(command, serve):
    client = serve(worker=False, max_queued_jobs=1)
    enqueue(client)
    with ThreadPoolExecutor() as pool:
        gate = pool.submit(command, *AUDIT, "--url", client.base_url)
        eventually(lambda: 'status="503"' in client.get("/metrics").text)
        with Worker(client.context).running():
            assert gate.result()[0] == 3
    audits = client.get("/v1/audits").json()["items"]
    assert [audit["result"]["data"]["rows"] for audit in audits] == [4000, 2000]


def test_an_audit_that_never_finishes_is_an_error(command, serve):
    code, _, err = command(*AUDIT, "--url", serve(worker=False).base_url, "--timeout", "0")
    assert code == 1
    assert "still queued" in err


def test_tallies_of_parts_add_up_to_the_whole(command, tmp_path):
    header, *lines = EXAMPLE.read_text().splitlines()
    for name, part in (("a", lines[:3]), ("b", lines[3:])):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *part]))
    command("tally", "a.csv", "--groups", "sex,age", "--output", "a.tally")

    assert command("tally", "a.tally", "b.csv", "--output", "all.tally")[:2] == (0, "")
    whole, summed = (
        command(*AUDIT, "--format", "json"),
        command("audit", "all.tally", "--format", "json"),
    )
    assert json.loads(summed[1])["result"] == json.loads(whole[1])["result"]
    assert command("tally", "a.tally", "./a.tally", "--output", "twice.tally")[0] == 2
    assert command("tally", "a.csv", "--groups", "sex", "--output", "a.csv")[0] == 2


@pytest.mark.parametrize(
    ("calculator", "inputs"),
    [
        ("testing", {"rows": "8e9", "epsilon": 0.01}),
        ("estimation", {"rows": "1e6", "attributes": 6}),
        ("plan", {"groups": 8, "gain": 0.02, "disagreement": 0.1}),
    ],
)
def test_the_calculators_agree_with_the_service(command, client, calculator, inputs):
    flags = [f"--{name}={value}" for name, value in inputs.items()]
    served = client.get(f"/v1/limits/{calculator}", params=inputs).json()

    assert json.loads(command("limits", calculator, *flags, "--format", "json")[1]) == served
    assert command("limits", calculator, *flags)[1].startswith(served["summary"])
    assert command("limits", calculator, *flags, "--groups=-1")[0] == 2


def test_keys_are_made_listed_and_revoked(command):
    _, key, _ = command("keys", "create", "--project", "risk", "--role", "read")
    key_id = key.split("_")[1]

    assert key.count("\n") == 1
    assert command("keys", "list")[1].startswith(f"{key_id}\trisk\tread")
    assert command("keys", "revoke", key_id)[0] == 0
    assert "revoked" in command("keys", "list")[1]
    assert command("keys", "revoke", "0" * 12)[0] == 1
    assert command("keys", "create", "--project", "a b", "--role", "read")[0] == 1


@pytest.mark.parametrize("send", [None, "rows", "tally"])
def test_flags_name_the_model_and_the_threshold(command, client, tmp_path, send):
    (tmp_path / "t.csv").write_text("g,label,generic,personalized\nF,1,0.2,0.4\n")
    (tmp_path / "spec.json").write_text('{"model": {"name": "credit", "version": "1"}}')
    flags = ["t.csv", "--groups=g", "--threshold=0.3", "--format=json", "--model-version=3"]
    flags += ["--url", client.base_url, "--send", send] if send else []

    audit = json.loads(command("audit", *flags, "--spec=spec.json")[1])
    assert audit["model"] == {"name": "credit", "version": "3"}
    assert audit["result"]["groups"][0]["helped"] == 1
    assert audit["input"]["format"] == ("tally" if send == "tally" else "csv")
    assert json.loads(command("audit", *flags, "--model=other")[1])["model"]["name"] == "other"
    assert command("audit", *flags)[0] == 2
