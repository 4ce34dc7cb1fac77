"""Write many records of one form as JSON, a column at a time.

Half a million groups have fifty million figures. Building a dictionary for each took most of the
time of such an audit, so the figures are written in bulk and set into one template.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np
import orjson

from bop_audit.arrays import Flags

Record = dict[str, Any]
# A form is like a record, with a mapping for each object and a tuple for each array. In place of a
# value that differs between records, it has an array or a list with an entry for each. A figure
# that is not finite becomes null.
Form = Mapping[str, Any]
_GAP = b"\0"  # JSON never holds it


@dataclass(frozen=True)
class Where:
    """A part of a form that is null in the records for which `present` is false."""

    present: Flags
    part: Form


def lines(form: Form) -> list[bytes]:
    """The JSON of each record. Some value of the form must be an array or a list."""
    columns: list[list[bytes]] = []
    first, *between = map(repeat, _template(form, columns).split(_GAP))
    assert len({*map(len, columns)}) == 1
    pieces = chain.from_iterable(zip(columns, between, strict=True))
    return [*map(b"".join, zip(first, *pieces, strict=False))]


def records(form: Form) -> list[Record]:
    return [orjson.loads(line) for line in lines(form)]


def _template(part: Any, columns: list[list[bytes]]) -> bytes:
    """The part's JSON with a gap for each value that differs. Those are added to `columns`."""
    if isinstance(part, np.ndarray):
        text = orjson.dumps(np.ascontiguousarray(part), option=orjson.OPT_SERIALIZE_NUMPY)
        columns.append(text[1:-1].split(b",") if len(part) else [])
    elif isinstance(part, list):
        columns.append([*map(orjson.dumps, part)])
    elif isinstance(part, dict):
        members = (b'"%b":%b' % (key.encode(), _template(part[key], columns)) for key in part)
        return b"{%b}" % b",".join(members)
    elif isinstance(part, tuple):
        return b"[%b]" % b",".join(_template(item, columns) for item in part)
    elif not isinstance(part, Where):
        return orjson.dumps(part)
    elif part.present.all():
        return _template(part.part, columns)
    else:
        pairs = zip(lines(part.part), part.present.tolist(), strict=True)
        columns.append([line if is_present else b"null" for line, is_present in pairs])
    return _GAP
