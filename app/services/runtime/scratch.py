"""Temporary folders that hold an upload while it is read.

Each is locked while in use, and then removed. A lock ends with its process, which shows that a
folder was abandoned.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from bop_audit.errors import Unavailable
from bop_audit.schemas.input_limits import InputLimits

_PREFIX = "bop-audit-rows-"
_LOCK = "lock"


def disk_error(error: OSError) -> Unavailable:
    return Unavailable(
        "no_room",
        f"The service cannot write to its folder for uploads ({error.strerror}). Try again, or "
        "send less; if this lasts, the operator should check `temp_dir`.",
    )


@contextmanager
def scratch_folder(limits: InputLimits) -> Iterator[Path]:
    """Raises `Unavailable` if the disk fails, now or while the block runs."""
    try:
        parent = Path(limits.temp_dir or tempfile.gettempdir())
        parent.mkdir(mode=0o700, exist_ok=True)  # a cleaner of temporary files may have removed it
        with (
            tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent) as name,
            FileLock(Path(name, _LOCK), thread_local=False),
        ):
            try:
                yield Path(name)
            except Exception:
                Path(name).stat()  # if the folder has vanished, the table is not to blame
                raise
    except OSError as error:
        raise disk_error(error) from error


def remove_abandoned(temp_dir: Path | None) -> None:
    for folder in Path(temp_dir or tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # A folder without rows may be new, and about to be locked.
            if not folder.is_symlink() and any(file.name != _LOCK for file in folder.iterdir()):
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)
