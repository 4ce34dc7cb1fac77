"""Warnings about how far the bounds can be trusted, and about what made them wide."""

from collections.abc import Iterator

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.row_methods import AucDirichlet, DeLong, Dirichlet, Student
from bop_audit.analysis.survey_methods import Clustered, SurveyT, for_independent_rows
from bop_audit.analysis.wording import UP, number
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
        yield from _about_the_method(assessment)
    if result.envy is not None and not result.envy.guaranteed and result.guaranteed is not False:
        yield Notice(
            "approximate_bounds",
            "The bounds on envy are not guaranteed. If a few rows carry much of the loss, a wrong "
            "finding there can be likelier than the confidence says.",
        )
    if result.verdict == "inconclusive" and not result.open_doubts:
        yield from map(_about_the_reach, gains.blocked_only_by_reach(assessments))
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
    if isinstance(assessment.method, Clustered):
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed. They allow for how much the sampled clusters "
            "differ, but not for a kind of cluster that the sample has missed. They can be far "
            "too narrow if a group's rows lie in few clusters, or mostly in a few large ones.",
        )
    if assessment.observed.weights is not None and not assessment.condition.asymptotic:
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed. They allow for one unseen person with the "
            "largest weight in the group, but not for a heavier one.",
        )
    if isinstance(method, Student) and not assessment.condition.asymptotic:
        yield Notice(
            "tally_without_histogram",
            "Some of these rows come from a tally file of version 1, which has no histogram of "
            "gains. So the bounds are Student's. Tally the rows again for conservative bounds.",
        )
    if isinstance(method, Dirichlet) and not method.reach_is_known:
        yield Notice(
            "approximate_bounds",
            f"Bounds on {words} are not guaranteed. They allow for a person who loses as much as "
            f"any gain or loss in these rows, {number(method.reach, 3)}, but not for one who loses "
            "more. If you know a limit in advance, give it as `max_difference`.",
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
                f"on {words} were widened by up to {number(widest, 2, UP)}. Give `score_range` the "
                "narrow range that the scores really have.",
            )


def _about_the_reach(assessment: gains.Assessment) -> Notice:
    method, other = for_independent_rows(assessment.method), assessment.metric.without_reach
    assert isinstance(method, Dirichlet)
    choice = f", or audit `{other}` without one, which gives up the guarantee" if other else ""
    return Notice(
        "reach_blocks_certificate",
        f"Only the guarantee blocks a certificate on {assessment.metric.words}: its bounds allow "
        f"for one unseen person who loses {number(method.reach, 3)}, and nobody here gains or "
        f"loses more than {number(method.gains.largest, 3, UP)}. For the next sample, promise a "
        f"smaller `max_difference` in advance{choice}.",
    )
