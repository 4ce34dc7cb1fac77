"""The summary: the decision, what was found and for whom, and what a reader must not miss."""

import numpy as np

from bop_audit.analysis import decision_words
from bop_audit.analysis.figures import figure, named
from bop_audit.analysis.gains import Assessment
from bop_audit.analysis.notices import Harm, lacks_positive_label
from bop_audit.analysis.obstacle_words import CAUSES, remedy
from bop_audit.analysis.sampling import whom_it_stands_for
from bop_audit.analysis.wording import (
    DOWN,
    UP,
    about,
    amount,
    bare_amount,
    counted,
    group_name,
    listed,
    number,
    people,
    percent,
)
from bop_audit.metrics.observations import Observed, Placements
from bop_audit.metrics.rates import ERROR
from bop_audit.schemas.result import Result
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import CleanTally, Notice

# Warnings that a reader of the summary alone must not miss, with their gist.
_CAUTIONS = {
    "net_benefit_probably_meant": (
        "`error` prices a missed case and a false alarm alike, which this threshold contradicts, "
        "so `net_benefit` is probably meant"
    ),
    "count_named_like_a_weight": (
        "`columns.count` is named like a sampling weight, and if it is one it belongs in "
        "`columns.weight`"
    ),
    "one_class_predicted": "both models give everybody the same class, so neither finds anything",
}
_PROMISES = ("reach_blocks_certificate", "weight_blocks_certificate")


def summarise(
    tally: CleanTally,
    spec: Spec,
    result: Result,
    seen: Observed | None,
    assessments: list[Assessment],
    harms: list[Harm],
    notices: list[Notice],
) -> str:
    codes = {notice.code for notice in notices}
    cautions = _cautions(tally, spec, result, assessments, harms)
    cautions[:0] = decision_words.cautions(spec, result)
    cautions[:0] = [gist for code, gist in _CAUTIONS.items() if code in codes]
    if accepted := dict.fromkeys(f"`{doubt.code}`" for doubt in result.doubts if doubt.accepted):
        cautions.insert(
            0, f"the submitter overruled a doubt about the input ({', '.join(accepted)})"
        )
    if result.open_doubts:
        return _doubted(result)
    if not tally.groups:
        sentences = ["No group is left to audit, so nothing is shown", "Check `exclude_groups`"]
    elif not assessments:
        sentences = _without_verdict(spec, result, seen)
    else:
        # The first condition with the audit's own verdict is the one that settled it.
        decisive = next(item for item in assessments if item.verdict == result.verdict)
        tell = {"certified": _certified, "violated": _violated, "inconclusive": _inconclusive}
        found, whom, action = tell[decisive.verdict](tally, spec, decisive, assessments)
        sentences = [found, whom, action[0].upper() + action[1:]]
        if cautions:
            sentences = [found, f"{whom}; {action}"]
        if result.decision is not None:
            hoped = figure(np.fmax.reduce(assessments[0].upper, initial=np.nan))
            sentences = [decision_words.lead(spec, result, hoped), found, whom]
            # More rows are no advice where the attributes are shown not to be worth asking for.
            if result.verdict != "certified" and (
                not result.decision.negligible or result.decision.undecided_count
            ):
                sentences[-1] += f"; {action}"
    sentences += [each.detail.removesuffix(".") for each in notices if each.code in _PROMISES][:1]
    if whose := whom_it_stands_for(result.data, codes):
        sentences.append(whose)
    if cautions:
        sentences.append(f"Note that {'; '.join(cautions)}")
    return " ".join(f"{sentence}." for sentence in sentences)


def _doubted(result: Result) -> str:
    first, *others = result.open_doubts
    more = f" See `doubts` for {counted(len(others), 'other')}." if others else ""
    outcome = "Until that is settled, nothing is certified and no group is confirmed"
    if result.verdict == "violated":
        outcome = "As the table stands some group falls short, but that may come from this mistake"
    elif result.verdict is None:
        outcome = "Until that is settled, the figures may mislead"
    return (
        f"{first.detail}{more} {outcome}; only if you can rule that mistake out, add "
        f"`{first.code}` to `accept_doubts`."
    )


def _certified(
    tally: CleanTally, spec: Spec, main: Assessment, assessments: list[Assessment]
) -> tuple[str, str, str]:
    metric, weakest = main.metric, main.least_certain
    guards = [f"{_claim(guard)} on {guard.metric.words}" for guard in assessments[1:]]
    found = (
        f"With {_confidence(spec)}, {_claim(main)} under the personalized model, on "
        f"{metric.words} {_requirement(main)}"
    ) + "".join(f", and {guard}" for guard in guards)
    bound = main.lower[weakest]
    subject = f" on {metric.words}" if guards else ""
    whom = f"The closest call{subject} is {_who(tally, spec, main, weakest)}, which " + (
        f"gains at least {amount(bound, metric, DOWN)}"
        if bound >= 0
        else f"loses at most {amount(-bound, metric, UP)}"
    )
    return found, whom, "the model meets the requirement, for people like those audited"


