import re

import psycopg

from tests.bop_audit.tables.tables import as_csv, messy_rows, result
from tests.support import ROOT


def test_the_documented_sql_gives_the_result_of_the_rows(postgres):
    query = re.search(r"```sql\n(.*?)```", (ROOT / "docs" / "scale.md").read_text(), re.DOTALL)[1]
    rows = [[*row[:3], bool(row[3]), row[4]] for row in messy_rows(1, 500)]
    with psycopg.connect(postgres.new_database().replace("+psycopg", "")) as database:
        database.execute(
            "CREATE TABLE predictions "
            "(sex text, race float8, label text, generic boolean, personalized integer)"
        )
        cursor = database.cursor()
        cursor.executemany("INSERT INTO predictions VALUES (%s, %s, %s, %s, %s)", rows)
        with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as export:
            counts = b"".join(export)
    spec = {"groups": ["sex", "race"], "on_missing": "drop"}
    table = as_csv(rows, ["sex", "race", "label", "generic", "personalized"])
    assert len(counts) < len(table)
    assert result(counts, columns={"count": "people"}, **spec) == result(table, **spec)
