"""Find the rows behind a refusal, which was raised on a batch's tally."""

from bop_audit.errors import Invalid
from bop_audit.monitors.steps import BROKEN_PROMISES
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.counting.batches import find_rows
from bop_audit.tables.faults import FaultInTally, row_error
from bop_audit.tables.preparing import prepared
from bop_audit.tables.shaping import shape_of
from bop_audit.tables.sources import open_source
from bop_audit.tally.raw import Tally

# An audit's own advice is to change the spec, which a monitor's sender cannot do.
_LASTING = (
    " The batch was not counted, and the monitor keeps a doubt for good: open a new one to go on."
)
_FIXED_TERMS = " A monitor's spec never changes, so another spec needs a new monitor."


def with_rows(refusal: Invalid, source: object, spec: Spec, limits: InputLimits) -> Invalid:
    if not isinstance(refusal, FaultInTally):
        return refusal
    shape = shape_of(spec)
    rows: list[int] = []
    with open_source(source, shape, limits, spec.join_on) as (tables, _):
        if not isinstance(tables, Tally):
            with prepared(tables, shape, spec, limits) as table:
                rows = find_rows(table, shape, refusal)
    detail = refusal.detail + (_LASTING if refusal.code in BROKEN_PROMISES else _FIXED_TERMS)
    return row_error(refusal.code, detail, refusal.column, rows)
