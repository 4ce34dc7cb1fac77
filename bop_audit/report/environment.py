"""What the templates of both forms can use."""

from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from bop_audit.analysis import wording
from bop_audit.report import charts, figures
from bop_audit.report.text import shortened


def environment(*, autoescape: bool, finalize: Callable[[object], object]) -> Environment:
    """`finalize` sees every value that a template prints, so none can be forgotten."""
    templates = Environment(
        loader=PackageLoader("bop_audit.report"),
        autoescape=autoescape,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.filters.update(
        about=wording.about,
        amount=wording.amount,
        counted=wording.counted,
        exact=figures.exact,
        listed=wording.listed,
        p_value=figures.p_value,
        percent=wording.percent,
        share=figures.share,
        shortened=shortened,
        significant=figures.significant,
        whole="{:,}".format,
    )
    templates.globals.update(charts=charts, Measure=figures.Measure, ABSENT=figures.ABSENT)
    return templates
