"""Work for child processes that behaves as a test needs. Children import it by name."""

import json
import os
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil

from app.services import reports
from app.services.audits import execution, submission

# A test replaces these in its own process, and pickling goes by name, so they are looked up here.
_REAL = {"compute": execution, "_tally": submission, "_render": reports}


class Gate:
    """Holds up work in children until it is opened, and records which children came."""

    def __init__(self, folder):
        self.folder = folder

    def before(self, monkeypatch, name, only=""):
        """Hold each call of this function that has the text `only` among its arguments."""
        monkeypatch.setattr(_REAL[name], name, partial(self._hold_and_call, name, only))

    def _hold_and_call(self, name, only, *arguments, **options):
        if only in repr(arguments):
            self.hold()
        return getattr(_REAL[name], name)(*arguments, **options)

    def hold(self):
        with (self.folder / "came").open("a") as file:
            print(os.getpid(), file=file)
        deadline = time.monotonic() + 60
        while not (self.folder / "open").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return os.getpid()

    def open(self):
        (self.folder / "open").touch()

    def came(self):
        with suppress(FileNotFoundError):
            return [int(pid) for pid in (self.folder / "came").read_text().split()]
        return []

    def alive(self):
        return [pid for pid in self.came() if psutil.pid_exists(pid)]


def compute_as_version(version, edit, spec, tally, **_):
    """As if that method had read the spec with `edit` applied."""
    outcome = execution.compute(json.dumps(json.loads(spec) | edit), tally)
    result = json.loads(outcome.result) | {"method_version": version}
    return replace(outcome, result=json.dumps(result))


def swell(*_, **__):
    kept = []
    while True:
        kept.append(b"x" * 2**24)


def panic(*_, **__):
    """As Rust does: print a text that may quote rows, and raise what is no Exception."""
    from polars.exceptions import PanicException

    os.write(2, b"PRIVATE\n")
    raise PanicException("PRIVATE")


def die(signal, *_, **__):
    os.kill(os.getpid(), signal)
