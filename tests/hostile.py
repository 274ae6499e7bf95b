"""Seeded problems that are built to fool a solver, and the check of their gaps."""

from dataclasses import dataclass

import numpy as np
from fitting import make_problem
from made_tables import make_table, prepare
from reference_solver import Reference, has_no_optimum
from scipy.special import expit, softmax

from proxflow.config import CvConfig
from proxflow.config.effects import LOSSES
from proxflow.selection import Problem, conclude, fit_path
from proxflow.solvers import problem as problem_module
from proxflow.solvers import working_set
from proxflow.solvers.preconditioners import measure, plan

WITH_A_CORNER = ["hinge", "quantile"]
PENALTIES = ["lasso", "ridge", "elastic_net", "group_lasso", "none"]
PRECONDITIONERS = ["chosen", "exact", "shared", "partial", "diagonal", "rows"]
TRAPS = ["cells", "units", "near copy", "copy", "nested", "rare class", "weights", "sorted"]


@dataclass
class Case:
    traps: list
    prepared: object
    model: dict


def draw(seed):
    rng = np.random.default_rng(seed)
    loss, penalty = str(rng.choice(LOSSES)), str(rng.choice(PENALTIES))
    penalty = "ridge" if (loss, penalty) == ("hinge", "none") else penalty
    traps = [trap for trap in TRAPS if rng.random() < 0.35]
    rows, width = int(rng.integers(60, 160)), int(rng.integers(3, 7))
    x = rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1)) * rng.random()
    sparse = rng.random() < 0.5
    x *= rng.random(x.shape) < (0.6 if sparse else 1)
    margin, categories = x[:, 0] - 0.5 * x[:, 1], {}
    if "near copy" in traps:
        margin += x[:, -1] * rng.integers(2)
        x[:, -1] = x[:, 0] + x[:, -1] * 10 ** rng.uniform(-9, -2)
    if "copy" in traps:
        x = np.c_[x, x[:, 1]]
    if "nested" in traps:
        town = rng.integers(0, 4, rows)
        margin += 0.4 * town - 0.6
        if sparse:
            x = np.c_[x, np.eye(4)[town], np.eye(2)[town // 2]]
        else:
            categories = {"town": town.tolist(), "region": (town // 2).tolist()}
    y, fold = _target(rng, loss, margin, "rare class" in traps), np.arange(rows) % 2
    if "cells" in traps:
        for _ in range(rng.integers(1, 4)):
            x[rng.integers(rows), rng.integers(width)] = rng.choice([-1, 1]) * 10 ** rng.uniform(
                3, 12
            )
    if "units" in traps:
        x = x * 2.0 ** np.round(rng.uniform(-27, 27, x.shape[1]))  # Exact copies stay exact.
    weight = 10 ** rng.uniform(-6, 6, rows) if "weights" in traps else None
    order = np.lexsort((x[:, 0], y)) if "sorted" in traps else np.arange(rows)
    offset = np.linspace(0, 1, rows) * (1 if rng.random() < 0.25 else 1e-200)
    names = [str(j) if sparse else f"x{j}" for j in range(x.shape[1])]
    columns = (
        {"sparse": x[order]} if sparse else {"numeric": dict(zip(names, x[order].T, strict=True))}
    )
    columns["categorical"] = {name: np.array(v)[order].tolist() for name, v in categories.items()}
    table = make_table(
        y[order], **columns, weight=weight, offset=offset, fold=fold[order], chunk=64
    )
    prepared = prepare(
        table, scaling=str(rng.choice(["auto", "standard", "none"])), drop_first=False
    )
    prepared.y, prepared.offset = y[order], offset
    prepared.weight = np.ones(rows) if weight is None else weight
    return Case(
        traps, prepared, {"loss": loss, "penalty": penalty} | _options(rng, penalty, names, x)
    )


def _target(rng, loss, margin, rare):
    """Each class, or a count above 0, is in both folds."""
    rows = len(margin)
    if loss in ("squared", "huber", "quantile"):
        return margin + rng.normal(size=rows)
    if loss == "gamma":
        return rng.gamma(0.3 if rare else 2, np.exp(margin / 2)) + 1e-9
    if loss in ("poisson", "tweedie", "negative_binomial"):
        return np.append([1, 2], rng.poisson(np.exp(margin[2:] / 2 - 3 * rare))).astype(float)
    if loss == "multinomial":
        chances = softmax(np.outer(margin, [-1, 0, 1]) - [0, 0, 5 * rare], axis=1)
        y = (rng.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
        return np.append([0, 0, 1, 1, 2, 2], y[6:])
    return np.append([0, 0, 1, 1], rng.random(rows - 4) < expit(margin[4:] - 4 * rare))


def _options(rng, penalty, names, x):
    options = {"intercept": bool(rng.random() < 0.85)}
    if penalty != "none":
        options["lambdas"] = {"count": 3, "min_ratio": float(10 ** rng.uniform(-6, -1))}
        if rng.random() < 0.3:
            options["penalty_factors"] = {names[j]: 0 for j in rng.integers(0, len(names), 2)}
    if rng.random() < 0.2:
        unit = 1 / np.median(np.abs(x[x[:, 0] != 0, 0]))
        options["bounds"] = {names[0]: (None, 0.5 * unit), names[2]: (0, None)}
    return options


def force(monkeypatch, name):
    """Send a small problem the way of a large one, under one preconditioner where it applies."""
    if name == "chosen":
        return

    def choose(objective, spent, separable):
        view, dense = objective.view, 1 + len(objective.view.features.dense)
        if name == "exact":
            return plan.exact(objective)
        if name == "shared":
            return plan.shared(objective, spent)
        if name == "rows" and separable and objective.outputs == 1 and not view.has_sparse:
            return plan.rows(objective)
        has_tail = name == "partial" and separable and view.size > dense + 1
        return plan.partial(objective, (dense + view.size) // 2 if has_tail else 0)

    monkeypatch.setattr(measure, "choose", choose)
    monkeypatch.setattr(Problem, "is_small", False)
    monkeypatch.setattr(problem_module, "gram_pays", lambda training: False)
    monkeypatch.setattr(working_set, "_TOO_FEW_TO_SIFT", 2)


@dataclass
class Verdict:
    """Distances are relative."""

    status: str
    gap: float
    distance: float
    """Above the reference's objective; below 0 where the reference did worse."""


def verdicts(case):
    """Of one fold's fit at the last lambda, and of the chosen model."""
    problem = make_problem(case.prepared, **case.model)
    path = fit_path(problem, CvConfig())
    outcome = conclude(problem, path, CvConfig())
    for step in path.steps:
        for fit in step.fits:
            assert fit.converged or fit.unbounded, f"unproven, with a gap of {fit.gap:.1e}"

    fit, found = path.steps[-1].fits[0], []
    weights = np.zeros((problem.design.features, problem.outputs), np.longdouble)
    weights[fit.coordinates - 1] = fit.theta
    weights *= problem.scaling.multiplier[:, :1]
    intercept = fit.intercept - problem.training.origin @ weights[: problem.design.dense]
    found.append(_judged(case, problem, 0, path.steps[-1].strength, weights, intercept, fit))
    final, strength = outcome.final, outcome.scores.lambdas[outcome.chosen]
    return [*found, _judged(case, problem, -1, strength, final.weights, final.intercept, final)]


def _judged(case, problem, fold, strength, weights, intercept, fit):
    reference = Reference(case.prepared, problem.model, fold, strength, problem.training.aliased)
    if not fit.converged:
        assert has_no_optimum(reference), f"unproven, with a gap of {fit.gap:.1e}"
        return Verdict("no optimum", np.nan, np.nan)
    ours = reference.parameters(weights, intercept)
    total = reference.objective(ours)
    distance = float((total - reference.least(ours)) / reference.size(total))
    assert distance <= fit.gap + 1e-13, f"the gap is {fit.gap}, the distance {distance}"
    return Verdict("proven", fit.gap, distance)
