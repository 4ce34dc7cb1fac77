"""The `entropy` and `parity` sections, which describe each model on its own."""

from dataclasses import asdict
from operator import itemgetter

import numpy as np

from bop_audit.arrays import (
    Amounts,
    Floats,
    Indices,
    or_null,
    ratio,
    sum_by,
    whole_people,
    with_nulls,
)
from bop_audit.explain.obstacles import not_independent
from bop_audit.schemas.result_base import ModelRole
from bop_audit.schemas.result_inequality import Entropy, Interval, Parity
from bop_audit.schemas.spec import Spec
from bop_audit.stats import entropy, entropy_intervals, parity
from bop_audit.tally.cleaned import CleanTally

_NO_MEAN = "Everyone's benefit is 0, so the index is undefined. Set `entropy.c` above `entropy.a`."
_INFINITE = (
    "Some people's benefit is 0, which makes the index infinite at alpha 0. "
    "Set `entropy.c` above `entropy.a`, or use a larger alpha."
)


def entropy_section(
    tally: CleanTally, spec: Spec, level: float
) -> tuple[list[Entropy] | None, dict[ModelRole, entropy.Decomposition]]:
    """The section, and each model's figures by group."""
    confusion = confusion_of(tally, spec)
    if confusion is None or not spec.entropy.alphas:
        return None, {}
    if not tally.favorable_is_positive:
        confusion = confusion[:, ::-1, ::-1, ::-1]
    index = entropy.Index(np.array(spec.entropy.alphas), spec.entropy.a, spec.entropy.c)
    is_plain = tally.sampling.is_plain
    intervals = entropy_intervals.intervals(
        index,
        confusion.sum(axis=0).astype(np.int64) if is_plain else np.zeros(8, dtype=np.int64),
        level=level,
        resamples=spec.bootstrap.resamples if is_plain else 0,
        seed=spec.bootstrap.seed,
    )
    counts = {
        model: entropy_intervals.benefit_counts(_of_model(confusion, model))
        for model in spec.models
    }
    parts = {model: entropy.decompose(index, counts[model]) for model in spec.models}
    values = [_value_codes(tally, place) for place in range(len(spec.groups))]
    sizes = [int(codes.max()) + 1 for codes in values]
    value_rows = np.concatenate([sum_by(codes, tally.mass) for codes in values])

    entries = []
    for model, found in parts.items():
        by_chance = p_value = np.nan
        if is_plain:
            by_chance, p_value = entropy.between_against_chance(
                index, counts[model].astype(np.int64)
            )
        net = counts[model][2] - counts[model][0]
        value_net = np.concatenate([sum_by(codes, net) for codes in values])
        by_attribute = with_nulls(entropy.between(index, value_rows, value_net, sizes))
        paired = model == "personalized" and "generic" in parts
        for i, alpha in enumerate(spec.entropy.alphas):
            total = or_null(found.total[i])
            entries.append(
                Entropy(
                    model=model,
                    alpha=alpha,
                    mean_benefit=found.mean,
                    total=total,
                    within=or_null(found.within[i]),
                    between=or_null(found.between[i]),
                    between_by_chance=or_null(by_chance),
                    between_p_value=or_null(p_value),
                    between_by_attribute=dict(zip(spec.attributes, by_attribute[i], strict=True)),
                    total_interval=_interval(intervals[int(model == "personalized"), i]),
                    change=or_null(found.total[i] - parts["generic"].total[i]) if paired else None,
                    change_interval=_interval(intervals[2, i]) if paired else None,
                    reason=None if total is not None else _INFINITE if found.mean else _NO_MEAN,
                    interval_reason=None if is_plain else not_independent(tally.sampling),
                )
            )
    return entries, parts


def parity_section(
    tally: CleanTally, spec: Spec, level: float
) -> tuple[list[Parity] | None, dict[ModelRole, Floats]]:
    """The section, and each model's rates as `[estimate | lower | upper | rows, rate, group]`."""
    confusion = confusion_of(tally, spec)
    if confusion is None:
        return None, {}
    assert tally.models is not None
    rates, unweighted = {}, tally.models.predicted[spec.condition.threshold].unweighted
    for model in spec.models:
        hits, trials = parity.fractions(_of_model(confusion, model))
        if tally.sampling.is_plain:
            rates[model] = np.concatenate([parity.wilson(hits, trials, level), [trials]])
        else:
            people = (
                trials if unweighted is None else parity.fractions(_of_model(unweighted, model))[1]
            )
            rows = whole_people(people)
            rates[model] = np.array([ratio(hits, trials), *[trials * np.nan] * 2, rows])
    entries = [
        Parity(model=model, **{k: or_null(gap) for k, gap in asdict(parity.gaps(found[0])).items()})
        for model, found in rates.items()
    ]
    return entries, rates


def confusion_of(tally: CleanTally, spec: Spec) -> Amounts | None:
    """The counts by group, label and each model's class, where there are two known classes."""
    counts = tally.models and tally.models.predicted.get(spec.condition.threshold)
    return counts.confusion if counts and tally.rows.any() else None


def _of_model(confusion: Amounts, model: ModelRole) -> Amounts:
    """`[group, label, prediction]`."""
    table: Amounts = confusion.sum(axis=3 if model == "generic" else 2)
    return table


def _value_codes(tally: CleanTally, attribute: int) -> Indices:
    values = list(map(itemgetter(attribute), tally.groups))
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(codes.__getitem__, values), dtype=np.intp, count=len(values))


def _interval(ends: Floats) -> Interval | None:
    lower, upper = with_nulls(ends)
    return None if lower is None else Interval(lower=lower, upper=upper)
