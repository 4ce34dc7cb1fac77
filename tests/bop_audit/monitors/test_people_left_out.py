"""Groups that a monitor's spec leaves out, and rows that its batches drop."""

import pytest

from tests.bop_audit.monitors.watching import COUNTED, Watch, counts, table

GOOD, BAD = (70, 10), (10, 170)


def test_a_first_batch_may_hold_only_fallback_groups():
    spec = {**COUNTED, "fallback_groups": [{"g": "b"}], "chosen_in_advance": ["fallback_groups"]}
    watch, at_once = Watch(**spec), Watch(**spec)
    found = watch.add(counts({"b": BAD}))
    assert (found.verdict, found.rows) == ("inconclusive", 500)
    assert "Everybody so far is in `fallback_groups`" in found.summary
    assert "<html" in watch.report()
    assert watch.add(counts({"a": GOOD})).verdict == "certified"
    at_once.add(counts({"a": GOOD, "b": BAD}))
    late, early = watch.groups["a"], at_once.groups["a"]
    assert (late.lower, late.upper) == (early.lower, early.upper)


@pytest.mark.parametrize("field", ["exclude_groups", "fallback_groups"])
def test_lower_bounds_allow_for_the_worst_group_having_been_left_out(field):
    def lower(groups, **spec):
        watch = Watch(**COUNTED, **spec)
        for rows in (500, 600):
            watch.add(counts({name: (*changes, rows * size) for name, (changes, size) in groups}))
        return watch.groups["a"].lower

    alone = [("a", (GOOD, 1))]
    both, left_out = [*alone, ("b", (BAD, 3))], {field: [{"g": "b"}]}
    assert lower(both, **left_out) == pytest.approx(lower(alone, confidence=1 - 0.05 / 4))
    assert lower(both, **left_out, chosen_in_advance=[field]) == lower(alone)
    assert lower(both, **left_out) < lower(alone)


def test_rows_that_small_batches_drop_add_up_to_a_doubt():
    watch = Watch(**COUNTED, on_missing="drop")
    batch = table([("a", 1, 0, 1, 20), ("a", 0, 0, 0, 5), ("a", None, 0, 0, 4)], "n")
    assert [watch.add(batch).verdict for _ in range(3)][1:] == ["certified", "inconclusive"]
    [doubt] = watch.standing.doubts
    assert (doubt.code, doubt.batch) == ("many_dropped", "week-3")
    assert "12 of the 87 rows" in doubt.detail
