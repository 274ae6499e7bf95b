"""Every row: its name, data set, usual scale, the ratio that we aim for, and its peers."""

from harness.commands import GridRow, HashingRow, PredictRow, WholeRow
from harness.datasets import path_of
from harness.fits import FitRow
from harness.peers import ADELIE, DASK_ML, GLMNET, SKLEARN, SPARK
from harness.trial import Row

_BOTH = (ADELIE, GLMNET)
_RIDGE = {"model": path_of("logistic", 1e-6) | {"penalty": "ridge"}}
_ELASTIC_NET = {"model": {"penalty": "elastic_net"}}
# liblinear penalizes its intercept, so only without one do both sides solve the same problem.
_HINGE = {"model": path_of("hinge", 1e-5) | {"penalty": "ridge", "intercept": False}}
_HINGE_ACCURACY = {"accuracy": 1e-3, "reference_tolerance": 1e-4}
_GROUPED = path_of("logistic", 1e-2) | {"penalty": "group_lasso"}
_FIVES = {f"g{first}": [f"x{first + j}" for j in range(5)] for first in range(0, 200, 5)}
_FEW_LEVELS = {
    "categorical": ["month", "date", "hour", "carrier", "origin", "dest"],
    "ignore": ["flight", "tailnum", "time_hour"],
}

_CLICKS = FitRow("clicks", "clicks", 4, 5, _BOTH)
_TEXT = FitRow("text", "text", 4, 5, _BOTH)

_ROWS: tuple[Row, ...] = (
    _CLICKS,
    _TEXT,
    FitRow("tall", "tall", 4, 15, (*_BOTH, DASK_ML)),
    FitRow("tall-squared", "tall-squared", 4, 15, (SKLEARN, *_BOTH)),
    FitRow("wide", "wide", 1, 2, (*_BOTH, SKLEARN)),
    FitRow("imdb", "imdb", 1, 3, (*_BOTH, SPARK)),
    FitRow("flights", "flights", 1, 3, (*_BOTH, SPARK)),
    FitRow("ridge-sparse", "imdb", 1, 2, (SKLEARN, *_BOTH), _RIDGE),
    FitRow("ridge-dense", "tall", 0.25, 2, (SKLEARN, *_BOTH), _RIDGE),
    FitRow("elastic-net-sparse", "imdb", 1, 2, _BOTH, _ELASTIC_NET),
    FitRow("elastic-net-dense", "tall", 0.25, 2, _BOTH, _ELASTIC_NET),
    # adelie penalizes a feature's classes as a group, which is another problem.
    FitRow("multinomial-sparse", "flights-classes", 1, 2, (GLMNET,)),
    FitRow("multinomial-dense", "tall-classes", 0.25, 2, (GLMNET,)),
    FitRow("poisson-sparse", "claims", 1, 2, _BOTH),
    FitRow("poisson-dense", "tall-counts", 0.25, 2, _BOTH),
    FitRow("hinge-sparse", "imdb", 1, 2, (SKLEARN,), _HINGE, **_HINGE_ACCURACY),
    FitRow("hinge-dense", "tall", 0.25, 2, (SKLEARN,), _HINGE, **_HINGE_ACCURACY),
    FitRow("group-sparse", "flights", 1, 2, (ADELIE,), {"model": _GROUPED, "data": _FEW_LEVELS}),
    FitRow("group-large", "flights", 1, 2, (ADELIE,), {"model": _GROUPED}),
    FitRow("group-dense", "tall", 0.25, 2, (ADELIE,), {"model": _GROUPED | {"groups": _FIVES}}),
    FitRow("news", "news", 1, 3, (SKLEARN,)),
    WholeRow("whole-clicks", "clicks", 4, 4, _CLICKS),
    WholeRow("whole-text", "text", 4, 4, _TEXT),
    HashingRow("hashing", "imdb", 1, 5),
    PredictRow("predict-clicks", "clicks", 4, 3),
    PredictRow("predict-text", "text", 4, 3),
    GridRow("grid", "imdb-train", 1, 5),
)
ROWS = {row.name: row for row in _ROWS}
