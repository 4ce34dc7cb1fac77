"""Tally on a Spark cluster.

Spark finds and splits the data. Each partition then goes through the local engine's own code, so
the two cannot disagree, and only the sum of the partitions' tallies reaches the driver.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from bop_audit.errors import Invalid, spec_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.counting.batches import empty_tally
from bop_audit.tables.counting.subjects import repeated_subjects, unnamed_subjects
from bop_audit.tables.faults import no_rows
from bop_audit.tables.formats.detection import looks_like_json
from bop_audit.tables.formats.header import TITLE_LINES, find_header, refuse_headless, split_fields
from bop_audit.tables.formats.text import codec_of
from bop_audit.tables.masking import masked
from bop_audit.tables.meanings import Rules
from bop_audit.tables.shaping import checked_shape
from bop_audit.tables.spark import partitions, people
from bop_audit.tables.spark.listing import checked_files, exists, refuse_overlap
from bop_audit.tables.spark.partitions import Source
from bop_audit.tables.spill import partitions_for
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.raw import Tally
from bop_audit.tally.shape import Shape

_TURNED_OFF = (
    # Spark would take the folders `g=01` and `g=1` for one number.
    "spark.sql.sources.partitionColumnTypeInference.enabled",
    # A cluster may be set to pass over files that it cannot read, and so lose their rows.
    "spark.sql.files.ignoreCorruptFiles",
    "spark.sql.files.ignoreMissingFiles",
)


def tally_spark(sources: Sequence[str], spec: Spec, limits: InputLimits) -> Tally:
    """Tally paths or table names together, in the active session or else a new one."""
    shape = checked_shape(spec, limits)
    if shape.inputs:
        raise spec_error(
            "Spark takes one row a case, with a column for each model. For long form, experiments, "
            "times to an event and class probabilities, use the local engine.",
            "/columns",
        )
    # Only the limits travel to the executors: the caller may have passed settings with secrets.
    limits = InputLimits(**limits.model_dump(include=set(InputLimits.model_fields) - {"temp_dir"}))
    if not sources:
        raise no_rows()
    with _session() as spark, _strict_reading(spark):
        seen: set[str] = set()
        opened = [_open(spark, source, shape, seen) for source in sources]

        def over_partitions(work: Any, schema: str) -> Any:
            frames = (
                frame.mapInArrow(partial(work, source, shape, limits), schema)
                for frame, source in opened
            )
            return reduce(lambda first, second: first.union(second), frames)

        tally = _added(over_partitions(partitions.tally_partition, "part binary"), limits)
        notices = [*tally.notices, *(notice for _, source in opened for notice in source.notices)]
        if shape.averaging and tally.rows:
            rules, count = Rules.of(tally, shape, spec), partitions_for(tally.rows)
            shares = over_partitions(partial(people.set_aside, count), "share long, rows binary")
            together = shares.repartition(count, "share").sortWithinPartitions("share")
            average = partial(people.average, rules, limits)
            tally = _added(together.mapInArrow(average, "part binary"), limits)
        elif shape.averaging:
            tally = empty_tally(shape)
        elif shape.subject is not None:
            ids = over_partitions(partitions.list_subjects, "subject string")
            notices += _check_subjects(ids, shape.subject)
    notices += tally.notices
    return masked(replace(tally, shape=shape, notices=tuple(dict.fromkeys(notices))), spec)


def _added(parts: Any, limits: InputLimits) -> Tally:
    add = partial(partitions.add_parts, limits)
    whole = parts.repartition(1).mapInArrow(add, "part binary").collect()
    return partitions.finish(whole[0].part if whole else None)


@contextmanager
def _session() -> Iterator[Any]:
    try:
        import pyarrow  # type: ignore[import-not-found,import-untyped,unused-ignore]  # noqa: F401
        from py4j.protocol import Py4JError  # type: ignore[import-not-found,import-untyped,unused-ignore]
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession
    except ImportError:
        raise Invalid(
            "spark_missing", "The Spark engine is an extra: run `pip install 'bop-audit[spark]'`."
        ) from None
    active = SparkSession.getActiveSession()
    spark = None
    try:
        spark = active or SparkSession.builder.appName("bop-audit").getOrCreate()
        local = (spark.conf.get("spark.master", "") or "").startswith("local")
        if local and "PYSPARK_PYTHON" not in os.environ and hasattr(spark, "_jsc"):
            spark.sparkContext.pythonExec = sys.executable  # the `python3` on the path lacks us
        yield spark
    except (PySparkException, Py4JError) as error:
        cause = " ".join(str(error).split())[:400]
        raise Invalid(
            "spark_failed",
            f"Spark failed: {cause} Check the sources, and that Java is installed here and "
            "bop-audit on every executor.",
        ) from None
    finally:
        if spark is not None and active is None:
            spark.stop()


@contextmanager
def _strict_reading(spark: Any) -> Iterator[None]:
    before = {setting: spark.conf.get(setting) for setting in _TURNED_OFF}
    try:
        for setting in before:
            spark.conf.set(setting, "false")
        yield
    finally:
        for setting, value in before.items():
            spark.conf.set(setting, value)


def _open(spark: Any, name: str, shape: Shape, seen: set[str]) -> tuple[Any, Source]:
    """Open one source, and add its files to those `seen`."""
    if _is_table(spark, name):
        return _typed(spark.table(name), shape)
    if exists(spark, f"{name}/_delta_log"):  # as plain Parquet, deleted rows would come back
        return _typed(spark.read.format("delta").load(name), shape)
    files = checked_files(spark, name)
    refuse_overlap(name, files, seen)
    seen |= files
    text = spark.read.text(name).selectExpr("cast(value as binary) as line")
    first = text.selectExpr("substring(line, 1, 200)").first()
    head = bytes(first[0]) if first else b""
    if head.startswith(b"PAR1"):
        options = {"mergeSchema": True, "parquet.page.verify-checksum.enabled": True}
        return _typed(spark.read.options(**options).parquet(name), shape)
    if head.startswith(b"ORC") and any(byte < 9 for byte in head):
        return _typed(spark.read.option("mergeSchema", True).orc(name), shape)
    if looks_like_json(head.decode("utf-8-sig", "replace")):
        return text, Source("jsonl")
    lines = [bytes(row.line) for row in text.take(2 * TITLE_LINES)]
    codec = codec_of(b"\n".join(lines))
    decoded = [line.decode(codec, "replace") + "\n" for line in lines]
    header = find_header(decoded, shape)
    below = [split_fields([line], header.separator)[0] for line in decoded[header.end_line :]]
    refuse_headless([header.names, *below], shape)
    match_columns(header.names, shape)
    return text, Source("csv", lines[: header.end_line], header.first_line, header.separator)


def _typed(frame: Any, shape: Shape) -> tuple[Any, Source]:
    names = frame.columns
    positions = match_columns(names, shape)
    plain = frame.toDF(*(f"c{at}" for at in range(len(names))))
    chosen = plain.selectExpr(*(f"c{at} as `{role}`" for role, at in positions.items()))
    notices = unused_counts(names, (names[at] for at in positions.values()))
    return chosen, Source("arrow", notices=notices)


def _is_table(spark: Any, name: str) -> bool:
    from pyspark.errors import PySparkException

    try:
        return "/" not in name and bool(spark.catalog.tableExists(name))
    except PySparkException:
        return False


def _check_subjects(ids: Any, column: str) -> list[Notice]:
    found = (
        ids.groupBy("subject")
        .count()
        .selectExpr(
            "sum(if(subject is null, 0, `count` - 1)) as repeats",
            "sum(if(subject is null, `count`, 0)) as empty",
        )
        .first()
    )
    if found.repeats:
        raise repeated_subjects(column, found.repeats, [])
    return unnamed_subjects(column, found.empty or 0)
