"""What a verdict can be mistaken to cover: harms beside it, people left out, and assumptions."""

from collections.abc import Iterator

from bop_audit.explain.measure import Measure
from bop_audit.explain.wording import DOWN, UP, counted, exact, group_name, listed, percent
from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.obstacles import LOSS_FACTOR, WEIGHT_FACTOR
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_benefit import Benefit, GuardResult
from bop_audit.schemas.spec import Spec
from bop_audit.stats.bounds import error_level
from bop_audit.version import METHOD_VERSION

# What each doubt suspects, in words that name nobody.
DOUBTS = {
    "label_coding": "the labels look like codes, not outcomes",
    "prediction_scale": "the predictions seem to be on another scale than the labels",
    "threshold_scale": "the threshold seems to be on another scale than the scores",
    "classes_as_scores": "one model seems to give classes, and the other probabilities",
    "worse_than_chance": "one model's predictions seem to point the wrong way",
    "confidence_as_probability": "one model seems to give its confidence, not a probability",
    "placeholder": "some values look like marks for missing ones",
    "loss_is_a_score": "higher seems to be better in columns that were read as losses",
    "score_is_a_loss": "lower seems to be better in columns that were read as scores",
    "one_model_a_row": "each person seems to have seen only one model",
    "sample_ratio": "the arms are not of the sizes that the allocation gives",
    "many_dropped": "so many rows were dropped that the rest may mislead",
    "duplicate_parts": "the same rows seem to have been added twice",
    "count_is_an_id": "the column of counts looks like an id",
    "count_is_a_weight": "the column of counts looks like a sampling weight",
    "same_predictions": "the same predictions stand for both models",
    "unchecked_subjects": "some people may be counted twice",
}
# Warnings whose finding belongs in the summary, the gravest first.
_GRAVE = (
    "count_named_like_a_weight",
    "short_follow_up",
    "mostly_zero_labels",
    "capped_outcomes",
    "unguarded_rate_harmed",
    "one_class_predicted",
    "identical_models",
    "net_benefit_probably_meant",
)


def finding_and_advice(detail: str) -> list[str]:
    """A warning ends in one sentence of advice, which quotes none of the user's text."""
    finding, _, advice = detail.rpartition(". ")
    return [f"{finding}.", advice] if finding else [advice]


def sections(spec: Spec, result: Result) -> list[tuple[Measure, Benefit | GuardResult]]:
    """The audit's own metric and each guard, with what was found on it."""
    found: list[Benefit | GuardResult] = [result.bop, *result.guards] if result.bop else []
    return list(zip(map(Measure, spec.conditions), found, strict=False))


def cautions(spec: Spec, result: Result, attempt: int) -> Iterator[str]:
    if accepted := dict.fromkeys(f"`{doubt.code}`" for doubt in result.doubts if doubt.accepted):
        yield f"The submitter overruled a doubt about the input ({', '.join(accepted)})."
    if attempt > 1:
        yield (
            f"This is attempt {attempt:,}, and the confidence does not hold for the best of "
            "several."
        )
    grave = {each.code: each.detail for each in reversed(result.warnings)}
    if result.verdict == "violated" and result.decision and result.decision.unguarded_harm is False:
        grave.pop("unguarded_rate_harmed", None)  # it adds nothing to a harm that reaches nobody
    yield from (finding_and_advice(grave[code])[0] for code in _GRAVE if code in grave)
    yield from _harmed_slice(spec, result)
    # A tolerance can let a loss that is beyond doubt pass without a word.
    losses = [measure.name for measure, found in sections(spec, result) if (found.upper or 0) < 0]
    if losses and result.verdict != "violated":
        yield (
            f"Some group does worse on {listed(losses)}, though not shown to exceed the tolerance."
        )
    if result.envy and result.envy.verdict == "violated":
        yield "Some group would do better by claiming to be another."
    if result.verdict == "certified" and "no_positive_label" in grave:
        yield "Without `positive_label`, missed cases and false alarms went unchecked."
    if result.bop and result.method_version < METHOD_VERSION and not is_guaranteed(result):
        yield "These bounds come from an earlier, less cautious method, so audit the model again."


def _harmed_slice(spec: Spec, result: Result) -> Iterator[str]:
    failed = [s for s in (result.slices.items if result.slices else ()) if s.finding == "violated"]
    if result.bop and result.bop.verdict == "violated":  # a group that fails explains its slices
        failed = [each for each in failed if not each.group.keys() <= {*spec.attributes}]
    if failed:
        worst = min(failed, key=lambda each: (len(each.group), each.upper or 0))
        outcome = "gain less than required" if spec.required_gain > 0 else "lose"
        if worst.upper is not None and worst.upper < 0:
            least = Measure(spec.condition).size(-worst.upper, worst.generic_risk, DOWN)
            outcome = f"lose at least {least}"
        yield f"The people with {group_name(worst.group)} {outcome}, which no group shows."


