from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bop_audit.explain.measure import RATE, Measure
from bop_audit.explain.wording import share
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Condition
from bop_audit.report.scales import cropped, linear

RATES = st.floats(-1, 1)
LOSSES = st.floats(allow_nan=False, allow_infinity=False)
CASES = st.tuples(st.just("error"), RATES, RATES) | st.tuples(st.just("loss"), LOSSES, LOSSES)


@pytest.mark.parametrize(
    ("required", "lower", "upper", "text"),
    [
        (0, 0.012349, 0.045601, "+1.23 to +4.57"),
        (0, -0.012341, -0.001239, "−1.24 to −0.12"),
        (0, 0.0000049, 0.01, "+0.0004 to +1.00"),
        (-0.02, -0.0199991, 0.0, "−1.99991 to 0.00"),
        (0, None, None, "–"),
    ],
)
def test_bounds_are_rounded_outwards_but_never_onto_the_pass_mark(required, lower, upper, text):
    assert RATE.against(required).bounds(lower, upper) == text


@settings(deadline=None, max_examples=60)
@given(CASES)
def test_written_bounds_hold_the_true_ones_and_give_the_same_finding(case):
    metric, required, bound = case
    unit = 100 if metric == "error" else 1
    written = (
        Measure(Condition(METRICS[metric], required))
        .bounds(bound, bound)
        .replace("−", "-")
        .replace(",", "")
    )
    lower, upper = (Decimal(end) / unit for end in written.split(" to "))
    true, mark = Decimal(repr(bound)), Decimal(repr(required))
    assert lower <= true <= upper
    assert (lower > mark, upper < mark) == (bound > required, bound < required)


def test_a_rare_error_is_not_written_as_none():
    shares = [share(value) for value in (0, 1e-6, 0.1234, 1 - 1e-6, 1)]
    assert shares == ["0.0%", "<0.1%", "12.3%", ">99.9%", "100.0%"]


@settings(deadline=None, max_examples=60)
@given(st.lists(LOSSES, min_size=1, max_size=4))
@example([1.7e308])
@example([-1.7e308, 5e-324, 1.7e308])
def test_an_axis_holds_every_value_at_any_magnitude(values):
    for scale in (linear(values), cropped(linear(values), min(values), max(values))):
        assert all(0 <= scale.place(value) <= 100 for value in values)
        assert len({label for _, label in scale.ticks}) == len(scale.ticks) > 0
