"""A group, a class and the positive label mean the same in every batch."""

import pytest

from bop_audit.errors import Invalid
from tests.bop_audit.monitors.watching import Watch, table


def of_groups(*names):
    return table([(name, 1, 0, 1) for name in names])


@pytest.mark.parametrize(
    ("spec", "batches", "rows"),
    [
        ({}, [["Female"], ["FEMALE", "female", "female"]], {"Female": 4}),
        ({}, [["1", "2"], ["1.0", "2.0"], [1.0]], {"1": 3, "2": 2}),
        ({}, [["1.0"], ["1"], ["1.0", "other"]], {"1": 3, "other": 1}),
        ({}, [["1.0", "other"], ["1.0"]], {"1.0": 2, "other": 1}),
        ({}, [["True", "maybe"], [True], ["TRUE"]], {"True": 3, "maybe": 1}),
        ({}, [["2027-01-31"], ["2027-01-31T00:00:00Z"]], {"2027-01-31": 2}),
        ({}, [["01"], ["1", None], [" 1 ", ""]], {"01": 1, "1": 2, None: 2}),
        ({"spellings": "merge"}, [["F"], ["f", "f", "F"]], {"F": 4}),
        ({"spellings": "exact"}, [["Aa"], ["aa"], ["aa", "Aa"]], {"Aa": 2, "aa": 2}),
        ({"spellings": "exact"}, [["250.0"], ["250"], ["250", "250.0"]], {"250": 2, "250.0": 2}),
        ({"expected_groups": [{"g": "male"}]}, [["x"], ["Male"]], {"male": 1, "x": 1}),
        ({"expected_groups": [{"g": 2}]}, [["1.0"], ["2.0"]], {"1": 1, "2": 1}),
        ({"exclude_groups": [{"g": "test"}]}, [["a", "Test"], ["TEST", "a"]], {"a": 2}),
        ({"groups": [{"column": "g", "bins": [30]}]}, [[20], [29.5, 30]], {"<30": 2, ">=30": 1}),
    ],
)
def test_a_group_keeps_its_first_name(spec, batches, rows):
    watch = Watch(**spec)
    for names in batches:
        watch.add(of_groups(*names))
    assert {name: group.rows for name, group in watch.groups.items()} == rows


@pytest.mark.parametrize(
    ("spec", "batches"),
    [
        ({}, [["F"], ["f"]]),
        ({}, [["250", "V10"], ["250.0", "V10"]]),
        ({"expected_groups": [{"g": "F"}]}, [["M"], ["f"]]),
        ({"expected_groups": [{"g": "F"}]}, [["f"]]),
        ({"exclude_groups": [{"g": "f"}]}, [["F"], ["f", "M"]]),
        ({"fallback_groups": [{"g": "f"}]}, [["F"], ["f", "M"]]),
    ],
)
def test_spellings_that_may_or_may_not_be_one_group_are_refused(spec, batches):
    watch = Watch(**spec)
    for names in batches[:-1]:
        watch.add(of_groups(*names))
    with pytest.raises(Invalid) as caught:
        watch.add(of_groups(*batches[-1]))
    assert caught.value.code == "ambiguous_spellings"


def test_a_name_that_looks_like_an_earlier_one_gets_a_warning():
    watch = Watch()
    watch.add(of_groups("New York"))
    assert [each.code for each in watch.add(of_groups("New_York")).warnings] == [
        "similar_spellings"
    ]


def of_rows(*rows):
    return table([("a", *row) for row in rows])


@pytest.mark.parametrize(
    ("spec", "first", "second", "rows", "gain"),
    [
        # Alone, the second batch would be read as ones and zeros, of which none is `2`.
        ({"metric": "fpr", "positive_label": 2}, [(1, 2, 1), (2, 2, 2)], [(1, 1, 1)], 2, 0.5),
        ({"metric": "fpr", "positive_label": -1}, [(1, -1, 1), (-1, -1, -1)], [(1, 1, 1)], 2, 0.5),
        ({"metric": "fnr", "positive_label": "ill"}, [("ok",) * 3], [("ill", "ok", "Ill")], 1, 1),
        ({"metric": "fnr"}, [(1, 0, 1), (0, 0, 0)], [("yes", "no", "no")], 2, 0.5),
        # Alone, the second batch would have a label that is never predicted, and be refused.
        ({}, [(c, c, c) for c in "abc"], [("a", "b", "c")], 4, 0),
        # Alone, the second batch would be read as two classes, with 0 in place of −1.
        (
            {"metric": "absolute_error", "max_difference": 5},
            [(-1, -1, -1), (0, 0, 0), (1, 1, 1)],
            [(-1, 0.5, 0.1)],
            4,
            0.1,
        ),
        (
            {"metric": "squared_error", "max_difference": 5},
            [(-1, -1, -1), (0, 0, 0), (1, 1, 1)],
            [(-1, 1, 0)],
            4,
            0.75,
        ),
    ],
)
def test_a_small_batch_is_read_with_the_classes_of_the_others(spec, first, second, rows, gain):
    watch = Watch(**spec)
    watch.add(of_rows(*first))
    [group] = watch.add(of_rows(*second)).groups
    assert (group.rows, group.gain) == (rows, pytest.approx(gain))


@pytest.mark.parametrize(
    ("spec", "first", "second"),
    [
        ({"metric": "fnr"}, [(1, 0, 1), (0, 0, 0)], [(1, 1, 1), (-1, -1, -1)]),
        ({"metric": "fnr", "positive_label": 1}, [(1, 0, 1), (0, 0, 0)], [(1, 2, 1), (2, 2, 2)]),
        ({"metric": "brier"}, [(1, 0.6, 0.7), (0, 0.2, 0.1)], [(1, 0.2, 0.1), (2, 0.6, 0.7)]),
        ({}, [(1, 0, 1), (0, 0, 0)], [(1, 0, 0), (2, 1, 1)]),
        ({}, [(1, 0, 1), (0, 0, 0)], [("ill", "ok", "ill"), ("ok", "ok", "ok")]),
        ({}, [(1, 0, 1), (0, 0, 0)], [(2, 1, 2), (1, 1, 1)]),
        ({}, [("yes", 0, 1), ("no", 0, 0)], [(c, c, c) for c in ("yes", "no", 0, 1, 2)]),
        (
            {"metric": "squared_error", "max_difference": 5},
            [(-1, 0.2, 0.1), (1, 0.6, 0.7)],
            [(0, 0.1, 0.1), (3, 2, 2), (4, 3, 3)],
        ),
    ],
)
def test_a_batch_in_another_coding_is_refused(spec, first, second):
    watch = Watch(**spec)
    watch.add(of_rows(*first))
    with pytest.raises(Invalid) as caught:
        watch.add(of_rows(*second))
    assert caught.value.code in ("class_mismatch", "needs_two_classes", "unknown_class")
    assert "earlier batches" in caught.value.detail


def test_a_further_class_may_come_late_if_it_is_listed_or_there_are_several():
    for spec, first in (({"classes": ["a", "b", "z"]}, "ab"), ({}, "abc")):
        watch = Watch(**spec)
        watch.add(of_rows(*((c, c, c) for c in first)))
        assert watch.add(of_rows(("z", "a", "z"))).rows == len(first) + 1
