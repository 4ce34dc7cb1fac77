"""Warnings about what a result does and does not show. None speaks of a section not asked for."""

from collections.abc import Iterator

from bop_audit.explain import obstacles
from bop_audit.explain.caveats import sections
from bop_audit.explain.diagnostics import BoundDiagnostics, Diagnostics
from bop_audit.explain.measure import RATE, Measure
from bop_audit.explain.wording import (
    DOWN,
    UP,
    counted,
    group_name,
    listed,
    number,
    people,
    percent,
    share_of,
    short,
)
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.metrics.obstacles import LOSS_FACTOR, WEIGHT_FACTOR, Obstacle
from bop_audit.metrics.rates import ERROR
from bop_audit.schemas.members import BootstrapSpec, EntropySpec
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_benefit import Benefit, GuardResult
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.comparison import MAX_SLICES

_TOLERABLE_ROUNDING = 0.005


def warnings_for(spec: Spec, result: Result, found: Diagnostics) -> Iterator[Notice]:
    for harm in sorted(found.harms, key=lambda each: not each.is_released):
        among = f"{harm.groups:,} groups, among them " if harm.groups > 1 else ""
        yield Notice(
            "unguarded_rate_harmed",
            f"The {harm.metric.words} rises for {among}{group_name(harm.worst)}, from "
            f"{percent(harm.before, 3)} to {percent(harm.after, 3)}, which the verdict does not "
            f"cover. If it matters, add `{harm.metric.name}` to `guards`.",
        )
    if unobserved := result.data.unobserved_groups:
        yield Notice(
            "unobserved_groups",
            f"No row falls in {counted(unobserved, 'combination')} of the attributes' values, and "
            "the audit says nothing about people there. Name any that must be covered in "
            "`expected_groups`.",
        )
    yield from _about_the_question(spec, found)
    for (measure, section), bounds in zip(sections(spec, result), found.bounds, strict=True):
        yield from _missing_bounds(measure.condition, bounds)
        if bounds.has_bounds:
            yield from _about_the_method(measure.condition, section, bounds)
        if result.verdict == section.verdict == "inconclusive" and not result.open_doubts:
            yield from _missing_promise(measure.condition, section, bounds)
    if found.left_out_share:
        yield Notice(
            "groups_left_out",
            f"Groups with {share_of(found.left_out_share)} of the people were left out. The other "
            "groups' lower bounds are wider for that, since leaving out those that look worst "
            "would otherwise certify the luckiest. A list that was fixed before anybody saw "
            "results on these rows can be named in `chosen_in_advance`.",
        )
    yield from _about_the_evidence(spec, result)
    yield from _about_sections(spec, result)


def _about_the_question(spec: Spec, found: Diagnostics) -> Iterator[Notice]:
    marks = [
        ("A required gain", c, c.required_gain) for c in spec.conditions if c.required_gain < 0
    ]
    marks += [("An envy tolerance", spec.condition, spec.envy.tolerance)] if spec.envy else []
    for name, condition, value in marks:
        if condition.metric.loss_bound == 1 and abs(value) > 0.1:
            measure = Measure(condition)
            yield Notice(
                "large_tolerated_loss",
                f"{name} of {number(value)} lets a group lose up to {measure.amount(abs(value))} "
                f"of {measure.name}. Was per cent meant? For {measure.amount(abs(value) / 100)}, "
                f"write {number(value / 100)}.",
            )
    if found.only_class:
        yield Notice(
            "one_class_predicted",
            f"Both models predict the {found.only_class} class for everybody, so every gain in "
            "classes is 0. For a rare outcome, lower the `threshold` and use `net_benefit`, or "
            "compare probabilities with `brier`.",
        )
    if found.models_are_identical:
        yield Notice(
            "identical_models",
            "The two models do equally well on every row, so every gain is 0. Check that "
            "`columns.generic` and `columns.personalized` hold different models' output.",
        )
    threshold = spec.condition.threshold
    if spec.condition.metric is ERROR and threshold and found.scores_are_probabilities:
        cuts = (threshold.of(model) for model in spec.models)
        if (cut := next((c for c in cuts if 0 < c < 0.4 or 0.6 < c < 1), None)) is not None:
            yield Notice(
                "net_benefit_probably_meant",
                f"`error` prices a missed case like a false alarm, which a threshold of "
                f"{number(cut)} contradicts, so `net_benefit` is probably meant. A model can lose "
                "on `error` by finding more cases.",
            )


