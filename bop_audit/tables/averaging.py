"""Average each person's rows: the tally gets each person's means, and each row as a share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bop_audit.metrics.catalogue import loss_on_rows
from bop_audit.metrics.definition import Condition
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.batches import count_batch
from bop_audit.tables.counting.ids import hashed, ids_of, require_ids
from bop_audit.tables.counting.keys import first_bits, key_column, with_text_keys
from bop_audit.tables.counting.sums import gain_sums, with_gains
from bop_audit.tables.faults import ROWS_SHOWN, quote, row_error
from bop_audit.tables.meanings import Kinds, Rules
from bop_audit.tables.shaping import conditions_on
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.raw import PEOPLE_SPAN, Tally
from bop_audit.tally.shape import PERSON_IN_A_GROUP, WEIGHT_BITS, WHOLE_PERSON, Shape

Facts = dict[str, NDArray[np.generic]]


@dataclass(frozen=True)
class _Question:
    """A baseline and a metric: the rows that it uses, and both losses on each."""

    name: str
    used: pl.Expr
    before: pl.Expr
    after: pl.Expr


def with_people(rows: pl.DataFrame, shape: Shape) -> pl.DataFrame:
    """Parsed rows, ready to be set aside: a hash named `person` takes the place of each id."""
    column = shape.columns["subject"]
    ids = ids_of(rows["subject"], column)
    require_ids(ids, rows["row"], column, "subject")
    return with_text_keys(rows.drop("subject"), shape).with_columns(person=hashed(ids))


def tally_people(rows: pl.DataFrame, rules: Rules, limits: InputLimits) -> Tally:
    """Tally some people, given all of their rows."""
    shape, kinds = rules.shape, Kinds.of(rows, rules)
    facts = _facts(kinds, rules)
    questions = list(_questions(kinds, rules, facts))
    numbered = kinds.onto(rows, facts).with_columns(pl.col("person").rank("dense").cast(pl.Int64))
    # A person within a group is one number, since Polars groups faster by one column than by two.
    rows = numbered.with_columns(member=pl.col("person") * 2**32 + pl.col("group")).collect()
    audited = rows.filter("audited")
    if shape.cluster is not None:
        _require_one_cluster(audited, shape)
    if shape.has_arms:
        _require_one_arm(rows, shape)
    in_groups = _means(audited, "member", questions, shape)
    spans_groups = in_groups.height > audited["person"].n_unique()
    whole = _means(audited, "person", questions, shape) if spans_groups else in_groups
    means = [
        *_observations(in_groups, PERSON_IN_A_GROUP, questions, rules),
        *_observations(whole, WHOLE_PERSON, questions, rules),
    ]
    people = {
        name: pl.concat(
            each.group_by("spelled", *map(key_column, plan.keys)).agg(
                count=pl.len(), **{total: gain_sums(plan)[total] for total in plan.sums}
            )
            for each in means
        ).with_columns(_spellings(rules))
        for name, plan in shape.sections.items()
        if plan.part == "people" and means
    }
    tally = count_batch(_with_shares(rows, shape), shape, limits, people)
    return replace(tally, notices=_spanning(spans_groups, bool(in_groups["spans_cells"].any())))


def _facts(kinds: Kinds, rules: Rules) -> Facts:
    spelled, groups = kinds.cells.group, rules.groups
    kept = rules.complete(kinds.cells, "main" if rules.shape.models else "score")
    facts: Facts = {
        "spelled": spelled.astype(np.int32),
        "group": groups.index[spelled].astype(np.int32),
        "cell": groups.cell_index[spelled].astype(np.int32),
        "fallback": groups.spelled_fallback[spelled],
        "kept": kept,
        "audited": kept & (groups.index[spelled] >= 0),
    }
    if rules.shape.cluster is not None:
        facts["site"] = kinds.cells.keys["cluster"].mapped(rules.clusters.get).codes
    return facts


def _questions(kinds: Kinds, rules: Rules, facts: Facts) -> Iterator[_Question]:
    """The columns that their expressions read are added to `facts`."""

    def column(values: NDArray[np.generic]) -> pl.Expr:
        name = f"fact {len(facts)}"
        facts[name] = values
        return pl.col(name)

    def row_loss(condition: Condition, role: str) -> pl.Expr:
        if meaning.labels_are_numbers or condition.is_given:
            return loss_on_rows(condition.kept(role), role)
        return (
            pl.when(column(meaning.is_positive(cells)))
            .then(loss_on_rows(condition.kept(role, "positive"), role))
            .otherwise(loss_on_rows(condition.kept(role, "negative"), role))
        )

    shape, meaning, cells = rules.shape, rules.meaning, kinds.cells
    further = [*rules.groups.reported, *shape.without_roles.values()]
    for baseline in [*shape.audited_roles[:1], *further] if facts["audited"].any() else ():
        of_part = np.ones(len(cells.count), dtype=bool)
        if baseline in further:
            of_part = rules.complete(cells, baseline) & ~rules.groups.spelled_fallback[cells.group]
        for name, condition in conditions_on(rules.spec, baseline).items():
            if not meaning.can_answer(condition):
                continue
            if condition.metric.row_loss:
                used = of_part
                before, after = (row_loss(condition, role) for role in (baseline, "personalized"))
            else:
                priced, *losses = meaning.priced(cells, baseline, condition)
                used, (before, after) = of_part & priced, map(column, losses)
            after = pl.when("fallback").then(before).otherwise(after)
            yield _Question(f"{baseline}:{name}", column(used), before, after)


def _means(
    audited: pl.DataFrame, unit: str, questions: list[_Question], shape: Shape
) -> pl.DataFrame:
    """A row for each value of `unit`, with its mean losses under each question."""
    means = [(pl.col("cell").min() != pl.col("cell").max()).alias("spans_cells")]
    values: dict[str, pl.Expr] = {}
    for at, each in enumerate(questions):
        losses = {"before": each.before, "after": each.after, "gain": each.before - each.after}
        values |= {f"{name} {at}": pl.when(each.used).then(loss) for name, loss in losses.items()}
        values[f"spelled {at}"] = pl.when(each.used).then("spelled")
        means += [pl.col(f"{name} {at}").mean() for name in losses]
        means.append(pl.col(f"spelled {at}").min())
    means += [pl.col("weight").mean()] * (shape.weight is not None)
    means += [pl.col(key_column("cluster")).first()] * (shape.cluster is not None)
    means += [pl.col(key_column("arm")).first()] * shape.has_arms
    return audited.lazy().with_columns(**values).group_by(unit).agg(means).collect()


def _observations(
    people: pl.DataFrame, scope: int, questions: list[_Question], rules: Rules
) -> Iterator[pl.LazyFrame]:
    """For each question, a row for each observation. It lies in the group of one of its rows."""
    for at, each in enumerate(questions):
        keys = {
            "question": pl.lit(each.name),
            "scope": pl.lit(scope),
            "reading": pl.lit(rules.meaning.label_reading),
        }
        if rules.shape.weight is not None:
            keys["weight_bin"] = first_bits(pl.col("weight"), WEIGHT_BITS)
        own = {f"{name} {at}": name for name in ("before", "after", "gain", "spelled")}
        observations = people.lazy().rename(own).drop_nulls("gain")
        keyed = observations.with_columns(key.alias(key_column(name)) for name, key in keys.items())
        yield with_gains(keyed, pl.col("gain"))


def _spellings(rules: Rules) -> list[pl.Expr]:
    """The keys of the group whose number is `spelled`."""
    return [
        pl.lit(pl.Series(key.values, dtype=pl.String).gather(key.codes))
        .gather(pl.col("spelled"))
        .alias(key_column(role))
        for role, key in zip(rules.shape.group_roles, rules.spelled, strict=True)
    ]


def _with_shares(rows: pl.DataFrame, shape: Shape) -> pl.DataFrame:
    """A person's complete rows in a group share that person, and the mean of their weights."""
    kept = pl.col("kept")
    columns = {"share": pl.when(kept).then(1 / kept.sum().over("member")).otherwise(1)}
    if shape.weight is not None:
        mean = pl.when(kept).then("weight").mean().over("member")
        columns["weight"] = pl.when(kept).then(mean).otherwise("weight")
    return rows.with_columns(**columns)


