"""Wording that refusals share, and the refusal that still lacks its row numbers."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import polars as pl

from bop_audit.errors import Fault, Invalid, data_error
from bop_audit.tally.cleaned import Group
from bop_audit.tally.shape import MAX_CLUSTERS

ROWS_SHOWN = 5


class FaultInTally(Invalid):
    """A fault seen in the tally, which has no row numbers.

    Whoever still has the table can look them up: they are the rows whose key `role` has one of
    the `values`, and of those the ones that meet `condition`. That is an expression on a batch of
    parsed rows, which also has each key of the main section as text, under `key NAME`.
    """

    def __init__(
        self,
        code: str,
        detail: str,
        column: str,
        role: str,
        values: Collection[str | None],
        exempt_groups: Collection[Group] = (),
        condition: pl.Expr | None = None,
    ) -> None:
        super().__init__(code, detail, [Fault(detail, column=column, rows=[])])
        self.column = column
        self.role = role
        self.condition = condition
        self.values = frozenset(values)
        self.exempt_groups = exempt_groups  # groups, as spelled, in which those values are no fault


def row_error(code: str, detail: str, column: str | None, rows: Sequence[int]) -> Invalid:
    first = list(rows[:ROWS_SHOWN])
    if first:
        detail += f" See data row{'s' * (len(first) > 1)} {', '.join(map(str, first))}."
    return data_error(code, detail, column, first)


@contextmanager
def without_row_numbers() -> Iterator[None]:
    """For rows that are numbered within a file or a partition which the refusal cannot name."""
    try:
        yield
    except Invalid as error:
        detail = re.sub(r" See data rows? [0-9, ]+\.$", "", error.detail)
        column = error.faults[0].column if error.faults else None
        raise Invalid(error.code, detail, [Fault(detail, column=column, rows=[])]) from None


def corrupt(kind: str) -> Invalid:
    # A library's own message may quote rows and paths, so it is never passed on.
    return data_error(
        "corrupt_file",
        f"The {kind} is cut short or corrupt, or uses a feature that cannot be read. "
        "Export it again, and check that all of it is sent.",
    )


def unsupported_type(column: str, kind: str) -> Invalid:
    return data_error(
        "unsupported_type",
        f"The column {quote(column)} has the type {quote(kind)}, which cannot be read. Convert it "
        "to text or numbers.",
        column,
    )


def nested_value(column: str, rows: Sequence[int] = ()) -> Invalid:
    detail = f"The column {quote(column)} holds lists or objects: give one plain value a row."
    detail += " If those are the probabilities of classes, give their order in `classes`."
    return row_error("nested_value", detail, column, rows)


def joined_files() -> Invalid:
    return data_error(
        "joined_files",
        "This is several files joined end to end, which the format does not allow. "
        "Write them as one, or add them up with `bop-audit tally`.",
    )


def too_many_clusters(column: str) -> Invalid:
    return data_error(
        "too_many_clusters",
        f"The column {quote(column)} gives over {MAX_CLUSTERS:,} clusters. If they are people, "
        f"name "
        'it in `columns.subject` and set `repeats` to "average". Otherwise use larger clusters.',
        column,
    )


def no_rows() -> Invalid:
    return data_error("no_rows", "The table has no data rows: send at least one.")


def quote(value: str | None) -> str:
    """A user's value, short and with control characters spelled out."""
    if value is None:
        return "null"
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in value[:80])
    return f"`{shown}{'…' * (len(value) > 80)}`"


def listing(values: Iterable[str | None], most: int = 10) -> str:
    first = list(islice(values, most + 1))
    return ", ".join(map(quote, first[:most])) + ", …" * (len(first) > most)


def rows_phrase(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
