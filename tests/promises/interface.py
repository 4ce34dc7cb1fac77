"""What programs rely on: the OpenAPI document, commands, flags, settings and library."""

import inspect
import re

import typer

import bop_audit
from app.cli.main import cli
from app.config.registry import Registry
from app.config.settings import Project, Receiver, Settings
from app.config.store import Store
from bop_audit.schemas.policy import PolicyRules

# A rate has no interval under weights, averaged rows or clusters, which 0.1.0 could not ask for.
_NULL_ONLY_UNDER_LATER_MEMBERS = re.compile(r"\.rates\[\]\.\w+\.(lower|upper)$")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")


def _is_ours(owner):
    return getattr(owner, "__module__", owner.__name__).startswith("bop_audit")


def library_names(owner=bop_audit, prefix="bop_audit"):
    """Each exported name, each public member of an exported class, and each of their arguments."""
    owners = [each for each in getattr(owner, "__mro__", [owner]) if _is_ours(each)]
    own = {name for each in owners for name in vars(each) if not name.startswith(("_", "model_"))}
    for name in getattr(owner, "__all__", own):
        member = getattr(owner, name)
        yield f"{prefix}.{name}"
        if inspect.isfunction(member) or inspect.ismethod(member) or inspect.isclass(member):
            yield from (f"{prefix}.{name}({each})" for each in inspect.signature(member).parameters)
        if inspect.isclass(member) or inspect.ismodule(member):
            yield from library_names(member, f"{prefix}.{name}")


def flags_and_settings():
    def walk(command, name):
        yield name
        for parameter in command.params:
            if parameter.param_type_name == "option" and not parameter.hidden:
                yield from (f"{name} {flag}" for flag in parameter.opts + parameter.secondary_opts)
        for child_name, child in getattr(command, "commands", {}).items():
            yield from walk(child, f"{name} {child_name}")

    sections = (Settings, Project, Receiver, Registry, Store, PolicyRules)
    settings = [
        f"{section.__name__}.{name}" for section in sections for name in section.model_fields
    ]
    return sorted([*walk(typer.main.get_command(cli), "bop-audit"), *settings, *library_names()])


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
