"""Check that every line of a block of CSV has the right number of fields, at memory speed.

Each kind of byte becomes one bit a byte, in 64-bit words, so that all later steps are short.
"""

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
_ONE = np.uint64(1)
_CACHED = 2**18  # bytes whose flags stay in the processor's cache


def count_regular_lines(block: bytes, separator: str, width: int) -> int:
    """The number of lines, if each has `width` fields and quotes only around fields; else 0.

    The block ends in a line feed.
    """
    data = np.frombuffer(block, dtype=np.uint8)
    feeds, separators = _marks(data, "\n"), _marks(data, separator)
    edges = feeds | separators
    if b"\r" in block:
        returns = _marks(data, "\r")
        if (_next(returns) & ~feeds).any():
            return 0
        edges |= returns
    if b'"' in block:
        quotes = _marks(data, '"')
        quoted = _between(quotes)
        edges |= quotes
        may_open = _next(edges)
        may_open[0] |= _ONE
        stray = (quotes & quoted & ~may_open) | (_next(quotes & ~quoted) & ~edges)
        if stray.any() or quoted[-1] >> np.uint64(63):
            return 0
        if (feeds & quoted).any() and _evenly_spread(feeds, separators, width - 1):
            return 0  # the quoted lines look like rows, which the strict reader will say
        feeds, separators = feeds & ~quoted, separators & ~quoted
    return int(np.bitwise_count(feeds).sum()) if _evenly_spread(feeds, separators, width - 1) else 0


def _evenly_spread(feeds: Bits, separators: Bits, each: int) -> bool:
    """Whether the n-th line feed always has n × `each` separators before it."""
    change = np.bitwise_count(separators) - each * np.bitwise_count(feeds).astype(np.int64)
    surplus = np.cumsum(change) - change  # at the start of each word
    while len(words := np.flatnonzero(feeds != 0)):  # one round for each feed within a word
        feeds, separators, surplus = feeds[words], separators[words], surplus[words] - each
        below = feeds - _ONE
        if (surplus + np.bitwise_count(separators & below & ~feeds)).any():
            return False
        feeds &= below
    return True


def _marks(data: NDArray[np.uint8], character: str) -> Bits:
    packed = np.zeros(-(-len(data) // 64) * 8, dtype=np.uint8)
    for start in range(0, len(data), _CACHED):
        bits = np.packbits(data[start : start + _CACHED] == ord(character), bitorder="little")
        packed[start // 8 : start // 8 + len(bits)] = bits
    return packed.view("<u8")


def _next(bits: Bits) -> Bits:
    """The bytes that follow the marked ones."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def _between(quotes: Bits) -> Bits:
    """The bytes with an odd number of quotes up to and including them."""
    odd = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        odd ^= odd << np.uint64(shift)
    carried = np.bitwise_xor.accumulate(odd >> np.uint64(63))
    odd[1:] ^= -carried[:-1]
    return odd
