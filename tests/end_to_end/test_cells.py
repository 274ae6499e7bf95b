"""AnnData from training to prediction, against the same matrix in the LIBSVM format."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from made_cells import Cells
from running import run
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from proxflow import ProxClassifier, load
from proxflow.cli import main
from proxflow.errors import ProxflowError

CELLS = Cells.draw(150, 20)
MODEL = {"lambdas": [0.02]}


def fit(folder, path, **data):
    return run(folder, {"data": {"path": path, "target": "type", **data}, "model": MODEL})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    return fit(folder, CELLS.write(folder / "data.h5ad"))


def test_genes_are_fitted_as_sparse_features_are(trained, tmp_path):
    dump_svmlight_file(CELLS.X, CELLS.obs.type.cat.codes, path := str(tmp_path / "data.svm"))
    plain = run(tmp_path, {"data": {"path": path}, "model": MODEL | {"loss": "multinomial"}})
    types = CELLS.obs.type.cat.categories
    expected = {(f"G{j}", types[int(k)]): value for (j, k), value in plain.coefficients.items()}
    assert trained.coefficients == pytest.approx(expected, abs=1e-4)
    assert trained.coefficients["G1", "NK"] > 1


@pytest.mark.parametrize("form", ["csr", "csc", "dense"])
@pytest.mark.parametrize("name", ["data.h5ad", "data.zarr"])
def test_every_form_of_a_layer_streams_to_the_same_fit(trained, tmp_path, monkeypatch, name, form):
    monkeypatch.setattr("proxflow.ingest.tables.block_bytes", lambda *_: 1600)
    cells = replace(CELLS, X=CELLS.X[::-1], layers={"counts": CELLS.X})
    result = fit(tmp_path, path := cells.write(tmp_path / name, form), layer="counts")
    assert result.coefficients == pytest.approx(trained.coefficients, abs=1e-4)
    expected = load(trained.folder).predict_proba(CELLS)
    for data in (path, cells):
        np.testing.assert_allclose(load(result.folder).predict_proba(data), expected, atol=1e-4)


def test_files_may_order_their_genes_differently(trained, tmp_path):
    CELLS.rows(slice(70)).write(tmp_path / "1.h5ad")
    CELLS.rows(slice(70, None)).genes(np.arange(20)[::-1]).write(tmp_path / "2.h5ad")
    result = fit(tmp_path, tmp_path / "*.h5ad")
    assert result.coefficients == pytest.approx(trained.coefficients, abs=1e-4)
    CELLS.genes(slice(19)).write(tmp_path / "3.h5ad")
    with pytest.raises(ProxflowError, match=r"3\.h5ad has other genes"):
        fit(tmp_path, tmp_path / "*.h5ad")


def test_only_the_named_columns_of_obs_have_roles(tmp_path):
    obs = CELLS.obs.assign(type=CELLS.obs.type.mask(np.arange(150) == 5))
    path = replace(CELLS, obs=obs).write(tmp_path / "data.h5ad")
    result = fit(tmp_path, path, group="donor", features=["depth", "age"])
    assert {row["column"]: row["role"] for row in result.table("columns.csv")} == {
        **dict.fromkeys(("obs_names", "leiden"), "ignore"),
        **dict.fromkeys(("depth", "age"), "numeric"),
        "type": "target",
        "donor": "group",
    }
    assert result.summary["rows_dropped"] == 1
    assert result.coefficients["depth", "T"] > 0
    model = load(result.folder)
    np.testing.assert_allclose(model.predict_proba(CELLS), model.predict_proba(path))


def test_new_cells_are_matched_by_gene(trained, tmp_path, caplog):
    model, without = load(trained.folder), CELLS.X * (np.arange(20) != 1)
    new = replace(CELLS, var_names=np.where(CELLS.var_names == "G1", "other", CELLS.var_names))
    new = replace(new.genes(np.random.default_rng(0).permutation(20)), obs=CELLS.obs[[]])
    path, out = new.write(tmp_path / "new.h5ad"), tmp_path / "out.csv"
    expected = model.predict_proba(sparse.csr_array(without))
    np.testing.assert_allclose(model.predict_proba(new), expected)
    used = {gene for gene, _ in trained.coefficients}
    assert f"lacks 1 of the {len(used)} genes, which count as 0: 'G1'" in caplog.text
    main(["predict", str(trained.folder), str(path), "--keep", "obs_names", "-o", str(out)])
    written = pd.read_csv(out, index_col="obs_names")
    assert list(written.index) == list(CELLS.obs.index)
    np.testing.assert_allclose(written[["p_B", "p_NK", "p_T"]], expected)


def test_a_model_refuses_what_it_cannot_match(trained):
    model = load(trained.folder)
    with pytest.raises(ProxflowError, match=r"has none of the \d+ genes"):
        model.predict(replace(CELLS, var_names="ENS" + CELLS.var_names))
    with pytest.raises(ProxflowError, match="has no genes"):
        model.predict(pd.DataFrame(CELLS.X, columns=CELLS.var_names))


def test_the_estimators_take_it(tmp_path):
    plain = ProxClassifier(alpha=0.02).fit(sparse.csr_array(CELLS.X), CELLS.obs.type)
    named = ProxClassifier(alpha=0.02).fit(CELLS, "type")
    np.testing.assert_allclose(named.coef_, plain.coef_, atol=1e-4)
    assert list(named.feature_names_) == list(named.feature_names_in_) == list(CELLS.var_names)
    reordered = CELLS.genes(np.arange(20)[::-1])
    assert list(named.predict(reordered)) == list(plain.predict(CELLS.X))
    named.save(tmp_path / "model")
    path = reordered.write(tmp_path / "new.h5ad")
    assert list(load(tmp_path / "model").predict(path)) == list(named.predict(CELLS))


def test_the_estimators_take_covariates_and_a_layer():
    cells = replace(CELLS, X=None, layers={"counts": CELLS.X})
    settings = {"data.features": ["depth"], "data.layer": "counts"}
    fitted = ProxClassifier(alpha=0.02, settings=settings).fit(cells, cells.obs.type)
    assert sorted(fitted.feature_names_) == sorted(["depth", *CELLS.var_names])
    assert fitted.score(cells, cells.obs.type) > 0.85


def test_files_that_anndata_wrote(trained, tmp_path):
    anndata = pytest.importorskip("anndata")
    var = pd.DataFrame(index=CELLS.var_names)
    data = anndata.AnnData(sparse.csc_matrix(CELLS.X), CELLS.obs.copy(), var)
    data.write_h5ad(tmp_path / "data.h5ad", compression="gzip")
    data.write_zarr(tmp_path / "data.zarr")
    for name in ("data.h5ad", "data.zarr"):
        result = fit(tmp_path, tmp_path / name)
        assert result.coefficients == pytest.approx(trained.coefficients, abs=1e-4)
        fit(tmp_path, tmp_path / name, features=["age", "donor", "leiden"])
    model = load(trained.folder)
    for given in (data, data[:, ::-1], anndata.read_h5ad(tmp_path / "data.h5ad", backed="r")):
        np.testing.assert_allclose(model.predict_proba(given), model.predict_proba(CELLS))
    assert ProxClassifier(alpha=0.02).fit(data, "type").score(data, data.obs.type) > 0.85


def truncated(path):
    path.write_bytes(CELLS.write(path).read_bytes()[:-500])


def out_of_range(path):
    with h5py.File(CELLS.write(path), "a") as file:
        file["X/indices"][3] = 20


@pytest.mark.parametrize(
    ("write", "data", "message"),
    [
        (truncated, {}, "cannot be read as AnnData"),
        (out_of_range, {}, "cannot be read as AnnData"),
        (CELLS.write, {"layer": "raw"}, "has no layer 'raw'. It has no layers"),
        (CELLS.write, {"target": "typ"}, "no column 'typ'. Did you mean 'type'"),
        (CELLS.genes([0, 1, 1]).write, {}, "repeats the gene name 'G1'"),
        (replace(CELLS, X=CELLS.X[1:]).write, {}, r"150 cells .* shape \(149, 20\)"),
        (replace(CELLS, X=CELLS.X * np.nan).write, {}, "row 1: .* cannot hold NaN"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, write, data, message):
    write(path := tmp_path / "data.h5ad")
    with pytest.raises(ProxflowError, match=message):
        fit(tmp_path, path, **data)
