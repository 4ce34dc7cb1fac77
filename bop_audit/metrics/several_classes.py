"""The Brier score and log loss of probabilities for more than two classes."""

import math
from dataclasses import replace

import numpy as np

from bop_audit.arrays import Floats
from bop_audit.metrics.brier import BRIER
from bop_audit.metrics.definition import Metric

_CLIP = float(np.finfo(np.float64).eps)  # as in scikit-learn


def _brier(chances: Floats, of_label: Floats) -> Floats:
    return np.asarray((chances**2).sum(axis=1) - 2 * of_label + 1)


def _log_loss(_: Floats, of_label: Floats) -> Floats:
    return -np.log(np.clip(of_label, _CLIP, 1 - _CLIP))


# Each takes every class's probability, and that of the true class.
LOSSES = {"brier": _brier, "log_loss": _log_loss}


def over_several_classes(metric: Metric) -> Metric:
    return replace(
        metric,
        needs_two_classes=False,
        loss_bound=2.0 if metric.name == BRIER.name else None,
        bound_from_range=None,
        bound_on_probabilities=-math.log(_CLIP),
    )
