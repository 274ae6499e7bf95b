"""Tables that are easily misread, from the config to the scores and to what is said on the way."""

import logging
from calendar import month_abbr

import numpy as np
import pytest
import yaml
from running import run, write_table

from proxflow import ProxflowError, load
from proxflow.cli.init import init

ROWS = 60
RNG = np.random.default_rng(0)
NOISE, WIDTH = RNG.normal(size=(2, ROWS)).round(2)
ZONE = RNG.integers(0, 3, ROWS)


@pytest.fixture(autouse=True)
def _heard(caplog):
    caplog.set_level(logging.INFO, "proxflow")


def fit(folder, columns, loss="auto", **data):
    path = write_table(folder / "data.csv", columns)
    return run(folder, {"data": {"path": path, "target": "y", **data}, "model": {"loss": loss}})


def initial_config(folder, columns):
    init(str(write_table(folder / "data.csv", columns)), "y", folder / "first.yaml")
    return yaml.safe_load((folder / "first.yaml").read_text())


def line_with(caplog, *words):
    return any(all(word in line for word in words) for line in caplog.text.splitlines())


def test_a_counter_does_not_leak_the_order_of_a_sorted_file(tmp_path, caplog):
    columns = {"No": range(1, ROWS + 1), "width": WIDTH, "y": ["ok"] * 30 + ["worn"] * 30}
    assert fit(tmp_path, columns).summary["cv"]["auc"] < 0.7
    assert line_with(caplog, "'No'", "row id", "data.numeric")
    assert initial_config(tmp_path, columns)["data"]["ignore"] == ["No"]


def test_init_does_not_fix_a_guess_that_later_rows_may_overturn(tmp_path):
    users = [f"u{user}" for user in [*range(1200), *range(20)]]
    columns = {"user": users, "x": np.resize(WIDTH, 1220), "y": np.resize(NOISE, 1220)}
    assert "ignore" not in initial_config(tmp_path, columns)["data"]
    assert "# user: a row id so far" in (tmp_path / "first.yaml").read_text()


def test_months_give_a_trend(tmp_path):
    months = [f"{month_abbr[row % 12 + 1]}-{2016 + row // 12}" for row in range(ROWS)]
    columns = {"opened": months, "staff": WIDTH, "y": 2 * np.arange(ROWS) + NOISE}
    assert fit(tmp_path, columns).summary["cv"]["r2"] > 0.99


def test_numbers_with_units_are_amounts(tmp_path, caplog):
    power = (100 + 30 * WIDTH).round(1)
    columns = {"power": [f"{kw} kW" for kw in power], "y": 50 * power + NOISE}
    assert fit(tmp_path, columns).coefficients["power"] == pytest.approx(50, rel=0.01)
    assert line_with(caplog, "'power'", "kW", "data.categorical")
    assert initial_config(tmp_path, columns)["data"]["numeric"] == ["power"]
    assert run(tmp_path, tmp_path / "first.yaml").summary["cv"]["r2"] > 0.99


def test_zip_codes_are_codes(tmp_path, caplog):
    columns = {
        "zipcode": 41011 + ZONE,
        "rooms": WIDTH,
        "y": np.array([300, 100, 200])[ZONE] + NOISE,
    }
    assert initial_config(tmp_path, columns)["data"]["categorical"] == ["zipcode"]
    assert line_with(caplog, "'zipcode'", "codes", "data.numeric")
    caplog.clear()
    assert fit(tmp_path, columns).summary["cv"]["r2"] > 0.99
    assert line_with(caplog, "'zipcode'", "codes", "data.numeric")


def test_a_level_is_known_with_or_without_its_point(tmp_path):
    columns = {"zone": ZONE + 1, "w": WIDTH, "y": np.array([10, 50, 20])[ZONE] + NOISE / 10}
    model = load(fit(tmp_path, columns, categorical=["zone"]).folder)
    new = write_table(tmp_path / "new.csv", {"zone": [1.0, 2.0, 3.0, None], "w": [0] * 4})
    assert model.predict(new)[:3] == pytest.approx([10, 50, 20], abs=0.3)


@pytest.mark.parametrize(("classes", "code"), [((1, 2), -9), ((0, 1), 9), ((1, 2, 3), 999)])
def test_a_code_for_a_missing_class_is_named(tmp_path, classes, code):
    columns = {"m1": ZONE, "y": [code] * 3 + RNG.choice(classes, ROWS - 3).tolist()}
    with pytest.raises(ProxflowError, match=rf"data.missing: \[{code}\]"):
        fit(tmp_path, columns)
    assert fit(tmp_path, columns, loss="squared").summary["rows"] == ROWS
    assert initial_config(tmp_path, columns)["data"]["missing"] == [code]
    summary = run(tmp_path, tmp_path / "first.yaml").summary
    assert summary["rows_dropped"] == 3
    assert summary["loss"] == ("logistic" if len(classes) == 2 else "squared")


def test_a_code_for_a_missing_amount_is_named(tmp_path, caplog):
    fit(tmp_path, {"x": WIDTH, "y": [-999, *NOISE[1:]]})
    assert line_with(caplog, "data.missing: [-999]")


@pytest.mark.parametrize("values", [(1, 2, 3, 4), (-1, 0, 1), (0, 1, 2, 5, 9)])
def test_a_target_of_few_values_names_the_alternative(tmp_path, caplog, values):
    columns = {"x": WIDTH, "y": np.resize(values, ROWS)}
    assert fit(tmp_path, columns).summary["loss"] == "squared"
    assert line_with(caplog, f"only {len(values)} values", "model.loss: multinomial")
    assert initial_config(tmp_path, columns)["model"] == {"loss": "squared"}
    caplog.clear()
    run(tmp_path, tmp_path / "first.yaml")
    assert not line_with(caplog, "multinomial")


def test_a_long_list_points_to_the_whole_one(tmp_path, caplog):
    columns = {f"g{j}": RNG.normal(size=ROWS) for j in range(70)}
    columns |= {"power": [f"{kw} kW" for kw in WIDTH], "y": NOISE}
    listed = fit(tmp_path, columns).table("columns.csv")
    assert line_with(caplog, "and 65 more")
    assert line_with(caplog, "every column", "columns.csv")
    assert [row["column"] for row in listed] == list(columns)
    assert initial_config(tmp_path, columns)["data"]["numeric"] == ["power"]
    assert "columns.csv" in (tmp_path / "first.yaml").read_text()


def test_a_grid_may_vary_the_features(tmp_path):
    path = write_table(tmp_path / "data.csv", {"a": WIDTH, "b": NOISE, "y": 3 * NOISE})
    grid = {"data.features": [["a"], ["b"]]}
    result = run(tmp_path, {"data": {"path": path, "target": "y"}, "grid": grid})
    assert (len(result.experiments), list(result.coefficients)) == (2, ["b"])
