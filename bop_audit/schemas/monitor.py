"""A monitor as the service shows it: its terms, what its batches show so far, and their history."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from bop_audit.schemas.audit import Page
from bop_audit.schemas.members import Member
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result import AuditWarning, Doubt
from bop_audit.schemas.result_base import GroupName, Section, Verdict
from bop_audit.schemas.spec import Spec

DEFAULT_HORIZON = 100


class MonitorTerms(Member):
    """What a monitor watches. The terms never change."""

    spec: Spec
    """An audit's spec, with a metric whose loss bound is known."""
    horizon: int = Field(DEFAULT_HORIZON, ge=1, le=1_000_000)
    """The number of batches over which the chance of a false alarm stays within 1 − `confidence`.
    After that it grows in proportion."""


class RunningGain(Section):
    """What a group has gained on one metric, over all batches so far."""

    rows: int
    """The group's people that the metric uses."""
    gain: float | None
    """Their mean gain. Null without rows, like both bounds."""
    lower: float | None
    """A lower bound on the true gain, which holds however often one looks."""
    upper: float | None
    """An upper bound, which also allows for the number of groups."""
    finding: Verdict | None
    """It is `violated` after an alarm, whatever the bounds say. Null in `fallback_groups`."""
    alarm_number: int | None
    """The number of the batch at which its alarm sounded."""


class GuardGain(RunningGain):
    """A group's running gain on a guard."""

    metric: str
    """The guard's metric."""


class MonitorGroup(RunningGain):
    """A group, with its running gain on the monitor's own metric."""

    group: GroupName
    """Each attribute's value, as it was first spelled."""
    position: int
    """Its position among the groups in order of first appearance, from 0."""
    first_number: int
    """The number of the batch in which it first appeared."""
    guards: list[GuardGain]
    """One for each guard in the spec."""


class Alarm(Section):
    """Harm that has set in. An alarm stays on."""

    batch: str
    """The id of the batch at which the first alarm sounded."""
    number: int
    """That batch's number."""
    groups: list[GroupName]
    """The first 100 groups whose alarm has sounded, then or since."""


class MonitorDoubt(Doubt):
    """A doubt that arose in some batch. It stays for the life of the monitor."""

    batch: str
    """The id of the batch in which it first arose."""


class MonitorWarning(AuditWarning):
    """A warning about some batch."""

    batch: str | None
    """The id of the latest batch that gave it. Null if it is about all of them together."""


class GuardVerdict(Section):
    """How a guard stands."""

    metric: str
    """The guard's metric."""
    required_gain: float
    """What every group must gain on it."""
    verdict: Verdict
    """Its verdict over all groups."""


class Standing(Section):
    """What all batches so far show."""

    batches: int
    """The number of batches that were counted."""
    rows: int | None = None
    """The people in them. Null once the monitor is erased, like the other totals."""
    rows_dropped: int | None = None
    """The people dropped for a missing label or prediction."""
    rows_excluded: int | None = None
    """The people in `exclude_groups`."""
    verdict: Verdict | None = None
    """As in an audit, over all batches so far. An alarm makes it `violated`."""
    summary: str
    """What was found, for whom, and what to do next, in plain words."""
    alarm: Alarm | None = None
    """Null until an alarm sounds."""
    doubts: list[MonitorDoubt] = Field(default_factory=list)
    """While one is open, nothing is certified."""
    guards: list[GuardVerdict] = Field(default_factory=list)
    """One for each guard in the spec."""
    group_count: int | None = None
    """The number of groups so far."""
    groups: list[MonitorGroup] = Field(default_factory=list)
    """The first 100 groups: violated ones, then inconclusive ones, each by gain from the lowest."""
    positive_label: str | None = None
    """The class that is taken as positive."""
    warnings: list[MonitorWarning] = Field(default_factory=list)
    """Things to know before relying on the verdict."""
    method_version: int | None = None
    """The version of the methods when it was opened. Each batch is judged by the current ones."""

    @property
    def open_doubts(self) -> list[MonitorDoubt]:
        return [doubt for doubt in self.doubts if not doubt.accepted]


class MonitorRecord(Section):
    """What is known of every monitor, whatever its state."""

    name: str
    """Its name, which is unique in the project and is never free again."""
    status: Annotated[Literal["open", "closed", "erased"], OPEN_ENUM]
    """Only an `open` monitor takes batches."""
    project: str
    """The project that owns it."""
    created_at: datetime
    """When it was opened."""
    updated_at: datetime
    """When its standing last changed."""
    closed_at: datetime | None
    """When it was closed."""
    erased_at: datetime | None
    """When its batches and figures were erased."""
    spec: Spec
    """The spec, with the policy and defaults filled in."""
    horizon: int
    """The number of batches over which the chance of a false alarm is bounded."""
    attempt: int
    """Its number among the project's monitors of this model, version and policy."""
    submitted_by: str | None
    """The id of the key that opened it. Null where no key was needed."""
    record_hash: str
    """The hash of its latest entry in the chain."""


class Monitor(Standing, MonitorRecord):
    """Evidence about one pair of models, which adds up as batches arrive."""


class Batch(Section):
    """A batch that a monitor has counted."""

    batch: str
    """The id that it was sent under."""
    number: int
    """Its position in the order of counting, from 1."""
    created_at: datetime
    """When it was counted."""
    submitted_by: str | None
    """The id of the key that sent it."""
    rows: int
    """The people in it."""
    verdict: Verdict
    """The monitor's verdict after it, over all batches until then."""
    alarms: int
    """The number of groups whose alarm it set off."""
    doubts: list[Doubt]
    """The doubts that its rows gave."""
    warnings: list[AuditWarning]
    """The warnings that its rows gave."""
    record_hash: str
    """The hash of its entry in the chain."""


class MonitorPage(Page):
    """A page of monitors."""

    items: list[Monitor]
    """Newest first."""


class BatchPage(Page):
    """A page of a monitor's history."""

    items: list[Batch]
    """Newest first."""


class MonitorGroupPage(Page):
    """A page of a monitor's groups."""

    items: list[MonitorGroup]
    """In order of first appearance, which later batches do not change."""
