"""Parity against Fairlearn and entropy against AIF360, on synthetic people."""

import numpy as np
import pytest

from tests.bop_audit.analysis.tallies import audit, comparison

pytestmark = pytest.mark.full


def people(seed, groups=4, size=2000):
    rng = np.random.default_rng(seed)
    group = rng.choice(groups, size, p=rng.dirichlet(np.full(groups, 8)))
    label = rng.random(size) < rng.uniform(0.2, 0.7, groups)[group]
    wrong = rng.random((2, size)) < rng.uniform(0.05, 0.4, (2, groups))[:, group]
    label, generic, personalized = np.array([label, *(label ^ wrong)], dtype=int)
    table = np.zeros((groups, 2, 2, 2), dtype=int)
    np.add.at(table, (group, label, generic, personalized), 1)
    return comparison(table), group, label, {"generic": generic, "personalized": personalized}


@pytest.mark.parametrize("seed", range(3))
def test_parity_and_rates_agree_with_fairlearn(seed):
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    counts, group, label, predictions = people(seed)
    result = audit(counts)
    rates = {
        "selection_rate": metrics.selection_rate,
        "true_positive_rate": metrics.true_positive_rate,
        "false_positive_rate": metrics.false_positive_rate,
        "precision": precision_score,
    }
    assert len(result.parity) == 2
    for place, entry in enumerate(result.parity):
        given = {"y_true": label, "y_pred": predictions[entry.model], "sensitive_features": group}
        for name, value in entry.model_dump(exclude={"model"}).items():
            assert value == pytest.approx(getattr(metrics, name)(**given))
        by_group = metrics.MetricFrame(metrics=rates, **given).by_group
        for ours in result.groups:
            theirs = by_group.loc[int(ours.group["g"][1:])]
            for name in rates:
                assert getattr(ours.rates[place], name).estimate == pytest.approx(theirs[name])


@pytest.mark.parametrize("seed", range(3))
def test_entropy_agrees_with_aif360_at_alpha_1_and_2(seed):
    import pandas as pd
    from aif360.datasets import BinaryLabelDataset
    from aif360.metrics import ClassificationMetric

    counts, group, label, predictions = people(seed)

    def dataset(outcome):
        frame = pd.DataFrame({"g": group, "y": outcome})
        return BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["g"])

    entries = audit(counts, entropy={"alphas": [1, 2], "a": 1, "c": 1}).entropy
    assert len(entries) == 4
    for entry in entries:
        theirs = ClassificationMetric(dataset(label), dataset(predictions[entry.model]))
        assert entry.total == pytest.approx(theirs.generalized_entropy_index(entry.alpha))
        between = theirs.between_all_groups_generalized_entropy_index(entry.alpha)
        assert entry.between == pytest.approx(between)
