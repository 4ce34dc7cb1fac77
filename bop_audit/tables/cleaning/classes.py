"""Resolve the classes, and refuse labels and predictions that do not speak the same language."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Counts
from bop_audit.errors import spec_error
from bop_audit.schemas.members import Value
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import (
    BITS,
    as_bits,
    bit_of,
    class_key,
    is_fraction,
    placeholders,
    scores_as_classes,
)
from bop_audit.tables.faults import FaultInTally, listing, quote
from bop_audit.tables.values import tidy, value_text
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.coded import Coded

# For each role, the class of each raw value that occurs.
Seen = dict[str, dict[str | None, str]]


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    positive: int | None
    favorable_is_positive: bool
    yes_or_no: bool
    numbers: dict[str, dict[str | None, int]]  # by role and raw value, an index into `names`
    notices: list[Notice]

    @property
    def positive_name(self) -> str | None:
        return None if self.positive is None else self.names[self.positive]

    def of(self, role: str, key: Coded) -> Counts:
        numbers = self.numbers[role]
        return np.array([numbers.get(v, -1) for v in key.values], dtype=np.int64)[key.codes]


NO_CLASSES = Classes((), None, True, False, {}, [])


def resolve_classes(
    values: Mapping[str, Collection[str | None]], columns: Mapping[str, str], spec: Spec
) -> Classes:
    """`values` holds the values, missing ones aside, of the label and each column of classes."""
    listed = [value_text(value) for value in spec.classes or ()]
    # Listing both `Aa` and `aa` says that case matters.
    keep_case = len({class_key(v, keep_case=True) for v in listed}) > len({*map(class_key, listed)})
    declared = {value: class_key(value, keep_case=keep_case) for value in listed}
    seen = {
        role: {value: class_key(value, keep_case=keep_case) for value in found}
        for role, found in values.items()
    }
    if listed:
        bits = as_bits(set(declared.values()))
        yes_or_no = bits is not None and len(set(bits.values())) == len(bits)
    else:
        yes_or_no = all(as_bits(set(found.values())) is not None for found in seen.values())
    if yes_or_no:
        declared = {value: bit_of(key) for value, key in declared.items()}
        seen = {role: {v: bit_of(k) for v, k in found.items()} for role, found in seen.items()}
    keys = {key for found in (declared, *seen.values()) for key in found.values()}
    notices = []
    if listed:
        _require_listed(seen, declared, columns)
    elif not yes_or_no and not keys <= {"-1", "1"}:
        notices = _compare_sets(seen, columns)

    def key_of(value: Value) -> str:
        key = class_key(value_text(value), keep_case=keep_case)
        return bit_of(key) if yes_or_no else key

    positive = None
    if yes_or_no or keys <= {"-1", "1"}:
        keys, positive = {"0", "1"} if yes_or_no else {"-1", "1"}, "1"
    if spec.positive_label is not None:
        positive = key_of(spec.positive_label)
        if len(keys) == 1 and not listed:  # these rows may lack the positive class
            keys.add(positive)
        _require_class(positive, keys, "/positive_label")
    favorable = positive
    if spec.entropy.favorable_label is not None:
        favorable = key_of(spec.entropy.favorable_label)
        if len(keys) > 1:
            _require_class(favorable, keys, "/entropy/favorable_label")
    order = {key: number for number, key in enumerate(sorted(keys))}
    names, merged = _names([declared, *seen.values()], keep_case)
    return Classes(
        names=tuple(key if yes_or_no else names.get(key, key) for key in order),
        positive=order[positive]
        if positive is not None and (len(keys) <= 2 or _one_against_rest(spec))
        else None,
        favorable_is_positive=positive is None or favorable == positive,
        yes_or_no=yes_or_no,
        numbers={role: {v: order[k] for v, k in found.items()} for role, found in seen.items()},
        notices=notices + ([] if yes_or_no else merged),
    )


def _names(
    columns: list[dict[str | None, str]], keep_case: bool
) -> tuple[dict[str, str], list[Notice]]:
    """A class keeps its spelling if it has just one, and is otherwise named in lower case."""
    spellings = defaultdict(set)
    for found in columns:
        for value, key in found.items():
            spellings[key].add(class_key(value, keep_case=True))
    names = {key: min(found) if len(found) == 1 else key for key, found in spellings.items()}
    merged = [listing(sorted(found)) for _, found in sorted(spellings.items()) if len(found) > 1]
    detail = (
        f"Classes that differ only in case were read as one: {'; '.join(merged[:10])}. "
        "To keep them apart, list each in `classes`."
    )
    return names, [Notice("merged_classes", detail)] if merged and not keep_case else []


def _require_class(key: str, keys: set[str], pointer: str) -> None:
    if key not in keys:
        raise spec_error(
            f"`{pointer[1:].replace('/', '.')}` is {quote(key)}, but the classes are "
            f"{listing(sorted(keys))}: name one of those, or list all classes in `classes`.",
            pointer,
            "unknown_class",
        )


def _require_listed(
    seen: Seen, declared: dict[str | None, str], columns: Mapping[str, str]
) -> None:
    allowed = set(declared.values())
    for role, found in seen.items():
        if strays := [value for value, key in found.items() if key not in allowed]:
            if role != "label" and any(is_fraction(found[value]) for value in strays):
                raise scores_as_classes(columns[role], role, strays)
            raise FaultInTally(
                "unknown_class",
                f"The column {quote(columns[role])} has {listing(map(tidy, strays))}, but "
                f"`classes` lists only {listing(declared)}. Correct those rows, or add to it.",
                columns[role],
                role,
                strays,
            )


def _compare_sets(seen: Seen, columns: Mapping[str, str]) -> list[Notice]:
    labels = set(seen["label"].values())
    models = {role: set(found.values()) for role, found in seen.items() if role != "label"}
    if not models:
        return []
    for role in models:
        if scores := [v for v, key in seen[role].items() if key not in labels and is_fraction(key)]:
            raise scores_as_classes(columns[role], role, scores)
    predicted = set().union(*models.values())
    # Unscored rows have the placeholder in every column, and would count as rightly predicted.
    if fillers := placeholders(labels & predicted):
        raise FaultInTally(
            "class_mismatch",
            f"The labels and predictions have {listing(sorted(fillers))}, which looks like a mark "
            "for a missing value. Leave those empty; or, if it is a real class, list all classes "
            "in `classes`.",
            columns["label"],
            "label",
            [value for value, key in seen["label"].items() if key in fillers],
        )
    unpredicted, foreign = labels - predicted, predicted - labels
    several = len(labels | predicted) > 2
    if all(as_bits(keys) is not None for keys in models.values()) and as_bits(labels) is None:
        raise _mismatch(seen, columns, predicted, "label", labels - predicted - BITS.keys())
    for role, keys in models.items():
        # One model's coding can be off while the other's is right, so each is held to the labels.
        recoded = not keys & labels or len(keys) == len(labels)
        if several and keys - labels and (len(labels) <= 2 or unpredicted or recoded):
            raise _mismatch(seen, columns, keys, role, keys - labels)
    notices = []
    if several and unpredicted:
        detail = (
            f"No model ever predicts the label {listing(sorted(unpredicted))}. If that is a "
            "placeholder, it dilutes every gain and harm: leave those rows' labels empty."
        )
        notices.append(Notice("label_never_predicted", detail))
    if foreign:
        detail = (
            f"The prediction {listing(sorted(foreign))} is never a label, so it always counts as "
            "a mistake. Check that labels and predictions use the same codes."
        )
        notices.append(Notice("prediction_never_a_label", detail))
    return notices


def _mismatch(
    seen: Seen, columns: Mapping[str, str], predicted: set[str], role: str, odd: set[str]
) -> FaultInTally:
    return FaultInTally(
        "class_mismatch",
        f"The labels are {{{listing(sorted(set(seen['label'].values())))}}} but the predictions "
        f"are {{{listing(sorted(predicted))}}}. Code both the same way and leave unknown labels "
        f"empty, starting with the column {quote(columns[role])}; or, if all of these are real "
        "classes, list them in `classes`.",
        columns[role],
        role,
        [value for value, key in seen[role].items() if key in odd],
    )


def _one_against_rest(spec: Spec) -> bool:
    """Only listed classes may be the rest, or a stray `unknown` would pass for a negative."""
    return spec.has_several_classes and any(c.metric.needs_two_classes for c in spec.conditions)
