"""Each format from `init` to the scores and predictions, against the same table as CSV."""

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from deltalake import write_deltalake
from running import run

from proxflow import load
from proxflow.cli.init import init

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"width": RNG.normal(size=60).round(2), "soil": RNG.choice(["clay", "sand"], 60)}
)
TABLE["y"] = (2 * TABLE.width + (TABLE.soil == "sand") + RNG.normal(0, 0.1, 60)).round(2)


def as_arff(path):
    attributes = [("width", "REAL"), ("soil", ["clay", "sand"]), ("y", "REAL")]
    path.write_text(arff.dumps({"relation": "r", "attributes": attributes, "data": TABLE.values}))


SAVE = {
    "data.arff": as_arff,
    "data.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2),
    "table": lambda path: write_deltalake(path, pa.table(TABLE)),
    "data.txt": lambda path: path.write_text(TABLE.to_string() + "\n\n[60 rows x 3 columns]\n"),
}


@pytest.mark.parametrize("name", SAVE)
def test_the_model_and_its_scores_equal_those_of_the_csv(tmp_path, name):
    SAVE[name](path := tmp_path / name)
    TABLE.to_csv(plain := tmp_path / "plain.csv", index=False)
    init(str(path), "y", tmp_path / "first.yaml")
    data = yaml.safe_load((tmp_path / "first.yaml").read_text())["data"]
    assert (data["numeric"], data["categorical"]) == (["width"], ["soil"])
    settings = {"model": {"lambdas": [0.01]}}
    expected = run(tmp_path, settings | {"data": {"path": plain, "target": "y"}}).coefficients
    result = run(tmp_path, settings | {"data": data | {"test": path}})
    assert result.coefficients == pytest.approx(expected)
    assert result.summary["test"]["r2"] > 0.99
    model = load(result.folder)
    np.testing.assert_allclose(model.predict(path), model.predict(TABLE))
