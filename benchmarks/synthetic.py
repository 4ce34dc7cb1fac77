"""Seeded synthetic tables with text attributes."""

import os
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

OUTCOMES = ["label", "generic", "personalized"]
ATTRIBUTES = {
    16: {
        "sex": ["Female", "Male"],
        "race": ["White", "NonWhite"],
        "age": ["Under50", "50plus"],
        "home": ["Urban", "Rural"],
    },
    1024: {
        "age": ["18-29", "30-44", "45-64", "65+"],
        "race": ["Asian", "Black", "Other", "White"],
        "region": ["North", "East", "South", "West"],
        "school": ["None", "Primary", "Secondary", "Tertiary"],
        "income": ["Lowest", "Low", "High", "Highest"],
    },
}
_PART_ROWS = 5_000_000


def spec(groups: int) -> dict[str, list[str]]:
    return {"groups": list(ATTRIBUTES[groups])}


def table(rows: int, groups: int = 16, seed: int = 0) -> pl.DataFrame:
    """The generic model is wrong on 20% of rows, the personalized one on 18%; 10% differ."""
    chance = np.random.default_rng(seed)
    columns = {
        name: pl.Series(values).gather(chance.integers(len(values), size=rows))
        for name, values in ATTRIBUTES[groups].items()
    }
    label, draw = (chance.random(rows) < 0.3).astype(np.int64), chance.random(rows)
    generic, personalized = label ^ (draw < 0.2), label ^ ((draw >= 0.06) & (draw < 0.24))
    return pl.DataFrame(
        {**columns, **dict(zip(OUTCOMES, (label, generic, personalized), strict=True))}
    )


def scored_table(rows: int, groups: int = 16, seed: int = 0) -> pl.DataFrame:
    """As in real tables, no two lines are equal: each has two probabilities of six digits."""
    chance = np.random.default_rng([seed, 1])
    known, personal = chance.normal(-1, 1.2, rows), chance.normal(0, 0.4, rows)
    generic, personalized = special.expit([known, known + personal])
    return table(rows, groups, seed).with_columns(
        label=(chance.random(rows) < personalized).astype(np.int64),
        generic=generic.round(6),
        personalized=personalized.round(6),
    )


def in_many_groups(rows: int, groups: int) -> pl.DataFrame:
    """Rows with scores, dealt in turn to the groups of the column `g`."""
    return scored_table(rows).with_columns(g=pl.int_range(pl.len()) % groups)


def write(folder: Path, kind: str, rows: int, groups: int = 16, *, scores: bool = False) -> Path:
    """A CSV or Parquet file, made in parts so that its size is not bound by memory."""
    path, make = folder / f"{rows}-{groups}-{scores}.{kind}", scored_table if scores else table
    if not path.exists():
        parts = []
        for seed, start in enumerate(range(0, rows, _PART_ROWS)):
            parts.append(folder / f"part-{seed}")
            make(min(_PART_ROWS, rows - start), groups, seed).write_parquet(parts[-1])
        whole = pl.scan_parquet(parts)
        if scores:
            whole = whole.with_row_index("id")
        getattr(whole, f"sink_{kind}")(path)
        for part in parts:
            part.unlink()
        os.sync()  # or the first runs would share the machine with the kernel's writing of it
    return path


def whole_earth(attributes: int) -> pl.DataFrame:
    """Eight billion people as counts: a line for each group, label and pair of predictions."""
    cells = np.arange(8 * 2**attributes)
    label, generic_wrong, personalized_wrong = (cells >> bit & 1 for bit in range(3))
    shares = np.array([[0.76, 0.04], [0.06, 0.14]])[generic_wrong, personalized_wrong]
    shares = shares * np.where(label, 0.3, 0.7)
    answers = pl.Series(["no", "yes"])
    return pl.DataFrame(
        {
            **{f"has_{i}": answers.gather(cells >> (3 + i) & 1) for i in range(attributes)},
            "label": label,
            "generic": label ^ generic_wrong,
            "personalized": label ^ personalized_wrong,
            "n": np.random.default_rng(0).multinomial(8_000_000_000, shares / shares.sum()),
        }
    )
