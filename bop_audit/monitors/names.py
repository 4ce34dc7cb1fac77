"""Keep a group's name the same from batch to batch.

Within a batch, spellings are resolved as in an audit. Each name is then held against those of the
earlier batches by the same rules, and the first spelling stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bop_audit.tables.cleaning.spellings import Levels, resolve_levels
from bop_audit.tables.faults import FaultInTally, quote
from bop_audit.tables.values import likeness, tidy
from bop_audit.tally.cleaned import Notice


@dataclass(frozen=True)
class Naming:
    """One attribute's values in one batch."""

    renamed: dict[str | None, str | None]  # from the batch's own name to the monitor's
    spellings: dict[str, str]  # what the monitor remembers from now on
    notices: list[Notice]


def follow(
    known: dict[str, str],
    levels: Levels,
    role: str,
    raw: Sequence[str | None],
    names: Sequence[str | None],
) -> Naming:
    """`levels` resolved the `raw` values. `names` are those of the groups, expected ones too."""
    if levels.attribute.bins:
        return Naming({name: name for name in names}, known, [])
    own = {
        text: name for v, name in zip(raw, levels.names, strict=True) if (text := tidy(v)) and name
    }
    present = set(own.values())
    own |= {name: name for name in names if name and name not in present}
    if levels.mode == "exact":
        # Alone, a batch of `1.0` shows it as `1`, which may be another group's name.
        return Naming({None: None} | {name: text for text, name in own.items()}, known, [])

    renamed = {name: known[text] for text, name in own.items() if text in known}
    earlier = {likeness(name): name for name in known.values()}
    fresh = sorted(set(own.values()) - renamed.keys())
    for name in fresh:
        renamed[name] = first = earlier.get(likeness(name), name)
        if first == name:
            earlier[likeness(name)] = name  # an expected group may be spelled unlike its rows
            continue
        try:
            resolve_levels(levels.attribute, role, [first, name], [1, 1], levels.mode)
        except FaultInTally:
            rows = [v for v, called in zip(raw, levels.names, strict=True) if called == name]
            raise _ambiguous(levels.attribute.column, role, name, first, rows) from None
    spellings = known | {text: renamed[name] for text, name in own.items()}
    notices = []
    if known and fresh:
        every = sorted(set(spellings.values()))
        ones = [1] * len(every)
        notices = resolve_levels(levels.attribute, role, every, ones, "merge").notices
    return Naming({None: None} | renamed, spellings, notices)


def _ambiguous(
    column: str, role: str, name: str, first: str, raw: list[str | None]
) -> FaultInTally:
    return FaultInTally(
        "ambiguous_spellings",
        f"In the column {quote(column)}, this batch has {quote(name)} where the monitor has "
        f"{quote(first)}. They differ only in case or a trailing `.0`. If they are one group, "
        f"spell it {quote(first)}; if not, set `spellings` to `exact`.",
        column,
        role,
        raw,
    )
