"""What both forms of the report show, gathered once."""

from collections.abc import Iterable
from dataclasses import dataclass

from bop_audit.errors import Conflict
from bop_audit.explain import caveats, recommendation
from bop_audit.explain.answer import Answer, action_of, answer
from bop_audit.explain.measure import Measure
from bop_audit.report.hiding import without_small_groups
from bop_audit.report.selection import Record, Selection, select
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_benefit import Benefit, GuardResult
from bop_audit.schemas.result_groups import GroupResult


@dataclass(frozen=True)
class Report:
    """An audit, with nothing in it that `min_group_size` hides."""

    audit: Audit
    result: Result
    selection: Selection
    action: str | None
    answer: Answer
    question: str
    steps: list[str]
    left_out: list[str]
    assumptions: list[str]
    measure: Measure
    guards: list[tuple[Measure, Benefit | GuardResult]]
    withheld: list[str]  # sections that the full report has

    def status(self, line: GroupResult) -> recommendation.Status:
        return recommendation.status_of(line, self.audit.spec, self.result)

    def total(self, rows: int) -> str:
        """A count of audited people, which is the large groups' alone if totals are withheld."""
        if not self.selection.totals_withheld:
            return f"{rows:,}"
        return f"over {rows:,}" if rows else f"under {self.selection.min_group_size:,}"


def prepare(audit: Audit, groups: Iterable[Record], room: int, min_group_size: int) -> Report:
    full = audit.result
    if full is None:
        raise Conflict("no_result", "This audit has no result, so there is nothing to report.")
    selection = select(full, groups, room, min_group_size)
    if min_group_size:
        audit = without_small_groups(audit, full, selection)
    spec, result = audit.spec, audit.result
    assert result is not None
    return Report(
        audit=audit,
        result=result,
        selection=selection,
        action=result.verdict and action_of(result),
        answer=answer(spec, result, audit.attempt or 1),
        question=recommendation.question(spec),
        steps=recommendation.next_steps(result) if result.verdict else [],
        left_out=caveats.left_out(spec, result, min_group_size),
        assumptions=[*caveats.assumptions(spec, result)],
        measure=Measure(spec.condition),
        guards=caveats.sections(spec, result)[1:],
        withheld=[
            section
            for section in ("limits", "entropy", "parity", "tradeoff", "calibration")
            if getattr(full, section) and not getattr(result, section)
        ],
    )
