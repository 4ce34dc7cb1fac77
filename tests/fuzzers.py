"""Fuzzers of the code that reads users' bytes. `benchmarks.fuzz` runs them for minutes.

Each makes one input from `rng`, and says what became of it. It raises if the parser gives anything
but a right answer or a refusal.
"""

import copy
import csv
import io
import json
import math
import random
import struct
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import patch

import msgspec
import zstandard

from bop_audit.analysis.audit import analyse
from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables import json_text
from bop_audit.tables.formats import delimited, text
from bop_audit.tables.reading import load_tally
from bop_audit.tally.file import MAGIC, encode
from bop_audit.tally.shape import Attribute, Shape
from tests.bop_audit.tables.tables import (
    HEADER,
    MESSY_HEADER,
    MESSY_SPECS,
    as_csv,
    messy_rows,
    read,
)
from tests.promises.record import RELEASES, RICH_SPEC, SPEC

PIECES = [
    *(bytes([byte]) for byte in b',;\t|"\r\n\0\\{}[]:-.e9 \xff\xc3\x81'),
    *[b"sep=;\n", b"\xef\xbb\xbf", b"\xff\xfe", b"NaN", b"1e999", b"null", b"\\ud800", b"9" * 30],
]
_BODY_START = len(MAGIC) + 2
_ODD_NUMBERS = [0, 1, -1, 2, 3, 8, 0.5, 1e-320, 1e100, -1e100, 1e308, math.inf, math.nan, 2**53]
_ODD_VALUES = [None, True, "", "0", "1", "2", "-1", "main", "generic", "é\0", "9" * 9, [], {}, b""]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([8, 80, len(data), len(data)])) + 1)
        kind = rng.randrange(8)
        if kind < 5:
            data[at : at + kind % 2] = rng.choice(PIECES)
        elif kind < 7:
            data[at : at + 1] = rng.randbytes(1)
        else:
            del data[at : at + rng.choice([1, 10, len(data)])]
    return bytes(data)


def _surveys():
    """Tables with weights and clusters, with their specs."""
    rng = random.Random(0)
    rows = [
        [
            "FM"[at % 2],
            rng.randrange(2),
            rng.random(),
            rng.random(),
            1 + at % 3,
            at % 8,
            at % 8 // 4,
        ]
        for at in range(48)
    ]
    table = as_csv(rows, [*HEADER, "w", "site", "region"])
    designs = [{"weight": "w"}, {"weight": "w", "cluster": "site", "stratum": "region"}]
    metrics = [{"threshold": 0.5}, {"metric": "brier", "calibration": True}, {"metric": "auc"}]
    return [(table, {"groups": ["g"], "columns": d, **m}) for d in designs for m in metrics]


@cache
def _sound_tallies():
    """Files of every version, with their specs."""
    with tempfile.TemporaryDirectory() as folder:
        table = as_csv(messy_rows(0, 24), MESSY_HEADER)
        cases = [(table, spec) for spec in MESSY_SPECS] + _surveys()
        new = [(encode(read(Path(folder), data, **spec).tally), spec) for data, spec in cases]
    old = (("plain", SPEC), ("rich", RICH_SPEC))
    return new + [((RELEASES / "0.1.0" / f"{name}.tally").read_bytes(), spec) for name, spec in old]


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def _change_one_value(document, rng):
    places = list(_places(document))
    parent, key = rng.choice(places)
    value, kind = parent[key], rng.randrange(8)
    if kind == 0:
        del parent[key]
    elif kind == 1:
        parent[key] = copy.deepcopy(rng.choice(_ODD_VALUES))
    elif kind < 4:
        alike = [node[name] for node, name in places if type(node[name]) is type(value)]
        parent[key] = copy.deepcopy(rng.choice(alike))
    elif isinstance(value, bytes) and value:
        new = rng.choice([struct.pack("<d", rng.choice(_ODD_NUMBERS)), bytes([rng.randrange(4)])])
        at = rng.randrange(0, len(value), len(new))
        parent[key] = (value[:at] + new + value[at + len(new) :])[: len(value)]
    elif isinstance(value, list) and value:
        value.insert(rng.randrange(len(value)), copy.deepcopy(rng.choice(value)))
    else:
        parent[key] = copy.deepcopy(rng.choice(_ODD_VALUES if kind % 2 else _ODD_NUMBERS))


def tally_file(rng, folder):
    """A tally that is let in must also be stored and audited, or its audit would be lost."""
    data, spec = rng.choice(_sound_tallies())
    body = zstandard.decompress(data[_BODY_START:])
    if rng.random() < 0.15:
        body = mutated(body, rng)
    else:
        document = msgspec.msgpack.decode(body)
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            _change_one_value(document, rng)
        body = msgspec.msgpack.encode(document)
    data = data[:_BODY_START] + zstandard.compress(body)
    spec = {**spec, "bootstrap": {"resamples": 19}}
    try:
        reading = read(folder, mutated(data, rng) if rng.random() < 0.03 else data, **spec)
    except AuditError:
        return "refused"
    stored = load_tally(encode(reading.tally), parse_spec(spec))
    result = analyse(stored, parse_spec(spec)).result
    assert result.data.digest == reading.cleaned.digest
    json.dumps(result.model_dump(), allow_nan=False)
    return "read"


