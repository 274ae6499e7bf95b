import numpy as np
import pandas as pd
import pytest
from made_policies import policies, policy_settings
from running import run
from scored_rows import Blocks, read_blocks

from proxflow import load
from proxflow.data.threads import ThreadExecutor
from proxflow.metrics import Scored, ScoreSource, Task, diagnose
from proxflow.results.documents import Details


def diagnosed(log_rate, exposure, y, weight=None):
    offset = np.log(exposure)
    block = Scored(0, (log_rate + offset)[:, None, None], y, weight, offset)
    source = ScoreSource([Blocks([block], len(y))], read_blocks)
    return diagnose(Task("poisson"), source, ThreadExecutor(1))


def test_bands_are_weighted_deciles():
    random = np.random.default_rng(0)
    log_rate, exposure = random.permutation(3000) / 1000, random.random(3000)
    y, weight = random.poisson(exposure * np.exp(log_rate)), random.random(3000)
    found, mean = diagnosed(log_rate, exposure, y, weight), exposure * np.exp(log_rate)
    for bands, key, room in (found.by_prediction, mean, 1), (found.by_rate, log_rate, exposure):
        rows = pd.DataFrame({"w": weight * room, "a": weight * y, "e": weight * mean})
        rows = rows.iloc[np.argsort(key)].assign(square=lambda rows: (rows.a - rows.e) ** 2)
        sums = rows.groupby((10 * (rows.w.cumsum() - rows.w) / rows.w.sum()).astype(int)).sum()
        np.testing.assert_allclose(bands.weight, sums.w)
        np.testing.assert_allclose(bands.actual, sums.a / sums.w)
        np.testing.assert_allclose(bands.expected, sums.e / sums.w)
        np.testing.assert_allclose(bands.error, np.sqrt(sums.square) / sums.w)


def test_claims_that_ignore_exposure_show_in_calibration_and_give_no_false_lift():
    random = np.random.default_rng(0)
    exposure, y = random.uniform(0.01, 1, 50_000), random.poisson(0.1, 50_000)
    found = diagnosed(np.full(50_000, np.log(0.2), np.float32), exposure, y)
    ratios = np.divide(found.by_prediction.actual, found.by_prediction.expected)
    assert ratios[[0, -1]] == pytest.approx([0.5 / 0.06, 0.5 / 0.95], rel=0.15)
    assert found.by_rate.expected == pytest.approx([0.2])


@pytest.mark.parametrize("test", [[], ["policies.csv"]])
def test_a_run_passes_on_the_exposure_of_validation_and_test_rows(tmp_path, test):
    result = run(tmp_path, policy_settings(tmp_path, "claims", "poisson", data={"test": test}))
    bands, frame = Details.read(result.folder).diagnostics.by_rate, policies()
    assert sum(bands.weight) == pytest.approx(frame["exposure"].sum())
    assert np.dot(bands.weight, bands.actual) == pytest.approx(frame["claims"].sum())
    rates = load(result.folder).predict(frame) / frame["exposure"]
    assert bands.expected[-1] == pytest.approx(rates.nlargest(150).mean(), rel=0.15)
    expected = load(result.folder).predict(frame).sum()
    assert np.dot(bands.weight, bands.expected) == pytest.approx(expected, 1e-6 if test else 0.03)
