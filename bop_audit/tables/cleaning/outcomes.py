"""What the labels and predictions of a tally mean under the spec's metric."""

from dataclasses import replace

import numpy as np

from bop_audit.arrays import Floats, count_by, distinct, sum_by
from bop_audit.errors import spec_error
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import as_bits, class_key
from bop_audit.tables.cleaning.classes import NO_CLASSES, Classes, resolve_classes
from bop_audit.tables.faults import FaultInTally, listing, quote
from bop_audit.tables.values import value_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.coded import Coded
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import ONE_OF_MANY_NUMBERS, OUTSIDE_UNIT_RANGE, TEXT, Shape


def resolve_outcomes(sections: dict[str, Cells], shape: Shape, spec: Spec) -> tuple[Classes, bool]:
    """The classes, and whether losses are taken against the label as a number."""
    main = sections["main"]
    if shape.label is None:
        return NO_CLASSES, True
    spec, need = _as_counted(spec), _needs_two_classes(spec)
    if shape.labels_may_be_amounts and _are_amounts(main, shape, spec):
        if need and not (need[0] == "calibration" and shape.has_totals):
            raise spec_error(
                f"`{need[0]}` needs two classes and a `positive_label`, but the column "
                f"{quote(shape.label)} holds other numbers. Remove it, or set `positive_label`.",
                need[1],
                "needs_two_classes",
            )
        return NO_CLASSES, True
    values = {"label": main.keys["label"].present()}
    if not shape.scored:
        values |= {role: key.present() for role, key in _predictions(sections, shape).items()}
    classes = resolve_classes(values, shape.columns, spec)
    if need or shape.labels_may_be_amounts:
        _require_positive(classes, main, shape, need or (spec.metric, "/metric"))
    if (shape.threshold or shape.guard_thresholds) and len(classes.names) == 1:
        classes = replace(classes, names=(*classes.names, f"not {classes.names[0]}"))
    outside = _outside_unit_range(sections, shape)
    if outside and shape.calibration and outside[0] in shape.audited_roles:
        raise _not_probabilities(*outside, shape)
    if shape.labels_may_be_amounts and not (classes.yes_or_no and classes.positive == 1):
        if outside and spec.positive_label is None:
            return classes, True  # margins fitted to −1 and 1
        if outside:
            raise _not_probabilities(*outside, shape)
        positive = quote(classes.names[classes.positive or 0])
        detail = (
            f"The predictions were read as probabilities of {positive}, so the label counts as 1 "
            "for that class and 0 for the other."
        )
        classes = replace(
            classes, notices=[*classes.notices, Notice("read_as_probabilities", detail)]
        )
    elif outside and shape.threshold and 0 < shape.threshold.of(outside[0]) < 1:
        detail = (
            f"The column {quote(shape.columns[outside[0]])} has scores outside 0 to 1. Check that "
            "`threshold` is on the same scale."
        )
        classes = replace(classes, notices=[*classes.notices, Notice("score_scale", detail)])
    return classes, not spec.condition.metric.needs_label


def _as_counted(spec: Spec) -> Spec:
    """The spec, with the classes that rows have once they are prepared."""
    if spec.horizon:
        return spec.model_copy(update={"positive_label": None})
    if spec.scores_one_class:
        name = value_text(spec.positive_label)
        return spec.model_copy(update={"classes": [name, f"not {name}"]})
    if spec.classes is None and spec.class_names:
        return spec.model_copy(update={"classes": spec.class_names})
    return spec


def people_by_label(cells: Cells, classes: Classes, size: int) -> Floats | None:
    """By group and label, where there are at most two labels."""
    if "label" not in cells.keys:
        return None
    if classes.names:
        label = classes.of("label", cells.keys["label"])
    elif (numbers := _few_numbers(cells)) is not None:
        key = cells.keys["label"]
        label = np.array([numbers.get(value, 0) for value in key.values])[key.codes]
    else:
        return None
    label, kinds = distinct([label])
    if len(kinds) > 2:
        return None
    # Shares of a person add up only to within rounding, which must not decide a least size.
    return sum_by(2 * cells.group + label, cells.people, 2 * size).reshape(size, 2).round(6)


