"""Measure the real service over HTTP, from request to stored result, and print a Markdown table.

    python -m benchmarks.speed [--quick] [SECTION ...]

The full run takes about 25 minutes, and needs 12 GB in the temporary folder.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import large_tables, load, near_limits, peers

SECTIONS = {
    "real": large_tables.real_tables,
    "floor": large_tables.against_the_floor,
    "peers": peers.against_peers,
    "scale": large_tables.ten_times_the_rows,
    "groups": large_tables.ten_times_the_groups,
    "people": large_tables.averaged_people,
    "earth": large_tables.whole_earth,
    "json": large_tables.json_columns,
    "limits": near_limits.near_the_limits,
    "idle": load.idle_memory,
    "small": load.small_audits,
    "reads": load.reads_under_load,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="smaller sizes and fewer repeats")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.sections or SECTIONS:
            for line in SECTIONS[name](Path(folder), options.quick):
                # The targets are for the full sizes.
                met = "not judged" if options.quick else "yes" if line.met else "**no**"
                print(f"| {line.work} | {line.measured} | {line.target} | {met} |", flush=True)


if __name__ == "__main__":
    main()
