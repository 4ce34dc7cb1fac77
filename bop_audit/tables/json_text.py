"""JSON as msgspec parses it, with the checks that it leaves out: repeated keys, depth and size."""

import codecs
import json
import re
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from bop_audit.errors import Invalid, TooLarge, Unparsable, data_error, spec_error, too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import quote, row_error

_MOST_KEYS = 100_000
_OBJECT_START = re.compile(rb"\s*\{")
_ALL_BUT_QUOTES_AND_BRACKETS = bytes(byte for byte in range(256) if byte not in b'"[]{}')
_DEPTH_CHANGE = np.zeros(256, dtype=np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
MALFORMED = (msgspec.DecodeError, UnicodeError, json.JSONDecodeError, RecursionError)


class _Key:
    """An object's key that equals no other, so that a repeat is kept and can be seen."""

    def __init__(self, name: str) -> None:
        self.name = name


def parse_json(text: bytes, limits: InputLimits, what: str = "spec") -> Any:
    if len(text) > limits.max_spec_bytes:
        raise _spec_too_large(limits)
    try:
        text = text.decode(json.detect_encoding(text)).encode()
        check_depth(text, limits)
        value = msgspec.json.decode(text)
        refuse_repeated_keys(text)
    except MALFORMED as error:
        raise _unparsable(what, error) from None
    return value


def split_request(body: bytes, limits: InputLimits) -> tuple[dict[str, Any], object]:
    """The other fields, and `data` still unparsed. It is None only beside a `source`."""
    if len(body) > limits.max_document_bytes:
        raise too_large("The JSON body", limits.max_document_bytes)
    body = body.removeprefix(codecs.BOM_UTF8)
    check_depth(body, limits)
    try:
        if not _OBJECT_START.match(body):
            msgspec.json.decode(body, type=msgspec.Raw)
            raise spec_error("The body must be a JSON object with `groups` and `data`.", "")
        fields = split_object(body)
        data = fields.pop("data", None)
        if len(body) - len(data or b"") > limits.max_spec_bytes + len('"data": , '):
            raise _spec_too_large(limits)
        spec = parse_json(msgspec.json.encode(fields), limits)
    except MALFORMED as error:
        raise _unparsable("body", error) from None
    if spec.get("source") is not None:
        if data is not None and bytes(data) != b"null":
            raise spec_error("Give either `data` or `source`, not both.", "/source")
        return spec, None
    if data is None:
        raise spec_error(
            "`data` is required: give an object of columns or a list of records. Or name a "
            "`source`, or upload a file as multipart/form-data.",
            "/data",
        )
    return spec, data


def split_object(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw]:
    """An object's fields. Their values are checked for syntax, and left as raw JSON."""
    names: set[str] = set()

    def key(_: type, name: str) -> _Key:
        if name in names:
            raise repeated_key(name)
        if len(names) == _MOST_KEYS:
            raise data_error(
                "invalid_table", f"A JSON object has over {_MOST_KEYS:,} keys: send fewer columns."
            )
        names.add(name)
        return _Key(name)

    fields = msgspec.json.decode(text, type=dict[_Key, msgspec.Raw], dec_hook=key)
    return {key.name: value for key, value in fields.items()}


def check_depth(text: bytes, limits: InputLimits) -> None:
    """Refuse JSON that is nested too deeply, by counting brackets before any parser sees it."""
    if b"\\" in text:  # escaped quotes are dropped, so that each quote left opens or ends a string
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    symbols = np.frombuffer(text.translate(None, _ALL_BUT_QUOTES_AND_BRACKETS), dtype=np.uint8)
    in_string = np.logical_xor.accumulate(symbols == ord('"'))
    depths = np.cumsum(_DEPTH_CHANGE[symbols] * ~in_string, dtype=np.int32)
    if depths.max(initial=0) > limits.max_json_depth:
        raise data_error(
            "json_too_deep",
            f"The JSON is nested more than {limits.max_json_depth} levels deep: flatten it.",
        )


def refuse_repeated_keys(text: bytes) -> None:
    def check(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise repeated_key(Counter(name for name, _ in pairs).most_common(1)[0][0])

    # Only the keys matter here, so `len` stands in for the slower parsing of numbers.
    json.loads(text.decode(), object_pairs_hook=check, parse_int=len, parse_float=len)


def repeated_key(name: str) -> Invalid:
    detail = f"The key {quote(name)} appears twice in one JSON object: keep one."
    return row_error("duplicate_key", detail, name[:1000], [])


def describe_syntax(error: Exception) -> str:
    # msgspec's message is safe to show: it gives a position, and quotes none of the data.
    cause = str(error) if isinstance(error, msgspec.DecodeError) else "it is not UTF-8 text"
    fix = "Put text in double quotes, write NaN as null, and check that nothing is cut off."
    return f"{cause.removeprefix('JSON is malformed: ')[:200]}. {fix}"


def _unparsable(what: str, error: Exception) -> Unparsable:
    return Unparsable(
        "invalid_json",
        f"The {what} is not valid JSON: {describe_syntax(error)}",
    )


def _spec_too_large(limits: InputLimits) -> TooLarge:
    return TooLarge(
        "too_large",
        f"The spec is over the limit of {limits.max_spec_bytes:,} bytes: shorten its lists.",
    )
