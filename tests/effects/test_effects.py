"""effects.csv against pandas' sums of what the saved model predicts."""

import numpy as np
import pandas as pd
import pytest
from made_policies import EDGES, REGIONS, policies, policy_settings
from running import run

from proxflow import load
from proxflow.effects.order import natural_order
from proxflow.report import write_report
from proxflow.results.documents import Details

AGES = ["[-inf, 21)", "[21, 26)", "[26, 40)", "[40, 100)", "[100, inf)"]


def effects_of(result):
    return pd.read_csv(result.folder / "effects.csv")


def with_levels(frame):
    ages = pd.cut(frame["age"], [-np.inf, *EDGES, np.inf], right=False, labels=AGES)
    levels = frame[["region", "fuel"]].assign(age=ages.astype(object))
    return levels.assign(**{"age*region": levels["age"] + "*" + levels["region"]})


def assert_means(effects, frame, weight, actual, expected):
    levels = with_levels(frame)
    for column, found in effects[effects["weight"] > 0].groupby("column"):
        keys = levels[column] if "*" in column else levels[column].fillna("(missing)")
        sums = pd.DataFrame({"w": weight, "a": actual, "e": expected}).groupby(keys).sum()
        assert set(found["level"]) == set(sums.index)
        sums = sums.loc[found["level"]]
        wanted = np.transpose([sums["w"], sums["a"] / sums["w"], sums["e"] / sums["w"]])
        np.testing.assert_allclose(found[["weight", "actual", "expected"]], wanted, 1e-6, 1e-9)


def test_counts_list_every_level_in_order_per_unit_of_exposure(tmp_path):
    terms = {"reference": {"region": "R11"}, "interactions": [["age", "region"]]}
    settings = policy_settings(
        tmp_path, "claims", "poisson", data={"weight": "copies"}, features=terms
    )
    result, frame = run(tmp_path, settings), policies()
    effects = effects_of(result)
    assert ",".join(effects) == "column,level,coefficient,factor,weight,actual,expected"
    assert effects.groupby("column")["level"].agg(list).to_dict() == {
        "age": [*AGES, "(missing)"],
        "region": REGIONS,
        "fuel": ["diesel", "petrol", "(missing)"],
        "age*region": [f"{age}*{region}" for age in AGES[:-1] for region in REGIONS],
    }
    copies, predicted = frame["copies"], load(result.folder).predict(frame)
    assert_means(
        effects, frame, copies * frame["exposure"], copies * frame["claims"], copies * predicted
    )
    names = [
        "*".join(map("=".join, zip(column.split("*"), level.split("*"), strict=True)))
        for column, level in zip(effects["column"], effects["level"], strict=True)
    ]
    wanted = [result.coefficients.get(name.replace("=(m", " (m"), 0) for name in names]
    assert 3 < np.count_nonzero(wanted) < len(wanted)
    assert effects["coefficient"].tolist() == pytest.approx(wanted)
    assert effects["factor"].tolist() == pytest.approx(np.exp(wanted))
    assert effects.set_index("level").loc[AGES[-1], ["actual", "expected"]].isna().all()


@pytest.mark.parametrize(
    ("target", "loss"),
    [("cost", "squared"), ("claimed", "logistic"), ("claimed", "hinge"), ("kind", "multinomial")],
)
def test_each_family_compares_what_it_predicts(tmp_path, target, loss):
    positive = {"positive": "claim"} if target == "claimed" else {}
    result = run(tmp_path, policy_settings(tmp_path, target, loss, data=positive))
    effects, frame, model = effects_of(result), policies(), load(result.folder)
    assert effects["factor"].notna().all() == model.task.gives_probabilities
    if not model.task.classes:
        assert_means(effects, frame, 1, frame[target], model.predict(frame))
    for k, name in enumerate(model.classes if loss == "multinomial" else model.classes[:1]):
        is_hinge = loss == "hinge"
        expected = model.predict(frame) == name if is_hinge else model.predict_proba(frame)[:, k]
        own = effects[effects["class"] == name] if "class" in effects else effects
        assert set(own["column"]) == {"age", "region", "fuel"}
        assert_means(own, frame, 1, frame[target] == name, expected)


