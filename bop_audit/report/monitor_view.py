"""What a monitor's report shows, with nothing in it that `min_group_size` hides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bop_audit.errors import Conflict
from bop_audit.explain.measure import Measure
from bop_audit.monitors import history
from bop_audit.monitors.estimates import Record
from bop_audit.report.monitor_plots import Look, Timeline, apart, timeline
from bop_audit.schemas.monitor import Batch, Monitor, MonitorGroup, RunningGain
from bop_audit.schemas.result_base import GroupName, Verdict

LINES_SHOWN = 32
PLOTS_SHOWN = 12
GUARD_PLOTS_SHOWN = 4
_URGENCY = ("violated", "inconclusive", "certified", None)


@dataclass(frozen=True)
class Line:
    group: GroupName
    estimates: RunningGain
    timeline: Timeline | None


@dataclass(frozen=True)
class Part:
    """The metric, or one guard."""

    measure: Measure
    verdict: Verdict | None  # a guard's own
    lines: list[Line]
    left_out: int  # groups that may be shown, but have no room
    hidden: int


@dataclass(frozen=True)
class MonitorReport:
    monitor: Monitor
    parts: list[Part]
    latest: Sequence[Batch]
    min_group_size: int
    people: str
    batches_per_point: float


def prepare(
    monitor: Monitor,
    groups: Iterable[Record],
    points: Mapping[int, bytes],
    latest: Sequence[Batch],
    min_group_size: int,
) -> MonitorReport:
    if monitor.rows is None:
        raise Conflict("no_result", "This monitor was erased, so there is nothing to report.")
    conditions, every = monitor.spec.conditions, list(groups)
    large = [record for record in every if record["rows"] >= min_group_size]
    tables = {number: history.unpack(points[number], len(conditions)) for number in sorted(points)}

    def line(index: int, record: Record, measure: Measure, is_plotted: bool) -> Line:
        group = MonitorGroup.model_validate(record)
        estimates, at = [group, *group.guards][index], group.position
        if not is_plotted or estimates.lower is None:
            return Line(group.group, estimates, None)
        looks = [Look(n, *t[index, :, at].tolist()) for n, t in tables.items() if at < t.shape[2]]
        drawn = timeline(apart(looks, min_group_size), measure, estimates.alarm_number)
        return Line(group.group, estimates, drawn)

    parts = []
    for index, condition in enumerate(conditions):
        measure, plots = Measure(condition), GUARD_PLOTS_SHOWN if index else PLOTS_SHOWN
        ranked = sorted(
            (_URGENCY.index(own["finding"]), own["gain"] is None, own["gain"] or 0, position)
            for position, record in enumerate(large)
            if (own := [record, *record["guards"]][index])["rows"] >= min_group_size
        )
        lines = [
            line(index, large[position], measure, rank < plots)
            for rank, (*_, position) in enumerate(ranked[:LINES_SHOWN])
        ]
        verdict = monitor.guards[index - 1].verdict if index else None
        parts.append(
            Part(measure, verdict, lines, len(ranked[LINES_SHOWN:]), len(every) - len(ranked))
        )
    people = f"{monitor.rows:,}"
    if len(large) < len(every):  # the total, less the groups shown, would be the hidden ones
        people = f"{sum(record['rows'] for record in large):,} or more"
    if min_group_size:
        monitor, latest = _for_circulation(monitor), []
    spread = monitor.batches / max(len(points), 1)
    return MonitorReport(monitor, parts, latest, min_group_size, people, spread)


def _for_circulation(monitor: Monitor) -> Monitor:
    """Sentences and lists may name any group, and a doubt may quote one person's score."""
    withheld = {"detail": "The full report has the details."}
    lists = ("expected_groups", "exclude_groups", "fallback_groups")
    return monitor.model_copy(
        update={
            "summary": "",
            "groups": [],
            "alarm": monitor.alarm and monitor.alarm.model_copy(update={"groups": []}),
            "doubts": [each.model_copy(update=withheld) for each in monitor.doubts],
            "warnings": [each.model_copy(update=withheld) for each in monitor.warnings],
            "spec": monitor.spec.model_copy(update={name: [] for name in lists} | {"metadata": {}}),
        }
    )
