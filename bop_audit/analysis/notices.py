"""Warnings about what a result does and does not show."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.bound_notices import bound_notices
from bop_audit.analysis.figures import named
from bop_audit.analysis.inequality import confusion_of
from bop_audit.analysis.obstacle_words import CAUSES, remedy
from bop_audit.analysis.obstacles import Obstacle
from bop_audit.analysis.sampling import not_independent
from bop_audit.analysis.wording import amount, counted, group_name, number, people, percent
from bop_audit.metrics.definition import Metric
from bop_audit.metrics.observations import RealGains
from bop_audit.schemas.result import Result
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import CleanTally, Notice


@dataclass(frozen=True)
class Harm:
    """A rate that the verdict does not cover, and on which some group is shown to lose."""

    metric: Metric
    groups: int
    worst: str
    before: float
    after: float


def unguarded_harms(tally: CleanTally, spec: Spec, level: float) -> list[Harm]:
    if len(spec.models) < 2 or tally.models is None or confusion_of(tally, spec) is None:
        return []
    harms = []
    for rate in spec.side_rates:
        metric = rate.metric
        if not any(c.metric is metric and c.threshold == rate.threshold for c in spec.conditions):
            seen = rate.observe(tally.models)
            if len(at := gains.harmed(seen, rate, level)):
                worst = group_name(named(tally, spec, at[0]))
                harms.append(
                    Harm(metric, len(at), worst, seen.baseline_risk[at[0]], seen.risk[at[0]])
                )
    return harms


def lacks_positive_label(tally: CleanTally, spec: Spec) -> bool:
    return spec.predicts_classes and 0 < len(tally.classes) <= 2 and tally.positive_label is None


def notices(
    tally: CleanTally,
    spec: Spec,
    result: Result,
    assessments: list[gains.Assessment],
    harms: list[Harm],
) -> Iterator[Notice]:
    for harm in harms:
        among = f"{harm.groups:,} groups, most of all in " if harm.groups > 1 else ""
        yield Notice(
            "unguarded_rate_harmed",
            f"The personalized model is shown to raise the {harm.metric.words} in "
            f"{among}{harm.worst}: from "
            f"{percent(harm.before, 3)} to {percent(harm.after, 3)}. The verdict does not cover "
            f"this rate. If it matters, add `{harm.metric.name}` to `guards`.",
        )
    yield from _about_coverage(tally, spec, assessments)
    yield from _about_the_question(tally, spec, assessments)
    yield from bound_notices(tally, spec, result, assessments)
    yield from _about_the_evidence(spec, result)
    yield from _about_missing_sections(tally, spec, result)


def _about_coverage(
    tally: CleanTally, spec: Spec, assessments: list[gains.Assessment]
) -> Iterator[Notice]:
    if tally.unobserved_groups:
        yield Notice(
            "unobserved_groups",
            f"No row falls in {counted(tally.unobserved_groups, 'combination')} of the attributes' "
            "values, and the audit says nothing about people there. Name any that must be covered "
            "in `expected_groups`.",
        )
    for assessment in assessments:
        for code in sorted(
            set(assessment.obstacle[assessment.judged & ~assessment.bounded].tolist())
        ):
            at = np.flatnonzero(assessment.obstacle == code)
            yield Notice(
                "empty_groups" if code == Obstacle.NO_ROWS else "groups_without_bounds",
                f"A group has no bounds on {assessment.metric.words}, and blocks a certificate, if "
                f"{CAUSES[code]}. That holds for {counted(len(at), 'group')}, starting "
                f"with {group_name(named(tally, spec, at[0]))}. To get bounds, "
                f"{remedy(code, assessment.condition)}.",
            )


def _about_the_question(
    tally: CleanTally, spec: Spec, assessments: list[gains.Assessment]
) -> Iterator[Notice]:
    marks = [("A required gain", item.metric, item.required) for item in assessments]
    marks = [mark for mark in marks if mark[2] < 0]
    if spec.envy is not None:
        marks.append(("An envy tolerance", spec.condition.metric, spec.envy.tolerance))
    for name, metric, value in marks:
        if metric.loss_bound == 1 and abs(value) > 0.1:
            yield Notice(
                "large_tolerated_loss",
                f"{name} of {number(value)} lets a group lose up to {amount(abs(value), metric)} "
                f"of {metric.words}. Was per cent meant? For "
                f"{amount(abs(value) / 100, metric)}, write {number(value / 100)}.",
            )
    confusion = confusion_of(tally, spec) if assessments else None
    if confusion is not None and confusion.sum(axis=(0, 2, 3)).all():
        by_classes = confusion.sum(axis=(0, 1))
        if np.count_nonzero(by_classes) == 1 and by_classes.trace():
            yield Notice(
                "one_class_predicted",
                f"Neither model ever predicts the {'positive' if by_classes[0, 0] else 'negative'} "
                "class, so every gain in classes is 0. For a rare outcome, lower the `threshold` "
                "and use `net_benefit`, or compare probabilities with `brier`.",
            )
    if assessments and tally.rows.any() and _identical(tally, spec, assessments[0]):
        yield Notice(
            "identical_models",
            "The two models do equally well on every row, so every gain is 0. Check that "
            "`columns.generic` and `columns.personalized` hold different models' output.",
        )


def _identical(tally: CleanTally, spec: Spec, assessment: gains.Assessment) -> bool:
    assert tally.models is not None
    if spec.condition.metric.row_loss:
        seen = assessment.observed
        assert isinstance(seen.sample, RealGains)
        return not (np.nan_to_num(seen.gain).any() or seen.sample.squares.any())
    if not spec.condition.metric.reads_classes:
        assert tally.models.ranks is not None
        changes = tally.models.ranks.cells.steps[0]  # only no change at all has the bin 0
        return bool(np.isfinite(assessment.observed.gain).any()) and not changes.any()
    mistakes = tally.models.predicted[spec.condition.threshold].mistakes
    return not (mistakes[:, 0, 1].any() or mistakes[:, 1, 0].any())


def _about_the_evidence(spec: Spec, result: Result) -> Iterator[Notice]:
    metric = spec.condition.metric
    if result.limits is not None and (testing := result.limits.testing).ruled_out:
        needed = f"; that takes at least {people(testing.min_rows)}" if testing.min_rows else ""
        yield Notice(
            "testing_ruled_out",
            f"With {people(testing.rows or 0)} in {counted(testing.groups or 0, 'group')}, no test "
            f"can reliably detect a gain of {amount(spec.epsilon, metric)} in every group on "
            f"the hardest data{needed}. The verdict stands, since large gains, or models that "
            "seldom disagree, need fewer. Fewer groups or more rows would tell more.",
        )
    if result.envy is not None and result.envy.pairs_untested:
        yield Notice(
            "envy_pairs_untested",
            f"No column covers {counted(result.envy.pairs_untested, 'pair')} of a true and a "
            "reported group, so envy-freeness cannot be certified. Add a column to "
            "`envy.columns` for each group that a person could report.",
        )
    elif result.envy is not None and not result.envy.pairs_tested:
        yield Notice("envy_no_pairs", "Envy needs a second group for a person to report.")


def _about_missing_sections(tally: CleanTally, spec: Spec, result: Result) -> Iterator[Notice]:
    if len(spec.models) == 1:
        yield Notice(
            "one_model",
            "`columns.generic` is null, so there is nothing to compare with: `verdict`, `bop` and "
            "`limits` are null.",
        )
    if lacks_positive_label(tally, spec):
        yield Notice(
            "no_positive_label",
            "It is not known which class is positive, so `entropy` and `parity` are null, and "
            "false positive and false negative rates were not checked. Set `positive_label`.",
        )
    elif spec.predicts_classes and len(tally.classes) > 2:
        yield Notice(
            "more_than_two_classes",
            f"`entropy` and `parity` are null: they need two classes, and there are "
            f"{len(tally.classes):,}, shown in `data.classes`. A loss on one rare class can hide "
            "in the error rate, and a code for unscored rows, such as -1, dilutes every harm.",
        )
    elif spec.models and not spec.predicts_classes:
        fix = " Set `threshold` to get the first two." if tally.positive_label is not None else ""
        yield Notice(
            "no_predicted_classes",
            "`entropy` and `parity` are null, since they need predicted classes, and so is "
            f"`limits`, which holds only for `error`, `fpr` and `fnr`.{fix}",
        )
    for reason in dict.fromkeys(entry.reason for entry in result.entropy or []):
        if reason is not None:
            yield Notice("entropy_undefined", reason)
    if not tally.sampling.is_plain:
        if result.entropy or result.parity or result.calibration:
            yield Notice(
                "intervals_omitted",
                "No interval is given for a rate, for entropy or for calibration, and entropy is "
                f"not compared with chance. "
                f"{not_independent(tally).replace('It needs', 'Each needs')}",
            )
        return
    skipped = None if result.bop is None else result.bop.tests.bootstrap_reason
    if skipped is not None and spec.bootstrap.resamples and spec.condition.metric.is_rate:
        yield Notice("bootstrap_skipped", skipped)
