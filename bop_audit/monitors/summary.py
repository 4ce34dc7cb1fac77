"""A monitor's summary: what all batches so far show, for whom, and what to do next."""

import numpy as np

from bop_audit.analysis.wording import DOWN, UP, amount, counted, group_name, people, percent
from bop_audit.monitors.estimates import FINDINGS, Estimates, Gains
from bop_audit.monitors.steps import BROKEN_PROMISES
from bop_audit.schemas.monitor import Alarm, Standing

_VIOLATED, _INCONCLUSIVE = FINDINGS.index("violated"), FINDINGS.index("inconclusive")


def summarise(estimates: Estimates, found: Standing, horizon: int, attempt: int) -> str:
    sentences = _doubted(found) if found.open_doubts else []
    worst = min(estimates.gains, key=lambda each: each.finding.min(initial=len(FINDINGS)))
    if not found.batches:
        sentences.append("No batch has been counted yet, so nothing is shown")
    elif not any(estimates.state.judged):
        sentences.append("Everybody so far is in `fallback_groups`, so nothing is shown")
    elif found.alarm:
        sentences += _alarmed(estimates, found.alarm)
    elif found.verdict == "violated":
        sentences += _violated(estimates, worst)
    elif found.verdict == "certified":
        sentences += _certified(estimates)
    elif (worst.finding == _INCONCLUSIVE).any():
        sentences += _inconclusive(estimates, worst, can_pass=not found.open_doubts)
    if cautions := _cautions(estimates, found, horizon, attempt):
        sentences.append(f"Note that {'; '.join(cautions)}")
    return " ".join(f"{sentence}." for sentence in sentences)


def _doubted(found: Standing) -> list[str]:
    first, *others = found.open_doubts
    fix = f"on corrected rows or, if you can rule that out, with `{first.code}` in `accept_doubts`"
    if first.code in BROKEN_PROMISES:
        fix = f"with a `{BROKEN_PROMISES[first.code]}` that holds for everybody"
    more = f" (see `doubts` for {counted(len(others), 'other')})" if others else ""
    return [
        first.detail.removesuffix("."),
        f"That doubt arose at the batch {first.batch} and stays open{more}, so this monitor can "
        f"certify nothing: open a new one {fix}",
    ]


def _so_far(estimates: Estimates) -> str:
    state = estimates.state
    batches = "the one batch" if state.batches == 1 else f"all {state.batches:,} batches"
    return f"Over {batches} so far ({people(state.rows)})"


def _who(estimates: Estimates, at: int) -> str:
    return group_name(dict(zip(estimates.spec.attributes, estimates.state.groups[at], strict=True)))


def _requirement(gains: Gains) -> str:
    condition = gains.condition
    required = amount(condition.required_gain, condition.metric)
    return f"the required gain of {required} on {condition.metric.words}"


def _alarmed(estimates: Estimates, alarm: Alarm) -> list[str]:
    gains = next(each for each in estimates.gains if alarm.number in each.alarm_numbers)
    at = gains.alarm_numbers.index(alarm.number)
    others = int(np.any([each.alarm_numbers for each in estimates.gains], axis=0).sum()) - 1
    return [
        f"The alarm sounded at batch {alarm.number:,} ({alarm.batch}): in the batches leading up "
        f"to it, {_who(estimates, at)} fell short of {_requirement(gains)}",
        *[f"It has also sounded for {counted(others, 'other group')}"] * (others > 0),
        f"{_so_far(estimates)}, that group's mean gain is "
        f"{amount(gains.gain[at], gains.condition.metric, DOWN)}"
        + ", thanks to the other batches"
        * bool(gains.gain[at] > gains.condition.required_gain),
        "Give it the generic model and look for the cause; an alarm stays on, so watch a mended "
        "model in a new monitor",
    ]


def _violated(estimates: Estimates, gains: Gains) -> list[str]:
    at = int(np.where(gains.finding == _VIOLATED, gains.upper, np.inf).argmin())
    return [
        f"{_so_far(estimates)}, {_who(estimates, at)} falls short of {_requirement(gains)}",
        f"With {percent(estimates.spec.confidence)} confidence, its mean gain is at most "
        f"{amount(gains.upper[at], gains.condition.metric, UP)}",
        "Give that group the generic model, and look for the cause",
    ]


def _certified(estimates: Estimates) -> list[str]:
    own, *guards = estimates.gains
    at = int(np.nanargmin(own.lower))
    return [
        f"{_so_far(estimates)}, with {percent(estimates.spec.confidence)} confidence, every group "
        f"exceeds {_requirement(own)}{', and passes every guard' if guards else ''}",
        f"The closest call is {_who(estimates, at)}, whose mean gain is at least "
        f"{amount(own.lower[at], own.condition.metric, DOWN)}",
        "This speaks of all batches together and not of the latest, so keep sending them: the "
        "alarm watches for harm that starts late",
    ]


def _inconclusive(estimates: Estimates, gains: Gains, *, can_pass: bool) -> list[str]:
    undecided, metric = gains.finding == _INCONCLUSIVE, gains.condition.metric
    at = int(np.where(undecided, gains.lower, np.inf).argmin())  # NumPy stops at one without rows
    state = f"has no {metric.rows.value[1]} yet"
    if gains.rows[at]:
        bounds = amount(gains.lower[at], metric, DOWN), amount(gains.upper[at], metric, UP)
        state = f"has a mean gain between {bounds[0]} and {bounds[1]}"
    return [
        f"{_so_far(estimates)}, {int(undecided.sum()):,} of "
        f"{counted(sum(estimates.state.judged), 'group')} cannot yet be shown to exceed "
        f"{_requirement(gains)}, and none is shown to fall short",
        f"The least certain, {_who(estimates, at)}, {state}",
        *["Add more batches, and look as often as you like"] * can_pass,
    ]


def _cautions(estimates: Estimates, found: Standing, horizon: int, attempt: int) -> list[str]:
    cautions = []
    if accepted := [f"`{doubt.code}`" for doubt in found.doubts if doubt.accepted]:
        cautions.append(f"the spec overrules a doubt about the input ({', '.join(accepted)})")
    if kept := estimates.state.judged.count(False):
        cautions.append(f"`fallback_groups` leaves {counted(kept, 'group')} unjudged")
    if found.rows_dropped:
        cautions.append(f"a missing label or prediction has cost {people(found.rows_dropped)}")
    if found.batches > horizon and (found.alarm is None or found.alarm.number > horizon):
        cautions.append(
            f"the monitor is past its horizon of {counted(horizon, 'batch', 'batches')}, so the "
            "chance of a false alarm grows in proportion"
        )
    if attempt > 1:
        cautions.append(
            f"this is monitor {attempt:,} for this model, version and policy, and the confidence "
            "holds for one monitor, not for the best of several"
        )
    return cautions
