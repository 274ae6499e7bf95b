import json
from dataclasses import asdict

import numpy as np
import pytest
from scipy.special import expit, softmax
from scored_rows import source_of
from sklearn import metrics as sk

from proxflow.data.threads import ThreadExecutor
from proxflow.metrics import Task, diagnose

BINARY = Task("logistic", ("no", "yes"))


def diagnosed(task, margins, y, weight=None):
    found = diagnose(task, source_of(margins, y, weight, np.arange(len(y)) % 3), ThreadExecutor(2))
    json.dumps(asdict(found), allow_nan=False)
    return found


def test_curves_of_few_rows_are_scikit_learns():
    random = np.random.default_rng(0)
    y, weight = random.integers(2, size=100), random.random(100)
    z = (random.normal(size=100) + y).round(1)
    (ranking,) = diagnosed(BINARY, z, y, weight).rankings
    x, rate, _ = sk.roc_curve(y, z, sample_weight=weight, drop_intermediate=False)
    np.testing.assert_allclose([ranking.roc.x, ranking.roc.y], [x, rate])
    precision, recall, _ = sk.precision_recall_curve(y, z, sample_weight=weight)
    np.testing.assert_allclose(ranking.precision_recall.x, recall[::-1])
    np.testing.assert_allclose(ranking.precision_recall.y[1:], precision[-2::-1])


def test_many_rows_give_short_curves_and_true_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    z = 2 * random.normal(size=200_000) - 2
    y = (random.random(len(z)) < expit(z)).astype(int)
    found = diagnosed(BINARY, z, y)
    roc, bins = found.rankings[0].roc, found.calibration
    assert len(roc.x) <= 200
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(sk.roc_auc_score(y, z), abs=1e-3)
    assert bins.observed == pytest.approx(bins.predicted, abs=0.015)
    assert np.average(bins.predicted, weights=bins.weight) == pytest.approx(expit(z).mean(), 1e-3)


@pytest.mark.parametrize(("classes", "ranked"), [(4, 4), (31, 0)])
def test_each_class_matches_scikit_learn(classes, ranked):
    random = np.random.default_rng(0)
    y, weight = random.integers(classes, size=900), random.random(900)
    z = random.normal(size=(900, classes)) + 2 * np.eye(classes)[y]
    found = diagnosed(Task("multinomial", tuple(map(str, range(classes)))), z[:, None], y, weight)
    predicted, p = z.argmax(axis=1), softmax(z, axis=1)
    confusion = sk.confusion_matrix(y, predicted, sample_weight=weight)
    np.testing.assert_allclose(found.confusion, confusion)
    np.testing.assert_allclose(
        [(each.precision, each.recall, each.f1, each.support) for each in found.classes],
        np.transpose(sk.precision_recall_fscore_support(y, predicted, sample_weight=weight)),
    )
    aucs = [sk.roc_auc_score(y == k, p[:, k], sample_weight=weight) for k in range(ranked)]
    assert [each.auc for each in found.rankings] == pytest.approx(aucs)


def test_one_class_alone_has_no_curves_and_hinge_no_calibration():
    found = diagnosed(Task("hinge", ("no", "yes")), [-1.0, -2.0], [0, 0])
    assert (found.rankings, found.calibration, found.classes[1].recall) == ([], None, None)
    assert found.confusion == [[2, 0], [0, 0]]


def test_residuals_show_what_the_model_misses():
    random = np.random.default_rng(0)
    z = random.random(50_000)
    found = diagnosed(Task("poisson"), z, 2 * np.exp(z) + random.normal(size=len(z)) / 2).residuals
    assert len(found.sample_actual) == 1000
    assert found.trend_mean == pytest.approx(found.trend_predicted, abs=0.05)
    assert found.trend_deviation == pytest.approx([0.5] * 20, abs=0.03)
    assert sum(found.histogram_shares) == pytest.approx(1)
