"""Real data through the config, against the numbers that glmnet_reference.R stored."""

import json
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from running import run

REFERENCE = json.loads(Path(__file__).with_name("glmnet_reference.json").read_text())
FOLDS = 3
CASES = {
    "golub": (
        "golub_samples_by_genes.csv.gz",
        "logistic",
        {"target": "cancer", "ignore": ["patient", "split"]},
    ),
    "claims": (
        "freMTPL2freq.csv.gz",
        "poisson",
        {"target": "ClaimNb", "exposure": "Exposure", "ignore": ["IDpol", "VehGas"]},
    ),
}


@pytest.fixture(scope="module", params=["golub", pytest.param("claims", marks=pytest.mark.slow)])
def both(request, real_data, tmp_path_factory):
    """Our result and glmnet's numbers."""
    (file, loss, roles), glmnet = CASES[request.param], REFERENCE[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    table = pyarrow.csv.read_csv(real_data / file)
    table = table.append_column("fold", [np.arange(len(table)) % FOLDS])
    pyarrow.parquet.write_table(table, folder / "data.parquet")
    settings = {
        "data": {"path": "data.parquet", "fold": "fold", **roles},
        "features": {"scaling": "standard"},
        "model": {"loss": loss, "lambdas": glmnet["lambdas"]},
    }
    return run(folder, settings), glmnet


def along_path(result, column, fold):
    return [float(row[column]) for row in result.table("cv.csv") if row["fold"] == str(fold)]


def test_the_path_starts_at_the_same_lambda_and_reaches_the_same_objectives(both):
    ours, glmnet = both
    assert ours.summary["lambda_max"] == pytest.approx(glmnet["lambda_max"], rel=1e-5)
    assert along_path(ours, "objective", "all") == pytest.approx(glmnet["objectives"], rel=1e-5)


def test_every_fold_has_the_same_held_out_losses(both):
    ours, glmnet = both
    losses = [along_path(ours, "test_loss", fold) for fold in range(FOLDS)]
    # These are first order in the coefficients' error, where the objective is second order.
    np.testing.assert_allclose(losses, glmnet["held_out_losses"], rtol=1e-2)


def test_the_same_model_is_chosen(both):
    ours, glmnet = both
    assert ours.summary["lambda"] == glmnet["lambda"]
    assert ours.summary["intercept"] == pytest.approx(glmnet["intercept"], rel=1e-3)
    assert ours.coefficients == pytest.approx(glmnet["coefficients"], rel=1e-2)
