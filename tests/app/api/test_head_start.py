"""A large CSV file whose spec comes first is counted while it arrives, to the same result."""

import pytest

from app.api.head_start import HeadStart
from app.config.settings import Settings
from app.services.audits.submission import Upload
from benchmarks import synthetic
from bop_audit.tally.file import decode
from tests.support import upload

SPEC = synthetic.spec(16) | {"threshold": 0.5}


@pytest.fixture(scope="module")
def table():
    return synthetic.scored_table(450_000).write_csv().encode()


def test_the_rows_are_counted_once_the_file_is_whole(table, tmp_path):
    body = Upload(tmp_path / "file", b'{"groups": ["sex"], "threshold": 0.5}')
    early = HeadStart(Settings(), "default")
    with body.file.open("wb", buffering=0) as file:
        file.write(table[: 2**24])
        early.begin(body)
        file.write(table[2**24 :])
    assert decode(early.finish(body).tally_file).rows == 450_000


def test_a_fault_at_the_very_end_is_refused_as_ever(client, table):
    assert upload(client, table, **SPEC).json()["result"]["data"]["rows"] == 450_000
    refusal = upload(client, table + b"Male,White\n", **SPEC).json()
    assert (refusal["code"], refusal["errors"][0]["rows"]) == ("ragged_line", [450_001])
