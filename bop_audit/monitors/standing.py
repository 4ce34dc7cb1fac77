"""What a state shows: the verdict, the alarm and the groups that matter most."""

import numpy as np

from bop_audit.arrays import Counts
from bop_audit.monitors.estimates import FINDINGS, Estimates
from bop_audit.monitors.summary import summarise
from bop_audit.schemas.monitor import (
    Alarm,
    GuardVerdict,
    MonitorDoubt,
    MonitorGroup,
    MonitorWarning,
    Standing,
)
from bop_audit.schemas.result_base import Verdict

GROUPS_SHOWN = 100


def standing(estimates: Estimates, horizon: int, attempt: int = 1) -> Standing:
    spec, state = estimates.spec, estimates.state
    doubts = [
        MonitorDoubt(
            code=each.code,
            detail=each.detail,
            accepted=each.code in spec.accept_doubts,
            batch=each.batch or "",
        )
        for each in state.doubts
    ]
    doubted = not all(doubt.accepted for doubt in doubts)
    shown = estimates.order()[:GROUPS_SHOWN].tolist()
    found = Standing(
        batches=state.batches,
        rows=state.rows,
        rows_dropped=state.rows_dropped,
        rows_excluded=state.rows_excluded,
        verdict=_verdict(np.concatenate([each.finding for each in estimates.gains]), doubted),
        summary="",
        alarm=_alarm(estimates),
        doubts=doubts,
        guards=[
            GuardVerdict(
                metric=guard.condition.metric.name,
                required_gain=guard.condition.required_gain,
                verdict=_verdict(guard.finding, doubted),
            )
            for guard in estimates.gains[1:]
        ],
        group_count=len(state.groups),
        groups=[MonitorGroup.model_validate(record) for record in estimates.records(shown)],
        positive_label=state.positive_label,
        warnings=[
            MonitorWarning(code=each.code, detail=each.detail, batch=each.batch)
            for each in state.warnings
        ],
        method_version=state.method_version,
    )
    return found.model_copy(update={"summary": summarise(estimates, found, horizon, attempt)})


def _verdict(findings: Counts, doubted: bool) -> Verdict:
    worst = FINDINGS[findings.min(initial=len(FINDINGS) - 1)]
    return "inconclusive" if worst is None or (worst == "certified" and doubted) else worst


def _alarm(estimates: Estimates) -> Alarm | None:
    state = estimates.state
    if state.alarm_batch is None:
        return None
    numbers = np.array([each.alarm_numbers for each in estimates.gains], dtype=float)
    first = np.where(numbers > 0, numbers, np.inf).min(axis=0)
    order = np.argsort(first, kind="stable")[:GROUPS_SHOWN]
    alarmed = estimates.records(order[np.isfinite(first[order])].tolist())
    return Alarm(
        batch=state.alarm_batch,
        number=int(first.min()),
        groups=[record["group"] for record in alarmed],
    )
