import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax
from scored_rows import source_of
from sklearn import metrics as sk

from proxflow.data.threads import ThreadExecutor
from proxflow.errors import ProxflowError
from proxflow.metrics import ScoreSource, Task, bytes_per_model, measure, metric_names

EXECUTOR = ThreadExecutor(2)
BINARY = Task("logistic", ("no", "yes"))
ROWS, MODELS, FOLDS = 600, 2, 3


def check(task, margins, y, weighted, oracle):
    random = np.random.default_rng(1)
    fold = random.integers(FOLDS, size=ROWS)
    weight = random.exponential(size=ROWS) if weighted else None
    found = measure(task, source_of(margins, y, weight, fold), EXECUTOR, FOLDS, MODELS)
    assert tuple(found) == metric_names(task)
    for model, v in np.ndindex(MODELS, FOLDS):
        rows = fold == v
        expected = oracle(y[rows], margins[rows, model], weight[rows] if weighted else None)
        assert {name: values[model, v] for name, values in found.items()} == pytest.approx(expected)


def decisions(y, predicted, weight, average):
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        y, predicted, sample_weight=weight, average=average, zero_division=0
    )
    accuracy = sk.accuracy_score(y, predicted, sample_weight=weight)
    shares = {"precision": precision, "recall": recall, "f1": f1, "fdr": 1 - precision}
    return {"accuracy": accuracy} | shares


@pytest.mark.parametrize(
    ("loss", "positive", "threshold", "weighted"),
    [
        ("logistic", 1, 0.5, False),
        ("logistic", 0, 0.3, True),
        ("hinge", 1, 0.5, True),
        ("squared_hinge", 0, 0.5, False),
        ("multinomial", 0, 0.7, True),
    ],
)
def test_two_classes_match_scikit_learn(loss, positive, threshold, weighted):
    random = np.random.default_rng(0)
    y = random.integers(2, size=ROWS)
    margins = np.round(random.normal(size=(ROWS, MODELS, 1)) + (y == positive)[:, None, None], 1)
    if loss == "multinomial":
        margins = np.concatenate([margins / 2, -margins / 2], axis=2)

    def oracle(y, margins, weight):
        y, z = y == positive, margins[:, 0] * margins.shape[1]
        expected = decisions(y, expit(z) > threshold, weight, "binary")
        expected["auc"] = sk.roc_auc_score(y, z, sample_weight=weight)
        expected["pr_auc"] = sk.average_precision_score(y, z, sample_weight=weight)
        if "hinge" in loss:
            short = np.maximum(0, 1 - np.where(y, z, -z))
            power = 1 if loss == "hinge" else 2
            return expected | {"loss": np.average(short**power, weights=weight)}
        log_loss = sk.log_loss(y, expit(z), sample_weight=weight)
        return expected | {"loss": log_loss, "log_loss": log_loss}

    check(Task(loss, ("a", "b"), positive, threshold), margins, y, weighted, oracle)


@pytest.mark.parametrize("weighted", [False, True])
def test_several_classes_match_scikit_learn(weighted):
    random = np.random.default_rng(0)
    y = random.integers(4, size=ROWS)
    # Class 3 is never predicted, and class 4 neither occurs nor is predicted.
    margins = random.normal(size=(ROWS, MODELS, 5)) + np.eye(5)[y][:, None] - [0, 0, 0, 9, 9]

    def oracle(y, z, weight):
        log_loss = sk.log_loss(y, softmax(z, axis=1), sample_weight=weight, labels=range(5))
        losses = {"loss": log_loss, "log_loss": log_loss}
        return decisions(y, z.argmax(axis=1), weight, "macro") | losses

    check(Task("multinomial", tuple("abcde")), margins, y, weighted, oracle)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_regression_matches_scikit_learn(loss, weighted):
    random = np.random.default_rng(0)
    margins = random.normal(size=(ROWS, MODELS, 1))
    y = random.poisson(np.exp(margins[:, 0, 0])).astype(float)

    def oracle(y, margins, weight):
        z = margins[:, 0]
        mean = np.exp(z) if loss == "poisson" else z
        mse = sk.mean_squared_error(y, mean, sample_weight=weight)
        expected = {"loss": mse / 2, "mse": mse, "rmse": mse**0.5}
        expected["mae"] = sk.mean_absolute_error(y, mean, sample_weight=weight)
        expected["r2"] = sk.r2_score(y, mean, sample_weight=weight)
        if loss == "poisson":
            expected["loss"] = np.average(mean - y * z, weights=weight)
            expected["deviance"] = sk.mean_poisson_deviance(y, mean, sample_weight=weight)
        return expected

    check(Task(loss), margins, y, weighted, oracle)


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-12)])
def test_r2_does_not_depend_on_units_or_origin(shift, unit):
    y, z = np.array([0.0, 1, 2, 3]), np.array([0.0, 1, 2, 4])
    found = measure(Task("squared"), source_of(shift + unit * z, shift + unit * y), EXECUTOR)
    assert found["r2"].item() == pytest.approx(0.8)


def test_long_blocks_are_summed_whole():
    random = np.random.default_rng(0)
    z, y, weight = random.random((5000, 40)), random.random(5000), random.random(5000)
    found = measure(Task("squared"), source_of(z, y, weight), EXECUTOR, models=40)
    assert found["mae"][:, 0] == pytest.approx(np.average(abs(z.T - y), axis=1, weights=weight))


def test_undefined_values_are_nan():
    source = source_of([-1.0, -2.0, -1.0, -3.0], [0, 0, 0, 1], fold=np.array([0, 0, 1, 1]))
    found = measure(BINARY, source, EXECUTOR, folds=3)
    undefined = [{name for name in found if np.isnan(found[name][0, v])} for v in range(3)]
    assert undefined[0] == {"precision", "recall", "f1", "fdr", "auc", "pr_auc"}
    assert undefined[1] == {"precision", "fdr"}
    assert undefined[2] == set(found)
    constant = measure(Task("squared"), source_of(np.arange(7.0), [0.1] * 7), EXECUTOR)
    assert np.isnan(constant["r2"].item())


@pytest.mark.parametrize(("names", "passes"), [(["loss"], 1), (["f1", "loss"], 1), (None, 2)])
def test_only_rankings_take_a_second_pass(names, passes):
    source, reads = source_of([0.5, 0.9, 0.5], [0, 1, 1], pieces=1), []
    counting = ScoreSource(source.pieces, lambda piece: reads.append(piece) or source.read(piece))
    found = measure(BINARY, counting, EXECUTOR, names=names)
    assert (list(found), len(reads)) == (names or list(metric_names(BINARY)), passes)


def test_a_metric_of_another_task_is_refused():
    with pytest.raises(ProxflowError, match=r"auc does not apply.*cv\.metric.*rmse"):
        measure(Task("squared"), source_of([1.0], [1.0]), EXECUTOR, names=["auc"])


@pytest.mark.parametrize("rows", [40_000, 400_000])
def test_memory_stays_near_the_stated_figure_at_any_size(rows):
    random = np.random.default_rng(0)
    source = source_of(random.normal(size=(rows, 8)), rows // 2 * [0, 1], pieces=rows // 1000)
    measure(BINARY, source_of([0.0], [1]), EXECUTOR)  # Loading the kernels is not measured.
    tracemalloc.start()
    measure(BINARY, source, ThreadExecutor(1), models=8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * bytes_per_model(BINARY, folds=1)
