"""How often an honest table raises a doubt. Part of `make calibration`."""

from collections import Counter

import polars as pl

from benchmarks.honest_tables import KINDS, cases
from benchmarks.study import heading, row
from bop_audit.keywords import spec_document
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.duplicates import add_parts
from bop_audit.tables.reading import count_table, read_table

TABLES = 2500  # of each kind


def false_doubts(kind, count):
    """The number of tables whose first doubt has each code."""
    found = Counter()
    for table, keywords in cases(kind, count):
        spec, frame = parse_spec(spec_document(keywords)), pl.DataFrame(table)
        parts = frame.partition_by("part") if "part" in table else [frame]
        tally = add_parts([count_table(part, spec, InputLimits()) for part in parts])
        found.update(
            doubt.code for doubt in read_table(tally, spec, InputLimits()).cleaned.doubts[:1]
        )
    return found


def study():
    heading("Honest tables", "Tables", "With a doubt", "Codes")
    total = 0
    for kind in KINDS:
        found = false_doubts(kind, TABLES)
        total += found.total()
        codes = ", ".join(f"`{code}`" for code in sorted(found))
        row(kind.__name__.replace("_", " ").capitalize(), f"{TABLES:,}", str(found.total()), codes)
    return total < TABLES * len(KINDS) / 500
