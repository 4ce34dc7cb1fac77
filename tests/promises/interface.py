"""Which changes to the OpenAPI document would break a client."""

import re

# A rate has no interval under weights, averaged rows or clusters, which 0.1.0 could not ask for.
_NULL_ONLY_UNDER_LATER_MEMBERS = re.compile(r"\.rates\[\]\.\w+\.(lower|upper)$")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")


def breaking_changes(old, new):
    """Ways in which a client of the `old` document could fail against the `new` one."""

    def branches(schema, document):
        while "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].split("/")[-1]]
        options = schema.get("anyOf") or schema.get("oneOf")
        if not options:
            return {schema.get("type"): schema}
        return {kind: s for option in options for kind, s in branches(option, document).items()}

    def compare(was, now, place, sent):
        if sent and "default" in was and was["default"] not in ({}, []):
            kept = now.get("default")
            if isinstance(kept, dict):
                kept = {key: kept.get(key) for key in was["default"]}
            if kept != was["default"]:
                yield f"{place}: the default changed"
        was, now = branches(was, old), branches(now, new)
        # A request must take all that it took, and a reply must give only the types that it gave.
        for kind in (was.keys() - now.keys()) if sent else (now.keys() - was.keys()):
            if kind == "null" and not sent and _NULL_ONLY_UNDER_LATER_MEMBERS.search(place):
                continue
            yield f"{place}: the type {kind} is {'refused' if sent else 'new'}"
        for kind in was.keys() & now.keys():
            yield from compare_alike(was[kind], now[kind], place, sent)

    def compare_alike(was, now, place, sent):
        narrow, wide = (was, now) if sent else (now, was)
        # Enums in replies are open, so only a request's enum can break a client.
        if sent and "enum" in now and not set(was.get("enum", [None])) <= set(now["enum"]):
            yield f"{place}: a value is now refused"
        for name in set(wide.get("required", [])) - set(narrow.get("required", [])):
            yield f"{place}.{name}: is now {'required' if sent else 'optional'}"
        for bound in (*_CEILINGS, *_FLOORS, "pattern") if sent else ():
            if bound in now and now[bound] != was.get(bound):
                looser = bound in was and (now[bound] > was[bound]) == (bound in _CEILINGS)
                if bound == "pattern" or not looser:
                    yield f"{place}: {bound} is tighter"
        for name, field in was.get("properties", {}).items():
            if name in now.get("properties", {}):
                yield from compare(field, now["properties"][name], f"{place}.{name}", sent)
            else:
                yield f"{place}.{name}: is gone"
        for inner in ("items", "additionalProperties"):
            if isinstance(was.get(inner), dict) and isinstance(now.get(inner), dict):
                yield from compare(was[inner], now[inner], f"{place}[]", sent)

    def parts(operation):
        parameters = operation.get("parameters", [])
        inputs = {
            "type": "object",
            "properties": {p["name"]: p["schema"] for p in parameters},
            "required": [p["name"] for p in parameters if p["required"]],
        }
        found = {"parameters": inputs, f"name {operation['operationId']}": {}}
        for status, body in {
            "request": operation.get("requestBody", {}),
            **operation["responses"],
        }.items():
            found |= {
                f"{status} {m}": c.get("schema", {}) for m, c in body.get("content", {}).items()
            }
        return found

    for path, item in old["paths"].items():
        for method, operation in item.items():
            successor = new["paths"].get(path, {}).get(method)
            now = parts(successor) if successor else {}
            for part, schema in parts(operation).items():
                place = f"{method} {path} {part}"
                if part in now:
                    yield from compare(schema, now[part], place, not part[0].isdigit())
                else:
                    yield f"{place}: is gone"
