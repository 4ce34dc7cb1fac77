"""CSV that is read while it is still being written, so that little is left once it has arrived."""

import time
from dataclasses import dataclass
from pathlib import Path

from bop_audit.errors import Invalid, data_error
from bop_audit.tables.formats.text import Text

# A reader that waited for a slower writer would keep others from its place for too long.
_LEAST_BYTES_A_SECOND = 20 * 2**20
_MOST_SECONDS_BEHIND = 0.5
_PAUSE_SECONDS = 0.002


@dataclass(frozen=True)
class Arriving:
    """A file that is still growing. Any refusal of it may only mean that it must be read whole."""

    path: Path
    end_mark: Path  # this file appears once the other is whole


class ArrivingText(Text):
    def __init__(self, file: Arriving) -> None:
        super().__init__(file.path)
        self._end_mark = file.end_mark
        self._is_whole = False

    def tail(self, size: int) -> bytes:
        return b""

    def _wait_for(self, size: int) -> None:
        lacking = max(size - self.path.stat().st_size, 0)
        deadline = time.monotonic() + _MOST_SECONDS_BEHIND + lacking / _LEAST_BYTES_A_SECOND
        while not self._is_whole:
            # In this order, a size that is taken for final is final.
            self._is_whole = self._end_mark.exists()
            self.size = self.path.stat().st_size
            if self._is_whole or self.size > size:
                return
            if time.monotonic() > deadline:
                raise not_readable_yet()
            time.sleep(_PAUSE_SECONDS)


def not_readable_yet() -> Invalid:
    return data_error("not_readable_yet", "This file can be read only once all of it is there.")