def _require_one_cluster(audited: pl.DataFrame, shape: Shape) -> None:
    site = pl.col("site")
    moved = audited.filter((site.min() != site.max()).over("person"))
    if moved.height:
        raise row_error(
            "person_in_several_clusters",
            f"Some person has rows in two clusters of the column {quote(shape.cluster)}, so those "
            "clusters are not independent. Give each person one cluster, such as their first.",
            shape.cluster,
            moved["row"].drop_nulls().sort().head(ROWS_SHOWN).to_list(),
        )


def _require_one_arm(rows: pl.DataFrame, shape: Shape) -> None:
    in_both = rows.filter(pl.col(key_column("arm")).n_unique().over("person") > 1)
    if in_both.height:
        raise row_error(
            "person_in_both_arms",
            "Some person has rows in both arms, so people were not assigned at random. Keep each "
            "person in the arm of their first row. If each has both models' results, use `join_on` "
            "in place of `allocation`.",
            shape.subject,
            in_both["row"].sort().head(ROWS_SHOWN).to_list(),
        )


def _spanning(groups: bool, cells: bool) -> tuple[Notice, ...]:
    details = (
        "Some people have rows in more than one group, and are counted once in each. The overall "
        "gain counts everybody once. Slices would count such people twice, so there are none.",
        "Some people's rows differ in a column of `explore`. Slices would split such people, so "
        "there are none. Explore only columns that stay the same for a person.",
    )
    notices = zip(PEOPLE_SPAN, details, (groups, cells), strict=True)
    return tuple(Notice(code, detail) for code, detail, applies in notices if applies)
