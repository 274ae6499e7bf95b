"""scikit-learn's best solver for the loss: coordinate descent, L-BFGS or liblinear."""

from dataclasses import replace
from itertools import product

import numpy as np
from exchange import Request, Solution, answer, on_threads, read_request, take_rows
from scipy import sparse
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, lasso_path
from sklearn.model_selection import PredefinedSplit
from sklearn.svm import LinearSVC

NO_LIMIT = 10**6


def lasso(request: Request) -> Solution:
    """What LassoCV does for each fold, with the full data's path too. Dense data only."""

    def path(rows: np.ndarray | slice) -> Solution:
        x, y = take_rows(request.x, rows), request.y[rows]
        means = x.mean(axis=0)
        _, weights, _ = lasso_path(
            x - means,
            y - y.mean(),
            alphas=request.lambdas,
            tol=request.tolerance,
            max_iter=NO_LIMIT,
            copy_X=False,
        )
        return Solution(range(len(request.lambdas)), y.mean() - means @ weights, weights.T)

    return on_threads(path, request.training_rows(), request.cores)[0]


def logistic_ridge(request: Request) -> Solution:
    """LogisticRegressionCV fits the full data at the chosen lambda only."""
    strengths = 1 / (len(request.y) * request.lambdas)
    if not request.folds:
        return _logistic_ridge_path(request, strengths)
    model = LogisticRegressionCV(
        Cs=strengths,
        l1_ratios=(0,),
        cv=PredefinedSplit(request.fold),
        scoring="neg_log_loss",
        tol=request.tolerance,
        max_iter=NO_LIMIT,
        n_jobs=request.cores,
        use_legacy_attributes=False,
    ).fit(request.x, request.y)
    return Solution([np.abs(strengths - model.C_).argmin()], model.intercept_, model.coef_)


def _logistic_ridge_path(request: Request, strengths: np.ndarray) -> Solution:
    model = LogisticRegression(tol=request.tolerance, max_iter=NO_LIMIT, warm_start=True)
    intercepts, weights = [], []
    for strength in strengths:
        model.set_params(C=strength).fit(request.x, request.y)
        intercepts.append(model.intercept_.copy())
        weights.append(model.coef_.copy())
    return Solution(range(len(strengths)), np.array(intercepts), np.array(weights))


def hinge_ridge(request: Request) -> Solution:
    """liblinear has no warm start, so every model is a fit of its own."""
    subsets = [(request.x[rows], request.y[rows]) for rows in request.training_rows()]

    def fit(job: tuple) -> np.ndarray:
        (x, y), penalty = job
        model = LinearSVC(
            loss="hinge",
            C=1 / (len(y) * penalty),
            fit_intercept=False,
            tol=request.tolerance,
            max_iter=NO_LIMIT,
            random_state=0,
        )
        return model.fit(x, y).coef_

    count = len(request.lambdas)
    weights = on_threads(fit, list(product(subsets, request.lambdas)), request.cores)[:count]
    return Solution(range(count), np.zeros(count), np.array(weights))


def main() -> None:
    request = read_request()
    solver = {"squared": lasso, "hinge": hinge_ridge}.get(request.loss, logistic_ridge)
    if solver is not lasso:  # These read rows.
        x = request.x.tocsr() if sparse.issparse(request.x) else np.ascontiguousarray(request.x)
        request = replace(request, x=x)
    answer(lambda: solver(request))


if __name__ == "__main__":
    main()
