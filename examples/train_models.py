"""Train a generic and a personalized model on synthetic patients, and write their predictions."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

chance = np.random.default_rng(0)
size = 50_000
people = pd.DataFrame(
    {
        "sex": chance.choice(["female", "male"], size),
        "age": chance.integers(18, 80, size),
        "pressure": chance.normal(size=size),
        "glucose": chance.normal(size=size),
    }
)
male, older = people["sex"] == "male", people["age"] >= 50
risk = 1.5 * people["pressure"] + people["glucose"] + 0.9 * male + 0.9 * older - 1
people["label"] = (risk + chance.logistic(size=size) > 0).astype(int)
people = people.assign(male=male, older=older)

# The audit's rows must be ones that neither model has seen.
training, holdout = train_test_split(people, test_size=30_000, random_state=0)
for name, features in {
    "generic": ["pressure", "glucose"],
    "personalized": ["pressure", "glucose", "male", "older"],
}.items():
    model = LogisticRegression().fit(training[features], training["label"])
    holdout[name] = model.predict(holdout[features])

predictions = holdout[["sex", "age", "label", "generic", "personalized"]]
predictions[:20_000].to_csv("holdout.csv", index=False)
predictions[20_000:].to_csv("later.csv", index=False)
