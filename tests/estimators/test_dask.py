import os
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from dask_processes import DaskProcesses
from distributed import Client
from made_frames import reviews
from scipy.sparse import csr_array
from sklearn.model_selection import KFold

from proxflow import ProxClassifierCV, ProxflowError, ProxRegressor, ProxRegressorCV, minimize, prox

FRAME, TARGETS = reviews()
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
Y = X[:, 0] - X[:, 2] + RNG.normal(size=300)
WEIGHT = RNG.uniform(0.5, 2, 300)


def check_frames(folder):
    estimator = ProxClassifierCV(alphas=[0.03, 0.01], cv=3, temp_folder=folder)
    lazy = dd.from_pandas(FRAME.join(TARGETS).assign(row=range(240)), npartitions=3)
    lazy = lazy[lazy.row >= 80]  # The first partition is empty.
    rows, features = lazy.compute(), list(FRAME)
    estimator.fit(rows[features], rows.grade, sample_weight="price")
    coef, losses = estimator.coef_, estimator.cv_scores_["loss"]
    labels, chances = estimator.predict(rows[features]), estimator.predict_proba(rows[features])

    estimator.fit(lazy[features], lazy.grade, sample_weight="price")
    assert estimator.coef_ == pytest.approx(coef, abs=1e-3)
    assert estimator.cv_scores_["loss"] == pytest.approx(losses, rel=1e-4)
    assert (estimator.predict(lazy[features]).compute() == labels).all()
    assert estimator.predict_proba(lazy[features]).compute() == pytest.approx(chances, abs=1e-3)
    assert estimator.score(lazy[features], lazy.grade) == pytest.approx(
        (labels == rows.grade).mean()
    )
    assert not list(folder.iterdir())


def check_stores_are_released(folder, processes):
    # An array under a page in size is read, and never mapped.
    lazy, y = da.from_array(np.tile(X, (10, 1)), (1500, 4)), np.tile(Y, 10)
    for _ in range(3):
        ProxRegressorCV(alphas=3, cv=2, temp_folder=folder).fit(lazy, y)
    for process in processes:
        assert not [m.path for m in psutil.Process(process).memory_maps() if str(folder) in m.path]


def check_parquet_files(folder):
    rows = pd.DataFrame(X, columns=list("abcd")).assign(y=Y, w=WEIGHT)
    for number, start in enumerate(range(0, 300, 75)):
        rows[start : start + 75].to_parquet(folder / f"{number}.parquet")
    lazy, features = dd.read_parquet(folder), list("abcd")
    expected = ProxRegressor().fit(rows[features], Y, WEIGHT)
    fitted = ProxRegressor().fit(lazy.drop(columns=["y", "w"]), lazy["y"], lazy["w"])
    assert fitted.coef_ == pytest.approx(expected.coef_)
    assert fitted.score(lazy[features], lazy["y"]) == pytest.approx(
        expected.score(rows[features], Y)
    )
    recut = ProxRegressor().fit(lazy[["a"]].repartition(npartitions=3), lazy["y"])
    narrow = ProxRegressor().fit(rows[["a"]], Y)
    assert recut.predict(lazy[["a"]]).compute() == pytest.approx(narrow.predict(rows[["a"]]))


def check_minimize():
    options = {"step": "fixed", "method": "ista", "tolerance": 1e-3}
    near = minimize("logistic", prox.Ball(), X, Y > 0, **options)
    far = minimize(
        "logistic", prox.Ball(), da.from_array(X, 100), da.from_array(Y > 0, 100), **options
    )
    assert far.lipschitz == pytest.approx(near.lipschitz)
    assert far.history == pytest.approx(near.history)


def test_frames_on_threads(tmp_path):
    check_frames(tmp_path)


def test_columns_of_several_parquet_files(tmp_path):
    check_parquet_files(tmp_path)


def test_deleted_stores_do_not_stay_mapped(tmp_path):
    check_stores_are_released(tmp_path, [os.getpid()])


def test_minimize_on_threads():
    check_minimize()


@pytest.mark.parametrize("chunks", [(100, 4), (70, 3)])
@pytest.mark.parametrize(
    "form", [np.asarray, lambda v: da.from_array(v, 100), lambda v: dd.from_array(v, 45)]
)
def test_vectors_are_cut_to_match_the_array(chunks, form):
    expected = ProxRegressor().fit(X, Y, WEIGHT, offset=X[:, 1])
    lazy = da.from_array(X, chunks)
    fitted = ProxRegressor().fit(lazy, form(Y), form(WEIGHT), offset=form(X[:, 1]))
    predicted = fitted.predict(lazy, offset=form(X[:, 1]))
    assert isinstance(predicted, da.Array)
    assert predicted.compute() == pytest.approx(expected.predict(X, offset=X[:, 1]))
    plain = ProxRegressor().fit(X, Y)
    assert plain.score(lazy, form(Y), form(WEIGHT)) == pytest.approx(plain.score(X, Y, WEIGHT))


def test_blocks_may_be_sparse():
    thinned = X * (X > 0.5)
    fitted = ProxRegressor().fit(da.from_array(thinned, (100, 4)).map_blocks(csr_array), Y)
    assert fitted.coef_ == pytest.approx(ProxRegressor().fit(csr_array(thinned), Y).coef_)


def test_mistakes_with_dask_data(tmp_path):
    lazy = da.from_array(X, (100, 4))
    with pytest.raises(ProxflowError, match="X has 300 rows, and y"):
        ProxRegressor(temp_folder=tmp_path).fit(lazy, da.from_array(Y[1:], 100))
    with pytest.raises(ProxflowError, match="splitter cannot divide"):
        ProxRegressorCV(cv=KFold(), temp_folder=tmp_path).fit(lazy, Y)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="class")
def client():
    with DaskProcesses() as processes:
        processes.add_worker()
        with Client(processes.address, timeout=60) as client:
            client.wait_for_workers(1, timeout=120)
            yield client


class TestOnACluster:
    def test_frames(self, client, tmp_path):
        check_frames(tmp_path)

    def test_columns_of_several_parquet_files(self, client, tmp_path):
        check_parquet_files(tmp_path)

    def test_deleted_stores_do_not_stay_mapped(self, client, tmp_path):
        check_stores_are_released(tmp_path, [os.getpid(), *client.run(os.getpid).values()])

    def test_minimize(self, client):
        check_minimize()

    def test_rows_stay_on_the_workers(self, client):
        rng = da.random.default_rng(0)
        lazy = rng.normal(size=(400_000, 10), chunks=(20_000, 10)).persist()
        y = (lazy[:, 0] + rng.normal(size=400_000, chunks=20_000)).persist()
        ProxRegressorCV(alphas=[0.01], cv=2).fit(lazy[:100], y[:100])  # Imports count too.
        tracemalloc.start()
        try:
            fitted = ProxRegressorCV(alphas=[0.01], cv=2).fit(lazy, y)
            score, peak = fitted.score(lazy, y), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert (fitted.coef_[0], score) == pytest.approx((0.99, 0.5), abs=0.01)
        assert peak < lazy.nbytes / 3

    def test_a_fit_inside_a_task_does_not_wait_for_other_tasks(self, client):
        fitted = client.submit(ProxRegressor().fit, X, Y).result(timeout=120)
        assert fitted.coef_ == pytest.approx(ProxRegressor().fit(X, Y).coef_)
