"""The `attributes` section: what is lost by training the model without each attribute?"""

from dataclasses import replace

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.decision import bounded_gain
from bop_audit.analysis.methods import methods_for
from bop_audit.analysis.slices import cut
from bop_audit.metrics.observations import Observed
from bop_audit.schemas.result_decision import AttributeWorth, ValueGain, Worth
from bop_audit.tally.cleaned import CleanTally

VALUES_SHOWN = 100


def attributes_section(
    tally: CleanTally, main: gains.Assessment, worthwhile: float | None
) -> list[AttributeWorth] | None:
    slicing = tally.slicing
    if slicing is None or not slicing.without:
        return None
    # `max_difference` is a promise about the generic model, not about these columns.
    condition = replace(main.condition, required_gain=worthwhile or 0.0, max_difference=None)
    by_value = {}
    for attribute, comparison in slicing.without.items():
        if attribute in slicing.values and not slicing.people_span:
            cuts = cut(slicing, [(attribute,)])
            by_value[attribute] = cuts, cuts.observe(condition, comparison)
    attributes = len(slicing.without)
    tests = attributes + sum(int(np.count_nonzero(seen.rows)) for _, seen in by_value.values())

    def assess(seen: Observed) -> gains.Assessment:
        """Lower bounds share the level among all tests, and upper ones among the attributes."""
        method = methods_for(seen, condition, main.judged_rows)[0]
        return gains.assess(condition, method, level=main.level / tests, family=attributes / tests)

    entries = []
    for attribute, comparison in slicing.without.items():
        overall = assess(condition.observe(comparison.everyone))
        helps, values = bool(overall.certified[0]), []
        # An attribute whose values could not be tested may yet matter greatly to a few people.
        is_small = False
        if attribute in by_value:
            cuts, seen = by_value[attribute]
            found = assess(seen)
            helps |= bool(found.certified.any())
            is_small = bool(overall.violated[0] and found.violated[seen.rows > 0].all())
            best = np.argsort(-found.lower, kind="stable")
            values = [
                ValueGain(
                    value=cuts.name(at)[attribute],
                    rows=seen.rows[at],
                    **dict(bounded_gain(found, at)),
                )
                for at in np.sort(best[seen.rows[best] > 0][:VALUES_SHOWN]).tolist()
            ]
        finding: Worth = "undecided"
        if worthwhile is not None and not main.doubted:
            finding = "worth_asking" if helps else "negligible" if is_small else finding
        entries.append(
            AttributeWorth(
                attribute=attribute,
                values=values,
                finding=finding,
                **dict(bounded_gain(overall, 0)),
            )
        )
    return entries
