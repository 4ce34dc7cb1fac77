"""Write three synthetic tables: risk scores for visits, a survey, and lengths of stay."""

import numpy as np
import polars as pl
from scipy.special import expit

chance = np.random.default_rng(0)


def people(size):
    sex, age = chance.choice(["female", "male"], size), chance.integers(18, 90, size)
    return pl.DataFrame({"sex": sex, "age": age}), 0.8 * (sex == "male") + 0.03 * (age - 60)


def with_risks(table, known, personal):
    """Only the personalized model knows how sex and age move the risk."""
    risk = expit(known + personal - 2)
    label = (chance.random(len(risk)) < risk).astype(int)
    return table.with_columns(label=label, generic=expit(0.9 * known - 1.6), personalized=risk)


patients, personal = people(6000)
patient = chance.integers(0, 6000, 15_000)
known = chance.normal(size=6000)[patient] + chance.normal(0, 0.3, 15_000)
visits = patients[patient].with_columns(patient=patient)
with_risks(visits, known, personal[patient]).write_csv("risk.csv", float_precision=4)

respondents, personal = people(20_000)
stratum, psu = chance.integers(0, 20, 20_000), chance.integers(0, 3, 20_000)
known = chance.normal(0, 0.3, (20, 3))[stratum, psu] + chance.normal(size=20_000)
respondents = respondents.with_columns(
    stratum=stratum, psu=psu, weight=chance.lognormal(8, 0.5, 20_000)
)
with_risks(respondents, known, personal).write_csv("survey.csv", float_precision=4)

patients, personal = people(20_000)
generic = chance.uniform(3, 12, 20_000)
personalized = generic + personal - 0.2
days = chance.poisson(personalized).clip(0, 30)
stays = patients.with_columns(days=days, generic=generic, personalized=personalized)
stays.write_csv("stays.csv", float_precision=2)
