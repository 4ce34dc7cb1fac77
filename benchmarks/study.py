"""What the parts of the calibration study share."""

import numpy as np

LEVEL = 0.05
# Leaves out the slow sections that set no verdict.
QUICK = {"bootstrap": {"resamples": 0}, "entropy": {"alphas": []}}


def allowed(trials):
    """The nominal rate and three standard errors, since the worst of many rates is judged."""
    return LEVEL + 3 * np.sqrt(LEVEL * (1 - LEVEL) / trials)


def heading(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    texts = (cell if isinstance(cell, str) else f"{cell:.1%}" for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
