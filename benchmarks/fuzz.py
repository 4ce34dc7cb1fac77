"""Run the fuzzers for some minutes each, with this process's data held to 4 GiB.

    python -m benchmarks.fuzz [NAME ...] [--seconds 180] [--first-seed 0]

It names the first seed of each kind of failure, and exits 1 if there is any.
"""

import argparse
import random
import resource
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

from tests.fuzzers import FUZZERS

CAP_BYTES = 4 * 2**30


def fuzz(name: str, seconds: float, first_seed: int) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory() as folder:
        for seed in count(first_seed):
            if time.monotonic() > deadline:
                break
            try:
                outcomes[FUZZERS[name](random.Random(seed), Path(folder))] += 1
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                failure = f"{type(error).__name__} at {Path(ours.filename).name}:{ours.lineno}"
                if failure not in outcomes:
                    print(f"{name}, seed {seed}: {failure}: {str(error)[:400]}", flush=True)
                outcomes[failure] += 1
    return outcomes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FUZZERS), help=", ".join(FUZZERS))
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    warnings.simplefilter("error", RuntimeWarning)
    failed = False
    for name in options.names:
        outcomes = fuzz(name, options.seconds, options.first_seed)
        print(f"{name}: {outcomes.total():,} inputs: {dict(outcomes)}", flush=True)
        failed |= bool(outcomes.keys() - {"read", "refused"})
    sys.exit(failed)
