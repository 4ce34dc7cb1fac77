"""Every route that takes JSON refuses a bad body in the same way."""

import pytest

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b"[%b1]" % (b"1," * 1000), JSON, 413, "too_large"),
        (b'{"a": ', JSON, 400, "invalid_json"),
        (b'{"a": NaN}', JSON, 400, "invalid_json"),
        (b'{"a": "\\ud800"}', {}, 400, "invalid_json"),
        (b'{"a": 1, "a": 2}', JSON, 422, "duplicate_key"),
        (b"[" * 40 + b"]" * 40, JSON, 422, "json_too_deep"),
    ],
    ids=["large", "cut", "nan", "surrogate", "repeated", "deep"],
)
def test_a_bad_body_is_refused_by_every_route(serve, body, headers, status, code):
    client = serve(worker=False, max_spec_bytes=1000)
    routes = [
        (method, path)
        for path, item in client.get("/openapi.json").json()["paths"].items()
        for method, operation in item.items()
        if list(operation.get("requestBody", {}).get("content", ())) == ["application/json"]
        and not path.endswith("/events")  # its signature is checked first
    ]
    assert len(routes) >= 5
    for method, path in routes:
        reply = client.request(method, path, content=iter([body]), headers=headers)
        assert (reply.status_code, reply.json()["code"]) == (status, code), path


def test_a_body_of_another_type_or_none_is_told_what_to_send(client):
    form = client.post("/v1/keys", data={"role": "read"})
    assert (form.status_code, "Content-Type: application/json" in form.text) == (415, True)
    assert client.post("/v1/keys").json()["detail"] == "The body is required."
    assert client.post("/v1/keys", json=[]).json()["detail"] == "The body should be a JSON object."
