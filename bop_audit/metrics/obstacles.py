"""Why a group can have no bounds, and how much data an estimated limit needs."""

from enum import IntEnum

import numpy as np

from bop_audit.arrays import Amounts, Counts, Flags
from bop_audit.stats import paired_t

# Where the spec gives no limit on losses or weights, it is a multiple of what was seen. These are
# the smallest that held in simulation.
LOSS_FACTOR = 100
WEIGHT_FACTOR = 3
MIN_AUDIT_ROWS = 1000  # for either multiple to be trusted


class Obstacle(IntEnum):
    NONE = 0
    NO_ROWS = 1
    FEW_ROWS = 2
    RARE_CLASS = 3
    NO_VARIANCE = 4
    OVERFLOW = 5
    ONE_CLASS = 6
    EQUAL_LOSSES = 7
    NO_FREEDOM = 8
    FALLBACK = 9
    NO_LOSS_BOUND = 10
    NO_MAX_WEIGHT = 11
    NEITHER_LIMIT = 12
    FEW_CLUSTERS = 13
    OLD_TALLY = 14
    ONE_ARM = 15
    SHORT_FOLLOW_UP = 16


def too_small(rows: Counts, rarer_label_rows: Amounts | None) -> dict[Obstacle, Flags]:
    """Without a guarantee, a small sample can look precise only for having missed large losses."""
    rarer = rows if rarer_label_rows is None else rarer_label_rows
    return {
        Obstacle.FEW_ROWS: rows < paired_t.MIN_ROWS,
        Obstacle.RARE_CLASS: rarer < paired_t.MIN_ROWS_OF_A_CLASS,
    }


def first_obstacle(rows: Counts, found: dict[Obstacle, Flags]) -> Counts:
    return np.select([rows == 0, *found.values()], [Obstacle.NO_ROWS, *found])
