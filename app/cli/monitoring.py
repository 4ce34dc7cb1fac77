"""The command with which a scheduled job feeds a monitor."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from app.cli.auditing import EXIT_CODES, check_url, client_of, on_disk
from app.cli.spec_options import (
    GenericPart,
    Groups,
    JoinOn,
    MaxDifference,
    Metric,
    Model,
    ModelVersion,
    PersonalizedPart,
    Policy,
    RequiredGain,
    SpecFile,
    Threshold,
    name_the_model,
    read_spec,
    spec_document,
)
from app.cli.terminal import print_monitor, progress_bar
from app.config.settings import load_settings
from bop_audit.schemas.monitor import DEFAULT_HORIZON

commands = typer.Typer()


@commands.command()
def monitor(
    name: Annotated[str, Argument(help="The monitor's name.")],
    url: Annotated[str, Option(help="The server, which is called with BOP_API_KEY.")],
    file: Annotated[
        Path | None, Argument(help="A batch: a table or a tally file; - for standard input.")
    ] = None,
    batch: Annotated[
        str | None, Option(help="The batch's id. By default, the file's name without its ending.")
    ] = None,
    groups: Groups = None,
    spec_file: SpecFile = None,
    metric: Metric = None,
    threshold: Threshold = None,
    required_gain: RequiredGain = None,
    max_difference: MaxDifference = None,
    policy: Policy = None,
    model: Model = None,
    model_version: ModelVersion = None,
    horizon: Annotated[
        int | None, Option(help="The batches over which false alarms are bounded; 100 by default.")
    ] = None,
    generic: GenericPart = None,
    personalized: PersonalizedPart = None,
    join_on: JoinOn = None,
    send: Annotated[
        Literal["rows", "tally"], Option(help="Upload the file, or only its tally.")
    ] = "rows",
    close: Annotated[bool, Option("--close", help="Then close the monitor for good.")] = False,
    output: Annotated[
        Literal["text", "json", "html"], Option("--format", help="What to print.")
    ] = "text",
    min_group_size: Annotated[
        int, Option(min=0, help="Hide smaller groups in an html report.")
    ] = 0,
    timeout: Annotated[float, Option(min=0, help="Seconds to keep trying.")] = 900,
) -> None:
    """Add a batch to a monitor on a server, and show what all its batches say.

    With a spec, it opens the monitor first if need be. Without a file, it only shows the monitor.
    Exits 0 only for certified; 1 error, 2 usage, 3 violated, 4 inconclusive, 5 no verdict.
    """
    check_url(url)
    if min_group_size and output != "html":
        raise typer.BadParameter("it needs --format html", param_hint="--min-group-size")
    if file is None and (batch or generic or personalized):
        raise typer.BadParameter("name the batch's file too", param_hint="FILE")
    if (
        batch is None
        and file is not None
        and not file.is_file()
        and (str(file) == "-" or file.exists())
    ):
        raise typer.BadParameter("a pipe has no name to serve as its id", param_hint="--batch")
    flags = {
        "metric": metric,
        "threshold": threshold,
        "required_gain": required_gain,
        "max_difference": max_difference,
        "join_on": join_on,
        "policy": policy,
    }
    terms = [*flags.values(), groups, spec_file, model, model_version, horizon]
    settings = load_settings()
    with (
        on_disk(settings, file, generic, personalized) as (path, generic, personalized),
        client_of(url, timeout) as client,
    ):
        if any(each is not None for each in terms):
            document = spec_document(
                settings, None, read_spec(settings, spec_file), groups, **flags
            )
            name_the_model(document, model, model_version)
            client.open_monitor(
                name, document, horizon=DEFAULT_HORIZON if horizon is None else horizon
            )
        if file is None:
            found = client.monitor(name)
        else:
            with progress_bar("Reading") as progress:
                found = client.add_batch(
                    name,
                    file.stem if batch is None else batch,
                    path,
                    generic=generic,
                    personalized=personalized,
                    send=send,
                    progress=progress,
                )
        if close:
            found = client.close_monitor(name)
        if output == "html":
            typer.echo(client.monitor_report(name, min_group_size=min_group_size).encode())
        elif output == "json":
            typer.echo(found.model_dump_json(indent=2).encode())
        else:
            print_monitor(found)
    raise typer.Exit(EXIT_CODES.get(found.verdict, 5))
