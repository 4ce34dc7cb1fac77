"""A real service process on loopback, and ways to time and weigh it."""

import json
import statistics
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from tests.support import http_client, post, process


@dataclass(frozen=True)
class Line:
    work: str
    measured: str
    target: str
    met: bool


@dataclass(frozen=True)
class Service:
    url: str
    api: psutil.Process

    def upload(self, path: Path, spec: dict[str, Any]) -> dict[str, Any]:
        return self._post("--form-string", f"spec={json.dumps(spec)}", "-F", f"file=@{path}")

    def post_json(self, path: Path) -> dict[str, Any]:
        return self._post("-H", "Content-Type: application/json", "-X", "POST", "-T", str(path))

    def _post(self, *arguments: str) -> dict[str, Any]:
        # curl takes little of the two cores that the service is measured on.
        command = ["curl", "-sS", "--noproxy", "*", "-H", "Prefer: wait=60", *arguments]
        done = subprocess.run([*command, f"{self.url}/v1/audits"], capture_output=True, check=True)
        audit: dict[str, Any] = json.loads(done.stdout)
        if audit["status"] != "succeeded":
            raise RuntimeError(f"the audit has no result: {done.stdout[:500]!r}")
        return audit

    def megabytes(self) -> float:
        """Resident memory of all its processes, less the pages of mapped files."""
        # `pss` counts once the pages that children share with their fork server.
        sizes = (
            min(memory.rss - getattr(memory, "shared", 0), getattr(memory, "pss", memory.rss))
            for memory in self._of_each(psutil.Process.memory_full_info)
        )
        return sum(sizes) / 1e6

    def largest_mebibytes(self) -> float:
        """Of its largest process, measured as for the limit on a child's memory."""
        sizes = self._of_each(psutil.Process.memory_info)
        return max(memory.rss - getattr(memory, "shared", 0) for memory in sizes) / 2**20

    def cpu_seconds(self) -> float:
        """Of all its processes, living or ended."""
        return sum(sum(times[:4]) for times in self._of_each(psutil.Process.cpu_times))

    def _of_each(self, read: Callable[[psutil.Process], Any]) -> Iterator[Any]:
        for member in (self.api, *self.api.children(recursive=True)):
            with suppress(psutil.Error):
                yield read(member)

    @contextmanager
    def weighed(self, scale: Callable[[], float] | None = None) -> Iterator[list[float]]:
        weigh = scale or self.megabytes
        samples, done = [weigh()], threading.Event()

        def sample() -> None:
            while not done.wait(0.1):
                samples.append(weigh())

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            yield samples
        finally:
            done.set()
            sampler.join()


def new_sqlite(folder: Path) -> str:
    return f"sqlite:///{folder}/{uuid.uuid4().hex}.db"


@contextmanager
def started(folder: Path, database_url: str | None = None) -> Iterator[Service]:
    """`bop-audit serve` with default settings, warmed by one audit."""
    with process("serve", database_url=database_url or new_sqlite(folder)) as server:
        with http_client(server.url) as client:
            check(post(client).json()["status"] == "succeeded", "the first audit")
        yield Service(server.url, psutil.Process(server.pid))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def race(repeats: int, *sides: Callable[[], Any]) -> list[tuple[float, Any]]:
    """Each side's median time and its answer. They take turns, after a round to warm up."""
    rounds = [[timed(side) for side in sides] for _ in range(repeats + 1)][1:]
    return [
        (statistics.median(seconds for seconds, _ in runs), runs[0][1])
        for runs in zip(*rounds, strict=True)
    ]


def check(holds: bool, what: str) -> None:
    if not holds:
        raise RuntimeError(f"the answers differ: {what}")
