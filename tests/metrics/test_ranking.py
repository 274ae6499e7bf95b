import numpy as np
import pytest
from scored_rows import source_of
from sklearn.metrics import average_precision_score, roc_auc_score

from proxflow.data.threads import ThreadExecutor
from proxflow.metrics import Task, measure

TASK = Task("logistic", ("no", "yes"))


def areas(scores, y, weight=None, threads=2):
    source = source_of(scores, np.asarray(y, int), weight, pieces=7)
    found = measure(TASK, source, ThreadExecutor(threads), names=["auc", "pr_auc"])
    return found["auc"].item(), found["pr_auc"].item()


def test_a_tie_counts_half():
    assert areas([0.5, 0.9, 0.5], [0, 1, 1])[0] == 0.75


@pytest.mark.parametrize("rows", [10, 100_000])
def test_equal_scores_on_sorted_rows_are_a_guess(rows):
    assert areas(np.full(rows, 0.3), np.arange(rows) >= 0.8 * rows) == pytest.approx((0.5, 0.2))


def hard_case(kind, rows, random):
    y = random.random(rows) < (0.002 if kind == "rare" else 0.2)
    scores, weight = random.normal(size=rows) + y, None
    match kind:
        case "rounded":
            scores = scores.round(3)
        case "mostly tied":
            scores[random.random(rows) < 0.9] = 0.25
        case "crowded":
            scores = -3 + 1e-9 * scores
        case "heavy tails":
            scores = random.standard_cauchy(rows) ** 3 + y
        case "separable":
            scores += 100 * y
        case "sorted":
            y, scores = y[scores.argsort()], np.sort(scores)
        case "repeated":
            y, scores = y[: rows // 20].repeat(20), scores[: rows // 20].repeat(20)
        case "weighted":
            weight = random.lognormal(sigma=2, size=rows) * (random.random(rows) < 0.9)
    return scores, y, weight


KINDS = ["plain", "rare", "rounded", "mostly tied", "crowded", "heavy tails", "separable"]
KINDS += ["sorted", "repeated", "weighted"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [20_000, 200_000, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_areas_are_within_1e_4_of_exact(kind, rows):
    scores, y, weight = hard_case(kind, rows, np.random.default_rng(0))
    exact = [f(y, scores, sample_weight=weight) for f in (roc_auc_score, average_precision_score)]
    assert areas(scores, y, weight) == pytest.approx(exact, abs=1e-4)


def test_the_number_of_threads_changes_nothing():
    scores, y, _ = hard_case("plain", 100_000, np.random.default_rng(0))
    assert areas(scores, y, threads=1) == areas(scores, y, threads=3)
