import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
import pytest

from app.config.settings import Settings
from app.services.runtime import children
from app.services.runtime.logs import FaultInChild, _describe_exception
from app.services.runtime.slots import Slots, Stopped, stopped_by
from bop_audit.errors import AuditError, Invalid, Unavailable
from bop_audit.schemas.spec_checks import parse_spec
from tests.app import tasks
from tests.support import eventually


def run(call, project="p", stop=None, **settings):
    with stopped_by(stop or threading.Event()):
        return children.run(
            Settings(**settings), project, children.Activity("It", "Send less."), call
        )


def test_tasks_run_in_a_child_that_is_kept_even_after_a_refusal():
    child = run(os.getpid)
    with pytest.raises(Invalid) as refusal:
        run(partial(parse_spec, {"groups": []}))
    assert refusal.value.faults[0].pointer == "/groups"
    assert run(os.getpid) == child != os.getpid()


@pytest.mark.parametrize(
    ("call", "settings", "code"),
    [
        (tasks.swell, {"child_memory_bytes": 2**28}, "memory_limit"),
        (partial(bytearray, 2**40), {}, "memory_limit"),
        (partial(tasks.die, signal.SIGABRT), {}, "memory_limit"),
        (partial(time.sleep, 60), {"child_seconds": 0.05}, "time_limit"),
        (partial(tasks.die, signal.SIGSEGV), {}, "child_crashed"),
        (tasks.panic, {}, "child_crashed"),
        (partial(tasks.die, signal.SIGKILL), {}, "child_killed"),
    ],
)
def test_a_child_that_fails_is_one_error_and_is_replaced(call, settings, code):
    child = run(os.getpid)
    with pytest.raises(AuditError) as error:
        run(call, **settings)
    assert error.value.code == code
    assert error.value.detail.endswith("Send less.") == code.endswith("limit")
    assert not psutil.pid_exists(child)
    assert run(os.getpid) != child


def test_a_fault_comes_back_with_its_slot_and_without_its_text():
    with pytest.raises(FaultInChild) as fault:
        run(partial(int, "PRIVATE"))
    logged = _describe_exception(None, "error", {"exc_info": fault.value})
    assert logged["error"] == "ValueError"
    assert "child_pool.py" in logged["stack"][-1]
    assert "PRIVATE" not in repr((logged, fault.value))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
def test_a_full_disk_is_told_to_retry():
    with pytest.raises(Unavailable, match="No space left"):
        run(partial(Path("/dev/full").write_bytes, b"rows"))


def test_a_child_that_was_killed_while_idle_costs_no_task():
    child = psutil.Process(run(os.getpid))
    child.kill()
    eventually(lambda: not child.is_running())
    assert run(os.getpid) != child.pid


def test_a_stop_ends_the_child(gate):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(run, gate.hold, stop=stop)
        eventually(gate.came)
        stop.set()
        assert isinstance(work.exception(), Stopped)
    assert gate.alive() == []


def test_large_work_waits_for_its_turn_and_leaves_room_for_the_rest(gate):
    narrow = partial(run, child_tasks=1, small_work_seconds=0.02)
    with ThreadPoolExecutor(3) as pool:
        work = [pool.submit(narrow, gate.hold) for _ in range(2)]
        # One has moved to the slot for large work, so the other is ended when it outgrows its own.
        eventually(lambda: children._shared_slots(1).large._queues and len(gate.alive()) == 1)
        assert run(partial(abs, -1), child_tasks=1) == 1
        work.append(pool.submit(narrow, gate.hold, "other"))
        eventually(lambda: len(gate.alive()) == 2)
        gate.open()
    assert {each.result() for each in work} <= set(gate.came())


def test_a_project_that_holds_no_slot_gets_the_spare_one():
    slots = Slots(2)
    assert [slots.try_acquire(project) for project in "aaabbc"] == [1, 1, 0, 1, 0, 0]
    slots.release("a")
    assert [slots.try_acquire(project) for project in "abc"] == [0, 0, 1]


def test_waiting_projects_take_turns_and_a_stopped_task_leaves_the_line():
    slots, served, stop = Slots(1), [], threading.Event()
    for project in "xy":
        slots.acquire(project)

    def work(project):
        with stopped_by(stop if project == "s" else threading.Event()):
            slots.acquire(project)
        served.append(project)
        slots.release(project)

    with ThreadPoolExecutor(7) as pool:
        for count, project in enumerate("saaabbc", 1):
            pool.submit(work, project)
            eventually(lambda count=count: sum(map(len, [*slots._queues.values()])) == count)
        stop.set()
        eventually(lambda: "s" not in slots._queues)
        slots.release("x")
    assert "".join(served) == "abcaba"
