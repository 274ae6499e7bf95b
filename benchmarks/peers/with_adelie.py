"""adelie's paths, one to a core. Its own cross-validation cannot be given folds or lambdas."""

from multiprocessing import get_context

import adelie
import numpy as np
from exchange import Solution, answer, read_request, take_rows
from scipy import sparse

FAMILIES = {
    "squared": adelie.glm.gaussian,
    "logistic": adelie.glm.binomial,
    "poisson": adelie.glm.poisson,
}

request = read_request()
x, order, group_starts = request.x, slice(None), None
if request.groups is not None:  # A group must be a run of columns.
    order = np.argsort(request.groups, kind="stable")
    x, group_starts = x[:, order], np.unique(request.groups[order], return_index=True)[1]


def path(rows: np.ndarray | slice) -> tuple[np.ndarray, sparse.csr_matrix]:
    train = take_rows(x, rows)
    state = adelie.grpnet(
        adelie.matrix.sparse(train) if sparse.issparse(train) else train,
        FAMILIES[request.loss](request.y[rows]),
        groups=group_starts,
        alpha=request.l1_ratio,
        offsets=request.offset[rows],
        lmda_path=request.lambdas,
        tol=request.tolerance,
        irls_tol=request.tolerance,
        max_iters=10**7,
        early_exit=False,
        progress_bar=False,
    )
    if len(state.intercepts) < len(request.lambdas):
        raise RuntimeError("adelie gave up before the end of the path.")
    return state.intercepts, state.betas


def solve() -> Solution:
    # Forked, so that the workers share the matrix and need no GIL.
    with get_context("fork").Pool(request.cores) as pool:
        intercepts, betas = pool.map(path, request.training_rows(), chunksize=1)[0]
    weights = np.empty(betas.shape)
    weights[:, order] = betas.toarray()
    return Solution(range(len(weights)), intercepts, weights)


answer(solve)
