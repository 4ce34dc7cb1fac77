import csv
import gzip

import pytest

import bop_audit
from bop_audit.analysis.audit import analyse
from bop_audit.errors import Invalid
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import load_tally
from bop_audit.tables.spark.driver import tally_spark
from bop_audit.tally.file import encode
from tests.bop_audit.analysis.test_samples import SURVEY, visits
from tests.bop_audit.tables.tables import (
    MESSY_HEADER,
    MESSY_SPECS,
    WRITERS,
    as_columns,
    as_csv,
    close_to,
    flat,
    in_groups,
    messy_rows,
    read,
)

pytestmark = pytest.mark.full
ROWS = messy_rows(5, 600)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.files.maxPartitionBytes": "16000",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


def on_spark(sources, spec):
    spec = parse_spec(spec)
    return load_tally(encode(tally_spark(list(map(str, sources)), spec, InputLimits())), spec)


def assert_same_as_local(folder, sources, spec):
    """Like any tally that adds up, Spark's keeps the scores of AUC on a grid."""
    (folder / "whole.csv").write_bytes(as_csv(ROWS, MESSY_HEADER))
    local = bop_audit.make_tally(folder / "whole.csv", **spec).to_bytes()
    tallies = on_spark(sources, spec), load_tally(local, parse_spec(spec))
    found, expected = (
        flat(analyse(each, parse_spec(spec)).result.model_dump()) for each in tallies
    )
    # The scores of a cell with one or two rows are blurred, and each spelling has its own cells.
    blurred = [path for path in expected if path.endswith("/predicted")]
    assert [found.pop(path) for path in blurred] == pytest.approx(
        [expected.pop(path) for path in blurred], abs=0.005
    )
    assert found == close_to(expected)


@pytest.mark.parametrize("spec", MESSY_SPECS)
def test_spark_gives_the_local_result_for_every_section(spark, tmp_path, spec):
    (tmp_path / "a.csv").write_bytes(
        b"Title\r\n\r\n" + WRITERS["windows"](ROWS[:400], MESSY_HEADER)
    )
    (tmp_path / "b").write_bytes(WRITERS["parquet"](ROWS[400:], MESSY_HEADER))
    assert_same_as_local(tmp_path, [tmp_path / "a.csv", tmp_path / "b"], spec)


