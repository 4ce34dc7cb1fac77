"""The decision in words, and the warnings that go with it."""

from collections.abc import Iterator

from bop_audit.analysis.wording import (
    DOWN,
    UP,
    about,
    amount,
    counted,
    group_name,
    listed,
    people,
    share_of,
    short,
)
from bop_audit.metrics.definition import Metric
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_decision import Decision, Slice
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.comparison import MAX_SLICES


def lead(spec: Spec, result: Result, hoped_gain: float | None) -> str:
    """The summary's first sentence, without its full stop.

    `hoped_gain` is the upper bound of the group that could still gain most.
    """
    decision, metric = result.decision, spec.condition.metric
    assert decision is not None
    if decision.action == "release":
        little = f", though {_buys_little(decision, metric)}" if decision.negligible else ""
        whom = "everybody in the audited groups" if result.data.groups_excluded else "everybody"
        return f"Release: {whom} may get the personalized model{little}"
    if decision.action == "release_in_part":
        whom = "population" if result.data.stands_for == "population" else "people"
        return (
            f"Release in part: {decision.groups_confirmed:,} of "
            f"{counted(result.data.groups, 'group')}, "
            f"with {share_of(decision.share_confirmed or 0)} of the {whom}, may get the "
            f"personalized "
            "model, and everybody else keeps the generic one"
        ) + (f", though {_buys_little(decision, metric)}" if decision.negligible else "")
    if decision.action == "keep_generic":
        sections = [result.bop, *result.guards]
        is_harm = any(
            each and each.verdict == "violated" and (each.upper or 0) < 0 for each in sections
        )
        outcome = "is harmed" if is_harm else "gains less than is required"
        causes = [f"some group {outcome}"] * (result.verdict == "violated")
        causes += [_buys_little(decision, metric)] if decision.negligible else []
        sentence = f"Keep the generic model: no group is confirmed, and {', and '.join(causes)}"
        if decision.most_hopeful and hoped_gain is not None and hoped_gain > 0:
            sentence += (
                f"; the group that could still gain most is {group_name(decision.most_hopeful)}, "
                f"by up to {amount(hoped_gain, metric, UP)}"
            )
        return sentence
    sentence = (
        "Collect more rows, for a new audit or in a monitor, and keep the generic model until "
        "then: no group is confirmed"
    )
    if decision.undecided_count:
        return f"{sentence}, and {_buys_little(decision, metric)}, but {_undecided(decision)}"
    if decision.shortfalls:
        first = decision.shortfalls[0]
        sentence += (
            f", and the nearest to passing is {group_name(first.group)}, which needs "
            f"{about(first.rows_needed)} {metric.rows.value[1]} and has {first.rows:,}"
        )
    return sentence


def _undecided(decision: Decision) -> str:
    names = [group_name(group) for group in decision.undecided_groups[:3]]
    if others := (decision.undecided_count or 0) - len(names):
        names.append(counted(others, "other group"))
    return f"a worthwhile gain is not ruled out for {listed(names)}"


def _buys_little(decision: Decision, metric: Metric) -> str:
    most = decision.overall.upper or 0
    if most <= 0:
        return f"the attributes buy nothing overall on {metric.words}"
    return f"the attributes buy at most {amount(most, metric, UP)} of {metric.words} overall"


def cautions(spec: Spec, result: Result) -> Iterator[str]:
    """Clauses for the summary's last sentence."""
    decision, slices, metric = result.decision, result.slices, spec.condition.metric
    if slices and slices.violated:
        more = f", one of {slices.violated:,} such slices" if slices.violated > 1 else ""
        # Harm along a column of `explore` is the kind that no group shows.
        failed = [each for each in slices.items if each.finding == "violated"]
        unseen = [each for each in failed if not each.group.keys() <= {*spec.attributes}]
        worst = min(unseen or failed, key=lambda each: (len(each.group), each.upper))
        yield f"the slice {_falls_short(worst, metric)}{more}"
    if decision and decision.fallback_groups:
        yield (
            f"{people(decision.fallback_rows or 0)} in "
            f"{counted(decision.fallback_groups, 'fallback group')} keep the generic model and "
            "were not judged"
        )
    for finding, words in (
        ("worth_asking", "worth asking for"),
        ("negligible", "shown to buy little"),
    ):
        if names := [each.attribute for each in result.attributes or () if each.finding == finding]:
            subject = f"attribute{'s' * (len(names) > 1)} {listed([short(name) for name in names])}"
            stand_in = ", though they may stand in for each other" * (finding == "negligible")
            yield f"the {subject} " + (
                f"are each {words}{stand_in}" if len(names) > 1 else f"is {words}"
            )


def _falls_short(worst: Slice, metric: Metric) -> str:
    bound = worst.upper or 0
    who = f"{group_name(worst.group)} of {counted(worst.rows, *metric.rows.value)}"
    if bound < 0:
        return f"{who} is shown to lose at least {amount(-bound, metric, DOWN)}"
    return f"{who} is shown to gain at most {amount(bound, metric, UP)}, less than is required"


def decision_notices(result: Result) -> Iterator[Notice]:
    if result.slices and result.slices.pairs_dropped:
        yield Notice(
            "slice_pairs_dropped",
            f"Pairs of columns would give over {MAX_SLICES:,} slices, so each column was examined "
            "only alone. For pairs, use fewer columns or wider bins.",
        )
    names = [each.attribute for each in result.attributes or () if each.finding == "negligible"]
    if len(names) > 1:
        yield Notice(
            "attributes_may_stand_in",
            f"Each of {listed([short(name) for name in names])} is negligible while the model has "
            "the others. Attributes that stand in for each other can each look so. Drop one, "
            "retrain, and audit again before you drop the next.",
        )
