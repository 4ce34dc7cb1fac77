"""Overlap making pieces with working on them, without letting the pieces pile up."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
Answer = TypeVar("Answer")


def in_threads(
    pieces: Iterator[tuple[Piece, float]], work: Callable[[Piece], Answer]
) -> Iterator[tuple[Piece, float, Answer]]:
    """Work on up to two pieces at once, in order. Each comes with the share read so far."""
    pending: deque[tuple[Piece, float, Future[Answer]]] = deque()
    with ThreadPoolExecutor(2) as pool:
        for piece, done in pieces:
            if done == 1 and not pending:  # starting a thread would slow a small table down
                yield piece, done, work(piece)
                continue
            pending.append((piece, done, pool.submit(work, piece)))
            if len(pending) > 1:
                oldest, share, answer = pending.popleft()
                yield oldest, share, answer.result()
        while pending:
            oldest, share, answer = pending.popleft()
            yield oldest, share, answer.result()
