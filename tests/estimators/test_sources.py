"""The same table gives the same roles and the same model, however it arrives."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from running import run

from proxflow import ProxRegressor, load

LAMBDA = 0.01
SOLVER = {"tolerance": 1e-10}


def random_table(seed):
    """A random choice of columns of every kind, in random order, some of them with gaps."""
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(60, 200))
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")

    def sentences(words, between):
        return [between.join(row) for row in rng.choice(words, (rows, 5))]

    kinds = {
        "amount": (rng.normal(size=rows), "numeric"),
        "visits": (rng.poisson(3, rows), "numeric"),
        "No": (np.arange(1, rows + 1), "ignore"),
        "user_id": (rng.choice(10**8, rows, replace=False), "ignore"),
        "ticket": ([f"T{row:x}z" for row in rng.permutation(rows) + 4096], "ignore"),
        "zipcode": (rng.choice([41011, 41012, 60614], rows), "categorical"),
        "city": (rng.choice(["Oslo", "Lima", "São Paulo"], rows), "categorical"),
        "member": (rng.random(rows) < 0.4, "boolean"),
        "power": ([f"{kw:.1f} kW" for kw in rng.uniform(40, 200, rows)], "numeric"),
        "salary": ([f"${pay:,}" for pay in rng.integers(1000, 90_000, rows)], "numeric"),
        "seen": (days, "date"),
        "opened": (days.strftime("%b-%Y"), "date"),
        "stamp": (days.strftime("%Y%m%d").astype(int), "date"),
        "body": (sentences(["good", "bad", "slow", "cheap", "loud", "kind"], " "), "text"),
        "评论": (sentences(["好吃", "难吃", "饺子", "非常", "服务", "便宜"], ""), "text"),
        "blank": (np.full(rows, np.nan), "ignore"),
    }
    names = ["amount", *rng.permutation(list(kinds)[1:])[:11].tolist()]
    frame = pd.DataFrame({name: kinds[name][0] for name in rng.permutation(names).tolist()})
    y = 3 * frame.amount + sum(pd.factorize(frame[name])[0] % 3 for name in names[1:])
    for name in names:
        if name != "ticket" and rng.random() < 0.5:
            frame[name] = frame[name].where(rng.random(rows) > 0.08)
    return frame.assign(y=y), {name: kinds[name][1] for name in names}


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path):
    """The URL of `tmp_path`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def from_file(folder, path, name):
    data, model = {"path": path, "target": "y"}, {"lambdas": LAMBDA}
    settings = {"data": data, "model": model, "cv": {"folds": 0}, "solver": SOLVER}
    result = run(folder, settings, name)
    roles = {row["column"]: row["role"] for row in result.table("columns.csv")}
    assert roles.pop("y") == "target"
    return roles, load(result.folder)


def from_frame(X, y):
    settings = {f"solver.{key}": value for key, value in SOLVER.items()}
    fitted = ProxRegressor(alpha=LAMBDA, settings=settings).fit(X, y)
    return fitted.column_roles_, fitted.model_


@pytest.mark.parametrize("seed", range(4))
def test_roles_and_model_do_not_depend_on_the_source(tmp_path, served, seed):
    table, roles = random_table(seed)
    X, csv, parquet = table.drop(columns="y"), tmp_path / "t.csv", tmp_path / "t.parquet"
    table.to_csv(csv, index=False)
    table.to_parquet(parquet)
    reread, polars = pd.read_csv(csv), pl.read_parquet(parquet)
    lazy = dd.from_pandas(table, chunksize=15 + 10 * seed)
    fits = {
        "csv": from_file(tmp_path, csv, "csv"),
        "parquet": from_file(tmp_path, parquet, "parquet"),
        "http": from_file(tmp_path, f"{served}/t.csv", "http"),
        "pandas": from_frame(X, table.y),
        "read_csv": from_frame(reread.drop(columns="y"), reread.y),
        "polars": from_frame(polars.drop("y"), polars["y"]),
        "dask": from_frame(lazy.drop(columns="y"), lazy.y),
    }
    expected = fits["csv"][1].predict(csv)
    assert np.corrcoef(expected, table.y)[0, 1] > 0.5
    for source, (found, model) in fits.items():
        assert found == roles, source
        for data in (csv, parquet, X, reread, polars):
            assert model.predict(data) == pytest.approx(expected, abs=1e-3), source
