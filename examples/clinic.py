"""Write clinic.parquet, a table of synthetic patients.

A marker warns of death in men and of survival in women, so sex matters. Race plays no part.
"""

import numpy as np
import pandas as pd


def make_patients(rows=12_000, seed=0):
    random = np.random.default_rng(seed)
    sex = random.choice(["female", "male"], rows)
    age, marker = random.normal(62, 11, rows).round(), random.normal(size=rows).round(2)
    log_odds = -1.2 + 0.05 * (age - 62) + np.where(sex == "male", 1.3, -1.1) * marker
    return pd.DataFrame(
        {
            "patient_id": np.arange(rows),
            "sex": pd.Categorical(sex),
            "race": pd.Categorical(random.choice(["black", "white"], rows, p=[0.3, 0.7])),
            "age": age,
            "marker": marker,
            "died": (random.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int),
        }
    )


if __name__ == "__main__":
    make_patients().to_parquet("clinic.parquet")
