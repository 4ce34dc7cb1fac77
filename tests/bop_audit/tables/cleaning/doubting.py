"""A synthetic table in which mistakes can be made, and what a doubt must do."""

import numpy as np
import polars as pl

import bop_audit

BOTH = ("generic", "personalized")


def harmful(rows=40):
    """Synthetic people, on whom the personalized model is the worse one."""
    rng = np.random.default_rng(rows)
    label = np.arange(rows) % 2
    right = [rng.uniform(low, 0.95, rows) for low in (0.6, 0.4)]
    scores = {name: np.where(label, p, 1 - p).round(3) for name, p in zip(BOTH, right, strict=True)}
    return pl.DataFrame({"g": ["a"] * rows, "label": label, **scores})


def audit(table, **spec):
    """With so lenient a pass mark, nothing but a doubt stands in the way of a certificate."""
    return bop_audit.audit(table, **{"groups": "g", "required_gain": -0.9} | spec)


def codes(result):
    return list(dict.fromkeys(doubt.code for doubt in result.doubts))


def assert_doubted(result, code):
    assert codes(result)[0] == code
    assert result.summary.startswith(result.doubts[0].detail)
    assert "certified" not in [
        result.verdict,
        result.bop.verdict,
        *(g.verdict for g in result.guards),
    ]
    assert not any(group.benefit_confirmed for group in result.groups)


def as_classes(table, models=BOTH):
    return table.with_columns((pl.col(models) >= 0.5).cast(pl.Int8))
