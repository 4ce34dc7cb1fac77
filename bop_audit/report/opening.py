"""The top of a report: the question, its answer, and what to do next."""

from collections.abc import Iterator
from dataclasses import dataclass

from bop_audit.analysis.wording import amount, counted, listed, percent
from bop_audit.report.figures import Measure
from bop_audit.report.ruling import Ruling
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_benefit import SmallestGain
from bop_audit.schemas.spec import Spec
from bop_audit.stats.bounds import error_level

Condition = tuple[Measure, SmallestGain]


@dataclass(frozen=True)
class Opening:
    question: str
    answer: str
    summary: str
    steps: list[str]
    guarantee: str | None = None  # whether the bounds can be taken at their word


def opening(
    spec: Spec, result: Result, shown: Result, ruling: Ruling | None, *, hiding: bool
) -> Opening:
    """`shown` is the result as this copy has it. If groups are hidden, it has no summary."""
    if result.bop is None:
        return _without_verdict(spec, shown.summary)
    conditions: list[Condition] = [
        *zip(map(Measure.of, spec.conditions), [result.bop, *result.guards], strict=True)
    ]
    claims = "? And does ".join(_claim(measure) for measure, _ in conditions)
    deciding = [item for item in conditions if item[1].verdict == result.verdict]
    return Opening(
        question=f"With the personalized model in place of the generic one, does {claims}?",
        answer=_answer(result, *deciding[0], hiding=hiding),
        summary=shown.summary or _counts(spec, shown),
        steps=[
            *(ruling.steps if ruling else _steps(result, deciding)),
            *_cautions(result, conditions),
        ],
        guarantee=None if result.open_doubts else _guarantee(spec, result),
    )


def _is_guaranteed(result: Result) -> bool:
    if result.guaranteed is None:  # method version 1 could guard only rates, which are melded
        return result.bop is not None and result.bop.method == "melded"
    return result.guaranteed


def _guarantee(spec: Spec, result: Result) -> str:
    wrong = percent(error_level(spec.confidence))
    if not _is_guaranteed(result):
        return (
            f"The bounds are not guaranteed: the chance of a wrong yes or a wrong no can be above "
            f"{wrong}. The warnings say why."
        )
    promised = any(condition.loss_bound != condition.natural_bound for condition in spec.conditions)
    promised |= spec.max_weight is not None
    proviso = " That rests on the limits that the spec promises." if promised else ""
    return (
        f"The bounds are guaranteed: a wrong yes and a wrong no each have a chance of at most "
        f"{wrong}, however few the people and however skewed the losses.{proviso}"
    )


def _claim(measure: Measure) -> str:
    size = amount(abs(measure.required), measure.metric)
    better = measure.metric.direction
    if measure.required < 0:
        worse = "fall" if better == "rise" else "rise"
        return (
            f"every group avoid a {worse} of {size} or more in its {measure.name}{measure.settings}"
        )
    margin = f" by more than {size}" if measure.required > 0 else ""
    return f"every group’s {measure.name} {better}{margin}{measure.settings}"


def _answer(result: Result, measure: Measure, condition: SmallestGain, *, hiding: bool) -> str:
    size = amount(abs(measure.required), measure.metric)
    if result.open_doubts:
        return "Check the input first: the columns may not mean what the audit took them for."
    if result.verdict == "inconclusive":
        return "These data cannot tell."
    if result.verdict == "certified":
        if result.decision and result.decision.fallback_groups:
            return "Yes, for every group that gets the personalized model."
        if result.guards:
            return "Yes: every audited group meets every condition."
        if measure.required < 0:
            return f"Yes: no audited group loses as much as {size}."
        outcome = f"gains more than {size}" if measure.required else "benefits"
        return f"Yes: every audited group {outcome}."
    failed, total = condition.findings.violated, sum(count for _, count in condition.findings)
    who = f"{'at least ' * (failed < total)}{failed:,} of {counted(total, 'group')}"
    if hiding:  # the count may include hidden groups
        failed, who = 1, "at least one group"
    if measure.required > 0:
        outcome = f"{'gains' if failed == 1 else 'gain'} less than is required"
    else:
        outcome = f"{'is' if failed == 1 else 'are'} harmed"
        outcome += " by more than is tolerated" * (measure.required < 0)
    where = f", on the {measure.name}" * bool(result.guards)
    return f"No: {who} {outcome}{where}."


