"""Users' text, made safe to show."""

import re
from collections.abc import Iterator

from bop_audit.metrics.catalogue import METRICS
from bop_audit.schemas.members import BootstrapSpec, Columns, EntropySpec, Split, TradeoffSpec
from bop_audit.schemas.result import Result
from bop_audit.schemas.spec import Spec

# Controls, line separators, lone surrogates, and marks that reorder the text around them.
_UNSEEN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)
_QUOTED = re.compile(r"`([a-z_]+(?:\.[a-z_]+)*)`")
_VOCABULARY = {"certified", "violated", "solutions", *METRICS}.union(
    *(
        model.model_fields
        for model in (Spec, Columns, BootstrapSpec, EntropySpec, TradeoffSpec, Split, Result)
    )
)


def visible(text: str) -> str:
    """Unseen characters as escapes, so that two values never look alike or move a figure."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, longest: int) -> str:
    """Cut in the middle: long codes and paths tend to differ at their ends."""
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"


def prose_parts(text: str) -> Iterator[tuple[str, bool]]:
    """A stored sentence in parts, true for the name of a field. Other backticks may be a user's."""
    start = 0
    for found in _QUOTED.finditer(text):
        if _VOCABULARY.issuperset(found[1].split(".")):
            yield text[start : found.start()], False
            yield found[1], True
            start = found.end()
    yield text[start:], False
