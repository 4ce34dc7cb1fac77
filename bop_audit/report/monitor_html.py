"""A monitor's report as one HTML page, in the style and under the policy of an audit's."""

from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

from bop_audit.monitors.estimates import Record
from bop_audit.report.html import content_security_policy, page_style, page_templates
from bop_audit.report.monitor_view import prepare
from bop_audit.schemas.monitor import Batch, Monitor


def render_monitor(
    monitor: Monitor,
    groups: Iterable[Record],
    points: Mapping[int, bytes],
    latest: Sequence[Batch],
    *,
    min_group_size: int = 0,
) -> str:
    """`points` holds the estimates after some of the batches, by number, the last among them."""
    report = prepare(monitor, groups, points, latest, min_group_size)
    page = page_templates().get_template("monitor.html")
    return page.render(report=report, style=Markup(page_style()), policy=content_security_policy())
