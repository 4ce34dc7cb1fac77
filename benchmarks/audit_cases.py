"""Audit the cases of `compare_commits`. It uses only what every release exports."""

import json
import sys
from pathlib import Path

import polars as pl

import bop_audit


def outcome(files, spec, form):
    tables = dict(files)
    if form in ("polars", "pandas"):
        tables = {name: pl.read_parquet(path) for name, path in files.items()}
    if form == "pandas":
        tables = {name: frame.to_pandas() for name, frame in tables.items()}
    try:
        if form == "tally":
            saved = bop_audit.make_tally(**tables, **spec).to_bytes()
            tables = {"table": bop_audit.Tally.from_bytes(saved)}
        result = bop_audit.audit(**tables, **spec).model_dump(mode="json")
    except bop_audit.AuditError as error:
        return {"refusal": error.code}
    except Exception as error:
        return {"refusal": f"crash: {type(error).__name__}"}
    codes = {
        name: " ".join(sorted(n["code"] for n in result[name])) for name in ("warnings", "doubts")
    }
    return result | codes | {"method_version": None}


if __name__ == "__main__":
    assert Path(bop_audit.__file__).is_relative_to(sys.argv[1]), "another copy was imported"
    cases = json.load(sys.stdin)
    json.dump([outcome(each["files"], each["spec"], each["format"]) for each in cases], sys.stdout)
