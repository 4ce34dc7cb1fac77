"""A monitor with no service around it, and synthetic batches for it."""

from datetime import UTC, datetime

import numpy as np

from bop_audit.monitors import history, state, steps
from bop_audit.monitors.estimates import Estimates
from bop_audit.monitors.standing import standing
from bop_audit.monitors.terms import check_terms
from bop_audit.report.html import render_monitor
from bop_audit.schemas.monitor import Batch, Monitor, MonitorTerms
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.local import local_limits
from bop_audit.tables.reading import count_table

COUNTED = {"columns": {"count": "n"}}
MOMENT = datetime(2027, 3, 1, 9, tzinfo=UTC)


class Watch:
    def __init__(self, horizon=100, limits=None, **spec):
        self.spec = parse_spec({"groups": ["g"], **spec})
        check_terms(self.spec)
        self.terms = MonitorTerms(spec=self.spec, horizon=horizon)
        self.limits = local_limits(limits)
        self.stored = state.encode(steps.start(self.terms))
        self.points, self.batches = {}, []

    @property
    def estimates(self):
        return Estimates.of(self.spec, state.decode(self.stored))

    @property
    def standing(self):
        return standing(self.estimates, self.terms.horizon)

    @property
    def groups(self):
        return {group.group["g"]: group for group in self.standing.groups}

    def add(self, table):
        number = len(self.points) + 1
        tally = count_table(table, self.spec, self.limits)
        before = state.decode(self.stored)
        step = steps.advance(self.terms, before, f"week-{number}", tally, self.limits)
        self.stored = state.encode(step.state)
        if step.refusal:
            raise step.refusal
        found = self.standing
        self.points[number] = history.pack(self.estimates)
        facts = {"rows": step.rows, "verdict": found.verdict, "alarms": step.alarms}
        facts |= {"doubts": [], "warnings": [], "record_hash": "0" * 64, "submitted_by": None}
        self.batches.append(
            Batch(batch=f"week-{number}", number=number, created_at=MOMENT, **facts)
        )
        return found

    def report(self, **options):
        record = {"name": "screening", "status": "open", "project": "default", "attempt": 1}
        record |= {"created_at": MOMENT, "updated_at": MOMENT, "record_hash": "f" * 64}
        record |= dict.fromkeys(["closed_at", "erased_at", "submitted_by"])
        monitor = Monitor(**record, **dict(self.terms), **dict(self.standing))
        alarm = monitor.alarm and monitor.alarm.number
        numbers = history.numbers_to_plot(monitor.batches, monitor.group_count, alarm)
        points = {number: self.points[number] for number in numbers}
        latest = self.batches[::-1][:10]
        return render_monitor(monitor, self.estimates.records(), points, latest, **options)


def counts(groups, rows=500):
    """Grouped lines. `groups` gives each group's helped and hurt, and may give its rows too."""
    lines = [
        (name, label, generic, personalized, n)
        for name, (helped, hurt, *size) in groups.items()
        for rest in [(size[0] if size else rows) - helped - hurt]
        for label, generic, personalized, n in [
            (1, 0, 1, helped),
            (1, 1, 0, hurt),
            (1, 1, 1, rest // 3),
            (0, 0, 0, rest - rest // 3),
        ]
    ]
    return table(lines, "n")


def table(lines, *more):
    names = ["g", "label", "generic", "personalized", *more]
    return {
        name: list(column) for name, column in zip(names, zip(*lines, strict=True), strict=True)
    }


def drawn(rng, gains, rows=500):
    """A batch in which the models disagree on 10% of each group, with these true gains."""
    chances = {name: [0.05 + gain / 2, 0.05 - gain / 2, 0.9] for name, gain in gains.items()}
    return counts(
        {name: rng.multinomial(rows, p)[:2].tolist() for name, p in chances.items()}, rows
    )


def scored(rng, rows, groups="ab"):
    """Two honest models' probabilities, of which the personalized one is sharper."""
    signal, own = rng.normal(size=(2, rows))
    return {
        "g": rng.choice(list(groups), rows).tolist(),
        "label": (rng.random(rows) < 1 / (1 + np.exp(-signal - own))).astype(int).tolist(),
        "generic": (1 / (1 + np.exp(-signal))).tolist(),
        "personalized": (1 / (1 + np.exp(-signal - own))).tolist(),
    }