def _violated(
    tally: CleanTally, spec: Spec, failed: Assessment, assessments: list[Assessment]
) -> tuple[str, str, str]:
    metric, first, count = failed.metric, failed.blocking[0], int(failed.violated.sum())
    judged = int(failed.judged.sum())
    groups = f"{'at least ' * (count < judged)}{count:,} of {counted(judged, 'group')}"
    if failed.required > 0:
        outcome = f"gives {groups} less than the required gain"
    else:
        outcome = f"harms {groups}" + (" by more than is tolerated" if failed.required else "")
    found = (
        f"With {_confidence(spec)}, the personalized model {outcome}, on "
        f"{_subject(failed, assessments)} {_requirement(failed)}"
    )
    bound = failed.upper[first]
    whom = f"The group {_who(tally, spec, failed, first)} " + (
        f"loses at least {amount(-bound, metric, DOWN)}"
        if bound < 0
        else f"gains at most {amount(bound, metric, UP)}"
    )
    these = "this group" if count == 1 else "these groups"
    # A group may fall short of a positive requirement and still be better off.
    step = (
        "keep the generic model" if bound < 0 else "weigh whether personalizing is worth its cost"
    )
    return found, whom, f"{step} for {these}, or retrain and audit on new rows"


def _inconclusive(
    tally: CleanTally, spec: Spec, undecided: Assessment, assessments: list[Assessment]
) -> tuple[str, str, str]:
    first, metric, lowest = undecided.blocking[0], undecided.metric, undecided.smallest()[1]
    known = "no group is shown to " + ("be harmed" if undecided.required == 0 else "fall short")
    if len(assessments) > 1:
        known += " on that condition"
    if undecided.all_bounded:
        known += f", and with {_confidence(spec)} " + (
            f"no group loses more than {amount(-lowest, metric, UP)}"
            if lowest < 0
            else f"every group gains at least {amount(lowest, metric, DOWN)}"
        )
    doubt = f"show that {_claim(undecided)}"
    if undecided.required < 0:
        doubt = f"rule out that some group loses {amount(-undecided.required, metric)} or more"
    found = (
        f"These rows cannot {doubt} under the personalized model, on "
        f"{_subject(undecided, assessments)} {_requirement(undecided)}: {known}"
    )
    who = _who(tally, spec, undecided, first)
    if not undecided.bounded[first]:
        obstacle = undecided.obstacle[first]
        whom = f"The group {who} cannot be judged, because {CAUSES[obstacle]}"
        return found, whom, remedy(obstacle, undecided.condition)
    lower, upper = undecided.lower[first], undecided.upper[first]
    size = f"of at least {amount(lower, metric, DOWN)}"
    if not np.isnan(upper):
        size = f"between {bare_amount(lower, metric, DOWN)} and {amount(upper, metric, UP)}"
    which = "group" if undecided.all_bounded else "group with bounds"
    whom = f"The least certain {which} is {who}, with a gain {size}"
    if not undecided.all_bounded:
        last = undecided.blocking[-1]
        unbounded = group_name(named(tally, spec, last))
        advice = remedy(undecided.obstacle[last], undecided.condition)
        return found, whom, f"for bounds on {unbounded}, {advice}"
    needed = undecided.rows_needed[first]
    if needed > 0:
        action = (
            f"a new sample with {about(int(needed))} such people would probably pass this group"
        )
    else:
        action = "more rows will help only if its true gain is above the required one"
    if undecided.required >= 0:
        action += ", and if a small loss is tolerable, agree on a negative `required_gain`"
    return found, whom, action


