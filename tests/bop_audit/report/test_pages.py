import re

import pytest

from tests.bop_audit.report.cases import CASES, GAINING, MIXED, Page, audit_of, body, report

NOT_UNDERSTOOD = (
    r"attributes buy|no guard covers|weigh a loss|hardest data|blocking|order (alpha|α)"
    r"|has a benefit of|are null"
)


@pytest.mark.parametrize(
    ("case", "least"),
    [*((case, least) for case in CASES for least in (0, 400)), ("violated", 10**6)],
)
def test_every_kind_of_audit_states_its_own_verdict_and_no_other(audited, case, least):
    audit = audited(case)
    verdict = audit.result.verdict
    page = Page(report(audit, min_group_size=least))
    markdown = report(audit, format="markdown", min_group_size=least)

    assert re.findall(r"Verdict: (\w+)", page.text) == ([verdict] if verdict else [])
    assert markdown.splitlines()[0].endswith(f": {verdict or 'no verdict'}")
    for text in (page.text, markdown):
        action = audit.result.decision and audit.result.decision.action
        assert ("Release the personalized model" in text) == (action or "").startswith("release")
        assert not re.search(NOT_UNDERSTOOD, text, re.IGNORECASE)
        assert (audit.result.data.digest in text) == (not least)
        assert not re.search(r"(?i)fair|complian|\bnan\b|\binf\b", text)
        assert not re.search(r"\bNone\b(?![:.]| for)", text)
    charts = [attributes for _, attributes in page.tags if attributes.get("role") == "img"]
    assert all(chart["aria-label"] for chart in charts)
    places = [v for _, found in page.tags for v in found.values() if re.fullmatch(r"\S+%", v or "")]
    assert all(0 <= float(place[:-1]) <= 100 for place in places)


def test_what_a_board_needs_comes_first_and_the_rest_is_folded(audited):
    page = Page(report(audited("violated")))
    parts = [(tag, found["id"]) for tag, found in page.tags if "id" in found]
    assert [name for _, name in parts[:3]] == ["recommendation", "chart", "scope"]
    assert {tag for tag, _ in parts[3:]} == {"details"}
    assert not any("open" in found for _, found in page.tags)


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_short(audited, case):
    result = audited(case).result
    assert len(result.headline.split()) <= 30
    assert ". " not in result.headline
    assert 1 <= len(re.findall(r"\.( |$)", result.summary)) <= 5


def test_a_group_has_one_status_which_agrees_with_its_model():
    audit = audit_of(body({**MIXED, "lucky": (300, 21, 9)}))  # it passes alone, but not among four
    assert {g.finding for g in audit.result.groups if g.group["site"] == "lucky"} == {"certified"}
    rows = {row[0]: row[-2:] for row in Page(report(audit)).rows[1:5]}
    assert rows["lucky"] == ["Not confirmed", "Generic"]
    assert rows["north"] == ["Benefits", "Personalized"]


def test_the_table_has_counts_in_percentage_points_with_blocking_groups_first():
    # The lowest gain is a small group's, which is not shown to be harmed.
    audit = audit_of(body({**MIXED, "tiny": (30, 0, 3)}))
    assert audit.result.groups[0].group == {"site": "tiny"}
    page = Page(report(audit))
    west, *others = page.rows[1:5]
    assert west[:8] == ["west", "900", "18", "81", "12.00%", "19.00%", "−7.00", "−70"]
    assert [row[0] for row in others] == ["tiny", "south", "north"]
    assert [row[-2] for row in page.rows[1:5]] == ["Harmed", *["Cannot tell"] * 2, "Benefits"]
    assert [row[-1] for row in page.rows[1:5]] == [*["Generic"] * 3, "Personalized"]
    assert audit.result.summary.replace("`", "") in page.text


def test_the_plot_puts_each_interval_on_its_side_of_the_required_gain(audited):
    drawn = [found for tag, found in Page(report(audited("violated"))).tags if tag == "line"]
    (mark,) = {float(line["x1"][:-1]) for line in drawn if line["class"] == "required"}
    sides = {
        line["class"]: (float(line["x1"][:-1]) > mark, float(line["x2"][:-1]) > mark)
        for line in drawn
        if line["class"].startswith("interval")
    }
    assert sides == {
        "interval violated": (False, False),
        "interval inconclusive": (False, True),
        "interval certified": (True, True),
    }


def test_a_failed_guard_is_the_answer_although_every_group_passes_the_metric():
    audit = audit_of(body(GAINING, guards=[{"metric": "fnr", "required_gain": 0.2}]))
    assert audit.result.bop.verdict == "certified"
    assert audit.result.headline.endswith("gains less than required.")
    assert "On the guarded false negative rate" in audit.result.summary
    assert [row[-2] for row in Page(report(audit)).rows[1:3]] == ["Fails a guard"] * 2


def test_a_tolerated_loss_is_never_called_a_benefit():
    audit = audit_of(body({"west": (9000, 180, 810)}, required_gain=-0.09))
    text = Page(report(audit, min_group_size=5)).text
    assert "every group meets the requirement" in text
    assert "Some group does worse on error rate" in text
    assert "Benefits" not in text


def test_a_real_valued_gain_is_not_called_percentage_points(audited):
    for form in ("html", "markdown"):
        text = report(audited("regression"), format=form)
        assert "squared error" in text
        assert "percentage point" not in text


def test_the_rows_still_needed_are_given(audited):
    audit = audited("inconclusive")
    (needed,) = [g.rows_needed for g in audit.result.groups if g.rows_needed]
    row = next(row for row in Page(report(audit)).rows if row[-1].startswith("about"))
    assert row[:2] == ["east", "300"]
    assert needed <= int(re.sub(r"\D", "", row[2])) < needed * 1.1


def test_the_between_term_is_drawn_large_though_it_is_a_sliver_of_the_total(audited):
    audit = audited("many_groups")
    assert all(e.between < e.total / 100 for e in audit.result.entropy)
    tags = Page(report(audit)).tags
    bars = [float(found["width"][:-1]) for _, found in tags if found.get("class", "")[:4] == "bar "]
    assert len(bars) == 4
    assert min(bars) > 10
    assert sum(found.get("class") == "chance" for _, found in tags) == 2


def test_the_envy_matrix_has_true_groups_in_rows(audited):
    rows = Page(report(audited("violated"))).rows
    assert ["C west", "−7.00", "0.00", ""] in rows
    assert ["A north", "", "0.00", "0.00"] in rows


def test_a_thousand_groups_are_cut_to_those_that_matter_and_the_rest_counted(audited):
    audit = audited("many_groups")
    bop = audit.result.bop
    page = Page(report(audit))
    names = [" ".join(line.group.values()) for line in bop.blocking_groups]
    assert [row[0] for row in page.rows[1:21]] == names
    assert "Left out for room: 992 groups" in page.text
    markdown = report(audit, format="markdown")
    assert "Left out for room: 1,014 groups" in markdown
    assert len(markdown) < 6000


def test_a_local_audit_says_that_it_has_no_record(audited):
    audit = audited("certified")
    for form in ("html", "markdown"):
        text = report(audit, format=form)
        assert "no service holds a record" in text
        assert audit.id not in text
