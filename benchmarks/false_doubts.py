"""How often an honest table raises a doubt. Part of `make calibration`."""

from collections import Counter

from benchmarks.honest_tables import KINDS, cases
from benchmarks.study import heading, row
from bop_audit.keywords import spec_document
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import read_table

TABLES = 2500  # of each kind


def false_doubts(kind, count):
    """The number of tables whose first doubt has each code."""
    found = Counter()
    for table, spec in cases(kind, count):
        doubts = read_table(table, parse_spec(spec_document(spec)), InputLimits()).cleaned.doubts
        found.update(doubt.code for doubt in doubts[:1])
    return found


def study():
    heading("Honest tables", "Tables", "With a doubt", "Codes")
    total = 0
    for kind in KINDS:
        found = false_doubts(kind, TABLES)
        total += found.total()
        codes = ", ".join(f"`{code}`" for code in sorted(found))
        row(kind.__name__.replace("_", " ").capitalize(), f"{TABLES:,}", str(found.total()), codes)
    return total < TABLES * len(KINDS) / 1000
