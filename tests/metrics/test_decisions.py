import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score, precision_score, recall_score

from proxflow.metrics.decisions import ClassCounts


def test_macro_means_count_a_class_that_is_only_predicted():
    actual, predicted = [0, 0, 0, 1, 1], [0, 0, 2, 1, 0]  # And class 3 is neither.
    matrix = confusion_matrix(actual, predicted, labels=range(4)).astype(float)
    counts = ClassCounts(np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0))
    peers = {precision_score: counts.precision, recall_score: counts.recall, f1_score: counts.f1}
    for peer, values in peers.items():
        expected = peer(actual, predicted, average="macro", zero_division=0)
        assert counts.macro(values) == pytest.approx(expected)
