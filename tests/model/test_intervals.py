import numpy as np
import pandas as pd
import pytest
from made_tables import EXECUTOR, PicklingExecutor
from running import run
from scored_rows import source_of

import proxflow
from proxflow.errors import ProxflowError
from proxflow.families import IDENTITY, LOG
from proxflow.model import intervals
from proxflow.model.intervals import measure_errors

DRAWS = {
    "spreading": (IDENTITY, lambda rng, z: z + np.exp(z) * rng.standard_t(3, len(z))),
    "skewed": (LOG, lambda rng, z: rng.gamma(0.7, np.exp(z) / 0.7)),
    "counts": (LOG, lambda rng, z: rng.poisson(np.exp(z))),
}


def covered(limits, y):
    return (limits[:, 0] <= y) & (y <= limits[:, 1])


def test_few_rows_give_the_order_statistics_of_their_errors():
    errors = measure_errors(IDENTITY, source_of(np.ones(39), 1.0 + np.arange(39)[::-1]), EXECUTOR)
    # Ranks (n + 1) * 0.05 = 2 and (n + 1) * 0.95 = 38, of the errors 0 to 38.
    assert errors.interval(IDENTITY, np.array([100.0]), 0.9).tolist() == [[101, 137]]
    with pytest.raises(ProxflowError, match=r"39 out-of-fold errors.* up to the level 0\.95\."):
        errors.interval(IDENTITY, np.zeros(1), 0.96)
    for level in (0, 1, 90, np.nan):
        with pytest.raises(ProxflowError, match="between 0 and 1"):
            errors.interval(IDENTITY, np.zeros(1), level)


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("level", [0.8, 0.9])
def test_low_and_high_predictions_are_both_covered(name, level, monkeypatch):
    monkeypatch.setattr(intervals, "_SAMPLE_ROWS", 20_000)
    (link, draw), rng = DRAWS[name], np.random.default_rng(0)
    old, new = rng.uniform(-1, 3, (2, 60_000))
    errors = measure_errors(link, source_of(old, draw(rng, old)), PicklingExecutor(2))
    assert errors.quantiles.shape == (10, 999)
    limits = errors.interval(link, new, level)
    hits = covered(limits, draw(rng, new))
    assert hits.mean() == pytest.approx(level, abs=0.01)
    assert [hits[new < 0].mean(), hits[new > 2].mean()] == pytest.approx([level] * 2, abs=0.02)
    assert link is IDENTITY or limits.min() >= 0


def test_rare_counts_always_have_0_in_their_interval():
    rng = np.random.default_rng(0)
    margins = rng.uniform(-4, -1, 20_000)
    errors = measure_errors(LOG, source_of(margins, rng.poisson(np.exp(margins))), EXECUTOR)
    assert not errors.interval(LOG, margins, 0.9)[:, 0].any()


def test_rows_count_by_their_weight():
    rng = np.random.default_rng(0)
    weight = rng.choice([0, 1e-9, 9e-9], 30_000)
    y = np.select([weight == 0, weight == 1e-9], [1e6, 100], 0) + rng.random(len(weight))
    errors = measure_errors(IDENTITY, source_of(np.zeros(len(y)), y, weight), EXECUTOR)
    # Nine tenths of the weight is uniform on (0, 1), and one tenth on (100, 101).
    limits = errors.interval(IDENTITY, np.zeros(1), 0.9)
    np.testing.assert_allclose(limits, [[0.05 / 0.9, 100.5]], atol=0.03)


def severities(folder):
    claims, policies = (pd.read_csv(folder / f"freMTPL2{kind}.csv.gz") for kind in ("sev", "freq"))
    return claims.merge(policies).drop(columns=["IDpol", "ClaimNb"])


def air_quality(folder):
    table = pd.read_csv(folder / "AirQualityUCI.csv", sep=";", decimal=",", na_values=[-200])
    return table.iloc[:, 2:15]


def flights(folder):
    columns = ["arr_delay", "dep_delay", "distance", "hour", "month", "carrier", "origin", "dest"]
    return pd.read_csv(folder / "flights.csv.gz", usecols=columns)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "target", "loss"),
    [
        (flights, "arr_delay", "squared"),
        (air_quality, "C6H6(GT)", "squared"),
        (severities, "ClaimAmount", "gamma"),
    ],
)
def test_90_percent_intervals_cover_held_out_rows(real_data, tmp_path, read, target, loss):
    table = read(real_data).dropna(subset=target)
    held_out = np.random.default_rng(0).random(len(table)) < 0.3
    table[~held_out].to_parquet(tmp_path / "train.parquet", index=False)
    data = {"path": tmp_path / "train.parquet", "target": target}
    model = proxflow.load(run(tmp_path, {"data": data, "model": {"loss": loss}}).folder)
    limits = model.predict_interval(table[held_out], 0.9)
    share = covered(limits, table[target][held_out]).mean()
    print(f"{read.__name__}: {share:.2%} of {held_out.sum():,} rows")
    assert 0.88 <= share <= 0.92
