"""What the tally of a follow-up, an experiment or a table of counts says about itself."""

from collections.abc import Iterator

import numpy as np

from bop_audit.arrays import count_by
from bop_audit.errors import data_error, spec_error
from bop_audit.explain.wording import counted
from bop_audit.metrics.distances import ABSOLUTE_ERROR
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import class_key
from bop_audit.tables.cleaning.groups import describe
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tables.faults import quote, rows_phrase
from bop_audit.tally.cleaned import Group, Notice
from bop_audit.tally.comparison import FollowUp
from bop_audit.tally.sections import Cells

_MOSTLY = 0.5


def follow_up_of(resolved: Resolved, spec: Spec) -> FollowUp | None:
    if spec.horizon is None:
        return None
    cells, size = resolved.sections["follow_up"], resolved.groups
    cells = cells.take(cells.keys["status"].integers() >= 0)
    by_status = count_by(4 * cells.group + cells.keys["status"].integers(), cells.count, 4 * size)
    pseudo_weight, longest = np.ones(size), np.full(size, np.inf)
    np.maximum.at(pseudo_weight, cells.group, cells.sums["pseudo.highest"])
    np.minimum.at(longest, cells.group, cells.sums["time.highest"])
    shortest = float(longest.min(initial=spec.horizon))
    return FollowUp(by_status.reshape(size, 4), pseudo_weight, longest < spec.horizon, shortest)


def require_follow_up(resolved: Resolved, spec: Spec) -> None:
    found = follow_up_of(resolved, spec)
    if found and found.is_short.any() and not len(resolved.sections["main"].count):
        raise spec_error(
            f"Nobody was followed to the `horizon` of {spec.horizon:g}. The longest that works in "
            f"every group is {found.longest_horizon:g}. It has the unit of `columns.time`.",
            "/horizon",
            "horizon_beyond_follow_up",
        )


def layout_notices(resolved: Resolved, spec: Spec, groups: list[Group]) -> Iterator[Notice]:
    main = resolved.sections["main"]
    if (found := follow_up_of(resolved, spec)) and found.is_short.any():
        first = describe(tuple(enumerate(groups[found.is_short.argmax()])), spec)
        yield Notice(
            "short_follow_up",
            f"In {counted(int(found.is_short.sum()), 'group')}, such as {first}, nobody was "
            "followed "
            f"to the horizon; the longest that works is {found.longest_horizon:g}. Shorten "
            "`horizon`.",
        )
    if spec.beyond_range == "clip":
        capped = main.take(main.keys["capped"].integers() == 1)
        generic, personalized = count_by(capped.keys["arm"].integers(), capped.count, 2).tolist()
        yield Notice(
            "capped_outcomes",
            f"The answer is about outcomes capped at `value_range`: {rows_phrase(generic)} of the "
            f"generic arm and {rows_phrase(personalized)} of the personalized arm were capped. "
            "Check that the cap was chosen in advance.",
        )
    if spec.condition.metric is ABSOLUTE_ERROR and resolved.labels_are_numbers:
        zeros = main.count[main.keys["label"].where(lambda value: class_key(value) == "0")].sum()
        if zeros > _MOSTLY * main.count.sum():
            yield Notice(
                "mostly_zero_labels",
                "Most labels are 0, so `absolute_error` rewards a model for predicting too little, "
                "which `deviance` does not. Use that for counts and costs.",
            )
    if spec.allocation and spec.columns.count:
        _require_single_outcomes(main, spec)


def _require_single_outcomes(main: Cells, spec: Spec) -> None:
    """One line for an arm of many people holds their mean, which hides how much they vary."""
    value, ends = main.sums["personalized.lowest"], spec.condition.value_range or ()
    if (main.sums["lines"] == 1).all() and ((main.count > 1) & ~np.isin(value, ends)).any():
        raise data_error(
            "averaged_lines",
            f"Each group has one line an arm, so {quote(spec.columns.value)} seems to hold means, "
            "which hide how much people vary. Group by the outcome too, with a count for each.",
            spec.columns.value,
        )
