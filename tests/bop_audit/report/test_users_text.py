import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bop_audit.report.markdown import escape
from bop_audit.report.spreadsheet import as_text
from bop_audit.report.text import visible
from tests.bop_audit.report.cases import Page, audit_of, body, report, with_envy_and_tradeoff

MARKUP = "\"'><img src=x>{{7*7}} $x$ a|b **c** [d](e) `f` &lt;"
VALUES = [MARKUP, "=1+1", "@team #12", "a\\|b", "one\ntwo\x00\u202e", "-2+3", "x;=1+1", "</style>"]
GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def marked_up(text, values):
    """An audit with `text` in every place that a caller can name."""
    request = body(
        {value: (900, 12 * at, 90) for at, value in enumerate(values)},
        attribute=f"={text}",
        model={"name": text, "version": text},
        metadata={text: text},
        guards=[{"metric": "fnr"}],
        expected_groups=[{f"={text}": values[0]}],
        exclude_groups=[{f"={text}": f"no {text}"}],
        positive_label=text,
        columns={"count": "n", "label": f"label {text}"},
    )
    for line in with_envy_and_tradeoff(request)["data"]:
        line[f"label {text}"] = line.pop("label")
        for column in line:
            if column.startswith(("label", "generic", "personalized", "as ")):
                line[column] = text if line[column] else "zero"
    envy = {f"as {value}": {f"={text}": value} for value in values}
    return {**request, "envy": {"columns": envy}, "tradeoff": {"score": "score"}}


@pytest.fixture(scope="module")
def audit():
    return audit_of(marked_up(MARKUP, VALUES))


def test_markup_adds_no_element_or_attribute_to_the_page(audit):
    plain = audit_of(marked_up("plain", [f"site {at}" for at in range(len(VALUES))]))
    page, expected = Page(report(audit)), Page(report(plain))

    def kinds(page):
        return {(tag, name) for tag, found in page.tags for name in (None, *found)}

    assert kinds(page) - kinds(expected) == {("h1", "class")}
    assert f"{MARKUP} version {MARKUP}" in page.text
    assert f"{MARKUP}: {MARKUP}" in page.text
    assert r"one\ntwo\x00\u202e" in page.text
    names = [row[0] for row in page.rows[1 : len(VALUES) + 1]]
    assert all(name.endswith(visible(value)) for name, value in zip(names, VALUES, strict=True))


def test_markup_stays_text_in_markdown(audit):
    page = Page(GFM.render(report(audit, format="markdown")))
    assert {tag for tag, _ in page.tags} - {"details", "summary"} == {
        *("h2", "p", "strong", "ul", "li", "code"),
        *("table", "thead", "tbody", "tr", "th", "td"),
    }
    assert f"Audit of {MARKUP} version {MARKUP}: violated" in page.text
    assert f"{MARKUP} = {MARKUP}" in page.text
    assert [row[:2] for row in page.rows[1 : len(VALUES) + 1]] == [
        [f"={MARKUP} = {visible(value)}", "900"] for value in VALUES
    ]


@settings(deadline=None)
@given(st.text("\\`*_[]()<>|~$&#!@:/;a1 \n", max_size=12))
def test_any_text_reads_as_typed_in_a_markdown_cell(text):
    page = Page(GFM.render(f"| a | b |\n|-|-|\n| ({escape(text)}) | end |"))
    assert page.rows[1] == [f"({visible(text)})", "end"]
    assert {tag for tag, _ in page.tags} <= {"table", "thead", "tbody", "tr", "th", "td", "code"}


@pytest.mark.parametrize("text", ["@team", "#12", "$x$", "https://example.org", ":tada:"])
def test_what_a_code_host_would_act_on_is_set_as_code(text):
    assert escape(f"see {text}") == f"see `{text}`"


def test_no_cell_of_the_spreadsheet_is_a_formula(audit):
    text = report(audit, format="csv")
    assert [row[0] for row in csv.reader(io.StringIO(text))] == [
        f"'={MARKUP}",
        f"'{MARKUP}",
        *("'=1+1", "'@team #12", "a\\|b", "one\ntwo\x00\u202e", "'-2+3", "x;'=1+1", "</style>"),
    ]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t=", "\r=", " =", "\x00=", "＝", "'"])
def test_every_start_of_a_formula_is_disarmed(start):
    assert as_text(f"{start}A1").startswith(f"'{start[0]}")