def _counts(spec: Spec, shown: Result) -> str:
    """A summary that names no group, and counts only those that are not hidden."""
    assert shown.bop is not None
    measure, found = Measure.of(spec.condition), shown.bop.findings
    groups = counted(found.certified + found.violated + found.inconclusive, "group")
    return (
        f"On {measure.name}, with {percent(spec.confidence)} confidence and a required gain of "
        f"{measure.mark}, the requirement is met in {found.certified:,} of the {groups} large "
        f"enough to show, missed in {found.violated:,} and undecided in {found.inconclusive:,}."
    )


def _steps(result: Result, deciding: list[Condition]) -> Iterator[str]:
    """For a result of method version 1, which has no decision."""
    if result.verdict == "certified":
        yield "This audit raises no objection on that question, for people like those audited."
        yield "Audit again, on new data, when the model or the people it serves change."
    elif result.verdict == "violated":
        yield "Do not release the personalized model to everyone as it stands."
        yield (
            "Keep the generic model for every group that has not passed, or retrain and audit "
            "on new data."
        )
    else:
        yield "Do not read this as a pass, or as proof of harm."
        yield "Audit a new and larger sample of the undecided groups, or use fewer, broader groups."
        if any(measure.required >= 0 for measure, _ in deciding):
            yield "If a small loss is tolerable, agree on its size before the next audit."


def _cautions(result: Result, conditions: list[Condition]) -> Iterator[str]:
    """What a verdict can be mistaken to cover."""
    codes = {warning.code for warning in result.warnings}
    if any(doubt.accepted for doubt in result.doubts):
        yield "Ask why the submitter overruled a doubt about the input. It is shown below."
    if "count_named_like_a_weight" in codes:
        yield "Check that the counts are people and not sampling weights. See the warnings."
    if "one_class_predicted" in codes:
        yield "Check the question: both models give everybody the same class."
    if "unguarded_rate_harmed" in codes:
        yield (
            "Weigh a harm that the verdict does not cover: some group gets more false alarms or "
            "more missed cases. See the warnings."
        )
    if result.envy and result.envy.verdict == "violated":
        yield "Look into envy: some group would do better by reporting that it is another."
    claims = result.decision and result.decision.groups_confirmed
    if (claims or result.verdict in ("certified", "violated")) and not _is_guaranteed(result):
        yield "Allow for approximate bounds, which can mislead if losses are skewed."
    if "net_benefit_probably_meant" in codes:
        yield "Check the question: at this threshold, `net_benefit` is probably meant, not `error`."
    losses = [measure.name for measure, found in conditions if (found.upper or 0) < 0]
    if losses and result.verdict != "violated":
        yield f"Weigh a loss: some group is shown to do worse on {listed(losses)}."
    if result.verdict != "certified":
        return
    if "no_positive_label" in codes:
        yield "Check missed cases and false alarms: without `positive_label` they went untested."
    data = result.data
    if data.rows_dropped or data.groups_excluded or data.unobserved_groups:
        yield "Decide what to do for the people and groups that the audit does not cover."


def _without_verdict(spec: Spec, summary: str) -> Opening:
    if spec.models:
        question = f"How does one model’s {spec.condition.metric.words} differ from group to group?"
        answer = "One model was described, not judged."
    else:
        question = "How much accuracy does it cost to spread a score’s mistakes more evenly?"
        answer = "Thresholds were compared, not judged."
    return Opening(
        question=question,
        answer=answer,
        summary=summary or "A verdict needs a generic and a personalized model to compare.",
        steps=[
            "Do not read this as a pass: nothing was tested against a requirement.",
            "For a verdict, audit a generic and a personalized model on the same people.",
        ],
    )
