"""Threads that lease jobs from the database and run them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import structlog

from app.services import webhooks
from app.services.audits import execution, fetching
from app.services.context import Context
from app.services.registry import jobs as registry_jobs
from app.services.registry import sweeps
from app.services.runtime import children, leases
from app.services.runtime.logs import log
from app.services.runtime.slots import Stopped, stopped_by
from app.storage.jobs import Kind, Lease, LeaseLost
from bop_audit.errors import Unavailable

Step = Callable[[Context, Lease], None]
_LEASE_CHECK_SECONDS = 0.5  # how soon the work on a cancelled or lost job stops


@dataclass(frozen=True)
class Lane:
    """Each kind of job has threads of its own, so that a dead receiver delays no audit."""

    kind: Kind
    threads: int
    run: Step
    give_up: Step  # runs in place of `run` once a job has used up `max_attempts`


def _lanes(context: Context) -> Iterator[Lane]:
    settings = context.settings
    # One project may fill the slots for small and for large audits, and a thread is still free.
    audit_threads = 2 * settings.worker_threads + 1
    yield Lane("audit", audit_threads, execution.run_audit, execution.fail_audit)
    # It runs without stores too, so that an audit whose store was removed still ends.
    source_threads = 2 * settings.child_tasks + 1 if settings.stores else 1
    yield Lane("source", source_threads, fetching.read_source, execution.fail_audit)
    if any(project.webhooks for project in settings.projects.values()):
        yield Lane("webhook", 4, webhooks.deliver, webhooks.record_crashes)
    if settings.mlflow:
        yield Lane("registry", 2, registry_jobs.advance_checks, registry_jobs.fail_checks)


def _periodic_tasks(context: Context) -> Iterator[tuple[Callable[[], None], float]]:
    """Work that belongs to no job, each with the seconds between its runs."""
    registries = context.settings.mlflow
    for name, registry in registries.items():
        if registry.sweep_seconds:
            yield partial(sweeps.sweep, context, name), registry.sweep_seconds
    if any(registry.alias for registry in registries.values()):
        yield partial(sweeps.expire_aliases, context), 5 * context.settings.poll_seconds


class Worker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._stopping = context.stopping
        self._threads_joined = threading.Event()
        self._leases_held: dict[Lease, threading.Event] = {}  # each with what stops its work

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work in the background. On leaving, finish the jobs in hand, or hand them back."""
        lanes = [lane for lane in _lanes(self._context) for _ in range(lane.threads)]
        threads = [threading.Thread(target=self._work, args=[lane], daemon=True) for lane in lanes]
        threads += [
            threading.Thread(target=self._repeat, args=periodic, daemon=True)
            for periodic in _periodic_tasks(self._context)
        ]
        heartbeat = threading.Thread(target=self._keep_leases, daemon=True)
        for thread in (*threads, heartbeat):
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._context.audit_queued.release(len(lanes))  # so that idle threads see the stop
            deadline = time.monotonic() + self._context.settings.shutdown_seconds
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            self._threads_joined.set()
            heartbeat.join()
            for lease, stop in self._leases_held.copy().items():
                stop.set()
                self._hand_back(lease, at_fault=False)

    def _work(self, lane: Lane) -> None:
        while not self._stopping.is_set():
            try:
                lease = leases.claim(self._context, lane.kind)
            except Exception as error:
                log.warning("claim_failed", kind=lane.kind, exc_info=error)
                self._stopping.wait(5 * self._context.settings.poll_seconds)
                continue
            if lease:
                self._run(lane, lease)
            elif lane.kind == "audit":
                self._context.audit_queued.acquire(timeout=self._context.settings.poll_seconds)
            else:
                self._stopping.wait(self._context.settings.poll_seconds)

    def _run(self, lane: Lane, lease: Lease) -> None:
        exhausted = lease.tries > self._context.settings.max_attempts
        stop = self._leases_held[lease] = threading.Event()
        with structlog.contextvars.bound_contextvars(job=lease.subject, attempt=lease.attempt):
            try:
                with stopped_by(stop):
                    (lane.give_up if exhausted else lane.run)(self._context, lease)
            except (LeaseLost, Stopped):
                log.info("lease_lost")
            except children.NoSlotForLargeWork:
                self._hand_back(lease, at_fault=False, as_large=True)
            except BaseException as error:  # a panic in Polars does not derive from Exception
                log.error("job_failed", exc_info=error)
                # A killed child counts as a try, since the job may be what exhausts the machine.
                outage = isinstance(error, Unavailable) and not isinstance(error, children.Killed)
                self._hand_back(lease, at_fault=not outage)
                self._stopping.wait(self._context.settings.poll_seconds)
            finally:
                del self._leases_held[lease]

    def _repeat(self, task: Callable[[], None], seconds: float) -> None:
        while not self._stopping.is_set():
            try:
                task()
            except Exception as error:
                log.warning("sweep_failed", exc_info=error)
            self._stopping.wait(seconds)

    def _hand_back(self, lease: Lease, *, at_fault: bool, as_large: bool = False) -> None:
        with _tolerating_lease_errors():
            leases.hand_back(self._context, lease, at_fault=at_fault, as_large=as_large)

    def _keep_leases(self) -> None:
        """Renew the leases, and stop the work on any that is lost."""
        renewal_seconds = self._context.settings.lease_seconds / 4
        renewed_at = time.monotonic()
        while not self._threads_joined.wait(min(renewal_seconds, _LEASE_CHECK_SECONDS)):
            if renewal_is_due := time.monotonic() - renewed_at >= renewal_seconds:
                renewed_at = time.monotonic()
            for lease, stop in self._leases_held.copy().items():
                with _tolerating_lease_errors():
                    try:
                        (leases.renew if renewal_is_due else leases.check)(self._context, lease)
                    except LeaseLost:
                        stop.set()


@contextmanager
def _tolerating_lease_errors() -> Iterator[None]:
    """Nothing is lost if a lease cannot be updated: it runs out, and the job is taken again."""
    try:
        with suppress(LeaseLost):
            yield
    except Exception as error:
        log.warning("lease_not_updated", exc_info=error)
