"""Check that every line of a block of CSV has the right number of fields, at memory speed.

Each kind of byte becomes one bit a byte, in 64-bit words, so that all later steps are short.
"""

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
_ONE = np.uint64(1)


def count_regular_lines(block: bytes, separator: str, width: int) -> int:
    """The number of lines, if each has `width` fields and quotes only around fields; else 0.

    The block ends in a line feed.
    """
    data = np.frombuffer(block, dtype=np.uint8)
    is_feed = data == ord("\n")
    ends = np.flatnonzero(is_feed)
    feeds, separators = _bits(is_feed), _bits(data == ord(separator))
    edges = feeds | separators
    if b"\r" in block:
        returns = _bits(data == ord("\r"))
        if (_next(returns) & ~feeds).any():
            return 0
        edges |= returns
    word, bit = ends >> 6, _ONE << (ends & 63).view(np.uint64)
    if b'"' in block:
        quotes = _bits(data == ord('"'))
        quoted = _between(quotes)
        edges |= quotes
        may_open = _next(edges)
        may_open[0] |= _ONE
        stray = (quotes & quoted & ~may_open) | (_next(quotes & ~quoted) & ~edges)
        if stray.any() or quoted[word[-1]] & bit[-1]:
            return 0
        separators &= ~quoted
        if (feeds & quoted).any():
            real = quoted[word] & bit == 0
            word, bit = word[real], bit[real]
    in_word = np.bitwise_count(separators)
    before_word = np.cumsum(in_word, dtype=np.int64) - in_word
    before_end = before_word[word] + np.bitwise_count(separators[word] & (bit - _ONE))
    return len(word) if (np.diff(before_end, prepend=0) == width - 1).all() else 0


def _bits(flags: NDArray[np.bool_]) -> Bits:
    packed = np.packbits(flags, bitorder="little")
    return np.concatenate([packed, np.zeros(-len(packed) % 8, dtype=np.uint8)]).view("<u8")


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
