"""The tally file, as docs/scale.md describes it: write the newest version, and read them all."""

import hashlib
import sys
from dataclasses import replace

import msgspec
import numpy as np
import orjson
import zstandard

from bop_audit.arrays import Counts, count_by, distinct
from bop_audit.errors import TooLarge, data_error
from bop_audit.tally import version_1, version_3
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.coded import concatenate
from bop_audit.tally.packing import damaged, length_of, require, unpack_column
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import Shape

MAGIC = b"\x89BOPTALLY\n"
VERSION = 3
_READERS = {1: version_1, 2: version_3, 3: version_3}
# For one row: above any loss that counting lets through, and safe to square.
_LARGEST_SUM = 1e125
_LARGEST_WEIGHT = 1e31


def encode(tally: Tally) -> bytes:
    body = msgspec.msgpack.encode(version_3.write(tally))
    frame = zstandard.ZstdCompressor(write_checksum=True).compress(body)
    return MAGIC + VERSION.to_bytes(2, "little") + frame


def decode(data: bytes, *, max_bytes: int = sys.maxsize, max_cells: int = sys.maxsize) -> Tally:
    """Open a tally from anywhere. `max_bytes` bounds its size once expanded."""
    start = len(MAGIC) + 2
    require(data.startswith(MAGIC) and len(data) > start, "it does not start as a tally does")
    version = int.from_bytes(data[len(MAGIC) : start], "little")
    if version not in _READERS:
        raise data_error(
            "tally_version",
            f"The tally file has version {version}, and this release reads versions up to "
            f"{VERSION}. Upgrade bop-audit here, or tally the rows with this release.",
        )
    reader = _READERS[version]
    try:
        body = _expand(memoryview(data)[start:], max_bytes)
        document = msgspec.msgpack.decode(body, type=reader.Document)
    except (msgspec.DecodeError, zstandard.ZstdError, UnicodeError, RecursionError):
        raise damaged("it is cut short or altered") from None

    cells = sum(length_of(section.count) for section in document.sections.values())
    if cells > max_cells:
        raise TooLarge(
            "too_large", f"The tally has over {max_cells:,} cells: use fewer groups or classes."
        )
    shape: Shape = reader.read_shape(document)
    require(
        len(document.groups) == len(shape.attributes) > 0
        and {*shape.ranked, *(loss.baseline for loss in shape.losses)} <= shape.models.keys()
        and {*shape.without_roles.values()} <= shape.models.keys()
        and 0 <= shape.explored < len(shape.attributes)
        and _is_an_object(shape.ranked_under)
        and (shape.averaging is None or _is_an_object(shape.averaging.members)),
        "its columns are not those that it names",
    )
    size = length_of(document.groups[0].codes)
    require(size <= cells, "it has groups without rows")
    groups = tuple(
        unpack_column(column, size, shape.numbered_keys.get(role))
        for role, column in zip(shape.group_roles, document.groups, strict=True)
    )
    notices = tuple(Notice(notice.code, notice.detail) for notice in document.notices)
    tally = Tally(shape, groups, reader.read_sections(document, shape, size), notices)
    tally = replace(tally, parts=getattr(document, "parts", ()))
    _check(tally, size)
    return tally


def _is_an_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def _expand(frame: memoryview, max_bytes: int) -> bytes:
    size = zstandard.frame_content_size(frame)
    require(size >= 0, "it does not state its size")
    if size > max_bytes:
        raise TooLarge(
            "too_large",
            f"The tally expands to over {max_bytes:,} bytes: use fewer groups or classes.",
        )
    return zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)


def _check(tally: Tally, groups: int) -> None:
    """Anyone can send a tally, so nothing that later code relies on is taken on trust."""
    found = {name: (set(cells.keys), set(cells.sums)) for name, cells in tally.sections.items()}
    named = {name: (set(plan.keys), set(plan.sums)) for name, plan in tally.shape.sections.items()}
    require(found == named, "its columns are not those that it names")
    main, plans = tally.sections["main"], tally.shape.sections
    require(bool(count_by(main.group, main.count, groups).all()), "it has groups without rows")
    for name, cells in tally.sections.items():
        if name != "main" and plans[name].counts_rows:
            surplus = _surplus_rows(cells, main)
            # Once the labels are resolved, their other readings are left out.
            agrees = surplus <= 0 if plans[name].loss else surplus == 0
            require(bool(agrees.all()), "its sections disagree")
        is_part = name == "main" or name in tally.shape.models
        require(_bins_every_score(cells), "a bin or a score is out of range")
        require(_sums_in_range(cells, may_be_unknown=is_part), "a loss is out of range")
        require(_weights_agree(cells), "its weights are impossible")
    require(
        len(tally.notices) <= 1000
        and all(n.code.isidentifier() and len(n.code + n.detail) < 5000 for n in tally.notices),
        "its warnings are malformed",
    )


