"""Clean a batch by an audit's steps, but with the names and classes of the batches before it."""

from dataclasses import dataclass, replace

import numpy as np

from bop_audit.arrays import Counts, Flags, count_by, sum_by
from bop_audit.errors import data_error
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.observations import Arms, Disagreements, RealGains
from bop_audit.monitors import names, pool
from bop_audit.monitors.state import State
from bop_audit.schemas.spec import Spec
from bop_audit.stats.sequential import Totals
from bop_audit.tables.cleaning.comparisons import compare
from bop_audit.tables.cleaning.design import resolve_design
from bop_audit.tables.cleaning.doubts.finding import column_doubts, find_doubts
from bop_audit.tables.cleaning.fallback import mixed_release
from bop_audit.tables.cleaning.groups import resolve_groups
from bop_audit.tables.cleaning.missing import drop_missing
from bop_audit.tables.cleaning.promises import check_promises
from bop_audit.tables.cleaning.resolved import Resolved, sparing_excluded
from bop_audit.tables.faults import no_rows
from bop_audit.tally.cleaned import Group, Notice
from bop_audit.tally.comparison import Comparison
from bop_audit.tally.packing import require
from bop_audit.tally.raw import Tally

_ROUNDING = 1e-6
_SUBJECTS_IN_BATCHES = Notice(
    "subjects_checked_in_parts",
    "A monitor keeps no ids, so it finds a repeat only within a batch. A person who is in two "
    "batches counts twice, which makes the bounds too narrow. Make sure that nobody is.",
)
_UNCHECKED_SUBJECTS = Notice(
    "unchecked_subjects",
    "The ids must rule out that a person is counted twice, and cannot, because a monitor keeps no "
    "ids from one batch to the next.",
)


@dataclass(frozen=True)
class CleanBatch:
    """Arrays run over `groups`, which have the monitor's names."""

    groups: list[Group]
    judged: Flags
    totals: list[Totals | Arms]  # by condition
    people: Counts
    rows_kept: Counts  # more than the people, where each one's rows are averaged
    rows_missing: Counts  # dropped for a missing value
    rows_excluded: int
    doubts: list[Notice]
    warnings: list[Notice]
    # The rest is about all batches so far.
    spellings: list[dict[str, str]]
    whole: Resolved
    lasting_warnings: list[Notice]


def clean_batch(state: State, tally: Tally, spec: Spec) -> CleanBatch:
    if not tally.rows:
        raise no_rows()
    # The first batch brings the expected groups in, so later ones need not.
    expecting = spec.model_copy(update={"expected_groups": []}) if state.batches else spec
    groups = resolve_groups(tally, expecting)
    kept = drop_missing(mixed_release(tally, groups.spelled_fallback), spec, groups)
    if not len(kept.sections["main"].count):
        raise data_error(
            "no_rows",
            "No row of this batch is left: each is excluded, or lacks a label or prediction. "
            "Send rows once their labels are known.",
        )
    shape, size = tally.shape, len(groups.names)
    with sparing_excluded(tally, groups):
        whole = pool.with_batch(
            state.pool, kept.sections["main"], groups.spelled_fallback, shape, spec
        )
        resolved = replace(whole, sections=kept.sections).renumbered(groups.index, size)
        check_promises(resolved, spec)
    namings = [
        names.follow(known, levels, role, raw.values, values)
        for known, levels, role, raw, values in zip(
            state.spellings,
            groups.levels,
            shape.group_roles,
            tally.groups,
            zip(*groups.names, strict=True),
            strict=True,
        )
    ]
    main = resolved.sections["main"]
    people = np.rint(sum_by(main.group, main.people, size)).astype(np.int64)
    models = compare(resolved, resolve_design(tally, spec), spec, "generic")
    doubts, cautions = find_doubts(tally, groups, kept, resolved, spec)
    # Tested batch by batch, the split would fail by chance in the end.
    doubts = [each for each in doubts if each.code != "sample_ratio"]
    if state.batches:
        # A long record would hide a mistake in one batch, and small batches a lasting one.
        seen = {each.code for each in doubts} | {each.code for each in state.doubts}
        doubts += [d for d in column_doubts(whole, spec, pool.JUDGED) if d.code not in seen]
        doubts += [_UNCHECKED_SUBJECTS] * spec.require_subject
    lasting = [*whole.classes.notices]
    if state.batches and shape.subject is not None:
        lasting.append(_SUBJECTS_IN_BATCHES)
    return CleanBatch(
        groups=[
            tuple(naming.renamed[value] for naming, value in zip(namings, group, strict=True))
            for group in groups.names
        ],
        judged=~groups.fallback,
        totals=[_totals(condition, models) for condition in spec.conditions],
        people=people,
        rows_kept=count_by(main.group, main.count, size),
        rows_missing=kept.rows_missing,
        rows_excluded=groups.rows_excluded,
        doubts=doubts,
        warnings=[
            *tally.notices,
            *groups.notices,
            *(notice for naming in namings for notice in naming.notices),
            *kept.notices,
            *cautions,
        ],
        spellings=[naming.spellings for naming in namings],
        whole=whole,
        lasting_warnings=lasting,
    )


def _totals(condition: Condition, models: Comparison) -> Totals | Arms:
    seen = condition.observe(models)
    rows, sample = seen.rows.astype(float), seen.sample
    if isinstance(sample, Arms):
        return sample
    if isinstance(sample, Disagreements):
        helped, hurt = sample.helped.astype(float), sample.hurt.astype(float)
        return Totals(rows, helped - hurt, helped + hurt)
    assert isinstance(sample, RealGains)
    assert condition.loss_bound is not None
    gain = np.where(rows > 0, seen.gain, 0.0)
    squares = sample.squares + rows * gain**2
    # Rows cannot give such sums, but anyone can write a tally, and a monitor never forgets.
    possible = squares <= rows * condition.loss_bound**2 * (1 + _ROUNDING)
    require(bool(possible.all()), "a loss is out of range")
    return Totals(rows, rows * gain, squares)
