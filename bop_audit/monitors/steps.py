"""From one state to the next. The same tallies in the same order always give the same states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from bop_audit.arrays import Counts, count_by, sum_by
from bop_audit.errors import Invalid, data_error
from bop_audit.metrics.observations import Arms
from bop_audit.monitors import experiments, pool
from bop_audit.monitors.cleaning import CleanBatch, clean_batch
from bop_audit.monitors.state import Remark, State, Track, shares
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.monitor import MonitorTerms
from bop_audit.stats import sequential
from bop_audit.stats.bounds import error_level
from bop_audit.tables.cleaning.doubts.rows import many_dropped
from bop_audit.tables.size_limits import too_many_classes
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.raw import Tally
from bop_audit.version import METHOD_VERSION

# The refusals that leave a doubt, since the worst batches would otherwise vanish, with the field
# of the spec whose promise they break.
BROKEN_PROMISES = {"beyond_max_difference": "max_difference", "beyond_value_range": "value_range"}
# One batch may well lack a group that the spec names. It is a mistake only if every batch does.
_ONLY_IF_IN_EVERY_BATCH = ("unmatched_exclusion", "unmatched_fallback")


@dataclass(frozen=True)
class Step:
    """A state, and what the batch that led to it showed."""

    state: State
    rows: int = 0
    alarms: int = 0
    doubts: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    refusal: Invalid | None = None  # the batch broke a promise, and was not counted


def start(terms: MonitorTerms) -> State:
    return State(
        method_version=METHOD_VERSION,
        tracks=[Track() for _ in terms.spec.conditions],
        spellings=[{} for _ in terms.spec.groups],
    )


def advance(
    terms: MonitorTerms, state: State, batch_id: str, tally: Tally, limits: InputLimits | None
) -> Step:
    """Count a batch. Bad rows raise, unless they break a promise, which the state must remember.

    `limits` is None for a stored batch, which met the limits of its day.
    """
    try:
        batch = clean_batch(state, tally, terms.spec)
    except Invalid as error:
        if error.code not in BROKEN_PROMISES:
            raise
        doubt = Notice(
            error.code,
            f"A batch was refused because some row lies beyond `{BROKEN_PROMISES[error.code]}`, "
            "the promise that the bounds rest on.",
        )
        return Step(replace(state, doubts=_doubts(state, [doubt], batch_id)), refusal=error)
    after, at = _with_groups(state, batch)
    after = _with_counts(terms, after, batch, at)
    if limits is not None:
        _check_limits(after, batch, limits)
    doubts = [*batch.doubts, *experiments.sample_ratio(after, terms.spec)]
    if "many_dropped" not in {each.code for each in doubts} | {each.code for each in state.doubts}:
        missing = np.array(after.rows_missing) * after.judged
        doubts += many_dropped(after.groups, np.array(after.rows_kept), missing, terms.spec)
    alarms = int((np.array([t.alarm_numbers for t in after.tracks]) == after.batches).any(0).sum())
    after = replace(
        after,
        spellings=batch.spellings,
        pool=pool.remembered(batch.whole),
        positive_label=batch.whole.classes.positive_name,
        alarm_batch=state.alarm_batch or (batch_id if alarms else None),
        doubts=_doubts(state, doubts, batch_id),
        warnings=_warnings(state, batch, batch_id),
    )
    return Step(after, after.rows - state.rows, alarms, tuple(doubts), tuple(batch.warnings))


def _with_groups(state: State, batch: CleanBatch) -> tuple[State, Counts]:
    """The state with the batch's new groups, and the position in it of each group of the batch."""
    position = {group: at for at, group in enumerate(state.groups)}
    judged = [*state.judged]
    for group, is_judged in zip(batch.groups, batch.judged.tolist(), strict=True):
        if position.setdefault(group, len(position)) == len(judged):
            judged.append(is_judged)
        elif judged[position[group]] != is_judged:
            raise data_error(
                "ambiguous_spellings",
                "A group is spelled so that it matches `fallback_groups` in this batch and not in "
                "an earlier one, or the reverse. Spell it as before.",
            )
    number = state.batches + 1
    first_numbers = state.first_numbers + [number] * (len(judged) - len(state.judged))
    after = replace(
        state, batches=number, groups=list(position), first_numbers=first_numbers, judged=judged
    )
    return after, np.array([position[group] for group in batch.groups])


