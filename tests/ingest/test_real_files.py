import json
import os
from pathlib import Path

import pytest
from read_tables import read, to_predict

from proxflow.data.table import Schema

FOLDER = Path(os.environ.get("PROXFLOW_DATA", ""))
pytestmark = pytest.mark.skipif("PROXFLOW_DATA" not in os.environ, reason="needs PROXFLOW_DATA")


@pytest.mark.parametrize(
    ("name", "rows", "settings"),
    [
        ("20news.jsonl.gz", 18_846, {"target": "label"}),
        ("SMSSpamCollection", 5574, {"columns": ("y", "message")}),
        ("sms_spam_kaggle_latin1.csv", 5572, {"target": "v1", "encoding": "latin-1"}),
        ("adult.test", 16_281, {"target": "column_15"}),
        ("bank-full.csv.gz", 45_211, {}),
        ("flights.csv.gz", 336_776, {"target": "arr_delay"}),
        ("criteo_7200.tsv", 7200, {"target": "column_1"}),
        ("penguins_raw.csv", 344, {"target": "Species"}),
        ("a9a.t", 16_281, {}),
        ("AirQualityUCI.csv", 9357, {"target": "C6H6(GT)", "missing": ("-200",)}),
        ("API_SP.POP.TOTL_DS2_en_csv_v2.csv", 264, {"target": "2000"}),
    ],
)
def test_row_counts(name, rows, settings):
    table = read(FOLDER / name, **settings)
    assert sum(chunk.rows for chunk in table.chunks) + table.rows_dropped == rows


def test_csv_spectrum():
    paths = sorted((FOLDER / "csv_spectrum/csvs").iterdir())
    assert paths
    for path in paths:
        rows = json.loads((FOLDER / f"csv_spectrum/json/{path.stem}.json").read_text())
        names = tuple(rows[0])
        found = to_predict(Schema(text=names, columns=names), path)
        assert found == {name: [row[name] for row in rows] for name in names}, path.name
