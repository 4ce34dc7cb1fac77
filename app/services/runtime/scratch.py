"""Temporary folders that hold an upload while it is read.

Each is removed after use. One left by a killed process is removed at the next start.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bop_audit.schemas.input_limits import InputLimits

_PREFIX = "bop-audit-rows-"


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(limits: InputLimits) -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=limits.temp_dir) as name,
        _locked(Path(name)),
    ):
        yield Path(name)


def remove_abandoned(limits: InputLimits) -> None:
    """Remove folders that have files but no lock. A lock ends when its process does."""
    for folder in Path(limits.temp_dir or tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            if any(folder.iterdir()):
                shutil.rmtree(folder)