def _missing_bounds(condition: Condition, bounds: BoundDiagnostics) -> Iterator[Notice]:
    for obstacle, (count, first) in bounds.unbounded.items():
        others = f", like {counted(count - 1, 'other')}," if count > 1 else ""
        yield Notice(
            "empty_groups" if obstacle == Obstacle.NO_ROWS else "groups_without_bounds",
            f"The group {group_name(first)}{others} has no bounds on {condition.metric.words}, "
            f"because {obstacles.CAUSES[obstacle]}. To get them, "
            f"{obstacles.remedy(obstacle, condition)}.",
        )


def _about_the_method(
    condition: Condition, section: Benefit | GuardResult, bounds: BoundDiagnostics
) -> Iterator[Notice]:
    words, limits = condition.metric.words, []
    if section.method in ("paired_t", "survey_t", "delong"):
        source = "DeLong's method" if section.method == "delong" else "Student's t"
        limits.append(
            f"They come from {source}. Where a few rows carry much of the loss, a wrong verdict "
            "can be far likelier than the confidence says, even with a thousand rows in a group."
        )
    elif condition.metric.inputs is Inputs.RANKS:
        limits.append(
            f"They held in simulation, but have no proof. A group's {words} ranks its own people "
            "only, so it cannot see scores that are too high or too low for a whole group. A "
            "guard on `brier` can."
        )
    if share := section.covered_cluster_share:
        limits.append(
            f"They cover harm that falls on at least {percent(share, 2, UP)} of clusters. Rarer "
            "harm could have gone unseen."
        )
    if bounds.has_weights and not (condition.asymptotic or condition.max_weight):
        limits.append(
            f"They allow for one unseen person who weighs {WEIGHT_FACTOR} times as much as the "
            f"heaviest rows, but not for a heavier one. If you know it, add {obstacles.MAX_WEIGHT}."
        )
    if bounds.loss_bound_is_estimated:
        limits.append(
            f"They allow for one unseen person who loses {number(section.reach or 0, 3)}, which is "
            f"{LOSS_FACTOR} times the largest change in these rows, but not for one who loses "
            f"more. For a guarantee, add {obstacles.loss_limit(condition)}."
        )
    for limit in limits:
        yield Notice("approximate_bounds", f"Bounds on {words} are not guaranteed. {limit}")
    if bounds.rounding > _TOLERABLE_ROUNDING:
        yield Notice(
            "crowded_scores",
            f"Many scores lie too close together for the tally to keep their order, so bounds on "
            f"{words} were widened by up to {number(bounds.rounding, 2, UP)}. Audit the rows "
            "themselves, which is exact, or tally them with a narrower `score_range`.",
        )


def _missing_promise(
    condition: Condition, section: Benefit | GuardResult, bounds: BoundDiagnostics
) -> Iterator[Notice]:
    """The promise that would give a certificate."""
    would_pass = f"The gain in {condition.metric.words} would be certified if nobody can"
    in_advance = "If you know that in advance, and not from these rows"
    if (most := section.break_even_difference) is not None:
        by_range = " or a `value_range`" * bool(condition.metric.bound_from_range)
        yield Notice(
            "reach_blocks_certificate",
            f"{would_pass} lose more than {number(most, 3, DOWN)}, and the largest change seen is "
            f"{number(bounds.largest_change, 3, UP)}. {in_advance}, add "
            f"`max_difference`{by_range}.",
        )
    elif fields := bounds.sufficient_promises:
        yield Notice(
            "weight_blocks_certificate",
            f"{would_pass} weigh{' or lose' * (len(fields) > 1)} more than the people in these "
            f"rows do. {in_advance}, add {listed([f'`{name}`' for name in fields])}.",
        )


