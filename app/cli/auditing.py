"""Commands for pipelines. Each imports what it needs late, so that the others start fast."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import orjson
import typer
from typer import Argument, Option

from app.cli.terminal import print_audit, progress_bar
from app.config import Settings, load_settings
from app.services.audits.policies import bind_spec
from app.services.runtime.scratch import scratch_folder
from bop_audit.errors import AuditError
from bop_audit.schemas.audit import DEFAULT_PROJECT
from bop_audit.schemas.spec import MetricName

commands = typer.Typer()
_EXIT_CODES = {"certified": 0, "violated": 3, "inconclusive": 4, None: 5}
Format = Literal["text", "json", "markdown", "html"]
SpecFile = Annotated[Path | None, Option("--spec", help="A JSON file with the spec.")]
Groups = Annotated[str | None, Option(help="Attribute columns, with commas between them.")]


def _spec_document(
    settings: Settings, table: Path | None, spec_file: Path | None, groups: str | None, **flags: Any
) -> dict[str, Any]:
    """Flags override the spec file, which overrides what a tally file was made with."""
    from bop_audit.tables.reading import parse_json, tally_spec

    written = parse_json(spec_file.read_bytes(), settings) if spec_file else {}
    if not isinstance(written, dict):
        raise AuditError("invalid_spec", f"{spec_file} must hold a JSON object.")
    if groups is not None:
        flags["groups"] = [name.strip() for name in groups.split(",")]
    shaping = tally_spec(table) if table else None
    document = {**(shaping or {}), **written, **{k: v for k, v in flags.items() if v is not None}}
    if "groups" not in document and "policy" not in document:
        raise typer.BadParameter(
            "name the attribute columns, here or in --spec", param_hint="--groups"
        )
    return document


@contextmanager
def _on_disk(file: Path, settings: Settings) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied first."""
    if str(file) != "-" and file.is_file():
        yield file
        return
    with scratch_folder(settings) as folder:
        source = sys.stdin.buffer if str(file) == "-" else file.open("rb")
        with source, (folder / "table").open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield folder / "table"


@commands.command()
def audit(
    file: Annotated[Path, Argument(help="A table or a tally file; - for standard input.")],
    groups: Groups = None,
    spec_file: SpecFile = None,
    metric: Annotated[MetricName | None, Option(help="The loss to compare the models on.")] = None,
    required_gain: Annotated[
        float | None, Option(help="What every group must gain; -0.02 tolerates 2 points.")
    ] = None,
    policy: Annotated[str | None, Option(help="A policy from the operator's settings.")] = None,
    url: Annotated[str | None, Option(help="Audit on this server, with BOP_API_KEY.")] = None,
    output: Annotated[Format, Option("--format", help="What to print.")] = "text",
    min_group_size: Annotated[
        int, Option(min=0, help="Hide smaller groups in a markdown or html report.")
    ] = 0,
    timeout: Annotated[float, Option(min=0, help="Seconds to keep trying with --url.")] = 900,
) -> None:
    """Audit a file, here or on a server.

    Exits 0 only for certified; 1 error, 2 usage, 3 violated, 4 inconclusive, 5 no verdict.
    """
    if url is not None and not _is_address(url):
        raise typer.BadParameter("give an address such as https://HOST", param_hint="--url")
    if min_group_size and output not in ("markdown", "html"):
        raise typer.BadParameter(
            "it needs --format markdown or html", param_hint="--min-group-size"
        )
    settings = load_settings()
    flags = {"metric": metric, "required_gain": required_gain, "policy": policy}
    with _on_disk(file, settings) as path:
        document = _spec_document(settings, path, spec_file, groups, **flags)
        if url:
            finished, report = _audit_there(url, timeout, path, document, output, min_group_size)
        else:
            finished, report = _audit_here(settings, path, document, output, min_group_size)
    if output == "text":
        print_audit(finished)
    else:
        typer.echo(
            report.encode() if report else orjson.dumps(finished, option=orjson.OPT_INDENT_2)
        )
    raise typer.Exit(_EXIT_CODES.get(finished["result"]["verdict"], 5))


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _audit_here(
    settings: Settings, path: Path, document: dict[str, Any], output: Format, min_group_size: int
) -> tuple[dict[str, Any], str | None]:
    from bop_audit.local import audit_file
    from bop_audit.report.html import render_html
    from bop_audit.report.markdown import render_markdown

    spec = bind_spec(settings, DEFAULT_PROJECT, document)
    with progress_bar("Reading") as progress:
        finished, analysis = audit_file(path, spec, settings, progress)
    render = {"html": render_html, "markdown": render_markdown}.get(output)
    report = render(finished, analysis.groups(), min_group_size=min_group_size) if render else None
    return finished.model_dump(mode="json"), report


def _audit_there(
    url: str, timeout: float, path: Path, document: dict[str, Any], output: Format, min_size: int
) -> tuple[dict[str, Any], str | None]:
    from app.cli.remote import Remote

    remote = Remote(url, timeout)
    with progress_bar("Sending") as progress:
        finished = remote.audit(path, document, progress)
    if finished["result"] is None:
        cause = finished["error"]["detail"] if finished["error"] else "It was cancelled or erased."
        raise AuditError("no_result", f"The audit {finished['id']} has no result. {cause}")
    if output in ("text", "json"):
        return finished, None
    return finished, remote.report(finished["id"], format=output, min_group_size=min_size)


@commands.command()
def tally(
    sources: Annotated[
        list[str], Argument(help="Tables or tally files; for Spark, paths or table names.")
    ],
    output: Annotated[Path, Option(help="The tally file to write.", dir_okay=False)],
    spec_file: SpecFile = None,
    groups: Groups = None,
    engine: Annotated[Literal["local", "spark"], Option(help="Where rows are read.")] = "local",
) -> None:
    """Reduce tables to one tally file, or add tally files together."""
    from bop_audit.local import tally_files
    from bop_audit.tables.spark.driver import tally_spark
    from bop_audit.tally.file import encode

    paths = [Path(source) for source in sources]
    if len({path.resolve() for path in (*paths, output)}) <= len(paths):
        raise typer.BadParameter("a file is named twice: it would be counted twice, or overwritten")
    # The limit on uploads is the very thing that a tally gets around.
    settings = load_settings().model_copy(update={"max_upload_bytes": sys.maxsize})
    document = _spec_document(settings, paths[0] if engine == "local" else None, spec_file, groups)
    spec = bind_spec(settings, DEFAULT_PROJECT, document)
    if engine == "spark":
        total = tally_spark(sources, spec, settings)
    else:
        with progress_bar("Reading") as progress:
            total = tally_files(paths, spec, settings, progress)
    size = output.write_bytes(encode(total))
    typer.echo(f"Wrote {output} ({size:,} bytes).", err=True)
