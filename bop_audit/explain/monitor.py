"""A monitor's summary: what all batches so far show, for whom, and what to do next."""

from collections.abc import Iterator
from typing import NamedTuple

from bop_audit.explain.measure import Measure
from bop_audit.explain.wording import DOWN, UP, counted, group_name, people, percent
from bop_audit.metrics.definition import Condition
from bop_audit.schemas.monitor import RunningGain, Standing
from bop_audit.schemas.result_base import GroupName
from bop_audit.schemas.spec import Spec


class Focus(NamedTuple):
    """The group and the condition that matter most."""

    group: GroupName
    condition: Condition
    gains: RunningGain
    alike: int  # the groups that have its finding on that condition, or like it an alarm
    judged: int  # all groups but the fallback ones


def summarise_monitor(
    spec: Spec, found: Standing, focus: Focus | None, horizon: int, attempt: int
) -> str:
    sentences = _doubted(found) if found.open_doubts else []
    if not found.batches:
        sentences.append("No batch has been counted yet, so nothing is shown.")
    elif focus is None:
        sentences.append("Everybody so far is in `fallback_groups`, so nothing is shown.")
    elif focus.gains.finding != "certified" or not found.open_doubts:
        sentences += _findings(spec, found, focus)
    unjudged = (found.group_count or 0) - (focus.judged if focus else 0)
    return " ".join([*sentences, *_cautions(found, unjudged, horizon, attempt)])


def _doubted(found: Standing) -> list[str]:
    first, *others = found.open_doubts
    fix = f"on corrected rows or, if you can rule that out, with `{first.code}` in `accept_doubts`"
    if first.code.startswith("beyond_"):
        fix = f"with a `{first.code.removeprefix('beyond_')}` that holds for everybody"
    more = f" (see `doubts` for {counted(len(others), 'other')})" if others else ""
    return [
        first.detail,
        f"That doubt arose at the batch {first.batch} and stays open{more}, so this monitor can "
        f"certify nothing: open a new one {fix}.",
    ]


def _findings(spec: Spec, found: Standing, focus: Focus) -> Iterator[str]:
    measure, gains, who = Measure(focus.condition), focus.gains, group_name(focus.group)
    batches = "the one batch" if found.batches == 1 else f"all {found.batches:,} batches"
    so_far = f"Over {batches} so far ({people(found.rows or 0)})"
    required = f"the required gain of {measure.amount(measure.required)} on {measure.name}"
    sure = f"with {percent(spec.confidence)} confidence"
    lower, upper = (
        measure.size(gains.lower or 0, None, DOWN),
        measure.size(gains.upper or 0, None, UP),
    )
    if found.alarm:
        yield (
            f"The alarm sounded at batch {found.alarm.number:,} ({found.alarm.batch}): in the "
            f"batches leading up to it, {who} fell short of {required}."
        )
        if focus.alike > 1:
            yield f"It has also sounded for {counted(focus.alike - 1, 'other group')}."
        thanks = ", thanks to the other batches" * ((gains.gain or 0) > measure.required)
        mean = measure.size(gains.gain or 0, None, DOWN)
        yield f"{so_far}, that group's mean gain is {mean}{thanks}."
        yield (
            "Give it the generic model and look for the cause; an alarm stays on, so watch a "
            "mended model in a new monitor."
        )
    elif gains.finding == "violated":
        yield f"{so_far}, {who} falls short of {required}."
        yield f"Its mean gain is at most {upper}, {sure}."
        yield "Give that group the generic model, and look for the cause."
    elif gains.finding == "certified":
        guards = ", and passes every guard" * bool(spec.guards)
        yield f"{so_far}, {sure}, every group exceeds {required}{guards}."
        yield f"The closest call is {who}, whose mean gain is at least {lower}."
        yield (
            "This speaks of all batches together and not of the latest, so keep sending them: the "
            "alarm watches for harm that starts late."
        )
    else:
        yield (
            f"{so_far}, {focus.alike:,} of {counted(focus.judged, 'group')} cannot yet be shown to "
            f"exceed {required}, and none is shown to fall short."
        )
        state = f"a mean gain between {lower} and {upper}"
        yield (
            f"The least certain, {who}, has {state if gains.rows else f'no {measure.counted} yet'}."
        )
        if not found.open_doubts:
            yield "Add more batches, and look as often as you like."


def _cautions(found: Standing, unjudged: int, horizon: int, attempt: int) -> Iterator[str]:
    if accepted := [f"`{doubt.code}`" for doubt in found.doubts if doubt.accepted]:
        yield f"The spec overrules a doubt about the input ({', '.join(accepted)})."
    if unjudged:
        yield f"`fallback_groups` leaves {counted(unjudged, 'group')} unjudged."
    if found.rows_dropped:
        yield f"A missing label or prediction has cost {people(found.rows_dropped)}."
    if found.batches > horizon and (found.alarm is None or found.alarm.number > horizon):
        yield (
            f"The monitor is past its horizon of {counted(horizon, 'batch', 'batches')}, so the "
            "chance of a false alarm grows in proportion."
        )
    if attempt > 1:
        yield (
            f"This is monitor {attempt:,} for this model, version and policy, and the confidence "
            "holds for one monitor, not for the best of several."
        )
