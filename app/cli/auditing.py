"""Commands for pipelines. Each imports what it needs late, so that the others start fast."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import bop_audit
from app.cli.spec_options import (
    Calibration,
    Cluster,
    Explore,
    GenericPart,
    Groups,
    JoinOn,
    MaxDifference,
    Metric,
    Model,
    ModelFile,
    ModelVersion,
    PersonalizedPart,
    Policy,
    Repeats,
    RequiredGain,
    SpecFile,
    Sql,
    Stratum,
    Subject,
    Threshold,
    Weight,
    name_the_model,
    pairs,
    read_spec,
    spec_document,
)
from app.cli.sql import query_rows
from app.cli.terminal import inert, print_audit, progress_bar
from app.config.settings import Settings, load_settings
from app.services.audits.policies import bind_spec, check_guarantee, check_policies
from bop_audit.errors import AuditError
from bop_audit.schemas.audit import DEFAULT_PROJECT

commands = typer.Typer()
EXIT_CODES = {"certified": 0, "violated": 3, "inconclusive": 4, None: 5}
Format = Literal["text", "json", "markdown", "html", "rollout"]


@contextmanager
def on_disk(settings: Settings, *files: Path | None) -> Iterator[list[Path | None]]:
    """A pipe can be read only once, so it is copied first."""
    with ExitStack() as scratch:
        paths = []
        for file in files:
            if file is not None and (str(file) == "-" or not file.is_file()):
                source = sys.stdin.buffer if str(file) == "-" else file.open("rb")
                folder = scratch.enter_context(TemporaryDirectory(dir=settings.temp_dir))
                file = Path(folder, "table")
                with source, file.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
            paths.append(file)
        yield paths


@commands.command()
def audit(
    file: Annotated[
        Path | None, Argument(help="A table or a tally file; - for standard input.")
    ] = None,
    sql: Sql = None,
    groups: Groups = None,
    spec_file: SpecFile = None,
    metric: Metric = None,
    threshold: Threshold = None,
    required_gain: RequiredGain = None,
    max_difference: MaxDifference = None,
    bounds: Annotated[
        Literal["conservative", "asymptotic"] | None,
        Option(help="Asymptotic bounds are the textbook's, with no guarantee."),
    ] = None,
    calibration: Calibration = None,
    generic: GenericPart = None,
    personalized: PersonalizedPart = None,
    join_on: JoinOn = None,
    weight: Weight = None,
    subject: Subject = None,
    repeats: Repeats = None,
    cluster: Cluster = None,
    stratum: Stratum = None,
    explore: Explore = None,
    without: Annotated[
        list[str] | None,
        Option(help="ATTRIBUTE=COLUMN: the predictions of the model trained without it."),
    ] = None,
    worthwhile_gain: Annotated[
        float | None, Option(help="The least overall gain worth asking for attributes.")
    ] = None,
    accept_doubt: Annotated[
        list[str] | None, Option(help="Overrule the doubt with this code, on the record.")
    ] = None,
    policy: Policy = None,
    model: Model = None,
    model_version: ModelVersion = None,
    model_file: ModelFile = None,
    url: Annotated[str | None, Option(help="Audit on this server, with BOP_API_KEY.")] = None,
    source: Annotated[
        str | None, Option(help="With --url, in place of a file: an object that the server reads.")
    ] = None,
    send: Annotated[
        Literal["rows", "tally"], Option(help="With --url: upload the file, or only its tally.")
    ] = "rows",
    output: Annotated[Format, Option("--format", help="What to print.")] = "text",
    min_group_size: Annotated[
        int, Option(min=0, help="Hide smaller groups in a markdown or html report.")
    ] = 0,
    timeout: Annotated[float, Option(min=0, help="Seconds to keep trying with --url.")] = 900,
) -> None:
    """Audit a file, here or on a server.

    Exits 0 only for certified; 1 error, 2 usage, 3 violated, 4 inconclusive, 5 no verdict.
    """
    check_url(url)
    if [file, source, sql].count(None) != 2:
        raise typer.BadParameter("give one of a file, --sql and --source")
    if source is not None and (url is None or generic or personalized):
        raise typer.BadParameter("it needs --url, and takes no other file", param_hint="--source")
    if min_group_size and output not in ("markdown", "html"):
        raise typer.BadParameter(
            "it needs --format markdown or html", param_hint="--min-group-size"
        )
    settings = load_settings()
    flags = {
        "metric": metric,
        "threshold": threshold,
        "required_gain": required_gain,
        "max_difference": max_difference,
        "bounds": bounds,
        "calibration": calibration,
        "join_on": join_on,
        "weight": weight,
        "subject": subject,
        "repeats": repeats,
        "cluster": cluster,
        "stratum": stratum,
        "explore": explore,
        "without": pairs(without),
        "worthwhile_gain": worthwhile_gain,
        "accept_doubts": accept_doubt or None,
    }
    written = read_spec(settings, spec_file) | ({"policy": policy} if policy else {})
    name_the_model(written, model, model_version, model_file)
    with ExitStack() as stack:
        with _reporting_refusals(url, timeout, written):
            paths = stack.enter_context(on_disk(settings, file, generic, personalized))
            document = spec_document(settings, paths[0], written, groups, **flags)
        path: object = stack.enter_context(query_rows(sql)) or paths[0]
        generic, personalized = paths[1:]
        progress = stack.enter_context(progress_bar("Reading"))
        if url is None:
            from bop_audit.library import run_audit
            from bop_audit.tables.parts import Parts

            check_policies(settings)
            spec = bind_spec(settings, DEFAULT_PROJECT, document)
            finished = run_audit(Parts(path, generic, personalized), spec, settings, progress)
            if (found := finished.result) and found.bop:
                conditions = found.bop, *found.guards
                check_guarantee(settings, spec, [each.guaranteed for each in conditions])
        elif source is not None:
            with client_of(url, timeout) as client:
                finished = client.audit_source(source, document)
        else:
            with client_of(url, timeout) as client:
                finished = client.submit(
                    path,
                    document,
                    generic=generic,
                    personalized=personalized,
                    send=send,
                    progress=progress,
                )
    result = finished.result
    assert result is not None
    if output == "text":
        print_audit(finished)
    elif output == "json":
        typer.echo(finished.model_dump_json(indent=2).encode())
    elif output == "rollout":
        typer.echo(result.rollout().model_dump_json(indent=2).encode())
    elif url is None:
        typer.echo(result.report(format=output, min_group_size=min_group_size).encode())
    else:
        with client_of(url, timeout) as client:
            report = client.report(finished.id, format=output, min_group_size=min_group_size)
        typer.echo(report.encode())
    raise typer.Exit(EXIT_CODES.get(result.verdict, 5))


@contextmanager
def _reporting_refusals(url: str | None, timeout: float, spec: dict[str, Any]) -> Iterator[None]:
    """A file may be refused before the client sees it, and a server must hear of that too."""
    if url is None:
        yield
        return
    with client_of(url, timeout) as client, client.reporting_refusals(spec):
        yield


def check_url(url: str | None) -> None:
    from bop_audit.client.connection import is_address

    if url is not None and not is_address(url):
        raise typer.BadParameter("give an address such as https://HOST", param_hint="--url")


@contextmanager
def client_of(url: str, timeout: float) -> Iterator["bop_audit.Client"]:
    try:
        with bop_audit.Client(url, timeout=timeout) as client:
            yield client
    except AuditError as error:
        if error.code in ("key_required", "invalid_key"):
            error.detail += " This command reads it from BOP_API_KEY."
        raise


@commands.command()
def tally(
    output: Annotated[Path, Option(help="The tally file to write.", dir_okay=False)],
    sources: Annotated[
        list[str] | None, Argument(help="Tables or tally files; for Spark, paths or table names.")
    ] = None,
    sql: Sql = None,
    spec_file: SpecFile = None,
    groups: Groups = None,
    metric: Metric = None,
    threshold: Threshold = None,
    calibration: Calibration = None,
    generic: GenericPart = None,
    personalized: PersonalizedPart = None,
    join_on: JoinOn = None,
    weight: Weight = None,
    subject: Subject = None,
    repeats: Repeats = None,
    cluster: Cluster = None,
    stratum: Stratum = None,
    explore: Explore = None,
    engine: Annotated[Literal["local", "spark"], Option(help="Where rows are read.")] = "local",
) -> None:
    """Reduce tables to one tally file, or add tally files together."""
    from bop_audit.tables.parts import Parts
    from bop_audit.tables.reading import count_files, count_table
    from bop_audit.tables.spark.driver import tally_spark
    from bop_audit.tally.file import encode

    sources = sources or []
    if bool(sources) == bool(sql) or (sql and (engine == "spark" or generic or personalized)):
        raise typer.BadParameter("give either files, or --sql alone")
    paths = [Path(source) for source in sources]
    parts = {path.resolve() for path in (generic, personalized) if path}
    if (
        len({path.resolve() for path in (*paths, output)}) <= len(paths)
        or output.resolve() in parts
    ):
        raise typer.BadParameter("a file is named twice: it would be counted twice, or overwritten")
    if parts and (engine == "spark" or len(paths) > 1):
        raise typer.BadParameter(
            "a join takes one table and the local engine; with Spark, join in a view",
            param_hint="--generic, --personalized",
        )
    # The limit on uploads is the very thing that a tally gets around.
    settings = load_settings().model_copy(update={"max_upload_bytes": sys.maxsize})
    first = paths[0] if paths and engine == "local" else None
    document = spec_document(
        settings,
        first,
        read_spec(settings, spec_file),
        groups,
        metric=metric,
        threshold=threshold,
        calibration=calibration,
        join_on=join_on,
        weight=weight,
        subject=subject,
        repeats=repeats,
        cluster=cluster,
        stratum=stratum,
        explore=explore,
    )
    spec = bind_spec(settings, DEFAULT_PROJECT, document)
    if engine == "spark":
        total = tally_spark(sources, spec, settings)
    elif sql:
        with query_rows(sql) as rows:
            total = count_table(rows, spec, settings)
    elif parts:
        with (
            on_disk(settings, paths[0], generic, personalized) as joined,
            progress_bar("Reading") as progress,
        ):
            total = count_table(Parts(*joined), spec, settings, progress=progress)
    else:
        with progress_bar("Reading") as progress:
            total = count_files(paths, spec, settings, progress)
    size = output.write_bytes(encode(total))
    typer.echo(f"Wrote {output} ({size:,} bytes).", err=True)


@commands.command()
def suggest(file: Annotated[Path, Argument(help="A table.", exists=True)]) -> None:
    """Print a spec that fits a table's columns. What it cannot tell goes to standard error."""
    found = bop_audit.suggest(file)
    typer.echo(json.dumps(found.spec, indent=2))
    for question in found.questions:
        candidates = f" Perhaps {' or '.join(question.candidates)}." * bool(question.candidates)
        typer.echo(inert(f"{question.field}: {question.ask}{candidates}"), err=True)
