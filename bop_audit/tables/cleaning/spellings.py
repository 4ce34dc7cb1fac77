"""Which spellings of an attribute's value are one value, and what that value is called."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from bop_audit.errors import spec_error
from bop_audit.tables.faults import FaultInTally, listing, quote
from bop_audit.tables.values import (
    likeness,
    standard_boolean,
    standard_moment,
    tidy,
    value_text,
    with_point,
)
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import Attribute

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_WORDS = re.compile(r"[^\W\d_]+(?:[ '’/_-][^\W\d_]+)*")
_TYPOS = re.compile(r"[\s_\x00-\x1f\xad\u200b-\u200f\u2060\ufeff]|[.-](?![0-9])")
_MARKUP = re.compile(r"\x1b\[[0-9;]*m|</?[a-z]+ ?/?>|&nbsp;|\*\*")
_LONG_WORD = re.compile(r"[^\W\d_]{4}")


@dataclass(frozen=True)
class Levels:
    """The resolved values of one attribute."""

    attribute: Attribute
    mode: str
    names: list[str | None]  # what each raw value is called
    alike: dict[str, dict[str, str]]  # likeness -> spelling -> name
    notices: list[Notice]
    standard: Callable[[str], str] = str  # how this column's dates or booleans are spelled

    def name_of(self, value: str | bool | int | float | None, pointer: str) -> str | None:
        """What a value in the spec refers to, by the rules that the data went through."""
        text = tidy(value_text(value))
        if text is None:
            return None
        if self.attribute.bins:
            return _bin_named(text, self.attribute, pointer)
        if likeness(text) not in self.alike and likeness(with_point(text)) in self.alike:
            text = with_point(text)
        spellings = self.alike.get(likeness(text), {})
        if text in spellings:
            return spellings[text]
        names = set(spellings.values())
        if len(names) == 1 and (
            _NUMBER.fullmatch(text) or isinstance(value, bool) or _merges([text, *names], self.mode)
        ):
            return names.pop()
        return self.standard(text)


def bin_names(bins: Sequence[float]) -> list[str]:
    edges = [value_text(float(edge)) for edge in bins]
    return [f"<{edges[0]}", *(f"[{a}, {b})" for a, b in pairwise(edges)), f">={edges[-1]}"]


def resolve_levels(
    attribute: Attribute,
    role: str,
    values: Sequence[str | None],
    rows: Sequence[int],
    mode: str,
) -> Levels:
    if attribute.bins:
        ranges = bin_names(attribute.bins)
        return Levels(attribute, mode, [v and ranges[int(v)] for v in values], {}, [])
    tidied = [tidy(value) for value in values]
    weight: Counter[str] = Counter()
    for text, count in zip(tidied, rows, strict=True):
        if text is not None:
            weight[text] += count
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for text in sorted(weight):
        alike[likeness(text)][text] = text
    standard = _standard_for(weight, mode)
    for spellings in alike.values():
        if len(spellings) == 1 or mode == "exact":
            continue
        commonest = max(spellings, key=weight.__getitem__)
        if not _merges(list(spellings), mode):
            rarer = set(spellings) - {commonest}
            raw = [value for value, text in zip(values, tidied, strict=True) if text in rarer]
            raise _ambiguous(attribute.column, role, list(spellings), raw)
        spellings.update(dict.fromkeys(spellings, commonest))
    sources = defaultdict(list)
    for spellings in alike.values():
        for text, called in spellings.items():
            spellings[text] = standard(called)
            sources[spellings[text]].append(text)
    merged = [f"{listing(texts)} as {quote(to)}" for to, texts in sources.items() if len(texts) > 1]
    _drop_trailing_zeros(alike)
    name = {text: name for spellings in alike.values() for text, name in spellings.items()}
    detail = (
        f"In the column {quote(attribute.column)}, spellings were merged: {'; '.join(merged[:10])}"
        f"{'; …' * (len(merged) > 10)}. Set `spellings` to `exact` to keep them apart."
    )
    notices = [Notice("merged_spellings", detail)] if merged else []
    if mode != "exact":
        notices += _lookalikes(attribute.column, sorted(set(name.values())))
    names = [text and name[text] for text in tidied]
    return Levels(attribute, mode, names, alike, notices, standard)


def _standard_for(texts: Collection[str], mode: str) -> Callable[[str], str]:
    """Each format has its own way to write booleans and times. This gives one for all."""
    is_boolean = all(text.lower() in ("true", "false") for text in texts)
    standard = standard_boolean if is_boolean else standard_moment
    joins = mode == "exact" and len(set(map(standard, texts))) < len(texts)
    return str if joins else standard


def _lookalikes(column: str, names: Sequence[str]) -> list[Notice]:
    """A typo splits a group, and its parts may then be too small to show a harm."""
    by_letters = defaultdict(list)
    for name in names:
        plain = _MARKUP.sub("", name)
        letters = _TYPOS.sub("", unicodedata.normalize("NFKC", _unmangled(plain))).lower()
        if _LONG_WORD.search(letters) or not letters.isascii():
            by_letters[letters].append(name)
    found = [listing(alike) for alike in by_letters.values() if len(alike) > 1]
    detail = (
        f"In the column {quote(column)}, these values look alike but were kept as separate "
        f"groups: {'; '.join(found[:10])}. If they are one group, spell them the same way."
    )
    return [Notice("similar_spellings", detail)] if found else []


def _unmangled(name: str) -> str:
    """`Å koda` is what `Škoda` becomes when its UTF-8 is read as Windows-1252."""
    try:
        return name.encode("windows-1252").decode()
    except UnicodeError:
        return name


def _drop_trailing_zeros(alike: dict[str, dict[str, str]]) -> None:
    """pandas writes whole numbers as 1.0 beside a missing value; typed formats give 1."""
    if all(_NUMBER.fullmatch(key) and len(set(s.values())) == 1 for key, s in alike.items()):
        for spellings in alike.values():
            spellings.update({text: name.removesuffix(".0") for text, name in spellings.items()})


def _merges(spellings: Sequence[str], mode: str) -> bool:
    return mode == "merge" or (mode == "auto" and all(map(_is_plain_word, spellings)))


def _is_plain_word(text: str) -> bool:
    """Case can carry meaning in short codes and in mixed forms such as `AaBb`."""
    long_enough = text.lower() in ("yes", "no") or _LONG_WORD.search(text)
    forms = (text.lower(), text.upper(), text.capitalize(), text.title())
    return bool(long_enough and _WORDS.fullmatch(text)) and text in forms


def _bin_named(text: str, attribute: Attribute, pointer: str) -> str:
    names = bin_names(attribute.bins)
    for name in names:
        if name.replace(" ", "") == text.replace(" ", ""):
            return name
    raise spec_error(
        f"{quote(text)} is no range of {quote(attribute.column)}: use one of {listing(names)}.",
        pointer,
    )


def _ambiguous(column: str, role: str, spellings: list[str], raw: list[str | None]) -> FaultInTally:
    return FaultInTally(
        "ambiguous_spellings",
        f"In the column {quote(column)}, the values {listing(spellings)} differ only in case or a "
        "trailing `.0`. Set `spellings` to `merge` if they are one group, or to `exact` if not.",
        column,
        role,
        raw,
    )
