"""Tables that come apart: labels in one, and each model's predictions in another, joined by id.

Each table is parsed by itself, since each has its own types and decimal mark. All are then
partitioned by id, and joined a partition at a time.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import polars as pl

from bop_audit.errors import AuditError, data_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.class_names import BITS
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.ids import ids_of
from bop_audit.tables.counting.keys import with_text_keys
from bop_audit.tables.counting.rows import Rows, numbered, parse_rows
from bop_audit.tables.counting.subjects import Repeats
from bop_audit.tables.faults import no_rows, quote, row_error, rows_phrase
from bop_audit.tables.parts import naming_the_part
from bop_audit.tables.spill import Spill, partitions_for
from bop_audit.tables.table import Progress, Table
from bop_audit.tables.values import MISSING, as_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Shape

# Ids that agree in this were most likely one id, before a spreadsheet or a cast changed it.
_LOOSE_ID = pl.col("id").str.to_lowercase().str.replace_all(r"(^|[^0-9])0+([0-9])", "${1}${2}")


@contextmanager
def joined_rows(
    tables: Mapping[str, Table],
    shape: Shape,
    join_on: str,
    limits: InputLimits,
    progress: Progress | None,
) -> Iterator[Rows]:
    """The main table's rows with their predictions. A refusal of missing ones gains their cause."""
    marks = DecimalMarks.for_separator(tables["file"].separator)
    join = _Join(tables, shape, join_on, limits, marks, progress)
    try:
        yield Rows(tables["file"], join.batches, marks, in_order=False)
    except AuditError as error:
        if error.code == "missing_values":
            error.detail = " ".join([*join.missing_partners, error.detail])
        raise


@dataclass
class _Matches:
    """How one model's part fits the main table."""

    unmatched: Spill  # the ids without a partner, from either side
    repeats: Repeats = field(default_factory=Repeats)
    matched: int = 0
    labelled: int = 0  # the matched rows that have a label in both tables
    relabelled: int = 0  # those of them whose labels differ
    commonest: int = 0  # those that have their partition's commonest label