def csv_header(rng, folder):
    """Whatever stands around the header, a table gives its own rows or is refused."""
    separator, ending = rng.choice(",;\t| "), rng.choice(["\n", "\r\n", "\r"])
    extra = rng.sample(
        ["", "id", "a b", "a,b;c", 'say "x"', "two\nlines", "é", "1"], rng.randrange(4)
    )
    names = rng.sample([*HEADER, *extra], len(HEADER) + len(extra))
    groups = rng.sample(["F", "M", "a b", "a,b", "x;y", 'q"', "é", "l\nm", "label"], 3)
    rows = [
        {name: rng.choice(["0", "1", "x y", "a|b"] if name in extra else "01") for name in names}
        | {"g": rng.choice(groups)}
        for _ in range(rng.randint(1, 12))
    ]
    titles = ["", "Report", "Made on 1,2;3", '"A title"', 'an "open', "g", "# label, g", ",,,", "é"]
    above = rng.sample(titles, rng.choice([0, 0, 1, 3])) + [f"sep={separator}"] * (
        rng.random() < 0.1
    )
    lines = [names, *([row[name] for name in names] for row in rows)]
    for filler in rng.sample([[], names, [""] * len(names)], rng.choice([0, 0, 1, 2])):
        lines.insert(rng.randint(1, len(lines)), filler)
    file = io.StringIO()
    file.writelines(title + ending for title in above)
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]) if ending != "\r" else csv.QUOTE_ALL
    csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(lines)
    data = file.getvalue().encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
    is_whole = rng.random() < 0.6
    try:
        with patch.object(text, "BLOCK_BYTES", rng.choice([60, 2**20])):
            cleaned = read(folder, data if is_whole else mutated(data, rng)).cleaned
    except AuditError:
        return "refused"
    if is_whole:
        found = {group: count for (group,), count in zip(cleaned.groups, cleaned.rows, strict=True)}
        assert found == Counter(row["g"] for row in rows), data
    return "read"


def csv_lines(rng, folder):
    """Lines are read only as the standard library's strict reader reads them."""
    width, ending = rng.randint(2, 6), rng.choice(["\n", "\r\n"])
    fields = rng.sample(["", "a", "x" * 61, '"a,b"', '"a\nb"', '""', '""""', '"a"",\r\n"', "é"], 3)
    lines = [",".join(rng.choices(fields, k=width)) + ending for _ in range(rng.randint(1, 30))]
    body = "".join(lines)
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        at = rng.randrange(len(body))
        body = body[:at] + rng.choice(["", '"', ",", "\n", "\r"]) + body[at + rng.randrange(2) :]
    names, path = [f"column {at}" for at in range(width)], folder / "table"
    path.write_bytes((",".join(names) + ending + body).encode())
    shape = Shape(attributes=tuple(map(Attribute, names)))
    try:
        with patch.object(text, "BLOCK_BYTES", rng.choice([60, 2**20])):
            batches = list(delimited.open_delimited(text.Text(path), shape).batches())
    except AuditError:
        return "refused"
    rows = csv.reader(io.StringIO(body, newline=""), strict=True)
    found = [list(row) for batch in batches for row in batch.frame.rows()]
    assert found == [row for row in rows if "".join(row).strip()], body
    return "read"


def _json_value(rng, depth):
    texts = ["a", "a,b", '"},', "},{", "\\", '\\"[', "]" * 5, "é", "data", "," * 70]
    kind = rng.randrange(5 if depth else 3)
    if kind < 3:
        return rng.choice([*texts, 0, -1.5, 10**15, None, True])
    items = [_json_value(rng, depth - 1) for _ in range(rng.randrange(5))]
    return items if kind == 3 else dict(zip(rng.sample(texts, len(items)), items, strict=True))


def _depth(value):
    inner = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, inner), default=0) if isinstance(inner, list) else 0


def json_splitter(rng, _):
    """A request's spec and data add up to what the standard library reads."""
    members = [("groups", _json_value(rng, 2)), ("x", _json_value(rng, 3))]
    members.insert(
        rng.randrange(3), ("data", [_json_value(rng, 3) for _ in range(rng.randrange(9))])
    )
    style = rng.choice([{}, {"indent": 1}, {"separators": (",", ":"), "ensure_ascii": False}])
    body = json.dumps(dict(members), **style).encode()
    is_whole, limits = rng.random() < 0.4, InputLimits(max_json_depth=rng.choice([3, 4, 32]))
    body = body if is_whole else mutated(body, rng)
    try:
        spec, data = json_text.split_request(body, limits)
        data = msgspec.json.decode(data)
    except (AuditError, *json_text.MALFORMED):  # a table's reader turns the second kind into a 422
        assert not is_whole or _depth(dict(members)) > limits.max_json_depth, body
        return "refused"
    expected = json.loads(body.decode("utf-8-sig"))
    assert {**spec, "data": data} == expected, body
    assert _depth(expected) <= limits.max_json_depth, body
    return "read"


FUZZERS = {each.__name__: each for each in (tally_file, csv_header, csv_lines, json_splitter)}