def test_held_out_rows_do_not_count_and_files_add_up(tmp_path):
    settings = policy_settings(tmp_path, "cost", data={"holdout": 0.2, "path": "part-*.csv"})
    for number, part in policies().groupby(np.arange(1500) // 100):
        part.to_csv(tmp_path / f"part-{number:02}.csv", index=False)
    result = run(tmp_path, settings)
    assert (result.summary["test_rows"], result.summary["target"]) == (300, "cost")
    assert set(effects_of(result).groupby("column")["weight"].sum()) == {1200}


def test_a_list_counts_a_row_under_each_of_its_levels_in_the_declared_order(tmp_path):
    sizes = pd.Categorical(["large", "small", "medium"] * 20, ["small", "medium", "large"], True)
    frame = pd.DataFrame({"tags": [["a", "b"], ["b"], []] * 20, "size": sizes, "y": np.r_[:60] / 7})
    frame.to_parquet(tmp_path / "data.parquet")
    effects = effects_of(run(tmp_path, {"data": {"path": "data.parquet", "target": "y"}}))
    found = list(zip(effects["level"], effects["weight"], strict=True))
    assert found == [("small", 20), ("medium", 20), ("large", 20), ("a", 20), ("b", 40)]


@pytest.mark.parametrize("terms", [{}, {"splines": {"power": 4}}, {"log": ["power"]}])
def test_a_number_has_the_effect_that_moving_it_has(tmp_path, terms):
    result = run(tmp_path, policy_settings(tmp_path, "cost", features=terms))
    (power,) = (e for e in Details.read(result.folder).effects.columns if e.column == "power")
    assert "power" not in set(effects_of(result)["column"])
    assert (power.levels[-1], power.weight[-1], sum(power.weight)) == ("(missing)", 25, 1500)
    moved = policies().iloc[[1] * len(power.levels)].assign(power=[*power.positions, np.nan])
    predicted = load(result.folder).predict(moved)
    assert np.ptp(predicted) > 500
    centred = predicted - np.average(predicted, weights=power.weight)
    assert power.coefficient == pytest.approx(centred, abs=1e-6)


def test_dates_are_shown_as_dates_and_their_parts_by_the_calendar(tmp_path):
    days = pd.date_range("2020-01-01", periods=400)
    pd.DataFrame({"day": days, "y": np.r_[:400] / 7}).to_csv(tmp_path / "data.csv", index=False)
    result = run(tmp_path, {"data": {"path": "data.csv", "target": "y"}})
    day = Details.read(result.folder).effects.columns[0]
    assert day.levels[0].startswith("[-inf, 2020-01-")
    assert 2020 < day.positions[0] < day.positions[-1] < 2021.2
    levels = effects_of(result).groupby("column")["level"].agg(" ".join)
    assert levels["day.weekday"] == "Mon Tue Wed Thu Fri Sat Sun"


@pytest.mark.parametrize(
    "levels",
    [
        ["-10", "-2", "0.25", "0.5", "1e3"],
        ["0-9", "10-19", "100+"],
        ["apple", "Band 2", "band 10", "band 011"],
        ["January", "feb", "May", "DEC"],
    ],
)
def test_levels_have_a_natural_order(levels):
    assert natural_order(levels[::-1]) == natural_order(sorted(levels)) == levels


def test_plain_numbers_are_sampled_and_the_report_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.effects.measurement._SAMPLED_ROWS", 400)
    settings = policy_settings(tmp_path, "cost", data={"features": ["power"]})
    del settings["features"]
    result = run(tmp_path, settings, draw=write_report)
    assert effects_of(result).empty
    assert sum(Details.read(result.folder).effects.columns[0].weight) == 400
    assert "on 400 of its training rows" in (result.folder / "report.html").read_text("utf-8")
