"""Text for a terminal. Results go to standard output, and all else to standard error."""

import shutil
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from bop_audit.explain.measure import Measure
from bop_audit.explain.recommendation import Status, status_of
from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.comparison import ComparedAudit, Comparison, GroupFigures
from bop_audit.schemas.monitor import Monitor, MonitorGroup
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_base import GroupName
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.schemas.rollout import Rollout
from bop_audit.schemas.spec import Spec

_SHOWN = 20
_SLICES_SHOWN = 5
_STYLES = {"certified": "bold green", "violated": "bold red", "inconclusive": "bold yellow"}


def inert(text: str) -> str:
    """Spell out control characters, with which a group's name could redraw the screen."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf") else character
        for character in text
    )


@contextmanager
def progress_bar(task: str) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    hidden = not sys.stderr.isatty()
    with Progress(console=console, transient=True, disable=hidden, redirect_stdout=False) as bar:
        task_id = bar.add_task(task, total=1)
        yield lambda done: bar.update(task_id, completed=done)


def print_audit(audit: Audit) -> None:
    result = audit.result
    assert result is not None
    console = _console()
    style = _STYLES.get(result.verdict or "", "bold")
    if audit.rejections:
        console.print("A reviewer has rejected this version. Do not release it.", style="bold red")
    if result.headline:
        console.print(inert(result.headline), style=style)
    console.print(inert(result.summary))
    if result.bop:
        blocking = result.bop.blocking_groups
        groups = [*blocking, *(group for group in result.groups if group not in blocking)]
        statuses = [status_of(group, audit.spec, result) for group in groups[:_SHOWN]]
        console.print(_group_table(groups, statuses, result.data.groups, audit.spec))
        if result.guaranteed is not None:
            console.print(f"The bounds are {'' if result.guaranteed else 'not '}guaranteed.")
    for guard in result.guards:
        console.print(f"Guard on {guard.metric}: {guard.verdict}")
    slices = result.slices.items[:_SLICES_SHOWN] if result.slices else []
    for each in (each for each in slices if each.finding == "violated"):
        console.print(f"Violated slice: {_name(each.group)}")
    for attribute in result.attributes or ():
        console.print(f"Attribute {inert(attribute.attribute)}: {attribute.finding}")
    if result.envy:
        console.print(f"Envy-freeness: {result.envy.verdict}")
    for total in result.calibration.overall if result.calibration else ():
        console.print(
            f"Calibration, {total.model} model: {total.observed:,.0f} observed, "
            f"{total.expected:,.1f} expected"
        )
    for parity in [] if result.bop else result.parity or []:
        for name, value in parity:
            if isinstance(value, float):
                console.print(f"{name.replace('_', ' ').capitalize()}: {value:.4f}")
    _print_remarks(console, result)
    action = f" Action: {result.decision.action}." if result.decision else ""
    console.print(f"Verdict: {result.verdict or 'none'}.{action}", style="dim")
    if audit.record_hash:
        console.print(f"Stored as audit {audit.id}", style="dim")


def _name(group: GroupName) -> str:
    return inert(", ".join(f"{k}: {'(missing)' if v is None else v}" for k, v in group.items()))


def print_monitor(monitor: Monitor) -> None:
    console = _console()
    style = _STYLES.get(monitor.verdict or "", "bold")
    console.print(f"Verdict: {monitor.verdict or 'none'}", style=style)
    console.print(inert(monitor.summary))
    if monitor.groups:
        measure = Measure(monitor.spec.condition)
        statuses = [
            Status(g.finding, measure.finding(g.finding) + ", alarm" * bool(g.alarm_number))
            for g in monitor.groups
        ]
        console.print(
            _group_table(monitor.groups, statuses, monitor.group_count or 0, monitor.spec)
        )
    for guard in monitor.guards:
        console.print(f"Guard on {guard.metric}: {guard.verdict}")
    _print_remarks(console, monitor)


def print_rollout(rollout: Rollout) -> None:
    console = _console()
    for group in rollout.personalized[:_SHOWN]:
        console.print(f"Gets the personalized model: {_name(group)}")
    if (left_out := len(rollout.personalized) - _SHOWN) > 0:
        console.print(f"Groups not shown: {left_out:,}.")


def print_comparison(comparison: Comparison) -> None:
    def shown(side: GroupFigures | None, audit: ComparedAudit) -> list[str]:
        gain = _gain(side.gain if side else None, _in_points(audit.metric))
        return [gain, (side.finding or "not judged") if side else "no rows"]

    console = _console()
    console.print(inert(comparison.summary))
    for each in comparison.spec_differences:
        console.print(inert(f"{each.member}: {each.audit!r}, and in the other {each.other!r}"))
    sides = comparison.audit, comparison.other
    rates = dict.fromkeys(side.metric for side in sides if _in_points(side.metric))
    notes = [f"Gains in {metric} are in percentage points." for metric in rates]
    if (left_out := len(comparison.items) - _SHOWN) > 0:
        notes.append(f"Groups not shown: {left_out:,}.")
    caption = " ".join(notes)
    headings = "Group", "Gain", "Finding", "Other gain", "Other finding"
    table = Table(*headings, box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
    for item in comparison.items[:_SHOWN]:
        table.add_row(_name(item.group), *shown(item.audit, sides[0]), *shown(item.other, sides[1]))
    console.print(table)


def _console() -> Console:
    width = shutil.get_terminal_size((100, 24)).columns
    return Console(markup=False, emoji=False, highlight=False, width=width)


def _print_remarks(console: Console, found: Result | Monitor) -> None:
    for doubt in found.doubts:
        if doubt.detail not in found.summary:
            state = "Overruled doubt" if doubt.accepted else "Doubt"
            console.print(f"{state} ({doubt.code}): {inert(doubt.detail)}", style="yellow")
    for warning in found.warnings:
        console.print(f"Warning: {inert(warning.detail)}", style="yellow")


def _in_points(metric: str | None) -> bool:
    return metric in METRICS and METRICS[metric].is_rate  # a newer service may know more metrics


def _gain(value: float | None, in_points: bool) -> str:
    if value is None:
        return "-"
    return f"{value * 100:+.2f}" if in_points else f"{value:+.4g}"


def _group_table(
    groups: Sequence[GroupResult | MonitorGroup], statuses: list[Status], count: int, spec: Spec
) -> Table:
    measure, groups = Measure(spec.condition), groups[:_SHOWN]
    notes = ["Gains and bounds are in percentage points."] if measure.is_rate else []
    if (left_out := count - len(groups)) > 0:
        notes.append(f"Groups not shown: {left_out:,}.")
    table = Table(
        box=box.SIMPLE_HEAD,
        caption=" ".join(notes),
        caption_justify="left",
        pad_edge=False,
        collapse_padding=True,
    )
    table.add_column("Group", overflow="fold")
    for heading in ("Rows", "Gain", measure.plain_title, "Bounds"):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column("Status")
    for group, status in zip(groups, statuses, strict=False):
        is_decided = isinstance(group, GroupResult) and group.rollout
        table.add_row(
            _name(group.group),
            f"{group.rows:,}",
            measure.gain(group.gain),
            measure.plain(group.gain, getattr(group, "generic_risk", None)),
            measure.bounds(group.lower, group.upper),
            f"{status.words}: {status.gets}" if is_decided else status.words,
        )
    return table
