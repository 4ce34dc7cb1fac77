"""Cleaned tallies built straight from counts, so that these tests need no file reader."""

import numpy as np

from bop_audit.analysis.audit import analyse
from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tally.cleaned import CleanTally, ScoreCounts
from bop_audit.tally.comparison import ClassCounts, Comparison, Losses
from bop_audit.tally.sections import Grid, constant_gain_sums


def comparison(confusion):
    """From counts by [group, label, generic, personalized]."""
    confusion = np.asarray(confusion, dtype=np.int64)
    counts = ClassCounts(confusion[:, 0] + confusion[:, 1, ::-1, ::-1], confusion)
    return Comparison(len(confusion), {None: counts})


def paired(*groups):
    """Each group is (helped, hurt, rows). Labels are negative, and the other rows right."""
    confusion = np.zeros((len(groups), 2, 2, 2), dtype=np.int64)
    for place, (helped, hurt, rows) in enumerate(groups):
        confusion[place, 0] = [[rows - helped - hurt, hurt], [helped, 0]]
    return comparison(confusion)


def losses(*groups, rarer_label_rows=None):
    """Each group is the two models' losses, row by row."""
    before, after = (np.concatenate(each) for each in zip(*groups, strict=True))
    group = np.repeat(np.arange(len(groups)), [len(a) for a, _ in groups])
    ones = np.ones(len(group), dtype=np.int64)
    sums = constant_gain_sums(ones, {}, before, after, before - after)
    by_label = None if rarer_label_rows is None else np.column_stack([rarer_label_rows] * 2)
    kept = Losses(Grid(group, np.array([np.arange(len(group))]), ones, sums), True, by_label)
    return Comparison(len(groups), {}, {name: kept for name in METRICS if METRICS[name].row_loss})


def scores(group, positive, step, fit=True):
    """From one entry for each person."""
    people = np.column_stack(np.broadcast_arrays(group, fit, positive, step)).astype(np.int64)
    cells, count = np.unique(people, axis=0, return_counts=True)
    return ScoreCounts(cells[:, 0], cells[:, 1] > 0, cells[:, 2] > 0, cells[:, 3], *[count] * 3)


def tally(models, **members):
    if models is None:
        rows = np.bincount(members["scores"].group, members["scores"].count).astype(np.int64)
    elif models.losses:
        rows = np.bincount(models.losses["loss"].cells.group, minlength=models.groups)
    else:
        rows = models.predicted[None].mistakes.sum(axis=(1, 2))
    classes = models is None or any(c.confusion is not None for c in models.predicted.values())
    defaults = {
        "groups": [(f"g{place}",) for place in range(len(rows))],
        "rows": rows,
        "rows_dropped": np.zeros_like(rows),
        "rows_excluded": 0,
        "groups_excluded": 0,
        "unobserved_groups": 0,
        "classes": ("0", "1") if classes else (),
        "positive_label": "1" if classes else None,
        "favorable_is_positive": True,
        "models": models,
        "misreports": (),
        "scores": None,
        "calibration": {},
        "scores_are_probabilities": False,
        "digest": "0" * 64,
        "notices": (),
        "doubts": (),
    }
    return CleanTally(**defaults | members)


def analysis(source, **spec):
    cleaned = source if isinstance(source, CleanTally) else tally(source)
    return analyse(cleaned, parse_spec({"groups": ["g"]} | spec))


def audit(source, **spec):
    return analysis(source, **spec).result


def codes(result):
    return [warning.code for warning in result.warnings]
