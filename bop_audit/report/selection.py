"""One pass over an audit's groups: keep the few that matter most, and count the rest."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from bop_audit.schemas.result import Result
from bop_audit.schemas.result_base import GroupName
from bop_audit.schemas.result_groups import GroupResult

Record = dict[str, Any]
Key = frozenset[tuple[str, str | None]]
_URGENCY = {"violated": 0, "inconclusive": 1, "certified": 2}
_RECIPIENTS_NAMED = 10


def key_of(group: GroupName) -> Key:
    return frozenset(group.items())


@dataclass
class Headcount:
    groups: int = 0
    rows: int = 0
    findings: Counter[str | None] = field(default_factory=Counter)

    @property
    def blocking(self) -> int:
        return self.findings["violated"] + self.findings["inconclusive"]

    def add(self, record: Record) -> None:
        self.groups += 1
        self.rows += record["rows"]
        self.findings[record["finding"]] += 1


@dataclass
class Recipients:
    """The groups that get one model, apart from hidden ones."""

    groups: int = 0
    rows: int = 0
    named: list[GroupName] = field(default_factory=list)  # the first few

    def add(self, record: Record) -> None:
        self.groups += 1
        self.rows += record["rows"]
        if self.groups <= _RECIPIENTS_NAMED:
            self.named.append(record["group"])


@dataclass
class Selection:
    min_group_size: int
    shown: list[GroupResult] = field(default_factory=list)
    large: Headcount = field(default_factory=Headcount)
    hidden: Headcount = field(default_factory=Headcount)
    gets: dict[str | None, Recipients] = field(default_factory=lambda: defaultdict(Recipients))
    hides_people: bool = False
    cover: int = 0  # the different people whose unknown gains are mixed in the hidden groups' total
    # Of the groups that the result names, those that were seen to be large enough.
    cleared: set[Key] = field(default_factory=set)

    @property
    def left_out(self) -> int:
        """Groups that there was no room for."""
        return self.large.groups - len(self.shown)

    @property
    def totals_withheld(self) -> bool:
        """Whether a total less the large groups would give figures on too few people."""
        return self.hides_people and self.cover < self.min_group_size

    def may_name(self, group: GroupName | None) -> bool:
        return group is not None and key_of(group) in self.cleared


def select(result: Result, groups: Iterable[Record], room: int, min_group_size: int) -> Selection:
    selection = Selection(min_group_size)
    named = {key_of(group) for group in _named(result) if group} if min_group_size else set()

    spans = any(warning.code == "people_in_several_groups" for warning in result.warnings)

    def large() -> Iterator[Record]:
        for record in groups:
            if record["rows"] < min_group_size:
                selection.hidden.add(record)
                # A fallback group is known to gain 0, and one person may be in many small groups.
                is_fallback = record["finding"] is None and record.get("rollout") is not None
                rows = 0 if is_fallback else record["rows"]
                selection.cover = max(selection.cover, rows) if spans else selection.cover + rows
                continue
            selection.large.add(record)
            selection.gets[record.get("rollout")].add(record)
            if named and (key := key_of(record["group"])) in named:
                selection.cleared.add(key)
            yield record

    chosen = heapq.nsmallest(room, large(), key=_rank)
    # Under a metric that uses only some rows, a group without any may still have people.
    uses_every_row = selection.large.rows + selection.hidden.rows == result.data.rows
    selection.hides_people = bool(
        selection.hidden.rows if uses_every_row else selection.hidden.groups
    )
    selection.shown = [
        GroupResult.model_validate(without_small_rates(record, min_group_size)) for record in chosen
    ]
    return selection


def without_small_rates(record: Record, least: int) -> Record:
    """A large group's rate can still rest on few people, such as its one positive case."""
    if not least or not record["rates"]:
        return record

    def is_small(rate: Record | None) -> bool:
        return rate is not None and (rate.get("rows") or 0) < least

    def blanked(rates: Record) -> Record:
        # Any of these could be worked out from the other two and the selection rate.
        linked = ("true_positive_rate", "false_positive_rate", "precision")
        small = any(is_small(rates[name]) for name in linked)
        return rates | dict.fromkeys(linked) if small else rates

    return record | {"rates": [blanked(rates) for rates in record["rates"]]}


def _named(result: Result) -> Iterator[GroupName | None]:
    for guard in result.guards:
        yield from (line.group for line in guard.blocking_groups)
    if result.decision:
        yield from (result.decision.most_hopeful, *result.decision.undecided_groups)
        yield from (line.group for line in result.decision.shortfalls)
    for pair in result.envy.pairs if result.envy else ():
        yield from (pair.group, pair.reported_as)


def _rank(record: Record) -> tuple[float, float]:
    """The order of `blocking_groups`, then the closest calls. For one model, the highest risk."""
    if record["finding"] is None and record.get("rollout"):  # it keeps the generic model
        return len(_URGENCY), -record["rows"]
    if record["finding"] is None:
        risk = record["personalized_risk"]
        return (1, -record["rows"]) if risk is None else (0, -risk)
    return _URGENCY[record["finding"]], math.inf if record["lower"] is None else record["lower"]