@dataclass
class _Join:
    """The main table's parsed rows, with the predictions of the parts."""

    tables: Mapping[str, Table]  # by `file` and by model
    shape: Shape
    join_on: str
    limits: InputLimits
    marks: DecimalMarks  # of the main table
    progress: Progress | None = None
    # Once all rows are joined: what the refusal of missing predictions should say first.
    missing_partners: list[str] = field(default_factory=list)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows, in no order. Ids that do not fit are refused after the last."""
        with ExitStack() as stack:
            spills = {
                name: stack.enter_context(Spill(self.limits.temp_dir)) for name in self.tables
            }
            main, repeats, matches = spills["file"], Repeats(), {}
            for role in [name for name in self.tables if name != "file"]:
                matches[role] = _Matches(stack.enter_context(Spill(self.limits.temp_dir)))
                with naming_the_part(role):
                    spills[role].extend(self._predictions(role))
                    if not spills[role].rows:
                        raise no_rows()
            main.extend(self._main_rows())
            count = partitions_for(max(spill.rows for spill in spills.values()))
            partitions = (spills[name].by_hash("id", count) for name in ("file", *matches))
            for rows, *parts in zip(*partitions, strict=False):  # the main table may be empty
                repeats.look_in(rows)
                joined = rows
                for part, found in zip(parts, matches.values(), strict=True):
                    joined = _joined(joined, part, found)
                yield joined
            self._require_unique(repeats)
            self.missing_partners = []
            for role, found in matches.items() if main.rows else ():
                with naming_the_part(role):
                    self._require_unique(found.repeats)
                self._check_partners(role, found, main.rows, spills[role].rows)
                self._check_labels(role, found)

    def _main_rows(self) -> Iterator[pl.DataFrame]:
        shape, person = self.shape, f"group{len(self.shape.attributes)}"
        for frame in numbered(self.tables["file"], self.progress):
            more = {"id": ids_of(frame["subject"], self.join_on)}
            if shape.subject is not None:
                source = frame[person if person in frame.columns else "subject"]
                more["subject"] = ids_of(source, shape.subject)
            if shape.label is not None:
                more["own label"] = _comparable(frame["label"], shape.label)
            frame = frame.drop("subject", person, strict=False).with_columns(**more)
            yield with_text_keys(parse_rows(frame, shape, self.marks, self.limits), shape)

    def _predictions(self, role: str) -> Iterator[pl.DataFrame]:
        table = self.tables[role]
        marks = DecimalMarks.for_separator(table.separator)
        for frame in numbered(table):
            columns = {role: frame["group0"], "id": ids_of(frame["subject"], self.join_on)}
            if "label" in frame.columns:
                columns["other label"] = _comparable(frame["label"], self.shape.columns["label"])
            rows = parse_rows(frame.select("row", **columns), self.shape, marks, self.limits)
            yield with_text_keys(rows, self.shape)
        marks.settle()

    def _require_unique(self, repeats: Repeats) -> None:
        if repeats.count:
            raise row_error(
                "repeated_id",
                f"In {rows_phrase(repeats.count)}, the column {quote(self.join_on)} repeats an "
                "earlier id. A join needs each id once in each part: remove the repeats, or set "
                "`join_on` to a column that tells the rows apart.",
                self.join_on,
                repeats.rows,
            )

    def _check_partners(self, role: str, found: _Matches, main_rows: int, part_rows: int) -> None:
        column, (own, other, are_alike) = quote(self.join_on), _examples(found.unmatched)
        both = f"The main table has {quote(own)}, and the part has {quote(other)}."
        if are_alike or not found.matched:
            cause = f"No id in the column {column} of the `{role}` part is also in the main table."
            if are_alike:
                cause = (
                    f"Some ids in the column {column} of the `{role}` part differ from the main "
                    "table's only in leading zeros or case."
                )
            raise data_error(
                "ids_differ_in_form" if found.matched else "no_partners",
                f"{cause} {both} Ids are compared as text: write them alike in both, and read them "
                "as text so that leading zeros are kept.",
                self.join_on,
            )
        if lacking := main_rows - found.matched:
            example = f", such as that with the id {quote(own)}" * (own is not None)
            unused = f" Its own id {quote(other)} has no row in the main table." * (
                other is not None
            )
            self.missing_partners.append(
                f"The `{role}` part has no partner for {rows_phrase(lacking)}{example}.{unused}"
            )
        if spare := part_rows - found.matched:  # a notice is stored, so it shows no id
            detail = (
                f"The `{role}` part has {rows_phrase(spare)} whose {column} is not in the main "
                "table, and which the audit does not cover. Check that no labels are missing."
            )
            self.tables["file"].notices.append(Notice("unmatched_predictions", detail))

    def _check_labels(self, role: str, found: _Matches) -> None:
        """Row numbers from two samples match each other too, and make a model look like chance."""
        differ = (
            f"The `{role}` part has another {quote(self.shape.label)} than the main table in "
            f"{found.relabelled:,} of {rows_phrase(found.labelled)}"
        )
        # Pairing people at random changes more labels than there are outside the commonest class.
        if 2 * found.relabelled > max(found.labelled - found.commonest, 1):
            raise data_error(
                "parts_disagree",
                f"{differ}, so the ids in {quote(self.join_on)} do not seem to name the same "
                "people in both. Join on a lasting id and not a row number, or remove that column "
                "from the part if it means something else.",
                self.shape.label,
            )
        if found.relabelled:
            notice = Notice("labels_differ", f"{differ}. The main table's count.")
            self.tables["file"].notices.append(notice)


def _joined(rows: pl.DataFrame, part: pl.DataFrame, found: _Matches) -> pl.DataFrame:
    found.repeats.look_in(part)
    if found.repeats.count:  # it will be refused, and until then must not multiply the rows
        part = part.unique("id")
    joined = rows.join(part.rename({"row": "partner"}), on="id", how="left")
    matched = joined["partner"].count()
    found.matched += matched
    if matched < max(rows.height, part.height):
        sides = joined.filter(pl.col("partner").is_null()), part.join(rows, on="id", how="anti")
        for is_main, side in zip((True, False), sides, strict=True):
            found.unmatched.add(side.drop_nulls("id").select("id", loose=_LOOSE_ID, main=is_main))
    if "other label" in part.columns:
        own, other = joined.select("own label", "other label").drop_nulls()
        found.labelled += len(own)
        found.relabelled += int((~own.is_close(other, rel_tol=1e-3)).sum())
        found.commonest += own.unique_counts().to_numpy().max(initial=0).item()
    return joined.drop("partner", "other label", strict=False)


def _examples(unmatched: Spill) -> tuple[str | None, str | None, bool]:
    """An id without a partner from each side, and whether the two are alike. Such are preferred."""
    own: str | None = None
    other: str | None = None
    for ids in unmatched.by_hash("loose"):
        mine, theirs = ids.filter("main"), ids.filter(~pl.col("main"))
        alike = mine.join(theirs, on="loose").select("id", "id_right").sort("id")
        if alike.height:
            return alike.item(0, 0), alike.item(0, 1), True
        own, other = own or min(mine["id"], default=None), other or min(theirs["id"], default=None)
    return own, other, False


def _comparable(labels: pl.Series, column: str) -> pl.Series:
    """Labels as numbers that are near each other if the labels are the same, in any spelling."""
    if labels.dtype.is_integer() or labels.dtype.is_float():
        return labels.cast(pl.Float32).fill_nan(None)
    text = as_text(labels, column).str.strip_chars().str.to_lowercase().replace(BITS)
    number = text.str.replace(",", ".", literal=True).cast(pl.Float32, strict=False)
    word = (text.hash() % 2**20).cast(pl.Float32)
    return pl.select(pl.when(~text.is_in(MISSING)).then(pl.coalesce(number, word))).to_series()