def _without_verdict(spec: Spec, result: Result, seen: Observed | None) -> list[str]:
    audited = f"{people(result.data.rows)} in {counted(result.data.groups, 'group')}"
    if seen is not None:
        metric = spec.condition.metric
        risk = figure(seen.overall(metric.merit_fields[1] if metric.merit_fields else "risk"))
        found = f"One model was audited on {audited}"
        if risk is not None:
            size = percent(risk, 3) if metric.is_rate else number(risk, 3)
            found += f": its {metric.words} is {size}"
        if result.parity and (gap := result.parity[0].demographic_parity_difference):
            gap_size = amount(float(number(gap, 3)), ERROR)
            found += f", and groups' selection rates differ by up to {gap_size}"
        return [found, "There is no verdict: for one, name a model to compare with as `generic`"]
    found = f"Thresholds on the score were compared for {audited}, which gives no verdict"
    if result.tradeoff is None or result.tradeoff.min_gamma is None:
        return [found, "No threshold could be rated: see the warnings"]
    rated = [rule for rule in result.tradeoff.thresholds if rule.total is not None]
    best = min(rated, key=lambda rule: (rule.error, rule.total))
    evenest = min(rated, key=lambda rule: (rule.total, rule.error))
    return [
        found,
        f"The least error is {percent(best.error, 3)}, at threshold {number(best.threshold)}, and "
        f"the least inequality comes with {percent(evenest.error, 3)} error, at "
        f"{number(evenest.threshold)}: choose between them in `tradeoff.solutions`",
    ]


def _cautions(
    tally: CleanTally, spec: Spec, result: Result, assessments: list[Assessment], harms: list[Harm]
) -> list[str]:
    cautions = []
    if harms:
        rates = listed([f"the {harm.metric.words} for {harm.worst}" for harm in harms])
        if len(harms) == 2 and harms[0].worst == harms[1].worst:
            rates = f"both the false positive and the false negative rate for {harms[0].worst}"
        cautions.append(f"the model is shown to worsen {rates}, which no guard covers")
    # A tolerance can let a loss that is beyond doubt pass without a word.
    losses = [_subject(item, assessments) for item in assessments if (item.upper < 0).any()]
    if losses and result.verdict != "violated":
        cautions.append(
            f"some group is shown to lose on {listed(losses)}, though not shown to lose more than "
            "is tolerated there"
        )
    if result.verdict == "certified" and lacks_positive_label(tally, spec):
        cautions.append("without `positive_label`, missed cases and false alarms went unchecked")
    if any(isinstance(item.observed.sample, Placements) for item in assessments):
        cautions.append("a group's AUC ranks its own people only")
    claims = result.decision and result.decision.action != "collect_more"
    if not result.guaranteed and (claims or result.verdict in ("certified", "violated")):
        parts = "rows" if result.data.clusters is None else "rows or clusters"
        limit = f"can mislead if a few {parts} carry much of the loss"
        if shares := [share for each in assessments if (share := each.covered_cluster_share)]:
            limit = f"cover only harm in at least {percent(max(shares), 2, UP)} of clusters"
        cautions.append(f"these bounds are not guaranteed, and {limit}")
    if result.envy is not None and result.envy.verdict == "violated":
        cautions.append("some group would do better by reporting that it is another")
    left_out = []
    if tally.groups_excluded or tally.rows_excluded:
        groups = counted(tally.groups_excluded, "excluded group")
        left_out.append(f"{people(tally.rows_excluded)} in {groups}")
    if result.data.rows_dropped:
        dropped = result.data.rows_dropped
        whom = people(dropped) if result.data.lines is None else counted(dropped, "row")
        weightless = " or a weight of 0" * (tally.sampling.weight is not None)
        left_out.append(f"{whom} dropped for missing values{weightless}")
    if tally.unobserved_groups:
        combinations = counted(tally.unobserved_groups, "combination")
        left_out.append(f"{combinations} of attribute values with no rows")
    if left_out:
        subject = "audit" if result.verdict is None else "verdict"
        cautions.append(f"the {subject} does not cover {listed(left_out)}")
    return cautions


def _claim(assessment: Assessment) -> str:
    required, metric = assessment.required, assessment.metric
    group = "group" if assessment.judged.all() else "judged group"
    if required < 0:
        return f"no {group} loses as much as {amount(-required, metric)}"
    if required > 0:
        return f"every {group} gains more than {amount(required, metric)}"
    return f"every {group} benefits"


def _requirement(assessment: Assessment) -> str:
    return f"(required gain: {amount(assessment.required, assessment.metric)})"


def _subject(assessment: Assessment, assessments: list[Assessment]) -> str:
    metric, threshold = assessment.metric.words, assessment.condition.threshold
    if threshold and threshold != assessments[0].condition.threshold:
        metric += f" at {number(threshold.personalized)}"
    return metric if assessment is assessments[0] else f"the guarded {metric}"


def _who(tally: CleanTally, spec: Spec, assessment: Assessment, group: int) -> str:
    rows = int(assessment.observed.rows[group])
    size = counted(rows, *assessment.metric.rows.value)
    return group_name(named(tally, spec, group)) + (f" of {size}" if rows else "")


def _confidence(spec: Spec) -> str:
    return f"{percent(spec.confidence)} confidence"
