"""PLINK 2's own files, against an independent lasso on the same matrix.

The reference is glmnet where `Rscript` is on the path and has it, and scikit-learn in any case.
"""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pgenlib import PgenReader
from running import run
from sklearn.linear_model import Lasso

pytestmark = pytest.mark.slow

COVARIATES = ["age", "sex", "PC1", "PC2"]
_GLMNET = """
a <- commandArgs(TRUE)
xy <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), nrow = as.integer(a[2]))
path <- as.numeric(a[4]) * c(4, 2, 1)
fit <- glmnet::glmnet(xy[, -1], xy[, 1], a[3], lambda = path, thresh = 1e-14)
cat(format(fit$beta[, 3], digits = 17))
"""


def by_glmnet(x, y, family, strength, folder):
    check = ["Rscript", "-e", "library(glmnet)"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("glmnet is not installed")
    np.vstack([y, x.T]).tofile(folder / "xy")
    (folder / "fit.R").write_text(_GLMNET)
    command = ["Rscript", "fit.R", "xy", str(len(y)), family, str(strength)]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True, text=True)
    return np.array(done.stdout.split(), float)


def by_sklearn(x, y, family, strength, folder):
    deviation = np.where(x.std(0) > 0, x.std(0), 1)
    return Lasso(strength, tol=1e-10, max_iter=10_000).fit(x / deviation, y).coef_ / deviation


@pytest.fixture(scope="module")
def cohort(real_data):
    folder = real_data / "snpnet"
    lines = pa.input_stream(folder / "sample.pvar.zst").read().decode().splitlines()
    names = [line.split()[2] for line in lines if not line.startswith("#")]
    order = pd.read_csv(folder / "sample.psam", sep="\t").IID
    people = pd.read_csv(folder / "sample.phe", index_col="IID").loc[order]
    counts = np.empty((len(names), len(order)), np.int8)
    with PgenReader(bytes(folder / "sample.pgen")) as reader:
        reader.read_range(0, len(names), counts)
    calls = pd.DataFrame(np.where(counts < 0, np.nan, counts).T, people.index, names)
    return folder, people, people[COVARIATES].join(calls.fillna(calls.mean()))


@pytest.mark.parametrize(
    ("target", "family", "strength", "reference"),
    [
        ("QPHE", "gaussian", 0.04, by_sklearn),
        ("QPHE", "gaussian", 0.04, by_glmnet),
        ("BPHE", "binomial", 0.02, by_glmnet),
    ],
)
def test_the_coefficients_agree(cohort, tmp_path, target, family, strength, reference):
    folder, people, x = cohort
    expected = reference(
        x.to_numpy(float), people[target].to_numpy(float), family, strength, tmp_path
    )
    files = {"path": folder / "sample.pgen", "samples": folder / "sample.phe"}
    data = {**files, "target": target, "features": COVARIATES}
    result = run(tmp_path, {"data": data, "model": {"lambdas": [strength]}, "cv": {"folds": 0}})
    found = pd.Series(result.coefficients).reindex(x.columns, fill_value=0)
    assert np.count_nonzero(expected) > 100
    np.testing.assert_allclose(found, expected, atol=1e-4)
