"""The `envy` section: the audit's test again, on pairs of a true and a reported group."""

from dataclasses import replace

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.benefit import how_bounded
from bop_audit.analysis.gains import named
from bop_audit.analysis.groups import assessed_form
from bop_audit.analysis.json_lines import records
from bop_audit.analysis.methods import methods_for
from bop_audit.arrays import or_null
from bop_audit.metrics.observations import Observed, RealGains
from bop_audit.metrics.obstacles import Obstacle
from bop_audit.schemas.result_benefit import Envy, EnvyPair
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import CleanTally

PAIRS_SHOWN = 100


def envy_section(tally: CleanTally, spec: Spec, level: float) -> Envy | None:
    if spec.envy is None or not tally.misreports:
        return None
    places = {group: place for place, group in enumerate(tally.groups)}
    reported = np.array([places.get(column.reported, -1) for column in tally.misreports])
    # By true group and column. Reporting one's own group is no misreport.
    is_pair = np.arange(len(tally.groups))[:, None] != reported
    # `max_difference` is a promise about the generic model, not about these columns.
    condition = replace(
        spec.condition, required_gain=0.0 - spec.envy.tolerance, max_difference=None
    )
    seen = [condition.observe(column.comparison) for column in tally.misreports]
    methods = [
        methods_for(each, condition, int(each.rows.sum()))[0] for each in _with_one_loss_bound(seen)
    ]
    obstacles = np.column_stack([method.obstacles() for method in methods])[is_pair]
    family = int((obstacles == Obstacle.NONE).sum())
    columns = [gains.assess(condition, method, level=level, family=family) for method in methods]
    gain, lower, upper = np.stack(
        [[each.observed.gain, each.lower, each.upper] for each in columns], axis=-1
    )[:, is_pair]
    uncovered = len(tally.groups) - len(set(reported.tolist()) - {-1})
    untested = uncovered * max(len(tally.groups) - 1, 0)

    certified, violated = lower > condition.required_gain, upper < condition.required_gain
    shown = np.sort(np.lexsort((gain, ~violated))[:PAIRS_SHOWN])
    shown = shown[np.argsort(gain[shown], kind="stable")]
    pairs = [
        EnvyPair(
            group=named(tally, spec, group),
            reported_as=dict(zip(spec.attributes, tally.misreports[at].reported, strict=True)),
            **records(assessed_form(columns[at], np.array([group])))[0],
        )
        for group, at in np.argwhere(is_pair)[shown].tolist()
    ]
    estimate, least_lower, least_upper = map(or_null, gains.smallest(gain, lower, upper))
    may_pass = not untested and not gains.is_doubted(tally, spec)
    return Envy(
        verdict=gains.verdict_of(certified & may_pass, violated),
        **how_bounded(methods[0]),
        tolerance=spec.envy.tolerance,
        estimate=estimate,
        lower=least_lower,
        upper=least_upper,
        pairs_tested=len(gain),
        pairs_untested=untested,
        findings=gains.count_findings(certified, violated),
        pairs=pairs,
    )


def _with_one_loss_bound(columns: list[Observed]) -> list[Observed]:
    """A loss bound that is estimated rests on the largest gain or loss in any column."""
    samples = [each.sample for each in columns if isinstance(each.sample, RealGains)]
    if not samples:
        return columns
    largest = max(sample.largest for sample in samples)
    return [
        replace(each, sample=replace(sample, largest=largest))
        for each, sample in zip(columns, samples, strict=True)
    ]
