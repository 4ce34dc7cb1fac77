"""Rank the rows themselves, on any scale. They are sorted by one model, and then by the other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from bop_audit.arrays import Counts, Flags, Floats, sum_by
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.cleaning.groups import EXCLUDED
from bop_audit.tables.counting.batches import cells_of
from bop_audit.tables.counting.keys import first_bits, key_column
from bop_audit.tables.counting.sums import gain_sums
from bop_audit.tables.meanings import Kinds, Rules
from bop_audit.tables.ranking.placements import NOISE, SMALLEST_BIN, Placer, Scope, scopes_of
from bop_audit.tables.spill import Spill
from bop_audit.tally.coded import recode
from bop_audit.tally.raw import Tally, assemble
from bop_audit.tally.sections import Cells, no_cells, stack
from bop_audit.tally.shape import GAIN_BITS, WEIGHT_BITS, Shape, by_cluster, placement_section

# Each scope adds a column to the rows between the two sorts.
_SCOPES_AT_ONCE = 17  # those of five attributes


def with_exact_placements(first: Tally, spill: Spill, rules: Rules, limits: InputLimits) -> Tally:
    """`first` counted the rows that are in `spill`."""
    shape, parts = rules.shape, defaultdict(list)
    clusters = list(rules.clusters)
    for baseline in shape.ranked:
        with Spill(limits.temp_dir) as people:
            mass = np.zeros(2 * len(rules.groups.index))  # by group as spelled, and class
            for rows in spill.batches():
                scored = _scored(rows, baseline, rules, clusters)
                people.add(scored)
                spelled, positive, weight = _arrays(scored)
                mass += sum_by(2 * spelled + positive, weight, len(mass))
            scopes = scopes_of(baseline, rules)
            for start in range(0, len(scopes), _SCOPES_AT_ONCE):
                some = scopes[start : start + _SCOPES_AT_ONCE]
                for scope, placed in _placed(people, some, mass, limits):
                    for name, cells in _summed(placed, scope, baseline, shape, clusters):
                        parts[name].append(cells)
    sections = {name: no_cells(plan.keys, plan.sums) for name, plan in shape.sections.items()}
    sections |= first.sections | {name: stack(cells) for name, cells in parts.items()}
    return assemble(shape, first.groups, sections, first.notices)


def _scored(
    rows: pl.DataFrame, baseline: str, rules: Rules, clusters: Sequence[str | None]
) -> pl.DataFrame:
    """The rows that count, with their group as spelled, their class and both scores."""
    shape, kinds = rules.shape, Kinds.of(rows, rules)
    cells, groups = kinds.cells, rules.groups
    fallback = groups.spelled_fallback[cells.group]
    used = rules.complete(cells, shape.part_of(baseline)) & (groups.index[cells.group] != EXCLUDED)
    facts = {
        "spelled": cells.group.astype(np.int32),
        "positive": rules.meaning.is_positive(cells),
        "fallback": fallback,
        "used": used & ~(fallback & (baseline in shape.further_roles)),
    }
    kept = ["spelled", "positive", *["weight"] * (shape.weight is not None)]
    if shape.cluster is not None:
        facts["site"] = recode(cells.keys["cluster"].values, clusters)[cells.keys["cluster"].codes]
        kept.append("site")
    after = pl.when("fallback").then(_as_personalized(pl.col(baseline), shape))
    scored = kinds.onto(rows, facts).filter("used")
    return scored.select(*kept, before=baseline, after=after.otherwise("personalized")).collect()


def _as_personalized(generic: pl.Expr, shape: Shape) -> pl.Expr:
    """A mixed release ranks both models' scores together, on one scale if `score_range` has two."""
    ranges = shape.score_ranges
    if ranges.generic == ranges.personalized:
        return generic
    (low, high), (start, end) = ranges.generic, ranges.personalized
    return start + (generic - low) * ((end - start) / (high - low))


def _arrays(rows: pl.DataFrame) -> tuple[Counts, Flags, Floats]:
    weight = rows["weight"].to_numpy() if "weight" in rows.columns else np.ones(rows.height)
    return rows["spelled"].to_numpy(), rows["positive"].to_numpy(), weight


def _placed(
    people: Spill, scopes: list[Scope], mass: Floats, limits: InputLimits
) -> Iterator[tuple[Scope, pl.DataFrame]]:
    """Parts of each scope's rows, with placements `before` and `after` where the scores were."""

    def in_order(spill: Spill, model: str) -> Iterator[tuple[pl.DataFrame, list[pl.Series]]]:
        placers = [_placer(scope, mass) for scope in scopes]
        for rows in spill.by_range(model):
            (spelled, positive, weight), score = _arrays(rows), rows[model].to_numpy()
            work = [
                pool.submit(placer.place, scope.unit[spelled] + 1, positive, weight, score)
                for scope, placer in zip(scopes, placers, strict=True)
            ]
            found = [each.result() for each in work]
            yield rows, [pl.Series(str(at), each) for at, each in enumerate(found)]

    with Spill(limits.temp_dir) as half_placed, ThreadPoolExecutor(2) as pool:
        for rows, placements in in_order(people, "before"):
            half_placed.add(rows.hstack(placements))
        for rows, placements in in_order(half_placed, "after"):
            for scope, after in zip(scopes, placements, strict=True):
                unit = pl.Series(scope.unit[rows["spelled"].to_numpy()])
                placed = rows.with_columns(unit=unit, before=pl.col(after.name), after=after)
                yield scope, placed.filter(unit != EXCLUDED)


def _placer(scope: Scope, mass: Floats) -> Placer:
    """Units are numbered from 1 here, and those who are in none make up the unit 0."""
    positive = np.tile([False, True], len(scope.unit))
    return Placer(np.repeat(scope.unit + 1, 2), positive, mass, len(scope.first_group) + 1)


def _summed(
    placed: pl.DataFrame, scope: Scope, baseline: str, shape: Shape, clusters: Sequence[str | None]
) -> Iterator[tuple[str, Cells]]:
    """The cells of the section of placements, and of that by cluster."""
    name, change, gain = (
        placement_section(baseline),
        pl.col("after") - pl.col("before"),
        pl.col("gain"),
    )
    rows = placed.lazy().with_columns(gain=pl.when(change.abs() < NOISE).then(0).otherwise(change))
    keys = {
        "class": pl.col("positive"),
        "gain_bin": first_bits(gain.sign() * gain.abs().clip(SMALLEST_BIN), GAIN_BITS),
        "weight_bin": first_bits(pl.col("weight"), WEIGHT_BITS),
        "cluster": pl.lit(pl.Series(clusters, dtype=pl.String)).gather(pl.col("site")),
    }
    sums = gain_sums(shape.sections[name]) | {"rounding.highest": pl.lit(0.0)}
    for section in [name, *[by_cluster(name)] * (shape.cluster is not None)]:
        plan = shape.sections[section]
        by = {key_column(key): keys[key] for key in plan.keys if key in keys}
        frame = (
            rows.with_columns(**by)
            .group_by("unit", *by)
            .agg(count=pl.len(), **{total: sums[total] for total in plan.sums})
            .with_columns(pl.lit(scope.name).alias(key_column("ranked_in")))
            .collect()
        )
        yield section, cells_of(frame, scope.first_group[frame["unit"].to_numpy()], plan, shape)
