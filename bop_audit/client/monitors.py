"""The client's methods for monitors."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Unpack

from bop_audit.client.connection import Connection, parse, segment
from bop_audit.client.uploads import Send, files_to_send, with_rows
from bop_audit.errors import Invalid
from bop_audit.keywords import MonitorKeywords, spec_document, takes_spec_keywords
from bop_audit.library import source_and_spec
from bop_audit.schemas.monitor import DEFAULT_HORIZON, Batch, Monitor, MonitorGroup
from bop_audit.tables.local import local_limits
from bop_audit.tables.parts import Parts
from bop_audit.tables.table import Progress


class MonitorRoutes:
    _connection: Connection

    @takes_spec_keywords
    def open_monitor(
        self,
        name: str,
        spec: Mapping[str, Any] | None = None,
        *,
        horizon: int = DEFAULT_HORIZON,
        **members: Unpack[MonitorKeywords],
    ) -> Monitor:
        """Open a monitor, or find it if it is there with the same terms.

        Give the spec as keywords, or as one mapping. The chance of a false alarm is bounded over
        `horizon` batches.
        """
        body = {"spec": spec_document({**(spec or {}), **members}), "horizon": horizon}
        return parse(Monitor, self._connection.request("PUT", _path(name), json=body))

    def add_batch(
        self,
        name: str,
        batch: str,
        table: Any,
        *,
        generic: Any = None,
        personalized: Any = None,
        send: Send = "tally",
        input_limits: Mapping[str, int] | None = None,
        progress: Progress | None = None,
    ) -> Monitor:
        """Count a table of new cases under the id `batch`. Sending it again adds nothing.

        The other arguments are those of `audit`, so no row leaves this machine unless `send` is
        "rows".
        """
        limits = local_limits(input_limits)
        parts, _ = source_and_spec(Parts(table, generic, personalized), {}, limits)
        get_spec = cache(lambda: self.monitor(name).spec)
        # A row beyond `max_difference` must reach the monitor, so the rows are not judged here.
        with files_to_send(parts, get_spec, send, limits, progress, cleaning=False) as files:
            form = {part: ("table", file) for part, file in files.items()}
            try:
                reply = self._connection.request("POST", _path(name, "batches", batch), files=form)
            except Invalid as refusal:
                if send == "rows":
                    raise
                raise with_rows(refusal, parts, get_spec(), limits) from None
        return parse(Monitor, reply)

    def monitor(self, name: str) -> Monitor:
        """What all of a monitor's batches show so far."""
        return parse(Monitor, self._connection.request("GET", _path(name)))

    def monitors(
        self, *, model: str | None = None, verdict: str | None = None
    ) -> Iterator[Monitor]:
        """The project's monitors that match, newest first."""
        items = self._connection.items("/v1/monitors", {"model": model, "verdict": verdict})
        return (parse(Monitor, item) for item in items)

    def batches(self, name: str) -> Iterator[Batch]:
        """The batches that a monitor has counted, newest first."""
        return (parse(Batch, item) for item in self._connection.items(_path(name, "batches"), {}))

    def monitor_groups(self, name: str) -> Iterator[MonitorGroup]:
        """Every group of a monitor, in order of first appearance."""
        items = self._connection.items(_path(name, "groups"), {})
        return (parse(MonitorGroup, item) for item in items)

    def monitor_report(self, name: str, *, min_group_size: int = 0) -> str:
        """A monitor's report as one HTML page. `min_group_size` hides smaller groups."""
        params = {"min_group_size": min_group_size}
        return self._connection.request("GET", _path(name, "report"), params=params).text

    def close_monitor(self, name: str) -> Monitor:
        """Take no more batches, for good."""
        return parse(Monitor, self._connection.request("POST", _path(name, "close")))

    def erase_monitor(self, name: str) -> None:
        """Erase a monitor's batches and figures, leaving its record. It needs an admin key."""
        self._connection.request("DELETE", _path(name))


def _path(*steps: str) -> str:
    return "/".join(["/v1/monitors", *map(segment, steps)])
