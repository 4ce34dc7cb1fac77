"""The calculators as commands."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel, ValidationError
from typer import Option

from app.queries import EstimationQuery, GroupCount, PlanQuery, TestingQuery
from bop_audit.errors import Invalid

commands = typer.Typer(
    help="What this much data can tell, and how much is needed.", no_args_is_help=True
)
Rows = Annotated[str | None, Option(metavar="N", help="The number of people; 8e9 is accepted.")]
Groups = Annotated[str | None, Option(metavar="N", help="The number of groups.")]
Attributes = Annotated[int | None, Option(help="Yes/no attributes, for 2^k groups.")]
Format = Annotated[Literal["text", "json"], Option("--format", help="What to print.")]


def _answer(kind: type[GroupCount], calculator: str, output: str, **given: Any) -> None:
    from bop_audit import limits

    calculate: Callable[..., BaseModel] = getattr(limits, calculator)
    try:
        answer = calculate(**kind.model_validate(given).model_dump())
    except ValidationError as error:
        cause = error.errors()[0]
        hint = f"--{cause['loc'][0]}".replace("_", "-") if cause["loc"] else None
        raise typer.BadParameter(
            cause["msg"].removeprefix("Value error, "), param_hint=hint
        ) from None
    except Invalid as error:
        raise typer.BadParameter(error.detail) from None
    if output == "json":
        typer.echo(answer.model_dump_json(indent=2))
        return
    fields = answer.model_dump()
    typer.echo(fields.pop("summary") + "\n")
    for name, value in fields.items():
        if isinstance(value, int | float):
            typer.echo(f"{name:<15} {f'{value:.6g}' if isinstance(value, float) else value}")


@commands.command()
def testing(
    rows: Rows = None,
    groups: Groups = None,
    attributes: Attributes = None,
    epsilon: Annotated[float | None, Option(help="The gain to detect in every group.")] = None,
    sizes: Annotated[
        list[str] | None,
        Option(metavar="N,N", help="Each group's rows, in place of --rows and --groups."),
    ] = None,
    sd: Annotated[
        float | None, Option(help="For a loss that is no rate: the deviation of a person's gain.")
    ] = None,
    output: Format = "text",
) -> None:
    """Can any test tell that every group gains? Give two or all of rows, groups and epsilon."""
    counts = {"rows": rows, "groups": groups, "attributes": attributes, "sizes": sizes or None}
    _answer(TestingQuery, "testing", output, epsilon=epsilon, sd=sd, **counts)


@commands.command()
def estimation(
    rows: Rows = None,
    groups: Groups = None,
    attributes: Attributes = None,
    mse: Annotated[float | None, Option(help="The mean squared error allowed.")] = None,
    output: Format = "text",
) -> None:
    """How well can the smallest gain be estimated? Give two or all of rows, groups and mse."""
    sizes = {"rows": rows, "groups": groups, "attributes": attributes}
    _answer(EstimationQuery, "estimation", output, mse=mse, **sizes)


@commands.command()
def plan(
    gain: Annotated[float, Option(help="The true gain expected in every group.")],
    disagreement: Annotated[
        float | None, Option(help="For a rate: the share of rows with just one model right.")
    ] = None,
    sd: Annotated[
        float | None, Option(help="For any other loss: the standard deviation of a person's gain.")
    ] = None,
    max_difference: Annotated[
        float | None, Option(help="With --sd: the most that a person can gain or lose.")
    ] = None,
    groups: Groups = None,
    attributes: Attributes = None,
    power: Annotated[float, Option(help="The chance of a certificate wanted.")] = 0.8,
    confidence: Annotated[float, Option(help="The audit's confidence.")] = 0.95,
    required_gain: Annotated[float, Option(help="The audit's required gain.")] = 0.0,
    output: Format = "text",
) -> None:
    """How many rows would a certificate need?"""
    _answer(
        PlanQuery,
        "plan",
        output,
        groups=groups,
        attributes=attributes,
        gain=gain,
        disagreement=disagreement,
        sd=sd,
        max_difference=max_difference,
        power=power,
        confidence=confidence,
        required_gain=required_gain,
    )
