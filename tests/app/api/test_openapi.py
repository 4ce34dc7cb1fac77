import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, upload


@pytest.fixture(scope="module")
def document(client):
    return client.get("/openapi.json").json()


def operations(document):
    return [(p, operation) for p, item in document["paths"].items() for operation in item.values()]


def test_every_field_parameter_and_route_is_described(document):
    models = document["components"]["schemas"]
    fields = {
        f"{name}.{field}": models[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema
        for name, model in models.items()
        for field, schema in model.get("properties", {}).items()
    }
    for path, operation in operations(document):
        fields[operation["operationId"]] = operation
        fields |= {f"{path}?{p['name']}": p for p in operation.get("parameters", [])}

    assert len(fields) > 200
    assert [name for name, schema in fields.items() if not schema.get("description")] == []


def test_every_refusal_is_documented_as_a_problem(document):
    kinds = {
        tuple(reply["content"])
        for _, operation in operations(document)
        for status, reply in operation["responses"].items()
        if int(status) >= 400
    }
    assert kinds == {("application/problem+json",)}


def test_a_request_may_leave_its_groups_to_a_policy_and_a_reply_always_has_them(document):
    models = document["components"]["schemas"]
    in_reply = models["Audit"]["properties"]["spec"]["$ref"].split("/")[-1]
    required = [models[name]["required"] for name in ("Spec", "JsonSubmission", in_reply)]
    assert required == [[], [], ["groups"]]


def test_the_examples_run(client, document):
    content = document["paths"]["/v1/audits"]["post"]["requestBody"]["content"]
    for example in content["application/json"]["examples"].values():
        assert client.post("/v1/audits", json=example["value"]).json()["status"] == "succeeded"
    table = (ROOT / "examples" / "screening.csv").read_bytes()
    assert upload(client, table, **document["components"]["schemas"]["Spec"]["example"]).is_success
    for name in ("testing", "estimation", "plan"):
        path = f"/v1/limits/{name}"
        schemas = {p["name"]: p["schema"] for p in document["paths"][path]["get"]["parameters"]}
        query = {name: s["examples"][0] for name, s in schemas.items() if "examples" in s}
        assert client.get(path, params=query).json()["summary"]


@pytest.mark.full
def test_schemathesis_finds_no_fault(serve, tmp_path):
    registry = {"main": {"url": "http://127.0.0.1:9", "webhook_secret": "s"}}
    client = serve(worker=False, mlflow=registry)  # with no worker, no job calls that address
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", "--seed=1", "-n", "25"]
    command += [f"--checks={checks},response_schema_conformance", "--phases=examples,fuzzing"]
    command += ["--header=Prefer: wait=0", "--suppress-health-check=all"]
    done = subprocess.run(
        [*command, f"{client.base_url}/openapi.json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:]
