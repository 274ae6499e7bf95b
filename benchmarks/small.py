"""Time the warm cross-validated estimators beside scikit-learn's, on tables of 500 rows.

    python benchmarks/small.py [--repeats 5] [PATTERN]

Both get the same standardized columns, 5 folds and 32 lambdas, and otherwise keep their defaults.
`excess` is how far each one's final objective, recomputed here, lies above a tight solution's.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from proxflow import ProxClassifierCV, ProxRegressorCV

ROWS, LAMBDAS = 500, 32


@dataclass(frozen=True)
class Case:
    name: str
    X: np.ndarray
    y: np.ndarray
    ours: BaseEstimator
    peer: BaseEstimator

    def excess(self, fitted: BaseEstimator) -> float:
        alpha = fitted.alpha_ if hasattr(fitted, "alpha_") else 1 / (ROWS * fitted.C_)
        tight = clone(self.ours).set_params(alphas=[alpha], settings={"solver.tolerance": 1e-14})
        least = self.objective(tight.fit(self.X, self.y), alpha)
        return self.objective(fitted, alpha) / least - 1

    def objective(self, fitted: BaseEstimator, alpha: float) -> float:
        coef = np.ravel(fitted.coef_)
        z = self.X @ coef + fitted.intercept_
        squared = self.ours.loss == "squared"
        losses = (self.y - z) ** 2 / 2 if squared else np.logaddexp(0, (1 - 2 * self.y) * z)
        penalty = np.abs(coef).sum() if self.ours.penalty == "lasso" else coef @ coef / 2
        return float(losses.mean() + alpha * penalty)


def tables() -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Each with a number and a class to predict."""
    rng = np.random.default_rng(0)
    for width in (20, 100):
        X = rng.normal(size=(ROWS, width)) + 0.7 * rng.normal(size=(ROWS, 1))
        signal = X[:, :10] @ rng.normal(size=10) / 2
        yield f"random-{width}", X, signal + rng.normal(size=ROWS), signal > rng.logistic(size=ROWS)
    X, benign = load_breast_cancer(return_X_y=True)
    yield "cancer-29", X[:ROWS, :-1], X[:ROWS, -1], benign[:ROWS]


def cases() -> Iterator[Case]:
    steps = np.geomspace(1, 1e-3, LAMBDAS)
    for name, raw, number, label in tables():
        X, y, label = scale(raw), scale(number), label.astype(int)
        cv = list(KFold(5, shuffle=True, random_state=0).split(X))
        alphas = np.abs(X.T @ y).max() / ROWS * steps
        ours = ProxRegressorCV(alphas=alphas, cv=cv)
        yield Case(f"lasso/{name}", X, y, ours, LassoCV(alphas=alphas, cv=cv))
        for penalty, share, solver in (("lasso", 1, "liblinear"), ("ridge", 0, "lbfgs")):
            alphas = np.abs(X.T @ label).max() / ROWS * steps
            ours = ProxClassifierCV(penalty=penalty, alphas=alphas, cv=cv)
            peer = LogisticRegressionCV(
                Cs=1 / (ROWS * alphas), l1_ratios=[share], cv=cv, solver=solver,
                scoring="neg_log_loss", use_legacy_attributes=False,
            )  # fmt: skip
            yield Case(f"logistic-{penalty}/{name}", X, label, ours, peer)


def milliseconds(estimator: BaseEstimator, case: Case, repeats: int) -> np.ndarray:
    """The least wall time and CPU time, after one fit that is not counted."""
    times = []
    for _ in range(1 + repeats):
        before = np.array([time.perf_counter(), time.process_time()])
        estimator.fit(case.X, case.y)
        times.append([time.perf_counter(), time.process_time()] - before)
    return 1e3 * np.min(times[1:], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    print("| Case | proxflow ms (CPU) | scikit-learn ms (CPU) | Speed-up (CPU) | Excess, each |")
    print("|---|---|---|---|---|")
    for case in (case for case in cases() if fnmatch(case.name, arguments.pattern)):
        ours, peer = (
            milliseconds(tool, case, arguments.repeats) for tool in (case.ours, case.peer)
        )
        times = " | ".join(f"{wall:.0f} ({cpu:.0f})" for wall, cpu in (ours, peer))
        wall, cpu = peer / ours
        excess = f"{case.excess(case.ours):.0e}, {case.excess(case.peer):.0e}"
        print(f"| {case.name} | {times} | {wall:.2f}x ({cpu:.2f}x) | {excess} |", flush=True)


if __name__ == "__main__":
    main()
