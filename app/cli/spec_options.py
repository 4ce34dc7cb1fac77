"""The options from which commands put a spec together."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

import bop_audit
from app.config.settings import Settings
from bop_audit.errors import AuditError
from bop_audit.schemas.members import MetricName
from bop_audit.tally.matching import spec_members

SpecFile = Annotated[Path | None, Option("--spec", help="A JSON file with the spec.")]
Groups = Annotated[str | None, Option(help="Attribute columns, with commas between them.")]
Metric = Annotated[MetricName | None, Option(help="The loss to compare the models on.")]
Threshold = Annotated[
    float | None, Option(help="Read the models' columns as scores, positive from this value up.")
]
RequiredGain = Annotated[
    float | None, Option(help="What every group must gain; -0.02 tolerates 2 points.")
]
MaxDifference = Annotated[
    float | None, Option(help="Promise that no person's two losses differ by more.")
]
Policy = Annotated[str | None, Option(help="A policy from the operator's settings.")]
Model = Annotated[str | None, Option(help="The model's name, kept on the record.")]
ModelVersion = Annotated[str | None, Option(help="The model's version.")]
ModelFile = Annotated[
    Path | None, Option(exists=True, help="The model's file or folder, which gives its digest.")
]
Calibration = Annotated[
    bool | None, Option("--calibration", help="Also compare probabilities with outcomes.")
]
Explore = Annotated[
    str | None, Option(help="Further columns that form slices, with commas between them.")
]
Weight = Annotated[str | None, Option(help="The column of sampling weights.")]
Subject = Annotated[str | None, Option(help="The column of people's ids.")]
Repeats = Annotated[
    Literal["refuse", "average"] | None, Option(help="What to do where a person's id repeats.")
]
Cluster = Annotated[str | None, Option(help="The column of sites, schools or sampling units.")]
Stratum = Annotated[str | None, Option(help="The column of the strata that hold the clusters.")]
GenericPart = Annotated[
    Path | None, Option("--generic", help="A file with ids and the generic model's predictions.")
]
PersonalizedPart = Annotated[
    Path | None, Option("--personalized", help="The same for the personalized model.")
]
Sql = Annotated[
    tuple[str, str] | None,
    Option(metavar="URL QUERY", help="In place of a file: a database's URL, and a SELECT."),
]
JoinOn = Annotated[
    str | None, Option(help="The column of ids that joins those files to the table.")
]


def read_spec(settings: Settings, spec_file: Path | None) -> dict[str, Any]:
    from bop_audit.tables.json_text import parse_json

    written = parse_json(spec_file.read_bytes(), settings) if spec_file else {}
    if not isinstance(written, dict):
        raise AuditError("invalid_spec", f"{spec_file} must hold a JSON object.")
    return written


def spec_document(
    settings: Settings,
    table: Path | None,
    written: dict[str, Any],
    groups: str | None,
    **flags: Any,
) -> dict[str, Any]:
    """Flags override the spec file, which overrides what a tally file was made with."""
    from bop_audit.tables.sources import tally_in

    for member, names in (("groups", groups), ("explore", flags.get("explore"))):
        if names is not None:
            flags[member] = [name.strip() for name in names.split(",")]
    columns = _given(
        {role: flags.pop(role, None) for role in ("weight", "subject", "cluster", "stratum")}
    )
    tally = tally_in(table, settings) if table else None
    document = (spec_members(tally.shape) if tally else {}) | written | _given(flags)
    if columns and isinstance(named := document.get("columns", {}), dict):
        document["columns"] = named | columns
    if "groups" not in document and "policy" not in document:
        raise typer.BadParameter(
            "name the attribute columns, here or in --spec", param_hint="--groups"
        )
    return document


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def pairs(without: list[str] | None) -> dict[str, str] | None:
    if not all("=" in pair for pair in without or ()):
        raise typer.BadParameter("write it as ATTRIBUTE=COLUMN", param_hint="--without")
    return dict(pair.split("=", 1) for pair in without) if without else None


def name_the_model(
    document: dict[str, Any], name: str | None, version: str | None, file: Path | None = None
) -> None:
    if given := _given(
        {"name": name, "version": version, "digest": file and bop_audit.model_digest(file)}
    ):
        written = document.get("model")
        document["model"] = (written if isinstance(written, dict) else {}) | given
        if "name" not in document["model"] and "policy" not in document:
            raise typer.BadParameter("it needs --model", param_hint="--model-version, --model-file")
