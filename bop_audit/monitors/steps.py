"""From one state to the next. The same tallies in the same order always give the same states."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from bop_audit.arrays import sum_by
from bop_audit.errors import Invalid, data_error
from bop_audit.monitors import pool
from bop_audit.monitors.cleaning import CleanBatch, clean_batch
from bop_audit.monitors.state import Remark, State, Track, shares
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.monitor import MonitorTerms
from bop_audit.stats import sequential
from bop_audit.stats.bounds import error_level
from bop_audit.tables.size_limits import too_many_classes
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.raw import Tally
from bop_audit.version import METHOD_VERSION

BROKEN_PROMISE = "beyond_max_difference"
# One batch may well lack a group that the spec names. It is a slip only if every batch does.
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


def start(terms: MonitorTerms, method_version: int = METHOD_VERSION) -> State:
    return State(
        method_version=method_version,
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
        if error.code != BROKEN_PROMISE:
            raise
        doubt = Notice(
            BROKEN_PROMISE,
            "A batch was refused because on some row the two models differ by more than "
            "`max_difference`, the promise that the bounds rest on.",
        )
        return Step(replace(state, doubts=_doubts(state, [doubt], batch_id)), refusal=error)
    after = _with_gains(terms, state, batch)
    if limits is not None:
        _check_limits(after, batch, limits)
    alarms = int((np.array([t.alarm_numbers for t in after.tracks]) == after.batches).any(0).sum())
    after = replace(
        after,
        rows=state.rows + batch.rows,
        rows_dropped=state.rows_dropped + batch.rows_dropped,
        rows_excluded=state.rows_excluded + batch.rows_excluded,
        spellings=batch.spellings,
        pool=pool.remembered(batch.whole),
        positive_label=_positive_label(batch),
        alarm_batch=state.alarm_batch or (batch_id if alarms else None),
        doubts=_doubts(state, batch.doubts, batch_id),
        warnings=_warnings(state, batch, batch_id),
    )
    return Step(after, batch.rows, alarms, tuple(batch.doubts), tuple(batch.warnings))


def _with_gains(terms: MonitorTerms, state: State, batch: CleanBatch) -> State:
    number, spec = state.batches + 1, terms.spec
    position = {group: at for at, group in enumerate(state.groups)}
    judged, at = [*state.judged], []
    taken = np.flatnonzero(batch.present | (number == 1))
    for index in taken.tolist():
        at.append(position.setdefault(batch.groups[index], len(position)))
        if at[-1] == len(judged):
            judged.append(bool(batch.judged[index]))
        elif judged[at[-1]] != batch.judged[index]:
            raise data_error(
                "ambiguous_spellings",
                "A group is spelled so that it matches `fallback_groups` in this batch and not in "
                "an earlier one, or the reverse. Spell it as before.",
            )
    first_numbers = state.first_numbers + [number] * (len(judged) - len(state.judged))
    # The level of a group that is not judged is NaN, which no evidence reaches.
    levels = error_level(spec.confidence) * shares(first_numbers, judged, len(state.tracks))
    tracks = []
    for condition, track, own in zip(spec.conditions, state.tracks, batch.totals, strict=True):
        assert condition.loss_bound is not None
        sums = (own.rows, own.gains, own.squares)
        after = sequential.update(
            track.arrays(),
            sequential.Totals(*(sum_by(np.array(at), each[taken], len(judged)) for each in sums)),
            required=condition.required_gain,
            reach=condition.loss_bound,
            horizon=terms.horizon,
            alarm_level=levels,
        )
        earlier = track.alarm_numbers + [0] * (len(judged) - len(state.judged))
        tracks.append(
            Track(
                after.totals.rows.tolist(),
                after.totals.gains.tolist(),
                after.totals.squares.tolist(),
                after.log_detectors.tolist(),
                np.where(earlier, earlier, after.alarmed * number).tolist(),
            )
        )
    return replace(
        state,
        batches=number,
        groups=list(position),
        first_numbers=first_numbers,
        judged=judged,
        tracks=tracks,
    )


def _check_limits(after: State, batch: CleanBatch, limits: InputLimits) -> None:
    if len(after.groups) > limits.max_groups:
        raise data_error(
            "too_many_groups",
            f"With this batch the monitor would have over {limits.max_groups:,} groups. Open one "
            "without ids or dates in `groups`, and give numbers `bins`.",
        )
    if after.rows + batch.rows > limits.max_rows:
        raise data_error(
            "too_many_rows",
            f"With this batch the monitor would hold over {limits.max_rows:,} rows. Check the "
            "counts, or open a new monitor.",
        )
    if len(batch.whole.classes.names) > limits.max_classes:
        raise too_many_classes(batch.whole.shape.columns["label"], limits)


def _positive_label(batch: CleanBatch) -> str | None:
    classes = batch.whole.classes
    return None if classes.positive is None else classes.names[classes.positive]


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
