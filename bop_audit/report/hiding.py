"""Take small groups out of an audit before any words are made from it.

What is not known to be safe is withheld, such as a group that was not seen to be large. Slices
overlap each other and the groups, so one can be subtracted from another. They keep their numbers
only if every part that they are made of is large.
"""

from bop_audit.explain.anonymous import anonymous
from bop_audit.report.selection import Selection
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.result import AuditWarning, DataSummary, Result
from bop_audit.schemas.result_base import VERDICTS
from bop_audit.schemas.result_benefit import (
    Benefit,
    Bounded,
    Envy,
    FindingCounts,
    GuardResult,
    SmallestGain,
)
from bop_audit.schemas.result_calibration import Calibration
from bop_audit.schemas.result_decision import AttributeWorth, BoundedGain, Decision, Slices
from bop_audit.schemas.result_groups import Merits
from bop_audit.schemas.result_limits import Limits

_MERITS = tuple(Merits.model_fields)
_NO_HEADLINE = dict.fromkeys(("estimate", "lower", "upper"))
_NO_GAIN = dict.fromkeys(BoundedGain.model_fields)


def without_small_groups(audit: Audit, result: Result, selection: Selection) -> Audit:
    pooled = not selection.totals_withheld
    safe = Result(
        verdict=result.verdict,
        guaranteed=result.guaranteed,
        summary="",  # it names groups; the report words its own
        doubts=[doubt.model_copy(update={"detail": anonymous(doubt)}) for doubt in result.doubts],
        decision=result.decision and _decision(result.decision, selection),
        slices=result.slices and _slices(result.slices, selection),
        slices_reason=result.slices_reason,
        attributes=result.attributes and _attributes(result.attributes, result.slices, selection),
        data=_data(result.data, selection),
        bop=result.bop and _benefit(result.bop, selection),
        guards=[_guard(guard, selection) for guard in result.guards],
        groups=selection.shown,
        limits=result.limits if pooled else _limits(result.limits, selection),
        entropy=result.entropy if pooled else None,
        # A gap is two groups' rates, and a small group is the likeliest to be one of them.
        parity=None if selection.hidden.groups else result.parity,
        envy=result.envy and _envy(result.envy, selection),
        tradeoff=result.tradeoff if pooled else None,
        calibration=_calibration(result.calibration, selection) if pooled else None,
        warnings=list(
            dict.fromkeys(AuditWarning(code=w.code, detail=anonymous(w)) for w in result.warnings)
        ),
        method_version=result.method_version,
    )
    # The result does not give these groups' sizes, and free text may name anyone.
    spec = audit.spec.model_copy(
        update={"expected_groups": [], "exclude_groups": [], "fallback_groups": []}
        | {"envy": None, "metadata": {}}
    )
    reviews = {
        name: [review.model_copy(update={"reason": None}) for review in getattr(audit, name)]
        for name in ("reviews", "rejections")
    }
    return audit.model_copy(update={"result": safe, "spec": spec, "metadata": {}, **reviews})


def _data(data: DataSummary, selection: Selection) -> DataSummary:
    # With the digest, hidden counts could be found by trying each until the hash fits.
    changes: dict[str, object] = {"digest": ""}
    if selection.totals_withheld:
        changes |= {"rows": selection.large.rows, "lines": None, "effective_rows": None}
    return data.model_copy(update=changes)


def _benefit(bop: Benefit, selection: Selection) -> Benefit:
    changes: dict[str, object] = {**_without_loss_bound(bop), "least_certain_group": None}
    changes["blocking_groups"] = [
        g for g in selection.shown if g.finding not in ("certified", None)
    ]
    changes["findings"] = FindingCounts(
        **{name: selection.large.findings[name] for name in VERDICTS}
    )
    if selection.hidden.groups:
        # Each of these is some one group's own figure.
        tests = {
            name: test.model_copy(update={"p_value": None})
            for name, test in bop.tests
            if hasattr(test, "p_value")
        }
        changes |= {
            **_NO_HEADLINE,
            "worst_group": None,
            "tests": bop.tests.model_copy(update=tests),
        }
    if selection.totals_withheld:
        changes |= dict.fromkeys(("overall_gain", "generic_risk", "personalized_risk", *_MERITS))
        changes |= {"rows": selection.large.rows, "effective_rows": None}
    return bop.model_copy(update=changes)


