"""The decision, in words for a review board: who gets which model, and what is and is not shown."""

from collections.abc import Iterator
from dataclasses import dataclass

from bop_audit.analysis.wording import DOWN, UP, amount, counted, group_name, listed, percent, short
from bop_audit.report.figures import Measure
from bop_audit.report.selection import Selection
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_decision import Decision
from bop_audit.schemas.spec import Spec
from bop_audit.stats.bounds import error_level

# For each action: the colour of the box, and its headline.
_HEADLINES = {
    "check_input": ("inconclusive", "Check the input before deciding anything."),
    "release": ("certified", "Release the personalized model."),
    "release_in_part": ("none", "Release to some groups only."),
    "keep_generic": ("violated", "Keep the generic model."),
    "collect_more": ("inconclusive", "Collect more data, and keep the generic model until then."),
}
_STEPS = {
    "check_input": [
        "Do not release on this audit, and do not rely on the figures below.",
        "Have the submitter correct the table or the spec, and audit again.",
    ],
    "release": [
        "Release to people like those audited.",
        "Keep watch with a monitor, and audit again when the model or its people change.",
    ],
    "release_in_part": [
        "Serve each group its model, as the audit’s rollout lists them.",
        "Audit the mixed release later on new data, with the other groups as `fallback_groups`.",
    ],
    "keep_generic": [
        "Do not release the personalized model as it stands.",
        "If the team improves it, audit the new version on new data.",
    ],
    "collect_more": [
        "Do not read this as a pass, or as proof of harm.",
        "Audit a new and larger sample, or feed new data to a monitor until it decides.",
    ],
}


@dataclass(frozen=True)
class Ruling:
    tone: str
    headline: str
    shown: list[str]
    not_shown: list[str]
    steps: list[str]


def ruling(spec: Spec, result: Result, selection: Selection) -> Ruling | None:
    """`result` is the one that this copy shows."""
    decision = result.decision
    if decision is None:
        return None
    tone, headline = _HEADLINES[decision.action]
    steps = [*_STEPS[decision.action]]
    if decision.action == "check_input":
        doubts = [doubt.detail for doubt in result.open_doubts]
        unknown = "Whether anybody gains or loses. The figures may come from a slip in the table."
        return Ruling(tone, headline, [*dict.fromkeys(doubts)], [unknown], steps)
    steps[1:1] = _missing_promises(result)
    if decision.negligible and decision.action != "collect_more":
        steps.append("Ask whether the attributes are worth collecting from people at all.")
    if decision.fallback_groups and result.verdict == "certified":
        steps[:2] = ["Keep the mixed release as it is, and keep watch with a monitor."]
    if _failed_levels(spec, result):
        steps.append(
            "Look into the slice that falls short: the choice of model takes no account of it."
        )
    shown = [*_shown(spec, result, decision, selection), *_about_attributes(result)]
    nothing = ["Nothing yet: the data are too few to tell a gain from a loss."]
    not_shown = [*_not_shown(spec, result, decision, selection)]
    return Ruling(tone, headline, shown or nothing, not_shown, steps)


def _missing_promises(result: Result) -> list[str]:
    """What the spec could add, so that these very rows would decide."""
    codes = ("groups_without_bounds", "reach_blocks_certificate", "weight_blocks_certificate")
    return [warning.detail for warning in result.warnings if warning.code in codes][:1]


def _failed_levels(spec: Spec, result: Result) -> list[list[str]]:
    """The columns along which a slice falls short, unless a group that falls short explains it."""
    levels = result.slices.levels if result.slices else []
    failed = [each.attributes for each in levels if each.verdict == "violated"]
    if result.bop and result.bop.verdict == "violated":
        failed = [columns for columns in failed if not {*columns} <= {*spec.attributes}]
    return sorted(failed, key=len)


def _passing(spec: Spec) -> str:
    """What a group does if it passes, as a verb that follows `to`."""
    if spec.guards:
        return "meet every condition"
    required, metric = spec.required_gain, spec.condition.metric
    if required < 0:
        return f"lose less than {amount(-required, metric)}, if anything"
    return f"gain more than {amount(required, metric)}" if required else "benefit"


