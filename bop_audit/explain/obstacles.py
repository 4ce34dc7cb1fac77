"""Why a group has no bounds, and the one thing that would give them."""

from bop_audit.explain.wording import listed
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.metrics.obstacles import MIN_AUDIT_ROWS, Obstacle
from bop_audit.stats import paired_t
from bop_audit.tally.cleaned import Sampling

_SMALL_AUDIT = f"the audit has fewer than {MIN_AUDIT_ROWS:,} rows, too few to tell"
CAUSES = {
    Obstacle.NO_ROWS: "it has no row that the metric uses",
    Obstacle.FEW_ROWS: f"it has fewer than {paired_t.MIN_ROWS} rows",
    Obstacle.RARE_CLASS: (
        f"it has fewer than {paired_t.MIN_ROWS_OF_A_CLASS} rows of one of the two classes"
    ),
    Obstacle.NO_VARIANCE: "the difference between the two losses is the same on every row",
    Obstacle.OVERFLOW: "its losses are too large to compute with",
    Obstacle.ONE_CLASS: "it has no row of one of the two classes",
    Obstacle.EQUAL_LOSSES: "the two losses are the same on every row of the audit",
    Obstacle.NO_FREEDOM: "its rows lie in only one cluster, or in only one of each stratum",
    Obstacle.FALLBACK: "it keeps the generic model, and so is not judged",
    Obstacle.NO_LOSS_BOUND: f"{_SMALL_AUDIT} how much one person could lose",
    Obstacle.NO_MAX_WEIGHT: f"{_SMALL_AUDIT} how much one person could weigh",
    Obstacle.NEITHER_LIMIT: f"{_SMALL_AUDIT} how much one person could lose or weigh",
    Obstacle.FEW_CLUSTERS: "its rows lie in too few clusters to speak for others",
    Obstacle.OLD_TALLY: "some rows come from a tally file of version 1, which has no histogram",
    Obstacle.ONE_ARM: "it has nobody in one of the two arms",
    Obstacle.SHORT_FOLLOW_UP: "nobody in it was followed to the horizon",
}
MAX_WEIGHT = "`max_weight`, the largest weight that anybody in the population has"
FEW_CLUSTERS_REMEDY = (
    "sample more clusters, or judge only these ones by naming their column in `explore` and not "
    'as `columns.cluster`; for a designed survey, set `bounds` to "asymptotic"'
)
_NEED_A_LOSS_BOUND = (
    Obstacle.FEW_ROWS,
    Obstacle.RARE_CLASS,
    Obstacle.EQUAL_LOSSES,
    Obstacle.NO_LOSS_BOUND,
)


def loss_limit(condition: Condition) -> str:
    if condition.metric.bound_from_range is None:
        return "`max_difference`, the most that one person's loss can change"
    values = {Inputs.AMOUNTS: "label or prediction", Inputs.PROBABILITIES: "probability"}
    value = values.get(condition.metric.inputs, "value")
    return f"`value_range`, the lowest and highest {value} that is possible for anybody"


def remedy(obstacle: Obstacle, condition: Condition) -> str:
    if obstacle in _NEED_A_LOSS_BOUND and not condition.asymptotic:
        return f"add {loss_limit(condition)}"
    return {
        Obstacle.NO_MAX_WEIGHT: f"add {MAX_WEIGHT}",
        Obstacle.NEITHER_LIMIT: f"add {loss_limit(condition)}, and {MAX_WEIGHT}",
        Obstacle.FEW_CLUSTERS: FEW_CLUSTERS_REMEDY,
        Obstacle.NO_FREEDOM: "sample more clusters",
        Obstacle.OLD_TALLY: "tally the rows again",
        Obstacle.ONE_ARM: "run the test until it has people in both, or use coarser groups",
        Obstacle.SHORT_FOLLOW_UP: "shorten `horizon`",
        Obstacle.OVERFLOW: "give the values in a larger unit",
        Obstacle.NO_VARIANCE: "remove `bounds` from the spec",
    }.get(obstacle, "add rows for it, use coarser groups, or exclude it on the record")


def reason(obstacle: Obstacle, condition: Condition) -> str | None:
    """A group's `reason`."""
    if obstacle == Obstacle.NONE:
        return None
    cause = f"No bounds, because {CAUSES[obstacle]}."
    if obstacle == Obstacle.FALLBACK:
        return cause
    return f"{cause} To get them, {remedy(obstacle, condition)}."


def not_independent(sampling: Sampling) -> str:
    """Why a test or an interval for independent, equal rows is null."""
    causes = {
        "have weights": sampling.weight is not None,
        "repeat people": sampling.lines is not None,
        "come in clusters": sampling.clusters is not None,
    }
    found = listed([cause for cause, holds in causes.items() if holds])
    return f"It needs rows that are independent and count alike, but these {found}."