def _guard(guard: GuardResult, selection: Selection) -> GuardResult:
    lines = [
        line
        for line in guard.blocking_groups
        if selection.may_name(line.group) and line.rows >= selection.min_group_size
    ]
    gone = dict.fromkeys(("overall_gain", "worst_group", "least_certain_group", *_MERITS))
    gone |= _without_loss_bound(guard)
    return guard.model_copy(update={**_NO_HEADLINE, **gone, "blocking_groups": lines})


def _envy(envy: Envy, selection: Selection) -> Envy:
    pairs = [
        pair
        for pair in envy.pairs
        if selection.may_name(pair.group) and selection.may_name(pair.reported_as)
        if pair.rows >= selection.min_group_size
    ]
    return envy.model_copy(update={**_NO_HEADLINE, **_without_loss_bound(envy), "pairs": pairs})


def _without_loss_bound(section: Bounded) -> dict[str, None]:
    """An estimated loss bound shows one person's gain, and the others rest on one group."""
    gone = ["reach"] * (not section.guaranteed)
    if isinstance(section, SmallestGain):
        gone += ["break_even_difference", "covered_cluster_share"]
    return dict.fromkeys(gone)


def _calibration(calibration: Calibration | None, selection: Selection) -> Calibration | None:
    """Everyone's curves alone, since a part of a group's curve rests on a tenth of its people."""
    if calibration is None:
        return None
    everyone = calibration.curves[0]
    models = [
        model.model_copy(
            update={
                "reliability": [p for p in model.reliability if p.rows >= selection.min_group_size]
            }
        )
        for model in everyone.models
    ]
    return calibration.model_copy(
        update={"curves": [everyone.model_copy(update={"models": models})]}
    )


def _limits(limits: Limits | None, selection: Selection) -> Limits | None:
    """Without the figures from which the number of rows could be worked out."""
    if limits is None or not selection.large.rows:
        return None
    telling = ("error_floor", "mse_floor", "mse_ceiling", "max_groups", "max_attributes")
    changes = {
        **dict.fromkeys((*telling, "min_epsilon", "error_floor_for_sizes")),
        "rows": selection.large.rows,
        "summary": "",
    }
    parts = {
        name: part.model_copy(update={k: v for k, v in changes.items() if hasattr(part, k)})
        for name, part in (("testing", limits.testing), ("estimation", limits.estimation))
    }
    return limits.model_copy(update=parts)


def _decision(decision: Decision, selection: Selection) -> Decision:
    changes: dict[str, object] = {
        "shortfalls": [line for line in decision.shortfalls if selection.may_name(line.group)],
        "most_hopeful": decision.most_hopeful
        if selection.may_name(decision.most_hopeful)
        else None,
        "undecided_groups": list(filter(selection.may_name, decision.undecided_groups)),
    }
    if selection.hidden.groups:
        # Each of these tells how the hidden groups fared, or how large they are.
        changes |= dict.fromkeys(
            ("share_confirmed", "rollout_gain", "fallback_rows", "undecided_count")
        )
        changes["groups_confirmed"] = selection.gets["personalized"].groups
    if selection.totals_withheld:
        changes |= {"overall": BoundedGain(**_NO_GAIN), "worthwhile_gain": None}
    return decision.model_copy(update=changes)


def _slices(slices: Slices, selection: Selection) -> Slices:
    if _has_only_large_parts(slices, selection):
        # A slice may still have no row that the metric uses, and its name is a small group's.
        return slices.model_copy(update={"items": [item for item in slices.items if item.rows]})
    items = [
        item.model_copy(update={**_NO_GAIN, "rows": 0})
        for item in slices.items
        if item.finding == "violated" and item.rows >= selection.min_group_size
    ]
    return slices.model_copy(update={"items": items, "violated": len(items), "smallest_part": None})


def _attributes(
    attributes: list[AttributeWorth], slices: Slices | None, selection: Selection
) -> list[AttributeWorth]:
    changes: dict[str, object] = {} if _has_only_large_parts(slices, selection) else {"values": []}
    if selection.totals_withheld:
        changes |= _NO_GAIN
    least = selection.min_group_size
    # Gaps in a model's column can leave a value with few rows, and the others would reveal it.
    return [
        each.model_copy(
            update=changes | ({"values": []} if any(v.rows < least for v in each.values) else {})
        )
        for each in attributes
    ]


def _has_only_large_parts(slices: Slices | None, selection: Selection) -> bool:
    return slices is not None and (slices.smallest_part or 0) >= selection.min_group_size
