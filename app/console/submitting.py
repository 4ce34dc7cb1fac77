"""The form that audits a file. The file lasts as long as its request, so each step sends it."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson
import polars as pl
from fastapi import Request, Response

from app.api.auth import Service
from app.api.intake import Intake
from app.console import questions
from app.console.pages import Visitor, check_token, go_to, http_status, page, page_router
from app.console.reviewing import as_code
from app.services.audits import policies, submission
from app.services.audits.submission import READING, Upload
from app.services.context import Context
from app.services.keys import Caller, Role
from app.services.runtime import children
from bop_audit.errors import AuditError, Invalid
from bop_audit.explain.caveats import DOUBTS
from bop_audit.metrics.catalogue import METRICS
from bop_audit.suggesting import Column, suggest_for

router = page_router()


def _form(request: Request, caller: Caller, status: int = 200, **values: Any) -> Response:
    settings = request.app.state.context.settings
    blank: dict[str, Any] = {
        "answers": {},
        "columns": [],
        "place": "",
        "code": None,
        "open_questions": [],
    }
    shared = {
        "questions": questions,
        "metrics": METRICS,
        "doubts": DOUBTS,
        "policies": policies.allowed_policies(settings, caller.project),
    }
    return page(request, "new", status, **blank | shared | values)


@router.get("/new")
def new(request: Request, caller: Visitor) -> Response:
    caller.require(Role.WRITE)
    return _form(request, caller)


@router.post("/new")
async def submit(request: Request, context: Service, caller: Visitor) -> Response:
    caller.require(Role.WRITE)
    intake: Intake = request.app.state.intake
    async with intake.slot(caller.project):
        return await intake.read(
            request, partial(_take, request, context, caller), with_spec=False, with_fields=True
        )


def _take(request: Request, context: Context, caller: Caller, upload: Upload) -> Response:
    answers, settings = upload.fields, context.settings
    check_token(request, questions.first(answers, "csrf"))
    step = questions.first(answers, "step")
    shown: dict[str, Any] = {"answers": answers, "columns": _columns(answers)}
    try:
        spec = _write_example(upload.file) if step == "example" else None
        if not upload.file.stat().st_size:
            raise Invalid(
                "no_file", "Choose the file, once more if you already have: it is never kept here."
            )
        if step == "read":
            found = children.run(
                settings, caller.project, READING, suggest_for, upload.file, settings
            )
            return _form(
                request,
                caller,
                answers=questions.answers_for(found),
                columns=found.columns,
                open_questions=found.questions,
            )
        spec = spec or questions.spec_of(answers)
        shown["code"] = as_code(request, spec)
        audit_id, _ = submission.accept(
            context, caller, None, replace(upload, spec=orjson.dumps(spec))
        )
    except AuditError as error:
        return _form(
            request,
            caller,
            http_status(error),
            error=error,
            place=questions.place_of(error, answers),
            **shown,
        )
    return go_to(f"/audits/{audit_id}")


def _columns(answers: questions.Answers) -> list[Column]:
    """As the form carried them back, so that a refusal need not read the file again."""
    count = sum(name.startswith("column.") for name in answers)
    return [
        Column(
            questions.first(answers, f"column.{at}"),
            cast(Any, questions.first(answers, f"type.{at}")),
            questions.first(answers, f"values.{at}").splitlines(),
        )
        for at in range(count)
    ]


def _write_example(path: Path) -> dict[str, Any]:
    """A synthetic screening test, in which personalization helps all but older women."""
    random, rows = np.random.default_rng(0), 6000
    sex, age = (
        random.choice(["female", "male"], rows),
        random.choice(["18-39", "40-59", "60+"], rows),
    )
    label, difficulty = (
        random.random(rows) < 0.3,
        random.random(rows) + random.normal(0, 0.05, (2, rows)),
    )
    is_wrong = difficulty < [
        np.full(rows, 0.18),
        np.where((sex == "female") & (age == "60+"), 0.25, 0.12),
    ]
    generic, personalized = label ^ is_wrong
    pl.DataFrame(
        {"sex": sex, "age": age, "label": label, "generic": generic, "personalized": personalized}
    ).write_csv(path)
    return {"groups": ["sex", "age"], "model": {"name": "Synthetic screening example"}}
