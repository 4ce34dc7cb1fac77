"""Warnings about how far the bounds can be trusted, and about what made them wide."""

from collections.abc import Iterator

import numpy as np

from bop_audit.analysis import break_even, gains, obstacle_words, unseen
from bop_audit.analysis.row_methods import AucDirichlet, DeLong, Dirichlet, Student
from bop_audit.analysis.survey_methods import Clustered, SurveyT, for_independent_rows
from bop_audit.analysis.wording import DOWN, UP, number, percent, share_of
from bop_audit.metrics.observations import Placements
from bop_audit.metrics.rates import ERROR
from bop_audit.schemas.result import Result
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import CleanTally, Notice

_TOLERABLE_ROUNDING = 0.005


def bound_notices(
    tally: CleanTally, spec: Spec, result: Result, assessments: list[gains.Assessment]
) -> Iterator[Notice]:
    for assessment in assessments:
        if assessment.bounded.any():
            yield from _about_the_method(assessment)
    if assessments and (picked := gains.left_out_mass(tally, spec)):
        share = picked / (picked + tally.mass[tally.judged].sum())
        yield Notice(
            "groups_left_out",
            f"Groups with {share_of(share)} of the people were left out. The other groups' lower "
            "bounds are wider for that, since leaving out those that look worst would otherwise "
            "certify the luckiest. A list that was fixed before anybody saw results on these rows "
            "can be named in `chosen_in_advance`.",
        )
    if result.envy is not None and not result.envy.guaranteed and result.guaranteed is not False:
        yield Notice(
            "approximate_bounds",
            "The bounds on envy are not guaranteed. If a few rows carry much of the loss, a wrong "
            "finding there can be likelier than the confidence says.",
        )
    if result.verdict == "inconclusive" and not result.open_doubts:
        assert result.bop is not None
        for assessment, section in zip(assessments, [result.bop, *result.guards], strict=True):
            if assessment.verdict != "certified":
                yield from _missing_promise(assessment, section.break_even_difference)
    threshold = spec.condition.threshold
    if spec.condition.metric is ERROR and threshold and tally.scores_are_probabilities:
        cuts = (threshold.of(model) for model in spec.models)
        if (cut := next((c for c in cuts if 0 < c < 0.4 or 0.6 < c < 1), None)) is not None:
            yield Notice(
                "net_benefit_probably_meant",
                f"`error` prices a missed case and a false alarm alike, but a threshold of "
                f"{number(cut)} says that one is far worse than the other. A model can then lose "
                "on `error` by finding more cases. `net_benefit` prices them as the threshold "
                "does.",
            )


def _about_the_method(assessment: gains.Assessment) -> Iterator[Notice]:
    method, words = for_independent_rows(assessment.method), assessment.metric.words
    condition = assessment.condition
    if isinstance(assessment.method, Clustered):
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed. They cover harm that falls on at least "
            f"{percent(assessment.covered_cluster_share or 0, 2, UP)} of clusters. Rarer harm "
            "could have gone unseen.",
        )
    is_weighted = assessment.observed.weights is not None and not condition.asymptotic
    if is_weighted and condition.max_weight is None:
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed. They allow for one unseen person who weighs "
            f"{unseen.WEIGHT_FACTOR} times as much as the heaviest rows, but not for a heavier "
            f"one. If you know it, add {obstacle_words.MAX_WEIGHT}.",
        )
    if isinstance(method, Dirichlet) and not method.loss_bound_is_known:
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed. They allow for one unseen person who loses "
            f"{number(method.loss_bound, 3)}, which is {unseen.LOSS_FACTOR} times the largest "
            "change in these rows, but not for one who loses more. For a guarantee, add "
            f"{obstacle_words.value_range(condition)}.",
        )
    elif isinstance(method, AucDirichlet):
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed: they held in simulation, but have no proof. A "
            f"group's {words} ranks its own people only, so it cannot see scores that are too high "
            "or too low for a whole group. A guard on `brier` can.",
        )
    elif isinstance(method, Student | SurveyT | DeLong):
        source = "DeLong's method" if isinstance(method, DeLong) else "Student's t"
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} come from {source} and are approximate. With skewed losses, where "
            "a few rows carry much of the loss, a wrong `certified` or `violated` can be far "
            "likelier than the confidence says, even with a thousand rows in a group.",
        )
    if isinstance(sample := assessment.observed.sample, Placements):
        widest = np.fmax.reduce(sample.rounding[assessment.judged], initial=0)
        if widest > _TOLERABLE_ROUNDING:
            yield Notice(
                "crowded_scores",
                f"Many scores lie too close together for the tally to keep their order, so bounds "
                f"on {words} were widened by up to {number(widest, 2, UP)}. Audit the rows "
                "themselves, which is exact, or tally them with a narrower `score_range`.",
            )


def _missing_promise(assessment: gains.Assessment, largest: float | None) -> Iterator[Notice]:
    """The promise that would give a certificate. `largest` is the break-even difference."""
    method, words = for_independent_rows(assessment.method), assessment.metric.words
    in_advance = "Take it from how the values arise, and not from these rows."
    if largest is not None and isinstance(method, Dirichlet):
        by_range = ""
        if assessment.metric.bound_from_range:
            by_range = f", or add {obstacle_words.value_range(assessment.condition)}"
        yield Notice(
            "reach_blocks_certificate",
            f"The gain in {words} would be certified if nobody can lose more than "
            f"{number(largest, 3, DOWN)}. The largest change seen is "
            f"{number(method.gains.largest, 3, UP)}. If you know such a limit, give it as "
            f"`max_difference`{by_range}. {in_advance}",
        )
    elif assessment.condition.max_weight is None and not assessment.condition.asymptotic:
        for both in (False, True):
            if break_even.passes_with_max_weight(assessment, and_max_difference=both):
                also = ", and a limit on losses as `max_difference`" * both
                yield Notice(
                    "weight_blocks_certificate",
                    f"The gain in {words} would be certified if nobody can weigh"
                    f"{' or lose' * both} more than the people in these rows do. If you know that, "
                    f"add {obstacle_words.MAX_WEIGHT}{also}. {in_advance}",
                )
                return
