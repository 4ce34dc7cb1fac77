"""The `tradeoff` section."""

import numpy as np

from bop_audit.arrays import Flags, Floats, or_null, whole_people
from bop_audit.explain.wording import counted, number
from bop_audit.schemas.result_inequality import (
    BestThreshold,
    MixturePart,
    RuleFigures,
    Solution,
    ThresholdFigures,
    Tradeoff,
)
from bop_audit.schemas.spec import Spec
from bop_audit.stats import entropy, tradeoff
from bop_audit.tally.cleaned import CleanTally, Notice, ScoreCounts
from bop_audit.tally.shape import SCORE_STEPS

DEFAULT_GAMMAS = 20
NEARLY_EVERYONE = 0.99


def tradeoff_section(tally: CleanTally, spec: Spec) -> tuple[Tradeoff | None, list[Notice]]:
    asked, scores = spec.tradeoff, tally.scores
    if asked is None or scores is None:
        return None, []
    index = entropy.Index(np.array([asked.alpha]), spec.entropy.a, spec.entropy.c)
    fit, holdout = (
        _evaluate(index, scores, part, tally.favorable_is_positive)
        for part in (scores.fit, ~scores.fit)
    )
    if fit is None:
        detail = "`tradeoff` is null, since no row is left to fit on. Check `tradeoff.split.fit`."
        return None, [Notice("tradeoff_unavailable", detail)]

    singles, corners = tradeoff.frontier(fit.total, fit.error), tradeoff.hull(fit.total, fit.error)
    gammas = asked.gammas or []
    if asked.gammas is None and corners:
        even = np.linspace(fit.total[corners[0]], fit.total[corners[-1]], DEFAULT_GAMMAS)
        gammas = np.unique(even).tolist()
    solutions = [_solution(gamma, singles, corners, fit, holdout) for gamma in gammas]
    between = {item.gamma: item.fit.between for item in solutions if item.fit is not None}
    section = Tradeoff(
        alpha=asked.alpha,
        rows_fit=int(whole_people(scores.people[scores.fit].sum())),
        rows_holdout=int(whole_people(scores.people[~scores.fit].sum())),
        min_gamma=float(fit.total[corners[0]]) if corners else None,
        between_trend=tradeoff.trend(np.array([between[g] for g in sorted(between, reverse=True)])),
        thresholds=[
            ThresholdFigures(
                threshold=rule / SCORE_STEPS,
                error=fit.error[rule],
                total=or_null(fit.total[rule]),
                between=or_null(fit.between[rule]),
            )
            for rule in range(SCORE_STEPS + 1)
        ],
        solutions=solutions,
    )
    notices = _extreme_rules(
        solutions, fit.selected if tally.favorable_is_positive else 1 - fit.selected
    )
    if asked.split is not None and holdout is None:
        detail = "Every row has the value `tradeoff.split.fit`, so there are no held-out figures."
        notices.append(Notice("tradeoff_no_holdout", detail))
    if left_out := int(np.isnan(fit.total).sum()):
        detail = (
            f"The trade-off leaves out {counted(left_out, 'threshold')} whose index is infinite "
            "or undefined, because a benefit is 0. Set `entropy.c` above `entropy.a`."
        )
        notices.append(Notice("tradeoff_rules_left_out", detail))
    return section, notices


def _evaluate(
    index: entropy.Index, scores: ScoreCounts, part: Flags, favorable_is_positive: bool
) -> tradeoff.Rules | None:
    at = np.flatnonzero(part & (scores.count > 0))
    if not len(at):
        return None
    at = at[np.argsort(scores.group[at], kind="stable")]
    return tradeoff.evaluate(
        index,
        scores.group[at],
        scores.positive[at],
        scores.step[at],
        scores.mass[at],
        rules=SCORE_STEPS + 1,
        favorable_is_positive=favorable_is_positive,
    )


def _solution(
    gamma: float,
    singles: list[int],
    corners: list[int],
    fit: tradeoff.Rules,
    holdout: tradeoff.Rules | None,
) -> Solution:
    best = tradeoff.best_rule(singles, fit.total, gamma)
    if best is None:
        return Solution(
            gamma=gamma, feasible=False, mixture=None, fit=None, holdout=None, best_threshold=None
        )
    weights = tradeoff.best_mixture(corners, fit.total, gamma)
    fitted = _mixed(fit, weights)
    if len(weights) == 2:
        # Two rules are mixed so as to meet the cap exactly; rounding must not show it broken.
        fitted = fitted.model_copy(update={"total": gamma})
    return Solution(
        gamma=gamma,
        feasible=True,
        mixture=[
            MixturePart(threshold=rule / SCORE_STEPS, weight=weight)
            for rule, weight in weights.items()
        ],
        fit=fitted,
        holdout=None if holdout is None else _mixed(holdout, weights),
        best_threshold=BestThreshold(
            threshold=best / SCORE_STEPS,
            fit=_mixed(fit, {best: 1}),
            holdout=None if holdout is None else _mixed(holdout, {best: 1}),
        ),
    )


def _mixed(rules: tradeoff.Rules, weights: dict[int, float]) -> RuleFigures:
    error, total, between = (
        sum(weight * values[rule] for rule, weight in weights.items())
        for values in (rules.error, rules.total, rules.between)
    )
    return RuleFigures(error=error, total=or_null(total), between=or_null(between))


def _extreme_rules(solutions: list[Solution], favoured: Floats) -> list[Notice]:
    """`favoured` is the share of people to whom each rule gives the outcome that they want."""
    notices = []
    for verb, share in (("accepts", favoured), ("rejects", 1 - favoured)):
        gammas = [
            item.gamma
            for item in solutions
            if item.mixture is not None and item.best_threshold is not None
            if any(
                share[round(rule.threshold * SCORE_STEPS)] >= NEARLY_EVERYONE
                for rule in (*item.mixture, item.best_threshold)
                if isinstance(rule, MixturePart | BestThreshold)
            )
        ]
        if gammas:
            detail = (
                f"At {counted(len(gammas), 'cap')}, up to gamma {number(max(gammas), 3)}, the "
                f"trade-off uses a threshold that {verb} nearly everyone (99% or more). Treating "
                "everyone alike can give a low index from a useless rule: read its error too."
            )
            notices.append(Notice(f"tradeoff_{verb}_nearly_everyone", detail))
    return notices