def _about_the_evidence(spec: Spec, result: Result) -> Iterator[Notice]:
    if result.limits and (testing := result.limits.testing).ruled_out:
        needed = f"; that takes at least {people(testing.min_rows)}" if testing.min_rows else ""
        yield Notice(
            "testing_ruled_out",
            f"With {people(testing.rows or 0)} in {counted(testing.groups or 0, 'group')}, no test "
            f"can be sure to detect a gain as small as {RATE.amount(spec.epsilon)} in every "
            f"group{needed}. The verdict stands, since large gains, or models that seldom "
            "disagree, need fewer. Fewer groups or more rows would tell more.",
        )
    data = result.data
    if spec.predicts_classes and 0 < len(data.classes) <= 2 and data.positive_label is None:
        yield Notice(
            "no_positive_label",
            "It is not known which class is positive, so false positive and false negative rates "
            "were not checked. Set `positive_label`.",
        )
    elif spec.predicts_classes and len(data.classes) > 2:
        yield Notice(
            "more_than_two_classes",
            f"There are {len(data.classes):,} classes, shown in `data.classes`. A loss on one rare "
            "class can hide in the error rate, and a code for unscored rows, such as -1, dilutes "
            "every harm.",
        )
    if len(spec.models) == 1:
        yield Notice("one_model", "`columns.generic` is null, so there is nothing to compare with.")
    if result.slices and result.slices.pairs_dropped:
        yield Notice(
            "slice_pairs_dropped",
            f"Pairs of columns would give over {MAX_SLICES:,} slices, so each column was examined "
            "only alone. For pairs, use fewer columns or wider bins.",
        )


def _about_sections(spec: Spec, result: Result) -> Iterator[Notice]:
    envy, asks_for_entropy = result.envy, spec.entropy != EntropySpec()
    if envy and envy.pairs_untested:
        yield Notice(
            "envy_pairs_untested",
            f"No column covers {counted(envy.pairs_untested, 'pair')} of a true and a reported "
            "group, so envy-freeness cannot be certified. Add a column to `envy.columns` for each "
            "group that a person could report.",
        )
    elif envy and not envy.pairs_tested:
        yield Notice("envy_no_pairs", "Envy needs a second group for a person to report.")
    if envy and not envy.guaranteed and result.guaranteed is not False:
        yield Notice(
            "approximate_bounds",
            "The bounds on envy are not guaranteed. If a few rows carry much of the loss, a wrong "
            "finding there can be likelier than the confidence says.",
        )
    names = [short(e.attribute) for e in result.attributes or () if e.finding == "negligible"]
    if len(names) > 1:
        yield Notice(
            "attributes_may_stand_in",
            f"Each of {listed(names)} is negligible while the model has the others. Attributes "
            "that stand in for each other can each look so. Drop one, retrain, and audit again "
            "before you drop the next.",
        )
    if asks_for_entropy and spec.entropy.alphas and spec.models and not spec.predicts_classes:
        yield Notice("no_predicted_classes", "`entropy` needs predicted classes: set `threshold`.")
    for reason in dict.fromkeys(entry.reason for entry in result.entropy or () if entry.reason):
        yield Notice("entropy_undefined", reason)
    is_plain = result.data.stands_for == "rows" and result.data.clusters is None
    if not is_plain and (result.calibration or (asks_for_entropy and result.entropy)):
        yield Notice(
            "intervals_omitted",
            "No interval is given for entropy or calibration. Each needs rows that are "
            "independent and count alike.",
        )
    skipped = result.bop and result.bop.tests.bootstrap_reason
    asks_for_bootstrap = spec.bootstrap != BootstrapSpec() and spec.bootstrap.resamples
    if skipped and is_plain and asks_for_bootstrap and spec.condition.metric.is_rate:
        yield Notice("bootstrap_skipped", skipped)
