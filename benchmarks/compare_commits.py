"""Audit the same synthetic tables with two commits, and list the fields that differ.

    python -m benchmarks.compare_commits OLD [NEW] [--spec '{"bounds": "asymptotic"}']

NEW is the working tree by default. Both commits run in this environment, so it must have the
dependencies of both. Prose is not compared, and neither are fields that only NEW has.
"""

import argparse
import itertools
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.study import heading, row
from tests.bop_audit import feature_pairs
from tests.bop_audit.tables.tables import MESSY_HEADER, MESSY_SPECS, WRITERS, flat, messy_rows
from tests.support import ROOT

PAIRS = 420
TOLERANCE = 1e-9
PROSE = ("summary", "detail", "reason", "bootstrap_reason", "note")
# These are made from a Parquet file by the commit under test.
MADE = ("polars", "pandas", "tally")
FORMATS = [*WRITERS, *MADE]


def cases():
    """Each has its tables as rows and a header, by the keyword that `audit` takes them under."""
    allowed = [each for each in feature_pairs.CASES if not feature_pairs.is_refused(*each)]
    allowed = [each for each in allowed if "three classes" not in each[1]]  # no writer takes lists
    for pair, form in zip(random.Random(0).sample(allowed, PAIRS), itertools.cycle(FORMATS)):
        frames, spec = feature_pairs.case(*pair)
        yield {name: (each.rows(), each.columns) for name, each in frames.items()}, spec, form
    for seed, (spec, form) in enumerate(itertools.product(MESSY_SPECS, FORMATS)):
        yield {"table": (messy_rows(seed, 600), MESSY_HEADER)}, spec, form


def write_cases(folder, extra_fields):
    listed = []
    for number, (tables, spec, form) in enumerate(cases()):
        files = {name: str(folder / f"{number}-{name}") for name in tables}
        for name, table in tables.items():
            Path(files[name]).write_bytes(WRITERS["parquet" if form in MADE else form](*table))
        listed.append({"files": files, "spec": spec | extra_fields, "format": form})
    return listed


def results_of(commit, listed, folder):
    source = ROOT
    if commit:
        source = Path(tempfile.mkdtemp(dir=folder))
        archive = subprocess.check_output(["git", "archive", commit, "bop_audit"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    printed = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("audit_cases.py"), source],
        input=json.dumps(listed).encode(),
        env=os.environ | {"PYTHONPATH": str(source)},
    )
    return json.loads(printed)


def differences(old, new):
    """Each field that differs, with `*` for its positions in lists, and both values."""
    if "refusal" in old or "refusal" in new:
        old, new = ({"refusal": each.get("refusal")} for each in (old, new))
    found = flat(new)
    for path, before in flat(old).items():
        after = found.get(path, "absent")
        are_numbers = isinstance(before, float) and isinstance(after, float)
        is_close = are_numbers and math.isclose(before, after, rel_tol=TOLERANCE, abs_tol=1e-12)
        if not (is_close or before == after or path.endswith(PROSE)):
            yield re.sub(r"/\d+", "/*", path), before, after


def report(listed, old, new):
    """Whether all results are equal."""
    metrics, examples, unequal = defaultdict(Counter), {}, Counter()
    for number, (case, before, after) in enumerate(zip(listed, old, new, strict=True)):
        metric = case["spec"].get("metric", "error")
        found = {path: values for path, *values in differences(before, after)}
        unequal[metric] += bool(found)
        for path, values in found.items():
            metrics[path][metric] += 1
            examples.setdefault(path, f"case {number}, {case['format']}: {values}")
    heading("Field", "Cases that differ, by metric", "Example")
    for path in sorted(metrics):
        row(path, ", ".join(f"{name} {n}" for name, n in metrics[path].items()), examples[path])
    refused = [sum("refusal" in each for each in results) for results in (old, new)]
    print(f"\n{unequal.total()} of {len(listed)} cases differ: {dict(+unequal)}.")
    print(f"The old commit refused {refused[0]}, and the new one {refused[1]}.")
    return not unequal.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--spec", type=json.loads, default={}, help="fields to add to every spec")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        listed = write_cases(Path(scratch), arguments.spec)
        old, new = (results_of(each, listed, scratch) for each in (arguments.old, arguments.new))
    known = [each.get("refusal") != "invalid_spec" for each in old]  # the rest came after OLD
    sys.exit(not report(*(list(itertools.compress(each, known)) for each in (listed, old, new))))


if __name__ == "__main__":
    main()