def test_spark_reads_folders_tables_json_lines_and_orc(spark, tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    (folder / "0.csv").write_bytes(as_csv(ROWS[:100], MESSY_HEADER, "utf-8-sig"))
    (folder / "1.csv.gz").write_bytes(gzip.compress(as_csv(ROWS[100:200], MESSY_HEADER)))
    (tmp_path / "lines").write_bytes(WRITERS["json lines"](ROWS[200:400], MESSY_HEADER))
    for name, rows in [("people", ROWS[400:500]), ("others", ROWS[500:])]:
        (tmp_path / name).write_bytes(WRITERS["parquet"](rows, MESSY_HEADER))
    spark.read.parquet(str(tmp_path / "people")).createOrReplaceTempView("people")
    spark.read.parquet(str(tmp_path / "others")).write.partitionBy("part").orc(f"{tmp_path}/orc")
    sources = [folder, tmp_path / "lines", "people", tmp_path / "orc"]
    assert_same_as_local(tmp_path, sources, MESSY_SPECS[1])


def test_spark_keeps_the_spelling_of_values_in_folder_names(spark, tmp_path):
    for value in ("01", "1"):
        (tmp_path / f"g={value}").mkdir()
        data = WRITERS["parquet"]([[1, 0, 1]], ["label", "generic", "personalized"])
        (tmp_path / f"g={value}" / "part").write_bytes(data)
    assert on_spark([tmp_path], {"groups": ["g"]}).groups == [("01",), ("1",)]


@pytest.mark.parametrize(
    ("last", "code"),
    [
        (b"a,1\n", "ragged_line"),
        (b"a,old,1,1,1,0.5,0.5,0.5,1,test,someone\n", "not_a_number"),
        (b'a,"20,5",1,1,1,0.5,0.5,0.5,1,test,someone\n', "ambiguous_number"),
        (as_csv(ROWS[:1], []), "repeated_subject"),
    ],
)
def test_spark_refuses_what_the_local_engine_refuses(spark, tmp_path, last, code):
    (tmp_path / "table").write_bytes(as_csv(ROWS, MESSY_HEADER) + last)
    with pytest.raises(Invalid) as refusal:
        on_spark([tmp_path / "table"], MESSY_SPECS[1])
    assert refusal.value.code == code
    assert "data row" not in refusal.value.detail


def test_a_source_that_spark_cannot_find_is_refused(spark, tmp_path):
    with pytest.raises(Invalid, match="nowhere"):
        on_spark([tmp_path / "nowhere"], MESSY_SPECS[0])


def test_spark_and_the_local_engine_name_dates_and_booleans_alike(spark, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    try:
        spark.sql(
            "select timestamp'2024-01-01 00:00:00Z' as g, timestamp_ntz'2024-01-01 08:30' as h, "
            "true as flag, 1 as label, 0 as generic, 1 as personalized, parse_json('[1]') as unused"
        ).write.parquet(f"{tmp_path}/typed")
        spec = {"groups": ["g", "h", "flag"]}
        found = on_spark([tmp_path / "typed"], spec).groups
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    local = read(tmp_path, next(tmp_path.glob("typed/*.parquet")).read_bytes(), **spec)
    assert found == local.cleaned.groups == [("2024-01-01", "2024-01-01 08:30:00", "true")]


def test_spark_reads_row_names_spaces_and_equal_copies(spark, tmp_path):
    rows = [[str(at), *row, row[2]] for at, row in enumerate(ROWS)]
    data = as_csv(rows, [*MESSY_HEADER, "label"], delimiter=" ", quoting=csv.QUOTE_ALL)
    (tmp_path / "by_r").write_bytes(data)
    assert_same_as_local(tmp_path, [tmp_path / "by_r"], MESSY_SPECS[0])


def test_spark_checks_page_checksums(spark, tmp_path):
    import pyarrow.parquet

    path, table = tmp_path / "part", pyarrow.table(as_columns(in_groups("aa", "middle", "zz")))
    pyarrow.parquet.write_table(table, path, write_page_checksum=True, compression="none")
    assert len(on_spark([path], {"groups": ["g"]}).groups) == 3
    path.write_bytes(path.read_bytes().replace(b"middle", b"muddle"))
    with pytest.raises(Invalid):
        on_spark([path], {"groups": ["g"]})


def lay_out(folder, *names, writer="parquet"):
    """Write 40 rows to each file."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = WRITERS[writer]([["a", 1, 0, 1]] * 40, ["g", "label", "generic", "personalized"])
        (folder / name).write_bytes(data)


def rows_in(*sources):
    tally = tally_spark(list(map(str, sources)), parse_spec({"groups": ["g"]}), InputLimits())
    return tally.rows


def refusal_of(*sources):
    with pytest.raises(Invalid) as refusal:
        rows_in(*sources)
    return refusal.value


@pytest.mark.parametrize(
    ("writer", "names"),
    [
        ("parquet", ["top", "more/part"]),
        ("json lines", ["top", "more/part"]),
        ("parquet", ["top", "day=1/part"]),
    ],
)
def test_files_that_spark_would_pass_over_are_refused(spark, tmp_path, writer, names):
    lay_out(tmp_path, *names, writer=writer)
    refusal = refusal_of(tmp_path)
    assert refusal.code == "skipped_files"
    assert "1 of the 2 files" in refusal.detail


def test_a_pattern_reaches_a_plain_subfolder(spark, tmp_path):
    lay_out(tmp_path, "top", "more, and 100% more/part", "_SUCCESS")
    assert rows_in(tmp_path / "*") == 80


@pytest.mark.parametrize(
    ("log", "part", "source", "kind"),
    [
        ("_delta_log/0.json", "day=1", "lake/t 1/day=1", "Delta"),
        ("_delta_log/0.json", "day=1", "lake/*/day=*/*.parquet", "Delta"),
        ("_delta_log/0.json", "day=1", "lake", "Delta"),
        (".hoodie/hoodie.properties", ".", "lake/t 1", "Hudi"),
        ("metadata/v1.metadata.json", "data", "lake/t 1/data", "Iceberg"),
        ("snapshot/snapshot-1", "bucket-0", "lake/t 1/bucket-0", "Paimon"),
        ("_spark_metadata/0", "day=1", "lake/t 1/day=1", "stream"),
        ("base_0000001/_orc_acid_version", "delta_0000002_0000002_0000", "lake/t 1/*", "Hive"),
    ],
)
def test_files_of_a_table_with_a_log_are_refused(spark, tmp_path, log, part, source, kind):
    lay_out(tmp_path / "lake", "plain/day=1/live.parquet")
    lay_out(tmp_path / "lake/t 1", log, f"{part}/replaced.parquet", f"{part}/live.parquet")
    refusal = refusal_of(tmp_path / source)
    assert refusal.code == "table_format"
    assert f" {kind}" in refusal.detail


def test_a_streams_whole_folder_is_read_by_its_log_and_spoils_no_neighbour(spark, tmp_path):
    lay_out(tmp_path, "in/part")
    schema = spark.read.parquet(f"{tmp_path}/in").schema
    rows = spark.readStream.schema(schema).parquet(f"{tmp_path}/in")
    writer = rows.writeStream.option("checkpointLocation", f"{tmp_path}/checkpoint")
    writer.trigger(availableNow=True).start(f"{tmp_path}/out").awaitTermination()
    lay_out(tmp_path, "out/never-committed.parquet")
    assert rows_in(tmp_path / "out", tmp_path / "in") == 80


def test_no_source_counts_twice_or_not_at_all(spark, tmp_path):
    lay_out(tmp_path, "one", "two", "_hidden")
    assert refusal_of(tmp_path, tmp_path / "two").code == "overlapping_sources"
    assert refusal_of(tmp_path / "one", tmp_path / "_hidden").code == "no_rows"


def test_a_damaged_file_is_refused_on_a_cluster_that_ignores_them(spark, tmp_path):
    lay_out(tmp_path, "whole", "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-20])
    spark.conf.set("spark.sql.files.ignoreCorruptFiles", "true")
    try:
        assert refusal_of(tmp_path).code == "spark_failed"
        assert spark.conf.get("spark.sql.files.ignoreCorruptFiles") == "true"
    finally:
        spark.conf.unset("spark.sql.files.ignoreCorruptFiles")


def test_people_are_averaged_across_partitions_as_they_are_locally(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("bop_audit.tables.spill.ROWS_AT_ONCE", 700)
    table = visits(2000)
    table.write_csv(tmp_path / "visits.csv")
    spec = {"groups": ["g"], "metric": "brier", "threshold": 0.5, "explore": ["region"]}
    for design in (
        {"columns": SURVEY},
        {"columns": SURVEY | {"subject": "id"}, "repeats": "average"},
    ):
        tally = tally_spark(
            [str(tmp_path / "visits.csv")], parse_spec(spec | design), InputLimits()
        )
        found, local = (
            flat(bop_audit.audit(each, **spec, **design).model_dump(exclude={"summary"}))
            for each in (bop_audit.Tally.from_bytes(encode(tally)), table)
        )
        assert found == close_to(local)
    table[1500, "id"] = None
    table.write_parquet(tmp_path / "gap.parquet")
    with pytest.raises(Invalid, match="subject of every row"):
        on_spark([tmp_path / "gap.parquet"], spec | design)
