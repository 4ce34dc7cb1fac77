"""All that a monitor remembers. Its size depends on the groups and classes, not on the batches.

States are stored, so a field that is added later needs a default.
"""

from typing import Self

import msgspec
import numpy as np
import zstandard

from bop_audit.arrays import Counts, Floats
from bop_audit.stats import sequential
from bop_audit.tally.cleaned import Group


class Track(msgspec.Struct, frozen=True):
    """The evidence on one condition. Each list has an entry for each group."""

    rows: list[float] = []
    gains: list[float] = []
    squares: list[float] = []
    log_detectors: list[list[float]] = []
    alarm_numbers: list[int] = []  # the batch at which the alarm sounded, or 0
    outcomes: list[float] = []  # in an experiment, their sum

    @classmethod
    def of(cls, state: sequential.State, alarm_numbers: Counts) -> Self:
        totals = state.totals
        arrays = totals.rows, totals.gains, totals.squares, state.log_detectors, alarm_numbers
        return cls(*(each.tolist() for each in arrays))

    def arrays(self) -> sequential.State:
        if not self.rows:
            return sequential.start()
        totals = sequential.Totals(*map(np.array, (self.rows, self.gains, self.squares)))
        alarmed = np.array(self.alarm_numbers) > 0
        return sequential.State(totals, np.array(self.log_detectors), alarmed)


class Pool(msgspec.Struct, frozen=True):
    """The cells of a tally's main section, over all batches, in the groups of `pool.JUDGED`."""

    group: list[int]
    keys: dict[str, list[str | None]]
    count: list[int]
    sums: dict[str, list[float]]


class Remark(msgspec.Struct, frozen=True):
    """A doubt or a warning, with the id of its batch if it has one."""

    code: str
    detail: str
    batch: str | None


class State(msgspec.Struct, frozen=True, kw_only=True):
    method_version: int
    batches: int = 0
    rows: int = 0
    rows_dropped: int = 0
    rows_excluded: int = 0
    # In order of first appearance. The next two lists, and each track, follow this one.
    groups: list[Group] = []
    first_numbers: list[int] = []
    judged: list[bool] = []  # false in `fallback_groups`
    tracks: list[Track]  # for the metric, and then for each guard
    spellings: list[dict[str, str]]  # by attribute: what each value that was seen is called
    pool: Pool | None = None
    positive_label: str | None = None
    alarm_batch: str | None = None
    doubts: list[Remark] = []
    warnings: list[Remark] = []
    # By group too. A state of release 0.2.0 has none of these until its next batch.
    people: list[int] = []
    rows_kept: list[int] = []
    rows_missing: list[int] = []
    arm_sizes: tuple[int, int] = (0, 0)


def shares(first_numbers: list[int], judged: list[bool], conditions: int) -> Floats:
    """Each group's share of the chance of a false `violated`. One that is not judged gets NaN."""
    is_judged = np.array(judged, dtype=bool)
    arrivals = np.array(first_numbers)[is_judged]
    found = np.full(len(judged), np.nan)
    if len(arrivals):
        first = int((arrivals == arrivals[0]).sum())
        found[is_judged] = sequential.shares(first, len(arrivals) - first, conditions=conditions)
    return found


def encode(state: State) -> bytes:
    # MessagePack, since a detector starts at −inf, which JSON cannot hold.
    return zstandard.compress(msgspec.msgpack.encode(state), 1)


def decode(data: bytes) -> State:
    return msgspec.msgpack.decode(zstandard.decompress(data), type=State)
