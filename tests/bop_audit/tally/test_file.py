import base64
import gzip
import struct

import msgspec
import pytest
import zstandard

from bop_audit import make_tally
from bop_audit.analysis.audit import analyse
from bop_audit.errors import Invalid, TooLarge
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import count_table, load_tally
from bop_audit.tables.sources import tally_in
from bop_audit.tally.file import MAGIC, decode, encode
from bop_audit.tally.matching import spec_members
from bop_audit.tally.raw import add
from tests.bop_audit.analysis.test_samples import visits
from tests.bop_audit.tables.tables import (
    HEADER,
    MESSY_HEADER,
    MESSY_SPECS,
    as_csv,
    close_to,
    flat,
    in_groups,
    messy_rows,
    outcomes,
    read,
    refused,
    send,
)

START = len(MAGIC) + 2
# Written by the first release from outcomes([0, 1, 1], [0.25, 0.5, 0.75], [0, 1, 0.5]).
VERSION_1 = base64.b64decode("""
iUJPUFRBTExZCgEAKLUv/WSTAi0LAIYQOy9wS9vkn5yWQP2ZD78eoIR2S+0bCB9bza5mandGole2/22LXLn0nx9q+AAAAA3v
FCwALQAtANTd1wowtkm99jPhYO3ZTRWbafFSfEJmaqQpbaSOmkTebxlY/5tEQz/N8QsFMD5+r67U+V2QRGZPldbaBK9rswhO
4WD9lpTABgTjRep4V+cjrndtwFivrp82EzM/LjRhkxODTwrftUMwq2jf3sScfzDhTrwfdXdAirxtbJHH0tpQ18OCh+sDFG8H
n86qcmGpaFiXjAqH1XGxMMRii1n4z5ZUVowxZoyZI2lnxRg/AiQAyQFySR8ENiDAghm6dduDQzCdgMlimF8YhUCNYBI4gYER
sIMwAyEAY5yZo4cTqyQWE3C+CRKT3Q7GDIQAdjdGMzbsggDn22TcXCqUdfsC09DqkHYnD9yEwAdG9KIbMIy3ALJy7alif2E7
DBMSALdAEm1A6cuBO39CuDKIMmER8SY=
""")


def part(folder, data, **spec):
    (folder / "part").write_bytes(data)
    return count_table(folder / "part", parse_spec({"groups": ["g"], **spec}), InputLimits())


@pytest.mark.parametrize("spec", MESSY_SPECS)
def test_tallies_of_parts_add_up_to_the_whole(tmp_path, spec):
    def outcome(cuts):
        parts = [decode(encode(part(tmp_path, as_csv(cut, MESSY_HEADER), **spec))) for cut in cuts]
        parsed = parse_spec(spec)
        found = analyse(load_tally(encode(add(parts)), parsed), parsed).result
        # The scores of a part's smallest cells are blurred, which moves the reliability curve.
        return flat(found.model_dump(exclude={"calibration": {"curves"}, "warnings": True}))

    rows = messy_rows(3, 200)
    assert outcome([rows[:1], [], rows[1:3], rows[3:90], rows[90:]]) == close_to(outcome([rows]))


@pytest.mark.parametrize("spec", MESSY_SPECS)
def test_a_tally_names_the_members_that_open_it(tmp_path, spec):
    reading = read(tmp_path, as_csv(messy_rows(3, 50), MESSY_HEADER), **spec)
    assert tally_in(tmp_path / "table", InputLimits()) is None
    data = gzip.compress(encode(reading.tally))
    (tmp_path / "tally").write_bytes(data)
    again = read(
        tmp_path,
        data,
        **{**spec, **spec_members(tally_in(tmp_path / "tally", InputLimits()).shape)},
    )
    assert flat(again.cleaned) == close_to(flat(reading.cleaned))


def test_spellings_are_judged_on_the_sum(tmp_path):
    parts = [part(tmp_path, as_csv(in_groups(value))) for value in "Ff"]
    with pytest.raises(Invalid, match="spellings"):
        read(tmp_path, encode(add(parts)))


def test_tallies_of_other_shapes_do_not_add(tmp_path):
    with pytest.raises(Invalid, match="`threshold`"):
        add([part(tmp_path, as_csv()), part(tmp_path, as_csv(), threshold=0.5)])


def test_a_sum_beyond_exact_counting_is_refused(tmp_path):
    big = part(tmp_path, as_csv([["F", 1, 0, 1, 2**53]], [*HEADER, "n"]), columns={"count": "n"})
    with pytest.raises(Invalid, match="add up"):
        add([big] * 2048)


@pytest.mark.parametrize(
    "change",
    [
        {"groups": ["h"]},
        {"groups": [{"column": "g", "bins": [1]}]},
        {"columns": {"generic": "personalized", "personalized": "generic"}},
        {"columns": {"subject": "id"}},
        {"threshold": 0.5},
        {"metric": "log_loss"},
        {"envy": {"columns": {"x": {"g": "F"}}}},
        {"tradeoff": {"score": "x"}},
    ],
)
def test_a_spec_that_changes_a_shaping_member_is_refused(tmp_path, change):
    reply = send(encode(part(tmp_path, as_csv())), **change)
    refused(reply, "tally_mismatch", f"`{next(iter(change))}`")


