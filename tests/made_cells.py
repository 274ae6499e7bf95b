"""Invented cells, stored in AnnData's documented layout."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import h5py
import numpy as np
import pandas as pd
import zarr
from scipy import sparse


@dataclass(frozen=True)
class Cells:
    """What proxflow asks of an AnnData in memory."""

    X: object
    obs: pd.DataFrame
    var_names: np.ndarray
    layers: dict = field(default_factory=dict)

    @classmethod
    def draw(cls, cells, genes):
        rng = np.random.default_rng(0)
        kind = rng.integers(0, 3, cells)
        rate = np.full((cells, genes), 0.3)
        rate[np.arange(cells), kind], rate[:, -1] = 3, 50
        obs = {
            "type": pd.Categorical.from_codes(kind, ["B", "NK", "T"]),
            "leiden": pd.Categorical(kind.astype(str)),
            "donor": rng.choice([f"d{k}" for k in range(10)], cells).astype(object),
            "depth": kind + rng.normal(size=cells),
            "age": pd.array([None, *rng.integers(20, 80, cells - 1)], "Int64"),
        }
        return cls(
            np.log1p(rng.poisson(rate)).astype(np.float32),
            pd.DataFrame(obs, [f"cell{i}" for i in range(cells)]),
            np.array([f"G{j}" for j in range(genes)], object),
        )

    def genes(self, some):
        layers = {name: layer[:, some] for name, layer in self.layers.items()}
        return replace(self, X=self.X[:, some], var_names=self.var_names[some], layers=layers)

    def rows(self, some):
        return replace(self, X=self.X[some], obs=self.obs.iloc[some])

    def write(self, path, form="csr"):
        is_zarr = path.suffix == ".zarr"
        with (
            nullcontext(zarr.open_group(path, mode="w"))
            if is_zarr
            else h5py.File(path, "w") as root
        ):
            _frame(root.create_group("obs"), self.obs)
            _frame(root.create_group("var"), pd.DataFrame(index=self.var_names))
            _matrix(root, "X", self.X, form)
            layers = root.create_group("layers")
            for name, layer in self.layers.items():
                _matrix(layers, name, layer, form)
        return path


def _array(group, name, values):
    values = np.asarray(values)
    if isinstance(group, h5py.Group):
        text = h5py.string_dtype() if values.dtype == object else None
        group.create_dataset(name, data=values, dtype=text)
    else:
        kind = str if values.dtype == object else values.dtype
        group.create_array(name, shape=values.shape, dtype=kind)[:] = values


def _matrix(parent, name, matrix, form):
    if form == "dense":
        return _array(parent, name, matrix)
    group, matrix = parent.create_group(name), sparse.coo_array(matrix).asformat(form)
    group.attrs.update({"encoding-type": f"{form}_matrix", "shape": list(matrix.shape)})
    for part in ("data", "indices", "indptr"):
        _array(group, part, getattr(matrix, part))
    return None


def _frame(group, frame):
    group.attrs.update({"_index": "_index", "column-order": list(frame.columns)})
    _array(group, "_index", frame.index.to_numpy(object))
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            parts = {
                "codes": column.cat.codes,
                "categories": column.cat.categories.to_numpy(object),
            }
        elif isinstance(column.dtype, pd.Int64Dtype):
            parts = {"values": column.to_numpy(int, na_value=0), "mask": column.isna()}
        else:
            _array(group, name, column)
            continue
        own = group.create_group(name)
        for part, values in parts.items():
            _array(own, part, values)
