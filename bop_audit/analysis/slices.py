"""The `slices` section: the audit's metric on each column alone, and on each pair of columns."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bop_audit.analysis import gains
from bop_audit.analysis.json_lines import Record, records
from bop_audit.analysis.methods import methods_for
from bop_audit.arrays import Codes, Counts, Indices, distinct
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.metrics.observations import Observed
from bop_audit.schemas.result_decision import Level, Slice, Slices
from bop_audit.schemas.spec import Spec
from bop_audit.tally.cleaned import CleanTally, Slicing
from bop_audit.tally.comparison import Comparison, Regrouping, slice_columns

SLICES_SHOWN = 100
PEOPLE_SPAN = (
    "Rows were averaged by person, and some person's rows lie in two groups or differ in a column "
    "of `explore`. A slice would count that person twice, or only in part."
)


@dataclass(frozen=True)
class Cuts:
    """Slices along some sets of columns, numbered one set after the other."""

    slicing: Slicing
    columns: list[tuple[str, ...]]
    regrouping: Regrouping
    starts: list[int]  # of each set, and then the end
    examples: Counts  # for each slice, one of the cells that it is made of

    def observe(self, condition: Condition, cells: Comparison) -> Observed:
        metric = condition.metric
        needs = {"ranks": metric.inputs is Inputs.RANKS, "classes": metric.needs_two_classes}
        needed = cells.only(condition.question, condition.threshold, **needs)
        return condition.observe(needed.regrouped(self.regrouping))

    def name(self, at: int) -> dict[str, str | None]:
        columns = self.columns[bisect_right(self.starts, at) - 1]
        values = {column: self.slicing.values[column] for column in columns}
        return {column: key.values[key.codes[self.examples[at]]] for column, key in values.items()}


def cut(slicing: Slicing, sets: Sequence[tuple[str, ...]]) -> Cuts:
    indices: list[Codes] = []
    examples, starts = [], [0]
    for columns in sets:
        numbers, found = distinct([slicing.values[column].codes for column in columns])
        starts.append(starts[-1] + len(found))
        indices.append((numbers + starts[-2]).astype(np.min_scalar_type(starts[-1])))
        examples.append(found)
    return Cuts(
        slicing, [*sets], Regrouping(indices, starts[-1], sets), starts, np.concatenate(examples)
    )


@dataclass(frozen=True)
class SliceTable:
    cuts: Cuts
    assessment: gains.Assessment

    @cached_property
    def order(self) -> Indices:
        found = self.assessment
        return np.lexsort((found.observed.gain, ~found.violated))

    def records(self, most: int | None = None) -> Iterator[Record]:
        """Plain records with the members of `Slice`, in result order."""
        found, at = self.assessment, self.order[:most]
        yield from records(
            {
                "gain": found.observed.gain[at],
                "lower": found.lower[at],
                "upper": found.upper[at],
                "generic_risk": found.observed.baseline_risk[at],
                "group": [self.cuts.name(each) for each in at.tolist()],
                "rows": found.observed.rows[at],
                "finding": found.findings(at),
            }
        )


def slices_section(
    tally: CleanTally, spec: Spec, main: gains.Assessment
) -> tuple[Slices | None, SliceTable | None]:
    slicing, condition = tally.slicing, main.condition
    if slicing is None or slicing.people_span:
        return None, None
    sets, pairs_dropped = slice_columns(slicing.values, spec.attributes)
    cells = (
        main.observed if slicing.models is tally.models else condition.observe(slicing.models)
    ).rows
    smallest = int(cells[cells > 0].min()) if cells.any() else None
    if not (sets and len(cells)):
        nothing = {"count": 0, "violated": 0, "pairs_dropped": False, "levels": [], "items": []}
        return Slices.model_validate({**nothing, "smallest_part": smallest}), None
    cuts = cut(slicing, sets)
    count = cuts.regrouping.size
    method = methods_for(cuts.observe(condition, slicing.models), condition, main.judged_rows)[0]
    found = gains.assess(condition, method, level=main.level / (2 * count), family=1)
    table = SliceTable(cuts, found)
    passed = found.certified & (not main.doubted)
    parts = [slice(*ends) for ends in pairwise(cuts.starts)]
    section = Slices(
        count=count,
        violated=int(found.violated.sum()),
        pairs_dropped=pairs_dropped,
        smallest_part=smallest,
        levels=[
            Level(
                attributes=[*columns],
                slices=at.stop - at.start,
                verdict=gains.verdict_of(passed[at], found.violated[at]),
            )
            for columns, at in zip(cuts.columns, parts, strict=True)
        ],
        items=[Slice.model_validate(record) for record in table.records(SLICES_SHOWN)],
    )
    return section, table
