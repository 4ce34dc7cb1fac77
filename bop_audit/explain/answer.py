"""The answer to an audit: a headline, and sentences with the most important first.

It is made from the result alone, so a copy that hides small groups gets words that hide them too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bop_audit.explain import caveats
from bop_audit.explain.measure import RATE, Measure
from bop_audit.explain.wording import (
    DOWN,
    UP,
    about,
    brief_name,
    counted,
    group_name,
    listed,
    number,
    percent,
    short,
)
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_benefit import Benefit, GuardResult
from bop_audit.schemas.result_groups import GroupGain
from bop_audit.schemas.spec import Spec

SUMMARY_SENTENCES = 5
_ACTION_OF_VERDICT = {"certified": "release", "violated": "keep_generic"}
_WAYS_FORWARD = ("groups_without_bounds", "reach_blocks_certificate", "weight_blocks_certificate")


class Answer(NamedTuple):
    headline: str
    sentences: list[str]


class _Decisive(NamedTuple):
    """The condition that settled the verdict, and the group that did so on it, if it is known."""

    measure: Measure
    section: Benefit | GuardResult
    group: GroupGain | None

    @property
    def who(self) -> str:
        return f"the group {brief_name(self.group.group)}" if self.group else "some group"

    @property
    def outcome(self) -> str:
        if self.section.verdict == "violated":
            return "gains less than required" if self.measure.required > 0 else "is harmed"
        if self.group and self.group.lower is None:
            return "cannot be judged yet"
        return f"is not shown to {'pass' if self.measure.required else 'benefit'}"


def with_answer(spec: Spec, result: Result, attempt: int = 1) -> Result:
    """The result with its `headline` and `summary`."""
    headline, sentences = answer(spec, result, attempt)
    if not result.open_doubts:
        sentences += caveats.briefly(spec, result)
    summary = " ".join(sentences[:SUMMARY_SENTENCES]) or "There is no row that the metric uses."
    return result.model_copy(update={"headline": headline, "summary": summary})


def answer(spec: Spec, result: Result, attempt: int = 1) -> Answer:
    """`attempt` is the audit's number among those of its model version and policy."""
    if result.open_doubts:
        return _doubted(result)
    cautions = [*caveats.cautions(spec, result, attempt)]
    if result.bop is None:
        headline, found = _without_verdict(spec, result)
        return Answer(headline, found + cautions)
    decisive, overall = _decisive(spec, result), [*_overall(spec, result)]
    found = [*_about_the_group(spec, result, decisive)]
    is_the_reason = (
        result.decision and result.decision.negligible and result.verdict == "inconclusive"
    )
    first, last = (overall + found, []) if is_the_reason else (found, overall)
    ahead = [*_way_forward(result, decisive)]
    # A harm that the verdict leaves out outranks advice, unless nothing is released anyway.
    middle = cautions + ahead if action_of(result).startswith("release") else ahead + cautions
    return Answer(_headline(spec, result, decisive), first + middle + last + _attributes(result))


def action_of(result: Result) -> str:
    """Results of release 0.1.0 have no decision, so their verdict stands in."""
    if result.decision:
        return result.decision.action
    return _ACTION_OF_VERDICT.get(result.verdict or "", "collect_more")


def _decisive(spec: Spec, result: Result) -> _Decisive:
    sections = caveats.sections(spec, result)
    measure, section = next((x for x in sections if x[1].verdict == result.verdict), sections[0])
    lines: Sequence[GroupGain] = section.blocking_groups
    if result.verdict == "certified":
        lines = [each for each in result.groups if each.group == section.least_certain_group]
    found = (each for each in lines if each.finding == section.verdict)
    return _Decisive(measure, section, next(found, None))


def _headline(spec: Spec, result: Result, decisive: _Decisive) -> str:
    action, decision, who = action_of(result), result.decision, decisive.who
    if action == "release":
        whom = " to the audited groups" * bool(result.data.groups_excluded)
        claim = "meets the requirement" if spec.guards or spec.required_gain else "benefits"
        closest = f", and the closest call is {who}" * bool(decisive.group)
        return f"Release the personalized model{whom}: every group {claim}{closest}."
    if decision and action == "release_in_part":
        whom = f"{decision.groups_confirmed:,} of {counted(result.data.groups, 'group')}"
        whom = "some groups" if decision.share_confirmed is None else whom
        reason = f"{who} {decisive.outcome}"
        if result.verdict == "certified":
            kept = [brief_name(each.group) for each in result.groups if each.finding is None]
            reason = f"the spec keeps {f'the group {kept[0]}' if kept else 'the rest'} as before"
        return f"Release the personalized model to {whom} only: {reason}."
    if result.verdict == "violated":
        return f"Keep the generic model: {who} {decisive.outcome}."
    if action == "keep_generic":
        best = decision and decision.most_hopeful
        even = f", not even in the group {brief_name(best)}" if best else ""
        return f"Keep the generic model: personalizing is not worth it anywhere{even}."
    if decision and decision.undecided_groups:
        who = f"the group {brief_name(decision.undecided_groups[0])}"
        return (
            f"Keep the generic model and collect more data: the overall gain is small, but {who} "
            "may gain."
        )
    is_unbounded = decisive.group and decisive.group.lower is None
    step = "for now" if is_unbounded else "and collect more data"
    return f"Keep the generic model {step}: {who} {decisive.outcome}."


