"""What a state shows: the verdict, the alarm and the groups that matter most."""

import numpy as np

from bop_audit.arrays import Counts
from bop_audit.explain.monitor import Focus, summarise_monitor
from bop_audit.monitors.estimates import FINDINGS, Estimates
from bop_audit.schemas.monitor import (
    Alarm,
    GuardVerdict,
    MonitorDoubt,
    MonitorGroup,
    MonitorWarning,
    RunningGain,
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
    focus = _focus(estimates, found.alarm) if any(state.judged) else None
    summary = summarise_monitor(spec, found, focus, horizon, attempt)
    return found.model_copy(update={"summary": summary})


def _focus(estimates: Estimates, alarm: Alarm | None) -> Focus:
    if alarm:
        gains = next(each for each in estimates.gains if alarm.number in each.alarm_numbers)
        at = gains.alarm_numbers.index(alarm.number)
        alike = np.any([each.alarm_numbers for each in estimates.gains], axis=0)
    else:
        gains = min(estimates.gains, key=lambda each: each.finding.min())
        alike = gains.finding == gains.finding.min()
        bound = gains.upper if FINDINGS[gains.finding.min()] == "violated" else gains.lower
        at = int(np.where(alike, bound, np.inf).argmin())  # NumPy stops at one without rows
    [record], judged = estimates.records([at]), sum(estimates.state.judged)
    running = RunningGain(**gains.record(at))
    return Focus(record["group"], gains.condition, running, int(np.sum(alike)), judged)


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
