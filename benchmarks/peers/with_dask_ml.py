"""One logistic lasso by dask-ml, on dense data. Dask's threaded scheduler opens no port."""

import dask
import dask.array as da
import numpy as np
from dask_ml.linear_model import LogisticRegression
from exchange import Solution, answer, read_request

request = read_request()
dask.config.set(scheduler="threads", num_workers=request.cores)
rows = -(-len(request.y) // request.cores)
x = da.from_array(np.ascontiguousarray(request.x), chunks=(rows, -1)).persist()
y = da.from_array(request.y, chunks=rows).persist()


def solve() -> Solution:
    strength = 1 / (len(request.y) * request.lambdas[request.single_step])
    model = LogisticRegression(penalty="l1", C=strength).fit(x, y)
    return Solution([request.single_step], model.intercept_, model.coef_)


answer(solve)
