"""A monitor's page."""

import re
import shutil
from functools import cache

import numpy as np
import pytest

from bop_audit.explain.measure import RATE
from bop_audit.monitors.history import numbers_to_plot
from bop_audit.report.monitor_plots import Look, apart, timeline
from tests.app.api.test_browser import A4_TEXT_WIDTH, LAYOUT_FAULTS
from tests.bop_audit.monitors.watching import COUNTED, Watch, counts, drawn, scored

HOSTILE = "<script>alert(1)</script>\u202e"


@cache
def late_harm():
    rng = np.random.default_rng(7)
    guards = [{"metric": "fnr", "required_gain": -0.05}]
    watch = Watch(**COUNTED, guards=guards, model={"name": "triage", "version": "3"})
    for week in range(1, 35):
        gains = {"under 30": 0.03, "30 to 49": 0.02, "50 and over": 0.03 if week < 27 else -0.04}
        watch.add(drawn(rng, gains | ({"not recorded": 0.01} if week > 20 else {})))
    return watch


def one_batch():
    watch = Watch(metric="brier", expected_groups=[{"g": "c"}], fallback_groups=[{"g": "d"}])
    watch.add(scored(np.random.default_rng(8), 900, ["a", "d", HOSTILE * 4]))
    return watch


def test_the_page_shows_each_groups_history_and_the_alarm():
    watch = late_harm()
    page, alarm = watch.report(), watch.standing.alarm
    assert 27 <= alarm.number <= 34
    assert f"The alarm sounded at batch {alarm.number}." in page
    lines = re.findall(r'<polyline class="curve" points="([^"]*)"', page)
    assert sorted(len(points.split()) for points in lines) == [14, 14, *[34] * 6]
    group, measure = watch.standing.groups[0], RATE
    assert measure.bounds(group.lower, group.upper) in page


def test_a_dot_is_the_gain_since_the_dot_before():
    looks = [Look(1, 100, 0.1, -1, 1), Look(2, 100, 0.1, 0, 0.2), Look(4, 200, 0.0, -0.1, 0.1)]
    found = timeline(looks, RATE, alarm_number=3)
    heights = [100 - found.plot.y.place(gain) for gain in (0.1, -0.1)]
    assert found.plot.lines["stretches"] == list(zip([25, 100], heights, strict=True))
    assert (found.alarm, found.required) == (75, 100 - found.plot.y.place(0))
    assert all(0 <= y <= 100 for _, y in found.plot.lines["band"])


def test_a_report_reads_a_bounded_number_of_batches():
    for batches in (0, 1, 2, 59, 61, 10_000):
        numbers = numbers_to_plot(batches, 8, None)
        assert (len(numbers), max(numbers, default=0)) == (min(batches, 60), batches)
    assert numbers_to_plot(10_000, 2**19, 7) == [7, 2500, 5000, 7500, 10_000]


def test_a_page_without_batches_and_one_with_hostile_names_render():
    assert "No batch has been counted yet" in Watch().report()
    page = one_batch().report()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "\u202e" not in page


def test_small_groups_are_hidden_wherever_they_would_be_named():
    named = {"expected_groups": [{"g": "rare"}], "metadata": {"ward": "secret"}}
    watch = Watch(horizon=1, **COUNTED, **named, guards=[{"metric": "fnr", "required_gain": -0.5}])
    watch.add(counts({"common": (70, 10, 1000), "rare": (0, 47, 49), "middling": (3, 1, 90)}))
    assert watch.standing.alarm.groups == [{"g": "rare"}]
    whole, hiding = watch.report(), watch.report(min_group_size=50)
    for telling in ("rare", "1,139", "secret", "f" * 64):
        assert (telling in whole, telling in hiding) == (True, False)
    assert "Verdict: violated" in hiding
    main, guard = hiding.split("Guard on the")
    assert ("middling" in main, "middling" in guard) == (True, False)  # it has 32 positive cases


def test_a_hiding_plot_gives_away_no_small_batch():
    looks = [Look(n, rows, 0, 0, 0) for n, rows in enumerate([3, 60, 61, 115, 170, 172], 1)]
    assert [look.rows for look in apart(looks, 50)] == [61, 115, 172]
    assert apart(looks, 0) == looks


@pytest.mark.full
def test_nothing_is_cut_off_or_overlaps_in_a_browser():
    from playwright.sync_api import sync_playwright

    pages = [late_harm().report(), late_harm().report(min_group_size=2000), one_batch().report()]
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        page = browser.new_page()
        for html in pages:
            page.set_content(html)
            for width, media in ((1280, "screen"), (375, "screen"), (A4_TEXT_WIDTH, "print")):
                page.set_viewport_size({"width": width, "height": 900})
                page.emulate_media(media=media)
                assert page.evaluate(LAYOUT_FAULTS) == [], width
