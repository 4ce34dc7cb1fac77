"""What both forms of the report show, gathered once."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from bop_audit.analysis.sampling import whom_it_stands_for
from bop_audit.errors import Conflict
from bop_audit.report.figures import Measure
from bop_audit.report.hiding import without_small_groups
from bop_audit.report.opening import Opening, opening
from bop_audit.report.ruling import Ruling, ruling
from bop_audit.report.selection import Record, Selection, select
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_benefit import GuardResult


@dataclass(frozen=True)
class Report:
    """An audit, with nothing in it that `min_group_size` hides."""

    audit: Audit
    result: Result
    selection: Selection
    ruling: Ruling | None
    opening: Opening
    measure: Measure
    withheld: list[str]  # sections that the full report has

    @property
    def guards(self) -> list[tuple[Measure, GuardResult]]:
        measures = map(Measure.of, self.audit.spec.conditions[1:])
        return list(zip(measures, self.result.guards, strict=True))

    @property
    def date(self) -> datetime:
        return self.audit.finished_at or self.audit.created_at

    @property
    def stands_for(self) -> str | None:
        data = self.result.data
        if not self.selection.totals_withheld:
            return whom_it_stands_for(data, (each.code for each in self.result.warnings))
        whom = {"people": "the average person", "population": "the weighted population"}
        return f"The figures stand for {whom[data.stands_for]}" if data.stands_for in whom else None

    def total(self, rows: int) -> str:
        """A count of audited people, which is the large groups' alone if totals are withheld."""
        if not self.selection.totals_withheld:
            return f"{rows:,}"
        return f"over {rows:,}" if rows else f"under {self.selection.min_group_size:,}"

    @property
    def dropped(self) -> str:
        rows, selection = self.result.data.rows_dropped, self.selection
        if 0 < selection.hidden.rows_dropped < selection.min_group_size or (
            selection.hidden.rows_dropped and selection.hidden.groups == 1
        ):
            return "some"
        return f"{rows:,}"

    @property
    def excluded(self) -> str:
        rows, least = self.result.data.rows_excluded, self.selection.min_group_size
        return f"under {least:,}" if 0 < rows < least else f"{rows:,}"


def prepare(audit: Audit, groups: Iterable[Record], room: int, min_group_size: int) -> Report:
    full = audit.result
    if full is None:
        raise Conflict("no_result", "This audit has no result, so there is nothing to report.")
    selection = select(full, groups, room, min_group_size)
    if min_group_size:
        audit = without_small_groups(audit, full, selection)
    result = audit.result
    assert result is not None
    decided = ruling(audit.spec, result, selection)
    return Report(
        audit=audit,
        result=result,
        selection=selection,
        ruling=decided,
        opening=opening(audit.spec, full, result, decided, hiding=bool(min_group_size)),
        measure=Measure.of(audit.spec.condition),
        withheld=[
            section
            for section in ("limits", "entropy", "parity", "tradeoff", "calibration")
            if getattr(full, section) and not getattr(result, section)
        ],
    )