def _with_counts(terms: MonitorTerms, state: State, batch: CleanBatch, at: Counts) -> State:
    size, conditions = len(state.groups), terms.spec.conditions

    def added(earlier: Sequence[float], more: Counts) -> list[int]:
        total = _padded(earlier, size) + count_by(at, more, size)
        return [*map(int, total)]

    # The level of a group that is not judged is NaN, which no evidence reaches.
    share = shares(state.first_numbers, state.judged, len(conditions))
    tracks = []
    for condition, track, own in zip(conditions, state.tracks, batch.totals, strict=True):
        outcomes: list[float] = []
        if isinstance(own, Arms):
            own, outcomes = experiments.person_gains(own, condition, track, at, size)
        sums = (sum_by(at, each, size) for each in (own.rows, own.gains, own.squares))
        after = sequential.update(
            track.arrays(),
            sequential.Totals(*sums),
            required=condition.required_gain,
            loss_bound=experiments.gain_bound(condition),
            horizon=terms.horizon,
            alarm_level=error_level(terms.spec.confidence) * share,
        )
        earlier = _padded(track.alarm_numbers, size)
        track = Track.of(after, np.where(earlier, earlier, after.alarmed * state.batches))
        tracks.append(replace(track, outcomes=outcomes))
    if isinstance(arms := batch.totals[0], Arms):
        state = replace(state, arm_sizes=tuple((arms.rows.sum(axis=1) + state.arm_sizes).tolist()))
    counted = state.tracks[0].rows  # stands in for what an older state lacks
    return replace(
        state,
        tracks=tracks,
        people=added(state.people or counted, batch.people),
        rows_kept=added(state.rows_kept or counted, batch.rows_kept),
        rows_missing=added(state.rows_missing, batch.rows_missing),
        rows=state.rows + int(batch.people.sum()),
        rows_dropped=state.rows_dropped + int(batch.rows_missing.sum()),
        rows_excluded=state.rows_excluded + batch.rows_excluded,
    )


def _padded(counts: Sequence[float], size: int) -> Counts:
    return np.pad(np.array(counts, dtype=np.int64), (0, size - len(counts)))


def _check_limits(after: State, batch: CleanBatch, limits: InputLimits) -> None:
    if len(after.groups) > limits.max_groups:
        raise data_error(
            "too_many_groups",
            f"With this batch the monitor would have over {limits.max_groups:,} groups. Open one "
            "without ids or dates in `groups`, and give numbers `bins`.",
        )
    if after.rows > limits.max_rows:
        raise data_error(
            "too_many_rows",
            f"With this batch the monitor would hold over {limits.max_rows:,} rows. Check the "
            "counts, or open a new monitor.",
        )
    if len(batch.whole.classes.names) > limits.max_classes:
        raise too_many_classes(batch.whole.shape.columns["label"], limits)


def _doubts(state: State, found: list[Notice], batch_id: str) -> list[Remark]:
    """The first of each kind stays for good."""
    doubts = {each.code: each for each in state.doubts}
    for each in found:
        doubts.setdefault(each.code, Remark(each.code, each.detail, batch_id))
    return list(doubts.values())


def _warnings(state: State, batch: CleanBatch, batch_id: str) -> list[Remark]:
    """The latest of each kind. The history has the others."""
    earlier = {each.code: each for each in state.warnings if each.batch is not None}
    fresh = {each.code: Remark(each.code, each.detail, batch_id) for each in batch.warnings}
    for code in _ONLY_IF_IN_EVERY_BATCH:
        if state.batches and not (code in earlier and code in fresh):
            earlier.pop(code, None)
            fresh.pop(code, None)
    lasting = {each.code: Remark(each.code, each.detail, None) for each in batch.lasting_warnings}
    return list((earlier | fresh | lasting).values())
