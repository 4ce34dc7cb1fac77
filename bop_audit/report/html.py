"""The reports as HTML pages, which need no script, font or picture from anywhere."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from bop_audit.monitors.estimates import Record
from bop_audit.report import monitor_view
from bop_audit.report.environment import environment
from bop_audit.report.text import prose_parts, visible
from bop_audit.report.view import prepare
from bop_audit.schemas.audit import Audit
from bop_audit.schemas.monitor import Batch, Monitor
from bop_audit.schemas.review import Review

GROUPS_SHOWN = 32
_SAYS_LITTLE = re.compile(r"[a-z]|[\W\d]*|yes|no|true|false|none|other|unknown|n/?a", re.IGNORECASE)


def render_html(audit: Audit, groups: Iterable[dict[str, Any]], *, min_group_size: int = 0) -> str:
    """`groups` yields every group of the audit once, in result order."""
    return _page("audit.html", prepare(audit, groups, GROUPS_SHOWN, min_group_size))


def render_inside(
    audit: Audit, groups: Iterable[dict[str, Any]], *, names: tuple[tuple[str, str], ...]
) -> str:
    """The report as a part of another page. `names` pairs reviewers' ids with their names."""

    def named(reviews: list[Review]) -> list[Review]:
        known = dict(names)
        return [
            r.model_copy(update={"reviewer": known.get(r.submitted_by or "", r.reviewer)})
            for r in reviews
        ]

    audit = audit.model_copy(
        update={"reviews": named(audit.reviews), "rejections": named(audit.rejections)}
    )
    return (
        page_templates()
        .get_template("audit.html")
        .render(report=prepare(audit, groups, GROUPS_SHOWN, 0))
    )


@cache
def content_security_policy() -> str:
    """Only the page's own style sheet and its empty icon. A saved copy carries this too."""
    digest = base64.b64encode(hashlib.sha256(page_style().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; "
        "form-action 'none'"
    )


@cache
def page_style() -> str:
    folder = files("bop_audit.report") / "templates"
    return "".join((folder / f"{name}.css").read_text("utf-8") for name in ("page", "charts"))


@cache
def page_templates() -> Environment:
    templates = environment(autoescape=True, finalize=_printed)
    templates.filters.update(prose=_prose)
    templates.tests["saying_little"] = _SAYS_LITTLE.fullmatch
    return templates


def _printed(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    return Markup().join(
        Markup("<code>{}</code>").format(part) if is_field else visible(part)
        for part, is_field in prose_parts(text)
    )


def render_monitor(
    monitor: Monitor,
    groups: Iterable[Record],
    points: Mapping[int, bytes],
    latest: Sequence[Batch],
    *,
    min_group_size: int = 0,
) -> str:
    """`points` holds the estimates after some of the batches, by number, the last among them."""
    report = monitor_view.prepare(monitor, groups, points, latest, min_group_size)
    return _page("monitor.html", report)


def _page(body: str, report: object) -> str:
    style, policy = Markup(page_style()), content_security_policy()
    page = page_templates().get_template("page.html")
    return page.render(body=body, report=report, style=style, policy=policy)
