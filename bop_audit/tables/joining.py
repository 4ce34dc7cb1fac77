"""Tables that come apart: labels in one, and each model's predictions in another, joined by id.

A model's part is held in memory as 128-bit hashes of its ids, sorted, beside its one column. The
main table is then read in batches as usual, and each batch looks up its partners.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

import polars as pl

from bop_audit.errors import AuditError, data_error, spec_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.class_names import BITS
from bop_audit.tables.columns import loose
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.numbers import NumberColumn
from bop_audit.tables.counting.rows import parse_numbers
from bop_audit.tables.counting.subjects import Subjects, id_keys, ids_of
from bop_audit.tables.faults import no_rows, quote, row_error, rows_phrase
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import MISSING, as_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Attribute, Shape

Opener = Callable[[object, Shape], AbstractContextManager[Table]]


@dataclass(frozen=True)
class Parts:
    """A table, and others that each hold ids and one model's predictions."""

    file: object
    generic: object = None
    personalized: object = None

    @property
    def models(self) -> dict[str, object]:
        given = {"generic": self.generic, "personalized": self.personalized}
        return {role: source for role, source in given.items() if source is not None}


@dataclass
class _Predictions:
    """One model's part, sorted by the hashes of its ids."""

    keys: pl.Series
    values: pl.Series
    rows: int  # with those that have no id
    labels: pl.Series | None  # as `_comparable` makes them, if the part has the label's column too
    matched: int = 0
    labelled: int = 0  # the matched rows that have a label in both tables
    relabelled: int = 0  # those of them whose labels differ
    commonest: int = 0  # those that have their batch's commonest label


@contextmanager
def open_joined(
    parts: Parts, shape: Shape, join_on: str | None, limits: InputLimits, open_part: Opener
) -> Iterator[Table]:
    shapes = part_shapes(parts, shape, join_on)
    with open_part(parts.file, shapes["file"]) as table:
        models = {}
        for role, source in parts.models.items():
            with _naming_the_part(role), ExitStack() as stack:
                own = replace(shapes[role], label=shape.label)
                try:
                    part = stack.enter_context(open_part(source, own))
                except AuditError:  # a part need not have the label
                    own = shapes[role]
                    part = stack.enter_context(open_part(source, own))
                models[role] = _load(part, role, shape, own, limits)
        join = _Join(table, shape, shapes["file"], models, limits)
        try:
            yield replace(table, batches=join.batches)
        except AuditError as error:
            if error.code == "missing_values":
                error.detail = " ".join([*join.unmatched_rows(), error.detail])
            raise


def part_shapes(parts: Parts, shape: Shape, join_on: str | None) -> dict[str, Shape]:
    """What to read from each part. In all of them, the id plays the role of `subject`."""
    if join_on is None:
        raise spec_error(
            "The predictions come as separate tables: set `join_on` to the column of ids that all "
            "of them have.",
            "/join_on",
        )
    if unused := sorted(parts.models.keys() - shape.models.keys()):
        raise spec_error(
            f"There is a `{unused[0]}` part, but `columns.{unused[0]}` is null: name its column, "
            "or leave the part out.",
            f"/columns/{unused[0]}",
        )
    # Where rows and people have different ids, the person's id is read as one more attribute.
    person = shape.subject if loose(shape.subject or join_on) != loose(join_on) else None
    main = replace(
        shape,
        attributes=(*shape.attributes, *([Attribute(person)] if person else [])),
        models={role: name for role, name in shape.models.items() if role not in parts.models},
        subject=join_on,
    )
    # Every reader expects an attribute, so that is the role in which a part's predictions are read.
    return {"file": main} | {
        role: Shape(attributes=(Attribute(shape.models[role]),), subject=join_on)
        for role in parts.models
    }


def _load(part: Table, role: str, shape: Shape, own: Shape, limits: InputLimits) -> _Predictions:
    column, marks = shape.models[role], DecimalMarks.for_separator(part.separator)
    keys, values, labels, rows = [], [], [], 0
    with closing(Subjects(own, limits)) as subjects:
        for batch in part.batches():
            frame = batch.frame.lazy().collect()
            ids = ids_of(frame, own.subject or "")
            subjects.add(ids)
            if shape.scored:  # each part has its own decimal mark, so it is parsed by itself
                numbered = pl.int_range(rows + 1, rows + 1 + frame.height, eager=True)
                found = parse_numbers(
                    role, NumberColumn(frame["group0"], column, numbered), shape, marks
                )
            else:
                found = as_text(frame["group0"], column)
            keys.append(id_keys(ids.drop_nulls()))
            values.append(found.filter(ids.is_not_null()))
            if own.label is not None:
                labels.append(_comparable(frame["label"], own.label).filter(ids.is_not_null()))
            rows += frame.height
        _require_unique(subjects, part, own)
    if not rows:
        raise no_rows()
    marks.settle()
    all_keys, all_values = pl.concat(keys, rechunk=True), pl.concat(values)
    keys.clear()
    order = all_keys.arg_sort()
    all_labels = pl.concat(labels).gather(order) if labels else None
    return _Predictions(all_keys.gather(order), all_values.gather(order), rows, all_labels)


