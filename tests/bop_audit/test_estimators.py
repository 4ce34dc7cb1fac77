import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import brier_score_loss, mean_squared_error, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from bop_audit import AuditError, audit_estimator
from examples.clinic import make_patients

PATIENTS = make_patients(4000)
GROUPS = ["sex", "race"]


def pipeline(last=None, attributes=GROUPS):
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), attributes), (StandardScaler(), ["age", "marker"])
    )
    return make_pipeline(columns, PolynomialFeatures(), last or LogisticRegression())


def run(estimator=None, table=PATIENTS, **more):
    more = {"label": "died", "groups": GROUPS, "bootstrap": {"resamples": 0}} | more
    return audit_estimator(pipeline() if estimator is None else estimator, table, **more)


def chances(model, rows):
    return model.predict_proba(rows)[:, 1]


def assert_gains_by_hand(result, table, loss=brier_score_loss, predict=chances, weight=None):
    held = (
        table[result.test_rows] if isinstance(table, pl.DataFrame) else table.iloc[result.test_rows]
    )
    predicted = [predict(result.models[role], held) for role in ("generic", "personalized")]
    assert len(result.groups) == 4
    for line in result.groups:
        rows = np.all([np.array(held[name]) == line.group[name] for name in GROUPS], axis=0)
        weights = weight and np.array(held[weight])[rows]
        before, after = (
            loss(np.array(held["died"])[rows], each[rows], sample_weight=weights)
            for each in predicted
        )
        assert line.gain == pytest.approx(before - after, abs=1e-9)


def boosted():
    return HistGradientBoostingClassifier(max_iter=20, max_depth=3)


@pytest.mark.parametrize("make", [pipeline, boosted])
@pytest.mark.parametrize(
    "form",
    [
        lambda t: t,
        lambda t: t.sample(frac=1, random_state=1),
        lambda t: t.set_index(t.index % 7),
        pl.from_pandas,
    ],
    ids=["pandas", "shuffled", "repeated index", "polars"],
)
def test_gains_equal_those_by_hand(make, form):
    table = form(PATIENTS)
    result = run(make(), table)
    assert_gains_by_hand(result, table)
    assert result.models["personalized"].features == ["sex", "race", "age", "marker"]
    findings = {each.attribute: each.finding for each in result.attributes}
    assert findings["sex"] != findings["race"]
    assert result.bop.overall_gain > 0.01


def test_a_grid_search_is_refitted_for_each_model():
    result = run(GridSearchCV(pipeline(), {"logisticregression__C": [0.1, 1]}, cv=2))
    assert_gains_by_hand(result, PATIENTS)
    assert "logisticregression__C" in result.models["generic"].best_params_


@pytest.mark.full
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas])
def test_lightgbm(form):
    from lightgbm import LGBMClassifier

    table = (
        PATIENTS
        if form is pd.DataFrame
        else form(PATIENTS.assign(sex=PATIENTS.sex.cat.codes, race=PATIENTS.race.cat.codes))
    )
    result = run(LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1), table)
    assert result.bop.overall_gain > 0.01
    assert form is not pd.DataFrame or assert_gains_by_hand(result, table) is None


def test_a_regressor_is_judged_on_squared_error():
    table = PATIENTS.assign(died=PATIENTS.marker * (PATIENTS.sex == "male") + PATIENTS.died)
    result = run(pipeline(LinearRegression()), table)
    assert_gains_by_hand(result, table, mean_squared_error, lambda m, rows: m.predict(rows))


def test_without_probabilities_there_are_classes_and_ranks():
    assert run(pipeline(RidgeClassifier())).groups[0].helped is not None
    result = run(pipeline(RidgeClassifier()), metric="auc")
    loss = lambda *a, **k: -roc_auc_score(*a, **k)  # noqa: E731
    assert_gains_by_hand(result, PATIENTS, loss, lambda m, rows: m.decision_function(rows))


def test_the_positive_class_need_not_be_the_last():
    table = PATIENTS.assign(died=np.where(PATIENTS.died, "dead", "living"))
    named = run(table=table, positive_label="dead", metric="fnr", threshold=0.3)
    assert named.bop.overall_gain == pytest.approx(
        run(metric="fnr", threshold=0.3).bop.overall_gain, abs=2e-3
    )
    served = named.predictor().predict(table)
    assert np.array_equal(served == "dead", named.predictor().predict_proba(table)[:, 0] >= 0.3)


def test_weights_are_no_feature_and_can_go_to_the_fit():
    table = PATIENTS.assign(w=1 + PATIENTS.index % 3)
    plain = run(table=table, columns={"weight": "w"})
    weighted = run(
        table=table,
        columns={"weight": "w"},
        fit_params={"logisticregression__sample_weight": table.w},
    )
    assert "w" not in plain.models["personalized"].features
    assert_gains_by_hand(weighted, table, weight="w")
    assert weighted.bop.overall_gain != plain.bop.overall_gain


