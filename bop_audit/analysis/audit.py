"""A whole audit: a cleaned tally and a spec in, a result and its groups out."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import orjson

from bop_audit.analysis import benefit, gains
from bop_audit.analysis.attributes import attributes_section
from bop_audit.analysis.calibration import calibration_section, totals
from bop_audit.analysis.decision import decision_section, released_groups
from bop_audit.analysis.diagnosis import diagnose
from bop_audit.analysis.envy import envy_section
from bop_audit.analysis.groups import GroupTable
from bop_audit.analysis.inequality import entropy_section, parity_section
from bop_audit.analysis.json_lines import Record, lines
from bop_audit.analysis.slices import PEOPLE_SPAN, SliceTable, slices_section
from bop_audit.analysis.tradeoff import tradeoff_section
from bop_audit.arrays import Indices
from bop_audit.explain.answer import with_answer
from bop_audit.explain.warnings import warnings_for
from bop_audit.metrics.observations import Observed
from bop_audit.schemas.result import AuditWarning, DataSummary, Doubt, Result
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.schemas.spec import Spec
from bop_audit.stats.bounds import error_level
from bop_audit.stats.sample_limits import MAX_COUNT
from bop_audit.stats.survey import effective_rows
from bop_audit.tally.cleaned import CleanTally
from bop_audit.version import METHOD_VERSION

GROUPS_SHOWN = 100
_BLOCK = 1024


@dataclass(frozen=True)
class Analysis:
    result: Result
    _table: GroupTable
    _order: Indices
    _slices: SliceTable | None

    def slices(self) -> Iterator[Record]:
        """Every slice in result order, as a plain record with the members of `Slice`."""
        return self._slices.records() if self._slices else iter(())

    def groups(self) -> Iterator[Record]:
        """Every group in result order, as a plain record with the members of `GroupResult`."""
        return (orjson.loads(line) for _, line in self.group_lines())

    def group_lines(self) -> Iterator[tuple[str | None, bytes]]:
        """The same as JSON, each with its finding."""
        for start in range(0, len(self._order), _BLOCK):
            at = self._order[start : start + _BLOCK]
            form = self._table.form(at)
            yield from zip(form["finding"] or [None] * len(at), lines(form), strict=True)


def analyse(tally: CleanTally, spec: Spec) -> Analysis:
    level = error_level(spec.confidence)
    seen, assessments = _compare(tally, spec, level)
    main = assessments[0] if assessments else None
    entropy, entropy_by_group = entropy_section(tally, spec, level)
    parity, rates = parity_section(tally, spec, level)
    tradeoff, tradeoff_notices = tradeoff_section(tally, spec)

    released = released_groups(tally, spec, assessments)
    diagnostics = diagnose(tally, spec, assessments, released)
    decision = slices = slice_table = attributes = None
    if main is not None:
        decision = decision_section(tally, spec, assessments, released, diagnostics.harms)
        slices, slice_table = slices_section(tally, spec, main)
        attributes = attributes_section(tally, main, decision.worthwhile_gain)

    calibration = totals(tally, level)
    table = GroupTable(tally, spec, seen, main, entropy_by_group, rates, calibration, released)
    order = table.order()
    first = order[:GROUPS_SHOWN].tolist()
    blocking = [] if main is None else main.blocking[: benefit.BLOCKING_SHOWN].tolist()
    shown = _models(table, first + blocking)
    result = Result(
        verdict=gains.joint_verdict(assessments) if assessments else None,
        guaranteed=all(each.method.guaranteed for each in assessments) if assessments else None,
        summary="",
        doubts=[
            Doubt(code=each.code, detail=each.detail, accepted=each.code in spec.accept_doubts)
            for each in tally.doubts
        ],
        decision=decision,
        data=_data(tally),
        bop=main
        and benefit.benefit_section(tally, spec, main, released, [shown[i] for i in blocking]),
        guards=[benefit.guard_section(tally, spec, guard, released) for guard in assessments[1:]],
        groups=[shown[i] for i in first],
        slices=slices,
        slices_reason=PEOPLE_SPAN if tally.slicing and tally.slicing.people_span else None,
        attributes=attributes,
        limits=main and benefit.limits_section(spec, main),
        entropy=entropy,
        parity=parity,
        envy=envy_section(tally, spec, level),
        tradeoff=tradeoff,
        calibration=calibration_section(tally, spec, level, order),
        warnings=[],
        method_version=METHOD_VERSION,
    )

    # The words come last, since they speak of the statistics above.
    found = warnings_for(spec, result, diagnostics)
    warnings = [
        AuditWarning(**asdict(each)) for each in (*tally.notices, *found, *tradeoff_notices)
    ]
    result = with_answer(spec, result.model_copy(update={"warnings": warnings}))
    return Analysis(result, table, order, slice_table)


def _compare(
    tally: CleanTally, spec: Spec, level: float
) -> tuple[Observed | None, list[gains.Assessment]]:
    """The metric as observed and, for two models, its assessment followed by each guard's."""
    if tally.models is None:
        return None, []
    if len(spec.models) < 2:
        return spec.condition.observe(tally.models), []
    assessments = gains.assess_together(tally, spec, level)
    return assessments[0].observed, assessments


def _models(table: GroupTable, wanted: list[int]) -> dict[int, GroupResult]:
    at = sorted(set(wanted))
    found = lines(table.form(np.array(at, dtype=np.intp)))
    return dict(zip(at, map(GroupResult.model_validate_json, found), strict=True))


def _data(tally: CleanTally) -> DataSummary:
    return DataSummary(
        rows=int(tally.rows.sum()),
        rows_dropped=int(tally.rows_dropped.sum()),
        rows_excluded=tally.rows_excluded,
        groups=len(tally.groups),
        groups_excluded=tally.groups_excluded,
        unobserved_groups=min(tally.unobserved_groups, MAX_COUNT),
        classes=list(tally.classes),
        positive_label=tally.positive_label,
        digest=tally.digest,
        **_sample_fields(tally),
    )


def _sample_fields(tally: CleanTally) -> dict[str, Any]:
    """The members of `data` that describe the sample."""
    sampling = tally.sampling
    fields: dict[str, Any] = {"stands_for": "rows" if sampling.lines is None else "people"}
    fields |= {"lines": sampling.lines, "clusters": sampling.clusters, "strata": sampling.strata}
    is_weighted = not (tally.models and tally.models.follow_up)
    if is_weighted and sampling.weight is not None and sampling.weight_squares is not None:
        size = effective_rows(*np.sum([sampling.weight, sampling.weight_squares], axis=1))
        fields |= {"stands_for": "population", "effective_rows": float(size)}
    return fields
