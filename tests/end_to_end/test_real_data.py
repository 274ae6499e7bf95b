"""Public files train as they are, given only what cannot be known from them."""

import pytest
from running import run


def case(name, rows, floor, *, dropped=0, slow=False, **data):
    """`floor` is a bound on the cross-validated R2, AUC, or accuracy over several classes."""
    marks = [pytest.mark.slow] if slow else []
    return pytest.param(name, (rows - dropped, dropped), floor, data, id=name, marks=marks)


CASES = [
    case("imdb.jsonl.gz", 50_000, 0.9, target="label", ignore=["id", "rating", "split"], slow=True),
    case("20news.jsonl.gz", 18_846, 0.7, target="label", ignore=["id", "split"], slow=True),
    case("flights.csv.gz", 336_776, 0.8, dropped=9430, target="arr_delay", slow=True),
    case("freMTPL2freq.csv.gz", 678_013, 0, target="ClaimNb", ignore=["IDpol"], slow=True),
    case("penguins_raw.csv", 344, 0.95, target="Species"),
    case("AirQualityUCI.csv", 9357, 0.95, dropped=366, target="C6H6(GT)", missing=["-200"]),
    case("API_SP.POP.TOTL_DS2_en_csv_v2.csv", 264, 0.99, dropped=1, target="2000"),
    case("criteo_7200.tsv", 7200, 0.7, target="column_1"),
    case("SMSSpamCollection", 5574, 0.95, target="column_1"),
    case("sms_spam_kaggle_latin1.csv", 5572, 0.95, target="v1", encoding="latin-1"),
    case("adult.data", 32_561, 0.89, target="column_15"),
    case("adult.test", 16_281, 0.89, target="column_15"),
    case("bank-full.csv.gz", 45_211, 0.89, target="y"),
    case("golub_samples_by_genes.csv.gz", 72, 0.9, target="cancer", ignore=["patient", "split"]),
    case("heart_scale", 270, 0.85),
    case("a9a", 32_561, 0.89),
    case("a9a.t", 16_281, 0.89),
    case("agaricus.txt.train", 6513, 0.99),
    case("prostate.data", 97, 0.4, target="lpsa"),
    case("diabetes.csv", 442, 0.4, target="y"),
    case("longley.csv", 16, 0.8, target="TOTEMP", ignore=["Obs"]),
    case("Salaries.csv", 397, 0.35, target="salary"),
    case("spambase.data", 4601, 0.95, target="column_58"),
]


@pytest.mark.parametrize(("name", "counts", "floor", "data"), CASES)
def test_a_public_file_trains(real_data, tmp_path, name, counts, floor, data):
    summary = run(tmp_path, {"data": {"path": real_data / name, **data}}).summary
    assert (summary["rows"], summary["rows_dropped"]) == counts
    assert summary["converged"]
    scores = summary["cv"]
    assert next(scores[key] for key in ("r2", "auc", "accuracy") if key in scores) > floor