@pytest.mark.parametrize(
    "roles", [{"subject": "person"}, {"cluster": "site"}, {"subject": "person", "cluster": "site"}]
)
def test_a_subject_or_cluster_stays_on_one_side(roles):
    table = PATIENTS.assign(person=PATIENTS.index // 4, site=PATIENTS.index // 40)
    result = run(table=table, columns=roles, repeats="average" if "subject" in roles else "refuse")
    held = table.index.isin(result.test_rows)
    assert 0.4 < held.mean() < 0.6
    for column in roles.values():
        assert not set(table[column][held]) & set(table[column][~held])


def test_the_split_follows_the_groups_and_not_the_outcome():
    result = run(test_size=0.3)
    held = PATIENTS.assign(held=PATIENTS.index.isin(result.test_rows))
    assert np.allclose(held.groupby(GROUPS).held.mean(), 0.3, atol=0.001)
    other = run(table=PATIENTS.assign(died=PATIENTS.died.to_numpy()[::-1]), test_size=0.3)
    assert np.array_equal(result.test_rows, other.test_rows)


def test_the_generic_model_does_not_depend_on_the_attributes():
    generic = run().models["generic"]
    assert np.array_equal(
        chances(generic, PATIENTS), chances(generic, PATIENTS.drop(columns=GROUPS))
    )


def test_the_predictor_serves_the_rollout_after_pickling():
    result = run(fallback_groups=[{"race": "black"}], chosen_in_advance=["fallback_groups"])
    predictor = pickle.loads(pickle.dumps(result.predictor()))
    new = make_patients(300, seed=5).drop(columns="died")
    gets = np.array(result.rollout().assign(new)) == "personalized"
    assert 0 < gets.sum() < len(new)
    expected = np.where(
        gets, *(chances(result.models[r], new) for r in ("personalized", "generic"))
    )
    assert np.array_equal(chances(predictor, new), expected)
    assert np.array_equal(predictor.predict(new), expected > 0.5)


def test_trained_models_are_audited_on_all_rows():
    past = make_patients(2000, seed=9)
    personalized = pipeline().fit(past[[*GROUPS, "age", "marker"]], past.died)
    generic = LogisticRegression().fit(past[["marker", "age"]], past.died)
    result = run(personalized, generic=generic, fitted=True)
    assert len(result.test_rows) == len(PATIENTS)
    assert result.models["generic"].estimator is generic
    assert_gains_by_hand(result, PATIENTS)


def test_envy_is_measured_on_misreported_groups():
    result = run(pipeline(attributes=["sex"]), groups=["sex"], envy=True)
    assert result.envy.verdict == "certified"


def test_rows_without_a_label_can_be_dropped():
    table = PATIENTS.assign(died=PATIENTS.died.mask(PATIENTS.index < 40))
    result = run(table=table, on_missing="drop")
    assert result.data.rows == (result.test_rows >= 40).sum()


LONER = PATIENTS.assign(race=["other", *PATIENTS.race[1:]])


@pytest.mark.parametrize(
    ("code", "words", "given"),
    [
        ("label_in_features", "is the label", {"features": [*GROUPS, "died"]}),
        ("label_in_features", "copy", {"table": PATIENTS.assign(y=PATIENTS.died * 1.0)}),
        (
            "label_in_features",
            "subject",
            {"features": [*GROUPS, "patient_id"], "columns": {"subject": "patient_id"}},
        ),
        ("group_too_small", "other", {"table": LONER}),
        ("attribute_not_used", "race", {"estimator": pipeline(attributes=["sex"])}),
        ("attribute_not_used", "race", {"features": ["sex", "age", "marker"]}),
        ("missing_column", "nearest is .died", {"label": "dided"}),
        ("missing_value", "on_missing", {"table": PATIENTS.assign(died=PATIENTS.died.shift())}),
        ("unsupported_table", "pandas", {"table": "patients.csv"}),
        ("estimator_not_fitted", "trained", {"fitted": True}),
        ("invalid_parameter", "test_size", {"test_size": 50}),
        (
            "invalid_spec",
            "predict_proba",
            {"estimator": pipeline(RidgeClassifier()), "metric": "brier"},
        ),
    ],
)
def test_bad_input_names_its_cause(code, words, given):
    with pytest.raises(AuditError, match=words) as refused:
        run(**given)
    assert refused.value.code == code


def test_a_failed_fit_keeps_its_own_error():
    with pytest.raises(AuditError, match="Pipeline") as refused:
        run(LogisticRegression())
    assert isinstance(refused.value.__cause__, ValueError)


def test_the_advice_for_a_tiny_group_works():
    result = run(boosted(), LONER.astype({"race": "category"}), fallback_groups=[{"race": "other"}])
    assert result.verdict is not None


@pytest.mark.full
def test_attributes_that_carry_nothing_are_seldom_certified():
    certified = 0
    for seed in range(200):
        table = make_patients(1000, seed)
        table["sex"] = np.random.default_rng(seed).permutation(table.sex)
        certified += run(pipeline(attributes=["sex"]), table, groups=["sex"]).verdict == "certified"
    print(f"{certified} of 200 certified")
    assert certified <= 10


@pytest.mark.parametrize("classes", [["mild", "severe"], ["mild", "severe", "fatal"]])
def test_classes_need_no_positive_one(classes):
    outcome = np.array(classes)[PATIENTS.died * (1 + (PATIENTS.age > 65) * (len(classes) > 2))]
    table = PATIENTS.assign(died=outcome)
    loss = lambda y, p, **_: brier_score_loss(np.unique(y, return_inverse=True)[1], p)  # noqa: E731
    assert_gains_by_hand(run(table=table), table, loss, lambda m, rows: m.predict_proba(rows))


@pytest.mark.full
def test_a_survival_model_gives_its_risk_at_the_horizon():
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    random = np.random.default_rng(0)
    times = random.exponential(
        [np.exp(PATIENTS.marker * np.where(PATIENTS.sex == "male", 1, -1)), np.full(4000, 3)]
    )
    table = PATIENTS.assign(years=times.min(axis=0), died=times[0] < times[1])
    columns = {"time": "years", "event": "died"}
    result = run(
        pipeline(CoxPHSurvivalAnalysis(alpha=1)), table, label=None, columns=columns, horizon=1
    )
    assert "years" not in result.models["personalized"].features
    assert result.verdict == "certified"
