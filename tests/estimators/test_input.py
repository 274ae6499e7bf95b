"""What Python callers may pass, and scikit-learn's feature selectors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from made_frames import reviews
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning
from sklearn.feature_selection import RFE, SelectFromModel

from proxflow import ProxClassifier, ProxflowError, ProxRegressor, ProxRegressorCV, load, minimize
from proxflow.prox import Zero

FRAME, TARGETS = reviews()
RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 6))
Y = 10 * X[:, 0] + 0.5 * X[:, 2] - 0.4 * X[:, 5] + 0.1 * RNG.normal(size=200)
GAPPY = np.where(RNG.random(X.shape) < [0, 0.1, 0.1, 0, 0.1, 0], np.nan, X)


@pytest.fixture(scope="module")
def fitted():
    return ProxRegressor().fit(FRAME, TARGETS.stars)


def test_dicts_are_rows_or_columns(fitted):
    rows = FRAME[FRAME.age.isna() | (FRAME.index < 3)]
    expected, records = fitted.predict(rows), rows.to_dict("records")
    without_gaps = [{k: v for k, v in row.items() if not pd.isna(v)} for row in records]
    backwards = [dict(reversed(row.items())) for row in records]
    for model in (fitted, fitted.model_):
        assert model.predict(records[0]) == pytest.approx(expected[:1])
        assert model.predict(without_gaps[-1] | {"age": None}) == pytest.approx(expected[-1:])
        for given in (records, without_gaps, backwards):
            assert model.predict(given) == pytest.approx(expected)
        assert model.predict(without_gaps[::-1]) == pytest.approx(expected[::-1])
        assert model.predict(rows.to_dict("list")) == pytest.approx(expected)


def test_mistakes_in_dicts(fitted):
    row = FRAME.to_dict("records")[0]
    with pytest.raises(ProxflowError, match="a list of the same length"):
        fitted.predict(row | {"age": [30, 40]})
    with pytest.raises(ProxflowError, match="no column 'price'"):
        fitted.predict({name: value for name, value in row.items() if name != "price"})


def test_a_polars_query(fitted):
    lazy = pl.from_pandas(FRAME).lazy().with_columns(pl.col("city").cast(pl.Categorical))
    again = ProxRegressor().fit(lazy, pl.Series("stars", TARGETS.stars))
    assert again.predict(lazy) == pytest.approx(fitted.predict(FRAME))
    assert again.model_.predict(lazy) == pytest.approx(fitted.predict(FRAME))
    with pytest.warns(DataConversionWarning):
        queried = ProxRegressor().fit(lazy, pl.LazyFrame({"stars": TARGETS.stars}))
    assert queried.coef_ == pytest.approx(again.coef_)
    labels = ProxClassifier().fit(lazy, FRAME.price > 1).predict(lazy)
    assert (labels == (FRAME.price > 1)).mean() > 0.9


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_random_generator_seeds_the_folds(generator):
    def losses(seed):
        estimator = ProxRegressorCV(alphas=[0.1], cv=3, random_state=generator(seed))
        return estimator.fit(X, Y).cv_scores_["loss"].tolist()

    assert losses(0) == losses(0) != losses(1)


@pytest.mark.parametrize("features", [X, GAPPY, pd.DataFrame(GAPPY, columns=list("abcdef"))])
def test_selectors_find_the_signal(features):
    chosen = SelectFromModel(ProxRegressor(alpha=0.1)).fit(features, Y)
    assert chosen.get_support(indices=True).tolist() == [0, 2, 5]
    assert chosen.transform(features).shape == (200, 3)
    ranked = RFE(ProxRegressor(), n_features_to_select=3).fit(features, Y)
    assert ranked.get_support(indices=True).tolist() == [0, 2, 5]


def test_a_ridge_selects_by_the_mean_and_parameters_stay_as_given():
    chosen = SelectFromModel(ProxRegressor(penalty="ridge")).fit(X, Y)
    assert chosen.get_support(indices=True).tolist() == [0]
    lasso = pickle.loads(pickle.dumps(ProxRegressor(penalty="lasso").fit(X, Y)))
    assert lasso.penalty == "lasso"
    assert type(lasso.get_params()["penalty"]) is type(clone(lasso).penalty) is str
    assert lasso.fit(X, Y).set_params(penalty=None).penalty is None


def test_missing_values_have_coefficients_of_their_own():
    y = Y + 3 * np.isnan(GAPPY[:, 4])
    model = ProxRegressorCV(alphas=[0.1, 0.01], cv=2).fit(GAPPY, y)
    filled = np.where(np.isnan(GAPPY), np.nanmean(GAPPY, axis=0), GAPPY)
    margins = filled @ model.coef_ + np.isnan(GAPPY) @ model.missing_coef_ + model.intercept_
    assert model.predict(GAPPY) == pytest.approx(margins, abs=1e-4)
    assert model.missing_coef_[4] == pytest.approx(3, abs=0.2)
    assert model.coef_path_.toarray()[model.best_index_] == pytest.approx(model.coef_)


def test_a_counter_in_a_frame_keeps_its_place_with_a_zero(caplog):
    order = np.argsort(Y)
    frame = pd.DataFrame({"a": X[order, 0], "No": np.arange(200), "c": X[order, 2]})
    model = ProxRegressor(alpha=0.01).fit(frame, Y[order])
    assert model.feature_names_.tolist() == ["a", "No", "c"]
    assert model.coef_ == pytest.approx([10, 0, 0.5], abs=0.1)
    assert (model.coef_[1], model.column_roles_["No"]) == (0, "ignore")
    assert "'No' is left out as a row id" in caplog.text
    assert ProxRegressor(alpha=0).fit(frame.to_numpy(), Y[order]).coef_[1] != 0
    assert minimize("squared", Zero(), frame, Y[order], tolerance=0.1).coef[1] != 0


@pytest.mark.parametrize("settings", [{}, {"features.max_levels": 0}])
def test_a_model_of_what_pandas_read_predicts_the_same_from_the_file(tmp_path, settings):
    rng = np.random.default_rng(1)
    cells = {
        "garage": rng.choice(["NA", "None", "big", "small"], 120),
        "zip": rng.choice(["02134", "60614", "10001", ""], 120),
        "open": rng.choice(["TRUE", "FALSE", "NA"], 120),
        "remark": [
            rng.choice(["NA", f"na so w{row}", f"w{row} was fine"], p=[0.1, 0.45, 0.45])
            for row in range(120)
        ],
    }
    y = sum(pd.factorize(pd.Series(v).str[:2])[0] for v in cells.values()) + rng.normal(size=120)
    pd.DataFrame(cells).to_csv(path := tmp_path / "homes.csv")
    frame = pd.read_csv(path)
    model = ProxRegressor(settings=settings).fit(frame, y)
    assert model.column_roles_["remark"] == "text"
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(path) == pytest.approx(model.predict(frame))