def _surplus_rows(cells: Cells, main: Cells) -> Counts:
    """The rows beyond those of `main`, for each group and value of the keys that both have."""
    keys = [concatenate([cells.keys[k], main.keys[k]]).codes for k in main.keys if k in cells.keys]
    cell, examples = distinct([np.concatenate([cells.group, main.group]), *keys])
    return count_by(cell, np.concatenate([cells.count, -main.count]), len(examples))


def _bins_every_score(cells: Cells) -> bool:
    """A score's bin is null only where the score is."""
    return all(
        (key.integers() >= 0)[cells.keys[name.rpartition(".")[0]].integers() >= 0].all()
        for name, key in cells.keys.items()
        if name.endswith((".step", ".fine", ".coarse"))
    )


def _sums_in_range(cells: Cells, *, may_be_unknown: bool) -> bool:
    for name, sums in cells.sums.items():
        heaviest = _LARGEST_WEIGHT if "weight" in cells.sums else 1
        if name in ("squares", "gain.squares", "cross"):
            holds = np.abs(sums) / heaviest**2 <= _LARGEST_SUM**2 * cells.count
            holds &= (sums >= 0) | (name == "cross")
        else:
            holds = np.abs(sums) <= _LARGEST_SUM * heaviest * cells.count
        if name.endswith("lowest"):
            holds &= sums <= cells.sums[name.replace("lowest", "highest")]
        if not (holds | (np.isnan(sums) & may_be_unknown)).all():
            return False
    return True


def _weights_agree(cells: Cells) -> bool:
    """Each sum lies between what one row would give, and what all would at the largest weight."""
    people, sums, slack = cells.people, cells.sums, 1 + 1e-6
    holds = (people > 0) & (people <= cells.count * slack)
    if "weight" in sums:
        weighs = cells.keys["weighs"].integers() == 1 if "weighs" in cells.keys else True
        mean = sums["weight"] / np.where(holds, people, 1)
        holds &= np.where(weighs, mean >= 1 / _LARGEST_WEIGHT, mean == 0)
        holds &= mean <= sums.get("weight.highest", mean) * slack
        holds &= sums.get("weight.highest", mean) <= _LARGEST_WEIGHT
    if "weight.squares" in sums:
        holds &= sums["weight.squares"] * slack >= sums["weight"] * mean
        holds &= sums["weight.squares"] <= sums["weight"] * sums["weight.highest"] * slack
    if "cross" in sums and holds.all():
        largest = np.maximum(sums["highest"], -sums["lowest"]) * slack + 1e-150
        holds &= np.abs(sums["gain"]) <= sums["weight"] * largest
        holds &= np.abs(sums["cross"]) <= sums["weight.squares"] * largest
        holds &= np.sqrt(sums["gain.squares"]) <= np.sqrt(sums["weight.squares"]) * largest
    return bool(holds.all())


def content_hash(tally: Tally) -> bytes:
    """The same for two tallies of the same rows, whose sums may differ in their last digits."""

    def rounded(cells: Cells) -> Cells:
        # A variance that is 0 on paper is nothing but rounding, so it is left out.
        parts = {name: np.frexp(sums) for name, sums in cells.sums.items() if name != "squares"}
        sums = {name: np.ldexp(np.round(m * 2**20), e - 20) for name, (m, e) in parts.items()}
        return replace(cells, sums=sums)

    sections = {name: rounded(cells) for name, cells in tally.sections.items()}
    document = version_3.write(replace(tally, sections=sections, parts=()))
    return hashlib.sha256(msgspec.msgpack.encode(document)).digest()