def _needs_two_classes(spec: Spec) -> tuple[str, str] | None:
    """The name and pointer of a member that needs a positive and a negative class."""
    own, *guards = spec.conditions
    if own.metric.needs_two_classes:
        return spec.metric, "/metric"
    if spec.threshold is not None:
        return "threshold", "/threshold"
    for at, guard in enumerate(guards):
        if guard.metric.needs_two_classes or guard.threshold:
            return guard.metric.name, f"/guards/{at}"
    if spec.calibration:
        return "calibration", "/calibration"
    return ("tradeoff", "/tradeoff") if spec.tradeoff else None


def _few_numbers(main: Cells) -> dict[str | None, int] | None:
    """Each numeric label as 0 or 1, if there are at most two."""
    kind = main.keys["numeric"].integers()
    numbers = {}
    for value in main.keys["label"].take(kind != TEXT).present():
        try:
            numbers[value] = float((value or "").replace(",", "."))
        except ValueError:
            return None
    found = sorted(set(numbers.values()))
    if len(found) > 2 or (kind == ONE_OF_MANY_NUMBERS).any():
        return None
    return {value: found.index(number) for value, number in numbers.items()}


def _are_amounts(main: Cells, shape: Shape, spec: Spec) -> bool:
    words = main.keys["label"].take(main.keys["numeric"].integers() == TEXT).present()
    keys = {class_key(value) for value in main.keys["label"].present()}
    if _few_numbers(main) is not None and not any(c.metric.needs_amounts for c in spec.conditions):
        if as_bits(keys) is not None or keys <= {"-1", "1"}:
            return False
        if len(keys) <= 2 and (spec.positive_label is not None or len(words) >= len(keys)):
            return False
    if words:
        column = shape.columns["label"]
        raise FaultInTally(
            "not_a_number",
            f"Under `{spec.metric}` the column {quote(column)} must hold numbers, or two classes "
            f"with a `positive_label`, but has {listing(words)}. Correct those values.",
            column,
            "label",
            words,
        )
    return True


def _require_positive(classes: Classes, main: Cells, shape: Shape, need: tuple[str, str]) -> None:
    if len(classes.names) > 2 and classes.positive is None:
        column, key = shape.columns["label"], main.keys["label"]
        rows = count_by(classes.of("label", key), main.count, len(classes.names))
        rarest = set(np.argsort(-rows, kind="stable")[2:].tolist())
        raise FaultInTally(
            "needs_two_classes",
            f"`{need[0]}` needs two classes, but there are {len(classes.names)}: "
            f"{listing(classes.names)}. If some are no real class, leave those labels of "
            f"{quote(column)} empty. "
            "If the models give each class's probability, map the classes to their columns, as in "
            '"generic": {"cat": "p_cat", "dog": "p_dog", "fox": "p_fox"} under `columns`.',
            column,
            "label",
            [value for value, number in classes.numbers["label"].items() if number in rarest],
        )
    if classes.positive is None:
        raise spec_error(
            f"`{need[0]}` needs to know which of {listing(classes.names)} is the positive class: "
            "set `positive_label`.",
            "/positive_label",
            "positive_label_required",
        )


def _predictions(sections: dict[str, Cells], shape: Shape) -> dict[str, Coded]:
    keys = {role: sections["main"].keys[role] for role in shape.audited_roles}
    return keys | {
        role: sections[role].keys[role] for role in shape.further_roles if role in sections
    }


def _outside_unit_range(sections: dict[str, Cells], shape: Shape) -> tuple[str, list[str]] | None:
    for role, key in _predictions(sections, shape).items() if shape.scored else ():
        if flagged := [v for v in key.present() if v and int(v) == OUTSIDE_UNIT_RANGE]:
            return role, flagged
    return None


def _not_probabilities(role: str, flags: list[str], shape: Shape) -> FaultInTally:
    return FaultInTally(
        "not_a_probability",
        f"Beside two classes, the column {quote(shape.columns[role])} must hold probabilities, "
        "from 0 to 1. Correct it, or remove `positive_label` if the labels are amounts.",
        shape.columns[role],
        role,
        flags,
    )