def test_the_first_version_still_opens():
    spec = parse_spec({"groups": ["g"], "metric": "squared_error", "threshold": 0.6})
    models = load_tally(VERSION_1, spec).models
    seen = spec.condition.observe(models)
    assert [*seen.baseline_risk, *seen.risk] == pytest.approx([0.375 / 3, 0.25 / 3])
    assert models.predicted[spec.condition.threshold].mistakes.tolist() == [[[1, 1], [1, 0]]]


def edited(data, path, value):
    document = member = msgspec.msgpack.decode(zstandard.decompress(data[START:]))
    for step in path[:-1]:
        member = member[step]
    member[path[-1]] = value
    return data[:START] + zstandard.compress(msgspec.msgpack.encode(document))


MAIN = "sections", "main"
EDITS = {
    "negative count": ((*MAIN, "count"), {"width": 8, "data": b"\xff" * 24}),
    "zero count": ((*MAIN, "count", "data"), b"\0\1\1"),
    "short array": ((*MAIN, "group", "data"), b"\0"),
    "odd width": ((*MAIN, "group", "width"), 0),
    "unknown group": ((*MAIN, "group", "data"), b"\0\0\7"),
    "unknown flag": ((*MAIN, "keys", "generic", "values"), ["0", "x"]),
    "value twice": ((*MAIN, "keys", "label", "values"), ["0", "0"]),
    "lost key": ((*MAIN, "keys"), {}),
    "lost losses": ((*MAIN, "moments"), None),
    "NaN losses": ((*MAIN, "moments"), b"\xff" * 8 * 3 * 6 * 3),
    "no attributes": (("groups",), []),
    "odd warning": (("notices",), [{"code": "<b>", "detail": ""}]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_tally_is_refused(edit):
    spec = {"metric": "squared_error", "threshold": 0.6}
    refused(send(edited(VERSION_1, *EDITS[edit]), **spec), "corrupt_file", "tally")


def test_a_damaged_or_newer_tally_is_refused(tmp_path):
    data = encode(part(tmp_path, as_csv(outcomes([0], [0]))))
    for damaged in (data[:-1], data + b"x", data[:40] + b"\0" + data[41:], MAGIC):
        refused(send(damaged), "corrupt_file")
    refused(send(MAGIC + b"\4\0" + data[START:]), "tally_version", "Upgrade")


def test_an_uploaded_tally_is_held_to_the_limits(tmp_path):
    bomb = VERSION_1[:START] + zstandard.compress(bytes(5_000_000))
    with pytest.raises(TooLarge, match="expands"):
        read(tmp_path, bomb, InputLimits(max_document_bytes=1_000_000))
    with pytest.raises(Invalid, match="limit of 1 groups"):
        read(tmp_path, encode(part(tmp_path, as_csv())), InputLimits(max_groups=1))


def test_a_tally_of_the_first_version_adds_to_a_new_one(tmp_path):
    spec = {"groups": ["g"], "metric": "squared_error", "threshold": 0.6}
    new = part(tmp_path, as_csv(outcomes([1], [0.5], [0.9])), **spec)
    models = load_tally(encode(add([decode(VERSION_1), new])), parse_spec(spec)).models
    seen = parse_spec(spec).condition.observe(models)
    assert [*seen.baseline_risk, *seen.risk] == pytest.approx([0.625 / 4, 0.26 / 4])


LOSSES = "sections", "squared_error/generic/negative"
EDITS_OF_VERSION_2 = {
    "lost sum": ((*LOSSES, "sums"), {}),
    "NaN sum": ((*LOSSES, "sums", "gain"), b"\xff" * 8),
    "negative squares": ((*LOSSES, "sums", "squares"), struct.pack("<d", -1)),
    "extremes reversed": ((*LOSSES, "sums", "lowest"), struct.pack("<d", 9)),
    "short sum": ((*LOSSES, "sums", "gain"), b""),
    "other counts": ((*LOSSES, "count", "data"), b"\2"),
    "unknown bin": ((*LOSSES, "keys", "gain_bin", "values"), ["5000"]),
    "lost section": (("sections",), {}),
    "unknown baseline": (("shape", "losses", 0, "baseline"), "x"),
    "unknown model": (("shape", "models"), {"x": "generic"}),
}


@pytest.mark.parametrize("edit", EDITS_OF_VERSION_2)
def test_an_edited_tally_of_the_second_version_is_refused(tmp_path, edit):
    data = encode(part(tmp_path, as_csv(outcomes([1], [0.5], [0.9])), metric="squared_error"))
    reply = send(edited(data, *EDITS_OF_VERSION_2[edit]), metric="squared_error")
    refused(reply, "corrupt_file", "tally")


@pytest.mark.parametrize("forged", ["label", "gain.squares", "weight"])
def test_a_weighted_tally_that_contradicts_itself_is_refused(forged):
    tally = decode(
        make_tally(visits(60), groups="g", metric="brier", columns={"weight": "w"}).to_bytes()
    )
    cells = tally.sections["brier/generic/positive"]
    if forged == "label":
        cells.keys["label"] = cells.keys["label"].mapped({"0": "1", "1": "0"}.get)
    else:
        cells.sums[forged] = cells.sums[forged] * 1e20
    with pytest.raises(Invalid, match="damaged"):
        decode(encode(tally))