def _about_the_group(spec: Spec, result: Result, decisive: _Decisive) -> Iterator[str]:
    measure, section, line = decisive
    if line is None or line.lower is None:
        return
    who = f"the group {group_name(line.group)} of {counted(line.rows, *measure.metric.rows.value)}"
    on = f"On {'the guarded ' * (section is not result.bop)}{measure.name}"
    sure = f"with {percent(spec.confidence)} confidence"
    if line.upper is not None and line.finding == "violated":
        yield f"{on}, {who} {_at_most(measure, line.upper, line.generic_risk)}, {sure}."
    elif line.finding == "certified":
        yield f"{on}, {who} {_at_least(measure, line.lower, line.generic_risk)}, {sure}."
    elif line.lower < 0:
        yield f"{on}, {who} may lose up to {measure.size(-line.lower, line.generic_risk, UP)}."
    else:
        yield (
            f"{on}, {who} may gain as little as "
            f"{measure.size(line.lower, line.generic_risk, DOWN)}."
        )
    if measure.required and line.finding != "violated":
        yield _requirement(measure)


def _at_most(measure: Measure, upper: float, generic_risk: float | None) -> str:
    if upper < 0:
        return f"loses at least {measure.size(-upper, generic_risk, DOWN)}"
    return f"gains at most {measure.size(upper, generic_risk, UP)}"


def _at_least(measure: Measure, lower: float, generic_risk: float | None) -> str:
    if lower < 0:
        return f"loses at most {measure.size(-lower, generic_risk, UP)}"
    return f"gains at least {measure.size(lower, generic_risk, DOWN)}"


def _requirement(measure: Measure) -> str:
    size = measure.amount(abs(measure.required))
    if measure.required < 0:
        return f"A group passes if it is shown to lose less than {size}."
    return f"A group passes if it is shown to gain more than {size}."


def _overall(spec: Spec, result: Result) -> Iterator[str]:
    measure, bop, decision = Measure(spec.condition), result.bop, result.decision
    if bop is None or bop.overall_gain is None:
        return
    if decision and decision.negligible and decision.overall.upper is not None:
        most = _at_most(measure, decision.overall.upper, bop.generic_risk)
        little = ", which is too little to be worthwhile" * (decision.overall.upper > 0)
        yield f"Over everyone, the personalized model {most}{little}."
    else:
        change = "loss" if bop.overall_gain < 0 else "gain"
        size = measure.size(abs(bop.overall_gain), bop.generic_risk)
        yield f"Over everyone, the {change} in {measure.name} is {size}."


def _way_forward(result: Result, decisive: _Decisive) -> Iterator[str]:
    decision, measure = result.decision, decisive.measure
    if result.verdict != "inconclusive" or action_of(result) == "keep_generic":
        return
    for warning in result.warnings:
        if warning.code in (*_WAYS_FORWARD, "empty_groups"):
            yield from caveats.finding_and_advice(warning.detail)
            return
    if decision and decision.shortfalls:
        nearest = decision.shortfalls[0]
        yield (
            f"Nearest to passing is {group_name(nearest.group)}: it has {nearest.rows:,} "
            f"{measure.counted}, and a new sample of {about(nearest.rows_needed)} would probably "
            "do."
        )
    elif measure.required >= 0:
        yield "If a small loss is tolerable, agree on a negative `required_gain` for a new audit."


def _attributes(result: Result) -> list[str]:
    titles = {
        "worth_asking": "Worth asking people for",
        "negligible": "Of little use while the model has the other attributes",
    }
    found = {
        title: [short(each.attribute) for each in result.attributes or () if each.finding == kind]
        for kind, title in titles.items()
    }
    return [f"{title}: {listed(names)}." for title, names in found.items() if names]


def _doubted(result: Result) -> Answer:
    first, *others = result.open_doubts
    more = f", and see `doubts` for {counted(len(others), 'other')}" if others else ""
    overrule = f"Only if you can rule that out, add `{first.code}` to `accept_doubts`{more}."
    cause = caveats.DOUBTS.get(first.code, "the columns may not mean what the spec says")
    return Answer(f"Check the input before you decide: {cause}.", [first.detail, overrule])


def _without_verdict(spec: Spec, result: Result) -> Answer:
    measure, tradeoff = Measure(spec.condition), result.tradeoff
    found = ["For a verdict, audit a generic and a personalized model on the same people."]
    if spec.models:
        lines = [each for each in result.groups if each.personalized_risk is not None]
        if worst := max(lines, key=lambda each: each.personalized_risk or 0, default=None):
            value = measure.risk(measure.value(worst, "personalized"))
            found.insert(
                0, f"The {measure.name} is {value} in the group {group_name(worst.group)}."
            )
        if result.parity and (gap := result.parity[0].demographic_parity_difference):
            found.insert(-1, f"Groups' selection rates differ by up to {RATE.size(gap, None)}.")
        return Answer("Do not read this as a pass: one model was described, not judged.", found)
    if rated := [
        rule for rule in (tradeoff.thresholds if tradeoff else ()) if rule.total is not None
    ]:
        best = min(rated, key=lambda rule: (rule.error, rule.total))
        evenest = min(rated, key=lambda rule: (rule.total, rule.error))
        found[:0] = [
            f"The least error is {percent(best.error, 3)}, at the threshold "
            f"{number(best.threshold)}.",
            f"The least inequality comes with {percent(evenest.error, 3)} error, at "
            f"{number(evenest.threshold)}.",
        ]
    return Answer("Do not read this as a pass: thresholds were compared, not judged.", found)
