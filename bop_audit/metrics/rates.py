"""Rates of mistakes: a row's loss is 1 if its predicted class is wrong, and 0 if not."""

import numpy as np

from bop_audit.arrays import ratio
from bop_audit.metrics.definition import Condition, Inputs, Metric, Rows
from bop_audit.metrics.observations import Disagreements, Observed
from bop_audit.metrics.row_losses import observe_losses
from bop_audit.tally.comparison import Comparison


def _observe(comparison: Comparison, condition: Condition) -> Observed:
    if condition.question in comparison.losses:  # the rows do not count alike
        return observe_losses(comparison, condition)
    counts, used = comparison.predicted[condition.threshold], condition.metric.rows
    mistakes = counts.mistakes
    if used is not Rows.ALL:
        table = counts.confusion
        assert table is not None
        # Among negatives a positive prediction is the mistake; among positives, the reverse.
        mistakes = table[:, 0] if used is Rows.NEGATIVES else table[:, 1, ::-1, ::-1]
    (neither, hurt), (helped, both) = mistakes.astype(np.int64).transpose(1, 2, 0)
    rows = neither + hurt + helped + both
    baseline, risk, gain = ratio(np.array([helped + both, hurt + both, helped - hurt]), rows)
    return Observed(rows, baseline, risk, gain, Disagreements(helped, hurt))


def _alike(_: Condition) -> tuple[float, float]:
    return 1, 1


def _rate(name: str, words: str, cases: str, rows: Rows) -> Metric:
    return Metric(
        name=name,
        words=words,
        inputs=Inputs.CLASSES,
        is_rate=True,
        cases=cases,
        rows=rows,
        needs_two_classes=rows is not Rows.ALL,
        loss_bound=1.0,
        prices=_alike,
        observe=_observe,
    )


ERROR = _rate("error", "error rate", "mistakes", Rows.ALL)
FPR = _rate("fpr", "false positive rate", "false alarms", Rows.NEGATIVES)
FNR = _rate("fnr", "false negative rate", "misses", Rows.POSITIVES)
