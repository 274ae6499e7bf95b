"""Changes to how a problem is posed or computed that must not change its answer."""

from functools import cache

import numpy as np
import pytest
from fitting import cross_validate, draw_target, make_problem
from made_tables import PicklingExecutor, documents, make_table, prepare
from paths import fit, gaussians, numeric

from proxflow.config import ModelConfig, SolverConfig
from proxflow.data.executor import Budget
from proxflow.data.threads import ThreadExecutor
from proxflow.selection import Problem

LAMBDAS = [0.05, 0.02, 0.008]
SMOOTH = ["squared", "logistic", "multinomial", "squared_hinge", "poisson"]
# Two fits that are each within 1e-5 above one optimum are as near to each other.
TOLERANCE = 1e-5
SMALL, LARGE = 200, 5000
"""Rows. The larger table is fitted in float32, on working sets."""


@cache
def mixed(loss, rows):
    rng = np.random.default_rng(0)
    x, city = rng.normal(size=(40 if rows == LARGE else 3, rows)), rng.integers(0, 6, rows)
    body = documents(rng, rows, rows // 8)
    margin = x[0] + (city == 1) - 2 * np.array(["w1 " in text for text in body])
    columns = numeric(x) | {"categorical": {"city": city}, "text": {"body": body}}
    return draw_target(rng, loss, margin), columns | {"fold": rng.integers(0, 3, rows)}


def take(columns, rows):
    if isinstance(columns, dict):
        return {name: take(column, rows) for name, column in columns.items()}
    return np.asarray(columns)[rows]


@cache
def baseline(loss, rows, penalty="lasso"):
    return fit(*mixed(loss, rows), loss=loss, penalty=penalty, lambdas=LAMBDAS)


def assert_same(one, other):
    assert one.scores.converged.all()
    assert other.scores.converged.all()
    assert one.outcome.lambda_max == pytest.approx(other.outcome.lambda_max, rel=1e-5)
    assert one.scores.objective == pytest.approx(other.scores.objective, rel=TOLERANCE)
    assert one.scores.metrics["loss"] == pytest.approx(other.scores.metrics["loss"], rel=2e-3)
    assert one.outcome.final.objective == pytest.approx(other.outcome.final.objective, rel=1e-8)


@pytest.mark.parametrize("rows", [SMALL, LARGE])
@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
def test_a_batch_equals_one_model_at_a_time(loss, rows):
    y, columns = mixed(loss, rows)
    together, trains = baseline(loss, rows).scores.objective, columns["fold"] != 1
    training = take({role: columns[role] for role in ("numeric", "categorical", "text")}, trains)
    table = make_table(y[trains], **training, offset=np.zeros(trains.sum()))
    prepared = prepare(table, folds=0)
    for step, strength in enumerate(LAMBDAS):
        _, alone = cross_validate(make_problem(prepared, loss=loss, lambdas=strength), folds=0)
        assert alone.final.objective == pytest.approx(together[step, 1], rel=TOLERANCE)


@pytest.mark.parametrize("scaling", ["standard", "minmax", "none"])
@pytest.mark.parametrize(
    ("loss", "shape"),
    [*((loss, (200, 8)) for loss in SMOOTH), ("logistic", (2500, 300))],
    ids=str,
)
def test_dense_equals_sparse(loss, shape, scaling):
    y, x = gaussians(loss, *shape)
    x[np.random.default_rng(1).random(x.shape) < 0.7] = 0
    settings = {"features": {"scaling": scaling}, "loss": loss, "lambdas": LAMBDAS}
    dense, sparse = fit(y, numeric(x), **settings), fit(y, {"sparse": x.T}, **settings)
    assert (dense.problem.design.dense, sparse.problem.design.dense) == (len(x), 0)
    assert_same(dense, sparse)


@pytest.mark.parametrize(("chunk", "threads"), [(97, 1), (1000, 3)])
@pytest.mark.parametrize(
    ("loss", "penalty"), [("logistic", "lasso"), ("squared", "ridge"), ("poisson", "group_lasso")]
)
def test_chunks_and_workers_change_nothing(loss, penalty, chunk, threads):
    y, columns = mixed(loss, LARGE)
    model = {"loss": loss, "penalty": penalty, "lambdas": LAMBDAS}
    divided = fit(y, columns | {"chunk": chunk}, executor=PicklingExecutor(threads), **model)
    assert_same(divided, baseline(loss, LARGE, penalty))


@pytest.mark.parametrize(("loss", "penalty"), [("logistic", "lasso"), ("multinomial", "ridge")])
def test_a_tiny_budget_costs_passes_and_nothing_else(loss, penalty):
    roomy = baseline(loss, LARGE, penalty)
    posed, executor = roomy.problem, ThreadExecutor(2)
    one_model = 8 * (posed.design.features + 1) * posed.outputs
    executor.budget = Budget(2, 40 * one_model, 40 * one_model)
    model = ModelConfig(loss=loss, penalty=penalty, lambdas=LAMBDAS)
    cramped = Problem(posed.design, posed.scaling, posed.task, model, SolverConfig(), executor)
    _, outcome = cross_validate(cramped)
    assert outcome.passes > roomy.outcome.passes
    assert outcome.scores.converged.all()
    assert outcome.scores.objective == pytest.approx(roomy.scores.objective, rel=TOLERANCE)
    assert outcome.cv == pytest.approx(roomy.outcome.cv, abs=2e-3)


@pytest.mark.parametrize("penalty", ["elastic_net", "group_lasso"])
@pytest.mark.parametrize("loss", SMOOTH)
def test_a_weight_of_two_equals_a_repeated_row(loss, penalty):
    y, columns = mixed(loss, SMALL)
    weight = np.random.default_rng(1).integers(1, 3, SMALL)
    repeated = np.arange(SMALL).repeat(weight)
    # The smooth IDF adds one document, whatever the weights.
    features = {"idf": "plain", "scaling": "standard"}
    model = {"loss": loss, "penalty": penalty, "lambdas": LAMBDAS, "features": features}
    if loss in ("logistic", "multinomial"):
        model["class_weight"] = "balanced"
    weighted = fit(y, columns | {"weight": weight}, **model)
    copied = fit(y[repeated], take(columns, repeated), **model)
    assert_same(weighted, copied)
    assert weighted.outcome.cv == pytest.approx(copied.outcome.cv, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
@pytest.mark.parametrize(("loss", "rows"), [("poisson", SMALL), ("logistic", LARGE)])
def test_the_unit_of_the_weights_changes_nothing(loss, rows, unit):
    y, columns = mixed(loss, rows)
    weighted = fit(y, columns | {"weight": np.full(rows, unit)}, loss=loss, lambdas=LAMBDAS)
    assert_same(weighted, baseline(loss, rows))


@pytest.mark.parametrize(
    "model",
    [{"loss": "squared"}, {"loss": "logistic", "class_weight": "balanced"}, {"loss": "poisson"}],
    ids=lambda model: model["loss"],
)
def test_held_out_rows_do_not_change_a_folds_model(model):
    y, columns = mixed(model["loss"], SMALL)
    held = columns["fold"] == 0
    altered = columns | {
        "numeric": {name: np.where(held, 50 * x + 9, x) for name, x in columns["numeric"].items()},
        "categorical": {"city": np.where(held, 2, columns["categorical"]["city"])},
        "text": {"body": np.where(held, "w1 w3 unheard", columns["text"]["body"])},
    }
    model = model | {"penalty": "elastic_net", "lambdas": LAMBDAS}
    before, after = fit(y, columns, **model), fit(np.where(held, 1, y), altered, **model)
    assert after.scores.objective[:, 0] == pytest.approx(before.scores.objective[:, 0], rel=1e-8)
    assert after.scores.objective[:, 1] != pytest.approx(before.scores.objective[:, 1], rel=1e-2)
    was, now = (dict(zip(f.names, f.weights(-1, 0)[:, 0], strict=True)) for f in (before, after))
    assert now == pytest.approx({name: was.get(name, 0) for name in now}, abs=1e-3)
