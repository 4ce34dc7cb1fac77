"""The parts of the OpenAPI document that FastAPI cannot see, since uploads are streamed."""

from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from bop_audit.schemas.members import Member, Value
from bop_audit.schemas.problem import Problem
from bop_audit.schemas.source import Envelope
from bop_audit.schemas.spec import Spec

_REF = "#/components/schemas/{model}"
_Table = dict[str, list[Value | None]] | list[dict[str, Value | None]]


class JsonBatch(Member):
    """A monitor's batch."""

    data: _Table
    """The table: an object of equal-length columns, or a list of records."""


class JsonSubmission(Envelope, Spec):
    """A spec with its `data`, or with the `source` to read them from."""

    data: _Table | None = None
    """The table: an object of equal-length columns, or a list of records."""


COUNTS_EXAMPLE: dict[str, Any] = {
    "groups": ["sex"],
    "columns": {"count": "n"},
    "data": {
        "sex": ["F", "F", "F", "M", "M", "M"],
        "label": [1, 1, 0, 1, 1, 0],
        "generic": [0, 1, 0, 0, 1, 0],
        "personalized": [1, 0, 0, 1, 0, 0],
        "n": [60, 20, 920, 45, 15, 940],
    },
}
_RECORDS_EXAMPLE = {
    "groups": ["sex"],
    "model": {"name": "triage", "version": "3"},
    "data": [
        {"sex": "F", "label": 1, "generic": 0, "personalized": 1},
        {"sex": "M", "label": 0, "generic": 0, "personalized": 0},
    ],
}
SUBMISSION = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"$ref": _REF.format(model="JsonSubmission")},
            "examples": {
                "counts": {"summary": "Synthetic counts, as columns", "value": COUNTS_EXAMPLE},
                "records": {"summary": "Two synthetic records", "value": _RECORDS_EXAMPLE},
            },
        },
        "multipart/form-data": {
            "schema": {"$ref": _REF.format(model="FormSubmission")},
            "encoding": {"spec": {"contentType": "application/json"}},
        },
    },
}
BATCH = {
    "required": True,
    "content": {
        "application/json": {
            "schema": {"$ref": _REF.format(model="JsonBatch")},
            "example": {"data": COUNTS_EXAMPLE["data"]},
        },
        "multipart/form-data": {"schema": {"$ref": _REF.format(model="FormBatch")}},
    },
}
_FORM_SUBMISSION: dict[str, Any] = {
    "title": "FormSubmission",
    "description": "A spec and a file, and with `join_on` the models' own files, in any order.",
    "type": "object",
    "required": ["spec", "file"],
    "properties": {
        "spec": {
            "$ref": _REF.format(model="Spec"),
            "description": "The spec, as JSON text.",
        },
        "file": {
            "type": "string",
            "format": "binary",
            "description": "CSV, TSV, Parquet, Arrow, JSON, JSON Lines, xlsx or a tally file.",
        },
        **{
            role: {
                "type": "string",
                "format": "binary",
                "description": f"A table of ids and the {role} model's predictions, which is "
                "joined to `file` on the column that `join_on` names.",
            }
            for role in ("generic", "personalized")
        },
    },
}
_FORM_BATCH = {
    "title": "FormBatch",
    "description": "A monitor's batch as a file, and with `join_on` the models' own files.",
    "type": "object",
    "required": ["file"],
    "properties": {k: v for k, v in _FORM_SUBMISSION["properties"].items() if k != "spec"},
}


def complete_document(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        schemas = document["components"]["schemas"]
        if "FormSubmission" not in schemas:
            for kind in (Problem, JsonSubmission, JsonBatch):
                schemas.update(_definitions(kind))
            schemas.update(FormSubmission=_FORM_SUBMISSION, FormBatch=_FORM_BATCH)
            _make_groups_optional(schemas)
            schemas["Spec"]["example"] = {"groups": ["sex", "age"]}
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _make_groups_optional(schemas: dict[str, Any]) -> None:
    """A request may leave `groups` to its policy. The spec in a reply always has them."""
    schemas["AppliedSpec"] = schemas["Spec"] | {"title": "AppliedSpec"}
    for reply in ("Audit", "Monitor"):
        schemas[reply]["properties"]["spec"]["$ref"] = _REF.format(model="AppliedSpec")
    for request in (schemas["Spec"], schemas["JsonSubmission"]):
        request["required"] = [name for name in request["required"] if name != "groups"]
        request["description"] += " It needs `groups`, unless its `policy` sets them."


def _definitions(model: Any) -> dict[str, Any]:
    _, schema = models_json_schema([(model, "validation")], ref_template=_REF)
    return dict(schema["$defs"])
