"""Check that every line of a block of CSV has the right number of fields, at memory speed.

Line feeds, separators and quotes each get a mask with one bit for each byte of the block. The masks
are held in 64-bit words, so every later step handles 64 bytes at once.
"""

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
_ONE = np.uint64(1)
_BYTES_AT_ONCE = 2**18  # so few that their flags stay in the processor's cache


def count_regular_lines(block: bytes, separator: str, width: int) -> int:
    """The number of lines, if each has `width` fields and quotes only around fields; else 0.

    The block ends in a line feed.
    """
    data = np.frombuffer(block, dtype=np.uint8)
    line_feeds, separators = _mask_of(data, "\n"), _mask_of(data, separator)
    field_edges = line_feeds | separators
    if b"\r" in block:
        returns = _mask_of(data, "\r")
        if (_following(returns) & ~line_feeds).any():
            return 0
        field_edges |= returns
    if b'"' in block:
        quotes = _mask_of(data, '"')
        quoted = _inside_quotes(quotes)
        field_edges |= quotes
        # A quote may open only at the start of a field, and close only at the end of one.
        may_open = _following(field_edges)
        may_open[0] |= _ONE
        stray_quotes = (quotes & quoted & ~may_open) | (_following(quotes & ~quoted) & ~field_edges)
        left_open = quoted[-1] >> np.uint64(63)
        if stray_quotes.any() or left_open:
            return 0
        if (line_feeds & quoted).any() and _separators_match(line_feeds, separators, width - 1):
            # The lines inside the quotes look like rows, so the strict reader must judge them.
            return 0
        line_feeds, separators = line_feeds & ~quoted, separators & ~quoted
    if not _separators_match(line_feeds, separators, width - 1):
        return 0
    return int(np.bitwise_count(line_feeds).sum())


def _separators_match(line_feeds: Bits, separators: Bits, per_line: int) -> bool:
    """Whether the n-th line feed always has n × `each` separators before it."""
    change = np.bitwise_count(separators) - per_line * np.bitwise_count(line_feeds).astype(np.int64)
    # At the start of each word: the separators so far, less those that the lines so far need.
    surplus = np.cumsum(change) - change
    # Each round checks the first line feed that is left in each word, and then clears its bit.
    while len(words := np.flatnonzero(line_feeds != 0)):
        line_feeds, separators = line_feeds[words], separators[words]
        surplus = surplus[words] - per_line
        minus_one = line_feeds - _ONE
        before_first_feed = minus_one & ~line_feeds
        if (surplus + np.bitwise_count(separators & before_first_feed)).any():
            return False
        line_feeds &= minus_one
    return True


def _mask_of(data: NDArray[np.uint8], character: str) -> Bits:
    """One bit for each byte, set where the byte is `character`, padded to whole words."""
    packed = np.zeros(-(-len(data) // 64) * 8, dtype=np.uint8)
    for start in range(0, len(data), _BYTES_AT_ONCE):
        bits = np.packbits(
            data[start : start + _BYTES_AT_ONCE] == ord(character), bitorder="little"
        )
        packed[start // 8 : start // 8 + len(bits)] = bits
    return packed.view("<u8")


def _following(bits: Bits) -> Bits:
    """The bytes that follow the marked ones."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> np.uint64(63)
    return moved


def _inside_quotes(quotes: Bits) -> Bits:
    """The bytes with an odd number of quotes up to and including them."""
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(shift)
    # A word that starts inside quotes has all its bits flipped. Negating 1 gives a word of ones.
    word_ends_inside = np.bitwise_xor.accumulate(inside >> np.uint64(63))
    inside[1:] ^= -word_ends_inside[:-1]
    return inside
