"""Compare a recorded result with today's, using none of the product's own code."""

import math

# A later release may reword these, but may not leave them empty.
_SENTENCES = ("summary", "reason", "bootstrap_reason")
# What follows from the bounds. A later method may change these, except for rates on plain rows.
_OF_THE_BOUNDS = {
    *("lower", "upper", "p_value", "finding", "findings", "verdict", "reason", "rows_needed"),
    *("method", "guaranteed", "reach", "tests", "blocking_groups", "blocking_count", "warnings"),
    *("least_certain_group", "decision", "rollout", "slices", "attributes", "envy"),
}
_OF_THE_METHOD = {"method_version", "benefit_confirmed", "confirmed_count"}


def lasting(result, *, with_bounds=False):
    """The part of a recorded result that every later method must give again."""
    is_exact = result["bop"]["method"] == "melded"
    gone = _OF_THE_METHOD | (set() if with_bounds or is_exact else _OF_THE_BOUNDS)

    def kept(value):
        if isinstance(value, dict):
            return {name: kept(each) for name, each in value.items() if name not in gone}
        return [*map(kept, value)] if isinstance(value, list) else value

    return kept(result)


def differences(recorded, today, place="result"):
    """Each way in which `today` breaks with `recorded`. New fields and warnings are allowed."""
    if isinstance(recorded, dict) and isinstance(today, dict):
        for name in recorded:
            yield from _field_differences(name, recorded, today, f"{place}.{name}")
    elif isinstance(recorded, list) and isinstance(today, list):
        if len(recorded) != len(today):
            yield f"{place}: had {len(recorded)} items, and has {len(today)}"
        else:
            for position, (was, now) in enumerate(zip(recorded, today, strict=True)):
                yield from differences(was, now, f"{place}[{position}]")
    elif not _same_value(recorded, today):
        yield f"{place}: was {recorded!r}, and is {today!r}"


def _field_differences(name, recorded, today, place):
    if name not in today:
        yield f"{place}: is gone"
    elif name == "warnings":
        for code in sorted(_codes(recorded[name]) - _codes(today[name])):
            yield f"{place}: {code} is gone"
    elif name in _SENTENCES and recorded[name]:
        if not (isinstance(today[name], str) and today[name].strip()):
            yield f"{place}: is empty"
    else:
        yield from differences(recorded[name], today[name], place)


def _codes(warnings):
    return {warning["code"] for warning in warnings}


def _same_value(recorded, today):
    if type(recorded) is float and type(today) in (float, int):
        return math.isclose(recorded, today, rel_tol=1e-9)
    return type(recorded) is type(today) and recorded == today
