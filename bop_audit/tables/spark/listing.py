"""Check that the files which Spark would read at a path hold each of its rows once.

Only the DataFrame API is used, since Spark Connect gives no access to the file system.
"""

import os.path
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import unquote

from bop_audit.errors import Invalid
from bop_audit.tables.faults import quote

# These formats keep replaced or unfinished files beside the live ones. Only their log tells which.
_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json*": "an Iceberg table",
    "snapshot/snapshot-[0-9]*": "a Paimon table",
    "_spark_metadata": "the output of a Spark stream",
}
_HIVE_TRANSACTION = re.compile(r"/(base_\d{7,}|(delete_)?delta_\d{7,}_\d{7,})(_v?\d+)?/")


def checked_files(spark: Any, source: str) -> set[str]:
    """The files at a path or pattern, unless reading them would lose rows or revive old ones."""
    files = _files(spark, source, recursive=True)
    if not files:
        raise Invalid(
            "no_rows",
            f"Spark finds no data in {quote(source)}. It passes over empty files, and names that "
            "start with `_` or `.`.",
        )
    if kind := _table_format(spark, source, files):
        raise Invalid(
            "table_format",
            f"The source {quote(source)} has files of {kind}, which may hold deleted or replaced "
            "rows. Register the table, or a view of the rows that you want, and give its name.",
        )
    if skipped := files - _files(spark, source, recursive=False):
        raise Invalid(
            "skipped_files",
            f"Spark would pass over {len(skipped):,} of the {len(files):,} files in "
            f"{quote(source)}, such as {_short(min(skipped))}. It reads a folder's own files or "
            "its `name=value` subfolders, and no others. Name the files or folders that you want, "
            "or use a pattern such as `folder/*.parquet`.",
        )
    return files


def refuse_overlap(source: str, files: set[str], earlier: set[str]) -> None:
    if twice := files & earlier:
        raise Invalid(
            "overlapping_sources",
            f"The file {_short(min(twice))} is in {quote(source)} and in an earlier source, so its "
            "rows would count twice. Name each file once.",
        )


def exists(spark: Any, pattern: str) -> bool:
    from pyspark.errors import AnalysisException

    try:
        # Given one path, Spark logs a stack trace when it is missing. Given two, it does not.
        spark.read.format("binaryFile").load([pattern, pattern]).inputFiles()
    except AnalysisException as error:
        return bool(error.getCondition() != "PATH_NOT_FOUND")
    return True


def _files(spark: Any, source: str, *, recursive: bool) -> set[str]:
    # `inputFiles` also lists files that a scan leaves out. This scan opens none of them.
    found = spark.read.format("binaryFile").option("recursiveFileLookup", recursive).load(source)
    return {unquote(row[0]) for row in found.select("_metadata.file_path").collect()}


def _table_format(spark: Any, source: str, files: Collection[str]) -> str | None:
    """The kind of table whose log lies in any folder above any of the files."""
    if any(_HIVE_TRANSACTION.search(file) for file in files):
        return "a transactional Hive table"
    logs = dict(_LOGS)
    if _literal(source) == source and exists(spark, f"{source}/_spark_metadata"):
        del logs["_spark_metadata"]  # Spark follows this log itself, when given the whole folder
    folders = {folder for file in files for folder in _folders_above(file)}
    # `commonpath` would make one slash of the two in `s3a://`.
    top = os.path.commonprefix(list(files)).rpartition("/")[0]  # noqa: RUF071
    # One pattern stands for all the folders below the top, of which there may be thousands.
    below = [_literal(folder[len(top) + 1 :]) for folder in folders if len(folder) > len(top)]
    for log, kind in logs.items():
        if below and exists(spark, f"{_literal(top)}/{{{','.join(below)}}}/{log}"):
            return kind
        for folder in _folders_above(f"{top}/"):
            if _visibly_exists(spark, f"{_literal(folder)}/{log}"):
                return kind
    return None


def _visibly_exists(spark: Any, pattern: str) -> bool:
    try:
        return exists(spark, pattern)
    except Exception:  # Rights to a bucket often stop at a prefix, and each store says so its way.
        return False


def _folders_above(path: str) -> Iterator[str]:
    """From the nearest folder up to the root of the file system or bucket."""
    while "/" in path:
        path = path.rpartition("/")[0]
        if not path.endswith(("/", ":")):
            yield path


def _literal(path: str) -> str:
    """A pattern that matches this path. Hadoop loses backslash escapes inside braces."""
    return re.sub(r"[][{}*?,\\]", "?", path)


def _short(file: str) -> str:
    return quote("/".join(file.split("/")[-2:]))
