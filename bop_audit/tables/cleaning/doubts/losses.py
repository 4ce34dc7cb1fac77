"""Columns of losses or scores that run the other way, or that compare different people."""

import re
from collections.abc import Iterator

import numpy as np
from scipy import special

from bop_audit.arrays import Floats, sum_by
from bop_audit.schemas.layout_checks import EXPERIMENT
from bop_audit.tables.cleaning.doubts.evidence import Evidence, doubt
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import NONZERO_SUMS

_WORD = re.compile(r"[a-z]+[0-9]*")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_HIGHER_IS_BETTER = re.compile(
    r"(n?dcg|mrr|acc|accuracy|recall|precision|auc|auroc|reward|rating|score|bleu|rouge|hit|hitrate"
    r"|correct|success|pass|passed|win|conversion|converted|click|clicked|ctr|revenue|profit"
    r"|utility|similarity|relevance|quality|likelihood|loglik)s?[0-9]*|f1|r2"
)
_LOWER_IS_BETTER = re.compile(
    r"((log)?loss|losses|err|error|r?mse|mae|mape|nll|brier|crps|pinball|deviance|residual|regret"
    r"|cost|penalty|distance|latency|toxicity|perplexity|wer|wrong|incorrect|mistake)s?[0-9]*"
)
_NEGATED = {"neg", "negated", "negative", "minus", "inverse", "not", "no"}
_DISJOINT_BY_CHANCE = 1e-3
_GIVE_THE_ORIGINAL = "If you negated a score to make a loss, give the score itself under `score`."


def wrong_direction(evidence: Evidence) -> Iterator[Notice]:
    metric = evidence.spec.condition.metric
    if metric.needs_label:
        return
    for role, values in evidence.suspects.items():
        column = evidence.column(role)
        named_as = _named_as(evidence.resolved.shape.columns[role])
        if metric.higher_is_better:
            if named_as == "loss":
                yield doubt(
                    "score_is_a_loss",
                    f"The column {column} is named like a loss, but under `score` higher is "
                    "better. If lower is better in that column, set `metric` to `loss`.",
                )
        elif values.lowest < values.highest <= 0:
            yield doubt(
                "loss_is_a_score",
                f"No value in the column {column} is above 0, as with a log-likelihood or a "
                "negated error, but under `loss` lower is better. If higher is better in that "
                f"column as it stands, set `metric` to `score`. {_GIVE_THE_ORIGINAL}",
            )
        elif named_as == "score":
            yield doubt(
                "loss_is_a_score",
                f"The column {column} is named like a score, but under `loss` lower is better. If "
                "higher is better in that column, set `metric` to `score`.",
            )


def _named_as(column: str) -> str | None:
    """Whether the name is that of a loss or of a score, if it says.

    >>> [_named_as(name) for name in ("nDCG@10", "rating_error", "one_minus_recall", "generic")]
    ['score', 'loss', None, None]
    """
    words = _WORD.findall(_CAMEL_HUMP.sub(" ", column).lower())
    if _NEGATED.intersection(words) or re.search(r"(?<![a-z0-9])1 ?- ?[a-z]", column.lower()):
        return None
    if any(map(_LOWER_IS_BETTER.fullmatch, words)):
        return "loss"
    return "score" if any(map(_HIGHER_IS_BETTER.fullmatch, words)) else None


def one_model_a_row(evidence: Evidence) -> Iterator[Notice]:
    """An A/B test that is filled up with zeros compares the arms' sizes as much as the models."""
    cells = evidence.cells
    if "both.nonzero" not in cells.sums or cells.sums["both.nonzero"].any():
        return
    groups = evidence.resolved.groups
    rows = sum_by(cells.group, cells.count, groups)
    first, second = (sum_by(cells.group, cells.sums[name], groups) for name in NONZERO_SUMS[:2])
    # The hypergeometric chance of no overlap, were the columns independent within each group.
    chance = np.exp((_log_choose(rows - first, second) - _log_choose(rows, second)).sum())
    if chance < _DISJOINT_BY_CHANCE:
        yield doubt(
            "one_model_a_row",
            f"No row has a value other than 0 in both {evidence.column('generic')} and "
            f"{evidence.column('personalized')}, where chance would give about "
            f"{(first * second / np.maximum(rows, 1)).sum():,.0f}. It looks as if each person got "
            "one model, as in an A/B test, and a 0 stands in for the other. Give each person one "
            f"outcome and their arm, and write {EXPERIMENT}.",
        )


def _log_choose(total: Floats, chosen: Floats) -> Floats:
    return np.asarray(-np.log1p(total) - special.betaln(total - chosen + 1, chosen + 1))
