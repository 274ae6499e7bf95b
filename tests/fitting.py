"""Fit made-up tables in memory, and solve the same problems with cvxpy."""

import cvxpy as cp
import numpy as np
from made_tables import documents, make_table, prepare
from scipy.special import softmax

from proxflow.config import CvConfig, DataConfig, ModelConfig, SolverConfig
from proxflow.selection import conclude, fit_path, pose, resolve_task


def draw_target(rng, loss, margin):
    if loss in ("squared", "huber", "quantile"):
        return margin + rng.normal(size=len(margin))
    if loss == "poisson":
        return rng.poisson(np.exp(margin / 2)).astype(float)
    if loss == "negative_binomial":
        return rng.poisson(rng.gamma(2, np.exp(margin / 2) / 2)).astype(float)
    if loss == "tweedie":
        return rng.gamma(rng.poisson(np.exp(margin / 2)), 1)
    if loss == "gamma":
        return rng.gamma(2, np.exp(margin / 2))
    if loss == "multinomial":
        chances = softmax(np.outer(margin, [-1, 0, 1]), axis=1)
        return (rng.random((len(margin), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    return (rng.logistic(size=len(margin)) < margin).astype(int)


def sample(loss, kind, rows=150, seed=0, weighted=False, offset=False, **features):
    """`kind` is dense, or sparse: dummies and TF-IDF text."""
    rng = np.random.default_rng(seed)
    if kind == "dense":
        x = rng.normal(size=(6, rows)).cumsum(axis=0)
        columns = {"numeric": {f"x{j}": 10.0 ** (j - 2) * column + j for j, column in enumerate(x)}}
        margin = x[0] - 0.5 * x[3]
    else:
        city, body = rng.integers(0, 5, rows), documents(rng, rows, 25 if rows < 500 else 12)
        categorical = {"city": city.tolist(), "shop": rng.integers(0, 8, rows).tolist()}
        columns = {"categorical": categorical, "text": {"body": body}}
        margin = (city - 2) / 2 + np.array(["w1 " in text for text in body]) - 0.4
    # The offsets must increase, to give the rows their order back.
    offsets = np.linspace(0, 1, rows) * (1 if offset else 1e-200)
    y, weight = draw_target(rng, loss, margin), rng.uniform(0.2, 3, rows) if weighted else None
    prepared = prepare(
        make_table(y, **columns, weight=weight, offset=offsets, chunk=64), **features
    )
    prepared.y, prepared.offset = y, offsets
    prepared.weight = np.ones(rows) if weight is None else weight
    return prepared


SHAPES = {"power": 1.3, "dispersion": 0.4, "delta": 0.7, "quantile": 0.8}


def make_problem(prepared, solver=None, **model):
    model = ModelConfig(**SHAPES | model)
    task = resolve_task(prepared.design.labels, DataConfig(), model)
    solver = SolverConfig(**(solver or {}))
    return pose(prepared.design, prepared.scaling, task, model, solver, prepared.executor)


def cross_validate(problem, cache=None, **cv):
    path = fit_path(problem, CvConfig(**cv), cache)
    return path, conclude(problem, path, CvConfig(**cv))


def optimum(prepared, model, fit, penalty):
    """The least objective, from the formulas in the manual."""
    rows = prepared.trains(fit)
    x, y, w = prepared.scaled(fit)[rows], prepared.y[rows], prepared.weight[rows]
    outputs = y.max() + 1 if model.loss == "multinomial" else 1
    if model.class_weight == "balanced":
        w = w / np.bincount(y, w)[y]
    theta, b = cp.Variable((x.shape[1], outputs)), cp.Variable((1, outputs))
    centred = x - x.mean(axis=0) * model.intercept
    z = centred @ theta + np.ones((len(y), 1)) @ b * model.intercept + prepared.offset[rows, None]
    p, a, q = model.power, model.dispersion, model.quantile
    signed = cp.multiply(2 * y - 1, z[:, 0])
    losses = {
        "squared": lambda: cp.square(y - z[:, 0]) / 2,
        "logistic": lambda: cp.logistic(-signed),
        "hinge": lambda: cp.pos(1 - signed),
        "squared_hinge": lambda: cp.square(cp.pos(1 - signed)),
        "poisson": lambda: cp.exp(z[:, 0]) - cp.multiply(y, z[:, 0]),
        "gamma": lambda: cp.multiply(y, cp.exp(-z[:, 0])) + z[:, 0],
        "tweedie": lambda: (
            cp.exp((2 - p) * z[:, 0]) / (2 - p)
            + cp.multiply(y, cp.exp((1 - p) * z[:, 0])) / (p - 1)
        ),
        "negative_binomial": lambda: (
            cp.multiply(y + 1 / a, cp.logistic(z[:, 0] + np.log(a))) - cp.multiply(y, z[:, 0])
        ),
        "huber": lambda: cp.huber(y - z[:, 0], model.delta) / 2,
        "quantile": lambda: cp.maximum(q * (y - z[:, 0]), (q - 1) * (y - z[:, 0])),
        "multinomial": lambda: cp.log_sum_exp(z, axis=1) - z[np.arange(len(y)), y],
    }[model.loss]()
    inputs = [prepared.design.inputs[source] for source in prepared.design.source]
    factors = np.array([model.penalty_factors.get(name, 1.0) for name in inputs])
    lasso, ridge = factors @ cp.sum(cp.abs(theta), axis=1), factors @ cp.sum(theta**2, axis=1) / 2
    unit = (
        np.sqrt(np.cov(y - prepared.offset[rows], aweights=w, ddof=0))
        if model.loss == "squared"
        else 1
    )
    groups = [np.flatnonzero(prepared.design.group == g) for g in np.unique(prepared.design.group)]
    penalties = {
        "none": 0,
        "lasso": lasso,
        "ridge": ridge,
        "elastic_net": model.l1_ratio * lasso + (1 - model.l1_ratio) * ridge / unit,
        "group_lasso": sum(
            factors[g[0]] * len(g) ** 0.5 * cp.norm(theta[g], "fro") for g in groups
        ),
    }
    limits = []
    for j, name in enumerate(inputs):
        low, high = model.bounds.get(name, model.bounds.get("*", (None, None)))
        own_units = theta[j] * prepared.scaling.multiplier[j, fit]
        limits += [own_units >= low] if low is not None else []
        limits += [own_units <= high] if high is not None else []
    goal = cp.Minimize(w @ losses / w.sum() + penalty * penalties[model.penalty])
    return cp.Problem(goal, limits).solve(cp.CLARABEL)
