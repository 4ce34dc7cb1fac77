"""CSV that is read while it grows gives what the whole file gives, or is not read."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.formats import arriving, text
from bop_audit.tables.reading import read_table
from tests.bop_audit.tables.tables import ROWS, as_csv, as_lines, read

DATA = as_csv(ROWS * 2000 + [["Zoë", 1, 0, 1]])


def while_it_grows(folder, data, *, ends=True):
    file = arriving.Arriving(folder / "growing", folder / "whole")
    file.path.write_bytes(data[:20_000])
    with ThreadPoolExecutor(1) as pool, file.path.open("ab", buffering=0) as writer:
        reading = pool.submit(read_table, file, parse_spec({"groups": ["g"]}), InputLimits())
        for start in range(20_000, len(data), 7001):
            time.sleep(0.003)
            writer.write(data[start : start + 7001])
        if ends:
            file.end_mark.touch()
        return reading.result()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(arriving, "_MOST_SECONDS_BEHIND", 60)


@pytest.mark.parametrize(
    "data", [DATA, DATA[:-1], DATA.decode().encode("cp1252")], ids=["utf-8", "no end", "windows"]
)
def test_a_growing_file_gives_the_whole_files_result(tmp_path, data):
    found, whole = while_it_grows(tmp_path, data), read(tmp_path, data)
    assert (found.cleaned.digest, found.input) == (whole.cleaned.digest, whole.input)
    assert found.tally.rows == 10_001


@pytest.mark.parametrize(
    "data",
    [
        DATA + b"Total,6001,4000,4001\n",
        gzip.compress(DATA, 0),
        as_lines(ROWS * 200),
        DATA.decode().encode("utf-16"),
    ],
    ids=["totals", "gzip", "json lines", "utf-16"],
)
def test_what_needs_the_whole_file_is_left_for_later(tmp_path, data):
    with pytest.raises(AuditError):
        while_it_grows(tmp_path, data)


def test_a_writer_that_stops_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(arriving, "_MOST_SECONDS_BEHIND", 0.05)
    with pytest.raises(AuditError, match="once all of it is there"):
        while_it_grows(tmp_path, DATA, ends=False)