def briefly(spec: Spec, result: Result) -> Iterator[str]:
    """For the summary: what the bounds do not cover, and whom the result does not."""
    claims = result.decision and result.decision.action != "collect_more"
    if (claims or spec.horizon) and result.bop and not is_guaranteed(result):
        yield guarantee(spec, result)
    if nobody := left_out(spec, result):
        yield f"The result does not cover {listed(nobody)}."
    if whom := stands_for(result):
        yield whom


def left_out(spec: Spec, result: Result, least: int = 0) -> list[str]:
    """Who has no verdict. Counts of fewer than `least` people are not given."""
    data, decision = result.data, result.decision

    def some(count: int | None, one: str = "person", many: str = "people") -> str:
        return counted(count, one, many) if count is not None and count >= least else f"some {many}"

    found = []
    if data.groups_excluded:
        groups = counted(data.groups_excluded, "excluded group")
        found.append(f"{some(data.rows_excluded)} in {groups}")
    if decision and decision.fallback_groups:
        groups = counted(decision.fallback_groups, "group")
        found.append(f"{some(decision.fallback_rows)} in {groups} kept on the generic model")
    if data.rows_dropped:
        count = None if least else data.rows_dropped  # it may be that of one small group
        whom = some(count) if data.lines is None else some(count, "row", "rows")
        found.append(f"{whom} with missing values{' or a weight of 0' * bool(spec.columns.weight)}")
    if data.unobserved_groups:
        found.append(f"{counted(data.unobserved_groups, 'possible group')} with no rows")
    return found


def is_guaranteed(result: Result) -> bool:
    if result.guaranteed is None:  # release 0.1.0 could guard only rates, whose bounds are exact
        return result.bop is not None and result.bop.method == "melded"
    return result.guaranteed


def guarantee(spec: Spec, result: Result) -> str:
    """One sentence on how far the bounds can be taken at their word."""
    found = sections(spec, result)
    if is_guaranteed(result):
        promised = spec.max_weight or any(c.loss_bound != c.natural_bound for c in spec.conditions)
        proviso = ", if the limits that the spec promises hold" if promised else ""
        wrong = percent(error_level(spec.confidence))
        return (
            f"The bounds are guaranteed: a wrong verdict has a chance of at most {wrong}{proviso}."
        )
    measure, section = next((each for each in found if not each[1].guaranteed), found[0])
    limit = "can mislead if a few rows carry much of the loss"
    if spec.bounds == "conservative" and result.method_version == METHOD_VERSION:
        limit = "held in simulation, but have no proof"
        if share := section.covered_cluster_share:
            limit = f"cover only harm that reaches {percent(share, 2, UP)} of clusters"
        elif spec.horizon:
            limit = "assume that, within a group, being lost to follow-up is unrelated to risk"
        elif spec.columns.weight and spec.max_weight is None:
            limit = f"allow for nobody over {WEIGHT_FACTOR} times as heavy as the heaviest rows"
        elif measure.metric.row_loss and measure.condition.loss_bound is None:
            limit = f"allow for nobody who loses over {LOSS_FACTOR} times the largest change seen"
    return f"The bounds are not guaranteed: they {limit}."


def assumptions(spec: Spec, result: Result) -> Iterator[str]:
    if result.bop:
        yield guarantee(spec, result)
    units = "Clusters were drawn" if spec.columns.cluster else "People were drawn"
    yield f"{units} independently, and neither model was trained on them."
    if spec.allocation:
        yield f"Each got one model at random, {percent(spec.allocation)} the personalized one."
        yield "Groups were fixed before that, and nobody's outcome depends on another's model."
    if spec.horizon:
        yield (
            f"The outcome is the event by time {exact(spec.horizon)}. People who were followed "
            "that "
            "long stand for those of their group who were censored earlier."
        )
    yield "The groups and the requirement were chosen before anyone saw the results."
    if any(condition.metric.inputs is Inputs.RANKS for condition in spec.conditions):
        yield "A group's AUC ranks its own people only."
    if whom := stands_for(result):
        yield whom


def stands_for(result: Result) -> str | None:
    """None if every row is simply one person."""
    data = result.data
    if data.stands_for == "population":
        size = data.effective_rows and f", with an effective size of {round(data.effective_rows):,}"
        return f"The gains are those of the weighted population{size or ''}."
    if data.stands_for == "people":
        return "The gains are those of the average person, with each person's rows averaged."
    if data.clusters is not None:
        return f"The bounds allow for the rows lying in {counted(data.clusters, 'cluster')}."
    return None
