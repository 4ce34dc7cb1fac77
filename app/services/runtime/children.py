"""Run a task in a child process, within limits on its memory and time.

Nothing tells in advance what a file will cost, so every task starts as small work and is watched.
One that outgrows that moves to a slot for large work. If none is free it is killed, and starts
again once it has one. So a task must be safe to run twice.
"""

import pickle
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

import psutil

from app.config.settings import Settings
from app.services.runtime import child_pool
from app.services.runtime.child_pool import Child, Reply
from app.services.runtime.logs import log
from app.services.runtime.slots import CHECK_SECONDS, Slots, TaskSlots, raise_if_stopped
from bop_audit.errors import Invalid, TooLarge, Unavailable
from bop_audit.schemas.input_limits import MIB

P = ParamSpec("P")
T = TypeVar("T")
_WORTH_KEEPING_BYTES = 256 * MIB  # allocators keep what they once had, so a larger child is ended
# A task that waits for a disk or a network uses no CPU, but it still holds its slot.
_COST_OF_A_SECOND_WAITED = 0.1
_shared_slots = cache(TaskSlots)


@dataclass(frozen=True)
class Activity:
    """The words in which a task is refused."""

    what: str  # starts the sentence, such as "Reading this table"
    fix: str  # what to do instead, if it needs too much


class NoSlotForLargeWork(Exception):
    """The task turned out large, and was ended because no slot for such work was free."""


class Killed(Unavailable):
    """Something outside the service killed the child."""


class Crashed(Invalid):
    """A library crashed or panicked on the task's input."""


def run(
    settings: Settings,
    project: str,
    activity: Activity,
    function: Callable[P, T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Call a module's function. It waits for a slot and for the child, so call it in a thread.

    Raises the task's own `AuditError`, `TooLarge` past a limit, `Crashed`, `Killed`, or `Stopped`.
    """
    slots, task = _shared_slots(settings.child_tasks), partial(function, *args, **kwargs)
    try:
        return attempt(settings, project, activity, task, slots.small, slots.large)
    except NoSlotForLargeWork:
        return attempt(settings, project, activity, task, slots.large, slots.large)


def attempt(
    settings: Settings,
    project: str,
    activity: Activity,
    task: Callable[[], T],
    slots: Slots,
    large_slots: Slots,
) -> T:
    """Like `run`, for a caller with a queue of its own: it may raise `NoSlotForLargeWork`."""

    def move_to_large() -> None:
        nonlocal slots
        if slots is not large_slots:
            if not large_slots.try_acquire(project):
                raise NoSlotForLargeWork
            slots.release(project)
            slots = large_slots

    raise_if_stopped()
    message = pickle.dumps((task, settings.child_memory_bytes))
    slots.acquire(project)
    try:
        value: T = _run_in_child(message, settings, activity, move_to_large)
        return value
    finally:
        slots.release(project)


def _run_in_child(
    message: bytes, settings: Settings, activity: Activity, when_large: Callable[[], None]
) -> Any:
    child, is_idle, reusable = child_pool.take(settings.temp_dir), False, False
    try:
        kind, content = _watch(child, message, settings, activity, when_large)
        is_idle = kind in ("value", "error")
        reusable = is_idle and child.memory_bytes() < _WORTH_KEEPING_BYTES
    except (EOFError, OSError, psutil.NoSuchProcess):
        raise _cause_of_death(child.end(), settings, activity) from None
    finally:
        if reusable:
            child_pool.keep(child)
        elif is_idle:  # the kernel takes a while to free its memory, and nobody need wait for that
            threading.Thread(target=child.end).start()
        else:
            child.end()
    if kind == "out_of_memory":
        raise _needs_more_memory(settings, activity)
    if kind == "panic":
        log.error("child_panicked", exc_info=content)
        raise _crashed(activity)
    if kind == "error":
        raise content
    return content


def _watch(
    child: Child,
    message: bytes,
    settings: Settings,
    activity: Activity,
    when_large: Callable[[], None],
) -> Reply:
    started, cpu_before = time.monotonic(), child.cpu_seconds()
    child.pipe.send_bytes(message)
    while not child.pipe.poll(CHECK_SECONDS):
        raise_if_stopped()
        seconds = time.monotonic() - started
        if child.memory_bytes() > settings.child_memory_bytes:
            raise _needs_more_memory(settings, activity)
        if seconds > settings.child_seconds:
            raise TooLarge(
                "time_limit",
                f"{activity.what} takes longer than the limit of {settings.child_seconds:g} s "
                f"(`child_seconds`). {activity.fix}",
            )
        cost = max(child.cpu_seconds() - cpu_before, _COST_OF_A_SECOND_WAITED * seconds)
        if cost > settings.small_work_seconds:
            when_large()
    reply: Reply = pickle.loads(child.pipe.recv_bytes())
    return reply


def _cause_of_death(exit_code: int, settings: Settings, activity: Activity) -> Exception:
    log.warning("child_died", exit_code=exit_code)
    if exit_code == -signal.SIGABRT:  # how Rust and C++ end when an allocation is refused
        return _needs_more_memory(settings, activity)
    if exit_code == -signal.SIGKILL:
        return Killed(
            "child_killed",
            f"{activity.what} broke off, because its process was killed. Try again; if this lasts, "
            "the operator should check that the machine has enough memory.",
        )
    return _crashed(activity)


def _needs_more_memory(settings: Settings, activity: Activity) -> TooLarge:
    return TooLarge(
        "memory_limit",
        f"{activity.what} needs more memory than the limit of {settings.child_memory_bytes:,} "
        "bytes "
        f"(`child_memory_bytes`). {activity.fix}",
    )


def _crashed(activity: Activity) -> Crashed:
    return Crashed(
        "child_crashed",
        f"{activity.what} crashed its process. The input may be damaged: write it again, or in "
        "another format.",
    )
