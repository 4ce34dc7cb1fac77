"""Threads that lease jobs from the database and run them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import structlog

from app.services import webhooks
from app.services.audits import execution
from app.services.context import Context
from app.services.registry import checks as registry_checks
from app.services.registry import jobs as registry_jobs
from app.services.runtime import leases
from app.services.runtime.logs import log
from app.storage.jobs import Kind, Lease, LeaseLost
from bop_audit.errors import Unavailable

Step = Callable[[Context, Lease], None]


@dataclass(frozen=True)
class Lane:
    """Each kind of job has threads of its own, so that a dead receiver delays no audit."""

    kind: Kind
    threads: int
    run: Step
    give_up: Step  # runs in place of `run` once a job has used up `max_attempts`


def _lanes(context: Context) -> Iterator[Lane]:
    settings = context.settings
    yield Lane("audit", settings.worker_threads, execution.run_audit, execution.fail_audit)
    if any(project.webhooks for project in settings.projects.values()):
        yield Lane("webhook", 4, webhooks.deliver, webhooks.record_crashes)
    if settings.mlflow:
        yield Lane("registry", 2, registry_jobs.advance_checks, registry_jobs.fail_checks)


class Worker:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._stopping = context.signals.stopping
        self._threads_joined = threading.Event()
        self._leases_held: set[Lease] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Work in the background. On leaving, finish the jobs in hand, or hand them back."""
        lanes = [lane for lane in _lanes(self._context) for _ in range(lane.threads)]
        threads = [threading.Thread(target=self._work, args=[lane], daemon=True) for lane in lanes]
        threads += [
            threading.Thread(target=self._sweep, args=[name], daemon=True)
            for name, registry in self._context.settings.mlflow.items()
            if registry.sweep_seconds
        ]
        heartbeat = threading.Thread(target=self._renew_leases, daemon=True)
        for thread in (*threads, heartbeat):
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for lane in lanes:  # wake the idle threads, so that they see the stop
                self._context.signals.queued(lane.kind)
            deadline = time.monotonic() + self._context.settings.shutdown_seconds
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            self._threads_joined.set()
            heartbeat.join()
            for lease in self._leases_held.copy():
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
            else:
                pause = self._context.settings.poll_seconds
                self._context.signals.work[lane.kind].acquire(timeout=pause)

    def _run(self, lane: Lane, lease: Lease) -> None:
        exhausted = lease.tries > self._context.settings.max_attempts
        self._leases_held.add(lease)
        with structlog.contextvars.bound_contextvars(job=lease.subject, attempt=lease.attempt):
            try:
                (lane.give_up if exhausted else lane.run)(self._context, lease)
            except LeaseLost:
                log.info("lease_lost")
            except BaseException as error:  # a panic in Polars does not derive from Exception
                log.error("job_failed", exc_info=error)
                self._hand_back(lease, at_fault=not isinstance(error, Unavailable))
                self._stopping.wait(self._context.settings.poll_seconds)
            finally:
                self._leases_held.discard(lease)

    def _sweep(self, registry: str) -> None:
        while not self._stopping.is_set():
            try:
                registry_checks.sweep(self._context, registry)
            except Exception as error:
                log.warning("sweep_failed", registry=registry, exc_info=error)
            self._stopping.wait(self._context.settings.mlflow[registry].sweep_seconds)

    def _hand_back(self, lease: Lease, *, at_fault: bool) -> None:
        with _tolerating_lease_errors():
            leases.hand_back(self._context, lease, at_fault=at_fault)

    def _renew_leases(self) -> None:
        while not self._threads_joined.wait(self._context.settings.lease_seconds / 4):
            for lease in self._leases_held.copy():
                with _tolerating_lease_errors():
                    leases.renew(self._context, lease)


@contextmanager
def _tolerating_lease_errors() -> Iterator[None]:
    """Nothing is lost if a lease cannot be updated: it runs out, and the job is taken again."""
    try:
        with suppress(LeaseLost):
            yield
    except Exception as error:
        log.warning("lease_not_updated", exc_info=error)