def _comparable(labels: pl.Series, column: str) -> pl.Series:
    """Labels as numbers that are near each other if the labels are the same, in any spelling."""
    if labels.dtype.is_integer() or labels.dtype.is_float():
        return labels.cast(pl.Float32).fill_nan(None)
    text = as_text(labels, column).str.strip_chars().str.to_lowercase().replace(BITS)
    number = text.str.replace(",", ".", literal=True).cast(pl.Float32, strict=False)
    word = (text.hash() % 2**20).cast(pl.Float32)
    return pl.select(pl.when(~text.is_in(MISSING)).then(pl.coalesce(number, word))).to_series()


@dataclass
class _Join:
    table: Table
    shape: Shape
    own: Shape  # what is read from the main table
    models: dict[str, _Predictions]
    limits: InputLimits
    rows: int | None = None  # known once the table has been read to its end

    def batches(self) -> Iterator[Batch]:
        # Later passes only look up the rows behind a fault, so the first does all the checks.
        is_first, rows = self.rows is None, 0
        with closing(Subjects(self.own, self.limits)) as subjects:
            for batch in self.table.batches():
                frame = batch.frame.lazy().collect()
                ids = ids_of(frame, self.own.subject or "")
                rows += frame.height
                if is_first:
                    subjects.add(ids)
                yield replace(batch, frame=self._joined(frame, ids, count=is_first))
            if is_first:
                self.rows = rows
                _require_unique(subjects, self.table, self.own)
                self._check_partners()

    def _joined(self, frame: pl.DataFrame, ids: pl.Series, *, count: bool) -> pl.DataFrame:
        keys = id_keys(ids)
        order = keys.arg_sort()  # searching for sorted keys is several times quicker
        keys, back = keys.gather(order), order.arg_sort()
        for role, part in self.models.items():
            at = part.keys.search_sorted(keys).clip(upper_bound=max(len(part.keys) - 1, 0))
            partner = pl.Series([None] * len(keys), dtype=at.dtype) if part.keys.is_empty() else at
            is_found = (part.keys.gather(partner) == keys) & ids.is_not_null().gather(order)
            partner = pl.select(pl.when(is_found).then(partner)).to_series().gather(back)
            part.matched += partner.count() * count
            if count and part.labels is not None:
                _compare_labels(part, _comparable(frame["label"], self.own.label or ""), partner)
            frame = frame.with_columns(part.values.gather(partner).alias(role))
        if len(self.own.attributes) > len(self.shape.attributes):
            frame = frame.with_columns(subject=pl.col(self.own.group_roles[-1]))
        return frame.select(*self.shape.columns)

    def _check_partners(self) -> None:
        column = quote(self.own.subject)
        for role, part in self.models.items():
            if self.rows and not part.matched:
                raise data_error(
                    "no_partners",
                    f"No id in the column {column} of the `{role}` part is also in the main table. "
                    "Ids are compared as text, so check that both write them alike, with the same "
                    "leading zeros and case.",
                    self.own.subject,
                )
            self._check_labels(role, part)
            if unused := part.rows - part.matched:
                detail = (
                    f"The `{role}` part has {rows_phrase(unused)} whose {column} is not in the "
                    "main table, and which no figure covers. Check that no labels are missing."
                )
                self.table.notices.append(Notice("unmatched_predictions", detail))

    def _check_labels(self, role: str, part: _Predictions) -> None:
        """Row numbers from two samples match each other too, and make a model look like chance."""
        found = (
            f"The `{role}` part has another {quote(self.own.label)} than the main table in "
            f"{part.relabelled:,} of {rows_phrase(part.labelled)}"
        )
        # Pairing people at random changes more labels than there are outside the commonest class.
        if 2 * part.relabelled > max(part.labelled - part.commonest, 1):
            raise data_error(
                "parts_disagree",
                f"{found}, so the ids in {quote(self.own.subject)} do not seem to name the same "
                "people in both. Join on a lasting id and not a row number, or remove that column "
                "from the part if it means something else.",
                self.own.label,
            )
        if part.relabelled:
            self.table.notices.append(Notice("labels_differ", f"{found}. The main table's count."))

    def unmatched_rows(self) -> list[str]:
        return [
            f"The `{role}` part has no partner for {rows_phrase(self.rows - part.matched)}."
            for role, part in self.models.items()
            if self.rows and part.matched < self.rows
        ]


def _compare_labels(part: _Predictions, labels: pl.Series, partner: pl.Series) -> None:
    assert part.labels is not None
    pairs = pl.DataFrame({"own": labels, "other": part.labels.gather(partner)}).drop_nulls()
    part.labelled += pairs.height
    part.relabelled += int((~pairs["own"].is_close(pairs["other"], rel_tol=1e-3)).sum())
    part.commonest += pairs["own"].unique_counts().to_numpy().max(initial=0).item()


def _require_unique(subjects: Subjects, table: Table, shape: Shape) -> None:
    repeats, rows = subjects.repeats(table)
    if rows:
        raise row_error(
            "repeated_id",
            f"In {rows_phrase(repeats)}, the column {quote(shape.subject)} repeats an earlier id. "
            "A join needs each id once in each part: remove the repeats, or set `join_on` to a "
            "column that tells the rows apart.",
            shape.subject,
            rows,
        )


@contextmanager
def _naming_the_part(role: str) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        error.detail = f"In the `{role}` part: {error.detail}"
        error.args = (error.detail,)
        raise