def _shown(spec: Spec, result: Result, decision: Decision, selection: Selection) -> Iterator[str]:
    measure, overall = Measure.of(spec.condition), decision.overall
    metric = measure.metric
    if decision.action in ("release", "release_in_part"):
        limit = "is at most" if result.guaranteed else "is meant to be at most"
        yield (
            f"Every group that gets the personalized model is shown to {_passing(spec)}. The "
            f"chance "
            f"that this is wrong for any of them {limit} {percent(error_level(spec.confidence))}."
        )
    if result.verdict == "violated":
        sections = [each for each in (result.bop, *result.guards) if each]
        harmful = any(each.verdict == "violated" and each.required_gain <= 0 for each in sections)
        outcome = "be harmed by the personalized model" if harmful else "gain less than is required"
        named = [line.group for line in selection.shown if line.finding == "violated"]
        such = f": {group_name(named[0])}" if named and not result.guards else ""
        yield f"At least one group is shown to {outcome}{such}."
    if overall.lower is not None and overall.upper is not None:
        least, most = (
            amount(abs(overall.lower), metric, DOWN),
            amount(abs(overall.upper), metric, UP),
        )
        subject = "Given to everyone audited, the personalized model would"
        if decision.fallback_groups:
            subject = "Over everyone audited, this mixed release can be expected to"
        if overall.upper < 0:
            worse = amount(-overall.upper, metric, DOWN)
            yield f"{subject} worsen the {measure.name} by at least {worse}."
        elif decision.negligible and decision.worthwhile_gain is not None:
            yield (
                f"{subject} improve the {measure.name} by at most {most}. That is less than the "
                f"{amount(decision.worthwhile_gain, metric, UP)} that would make it worthwhile."
            )
        elif overall.lower > 0:
            yield f"{subject} improve the {measure.name} by at least {least}."
    elif decision.negligible:
        yield "Over everyone, personalizing buys too little to be worthwhile."
    if levels := _failed_levels(spec, result):
        yield (
            f"Sorted by {listed([short(name) for name in levels[0]])}, some people are shown to "
            "fall short of the requirement."
        )


def _about_attributes(result: Result) -> Iterator[str]:
    sentences = {
        "worth_asking": "Worth asking people for",
        "negligible": "Of little use while the model has the other attributes",
    }
    for finding, words in sentences.items():
        if names := [short(e.attribute) for e in result.attributes or () if e.finding == finding]:
            yield f"{words}: {listed(names)}."


def _not_shown(
    spec: Spec, result: Result, decision: Decision, selection: Selection
) -> Iterator[str]:
    undecided = selection.gets["generic"].groups - selection.large.findings["violated"]
    if result.verdict == "inconclusive" or (result.verdict == "violated" and undecided):
        is_alone = result.verdict == "inconclusive" and decision.action != "release_in_part"
        others = "any group" if is_alone else "the other groups"
        yield (
            f"That {others} would {_passing(spec)}. Keeping the generic model is the cautious "
            "choice for them, and by itself no proof of harm."
        )
    if decision.negligible and decision.action == "collect_more":
        names = listed(
            [group_name(group) for group in decision.undecided_groups[:3]] or ["some groups"]
        )
        yield f"That no group gains much. A worthwhile gain is not ruled out for {names}."
    if result.bop and (share := result.bop.covered_cluster_share):
        yield f"Harm that falls on fewer than {percent(share, 2, UP)} of clusters."
    if decision.fallback_groups:
        whom = (
            "" if decision.fallback_rows is None else f", with {decision.fallback_rows:,} people,"
        )
        yield (
            f"Anything about the {counted(decision.fallback_groups, 'group')}{whom} that the "
            "submitter kept on the generic model."
        )
    if selection.gets["personalized"].groups:
        yield "That each person benefits. A group can gain on average while some in it lose."
    if result.data.groups_excluded:
        yield "Anything about the groups that the submitter excluded. They keep the generic model."
    yield "Anything about people unlike those audited."
