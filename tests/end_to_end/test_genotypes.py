"""PLINK files from training to prediction, against the same counts as a plain table."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from made_cohorts import Cohort
from running import run

from proxflow import load
from proxflow.cli import main
from proxflow.errors import ProxflowError
from proxflow.export import to_plink, to_sql

COHORT, RNG = Cohort.draw(300, 203), np.random.default_rng(1)
X = COHORT.filled()
PEOPLE = pd.DataFrame(
    {
        "IID": COHORT.people,
        "age": RNG.integers(40, 70, len(X)),
        "site": RNG.choice(["north", "south"], len(X)),
    }
)
PEOPLE["y"] = X[:, :240:30] @ RNG.normal(0, 1, 8) + PEOPLE.age / 20 + (PEOPLE.site == "north")
PEOPLE["y"] += RNG.normal(0, 0.3, len(X))
SETTINGS = {
    "model": {"lambdas": [0.1, 0.05], "penalty_factors": {"age": 0, "rs7": 0}},
    "features": {"drop_first": True},
}


def fit(folder, path, samples=PEOPLE, **data):
    samples.to_csv(table := folder / "people.tsv", sep="\t", index=False)
    data = {"path": path, "samples": table, "target": "y", **data}
    return run(folder, {"data": data, **SETTINGS})


def fit_table(folder, x, people=PEOPLE, **data):
    counts = pd.DataFrame(x, people.index, COHORT.names)
    people.drop(columns="IID").join(counts).to_parquet(path := folder / "plain.parquet")
    return run(folder, {"data": {"path": path, "target": "y", **data}, **SETTINGS}, "plain")


def assert_same_fit(result, expected):
    assert result.coefficients == pytest.approx(expected.coefficients, abs=1e-4)
    assert result.summary["cv"] == pytest.approx(expected.summary["cv"], rel=1e-3)


def command(*arguments):
    assert not main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    plain, result = fit_table(folder, X), fit(folder, COHORT.write(folder / "data.bed"))
    reference = load(plain.folder)
    return SimpleNamespace(
        folder=folder,
        plain=plain,
        result=result,
        model=load(result.folder),
        used=[name for name in result.coefficients if name.startswith("rs")],
        expected=lambda x: reference.predict(PEOPLE.join(pd.DataFrame(x, columns=COHORT.names))),
    )


def test_variants_are_fitted_as_numbers_are(trained):
    assert_same_fit(trained.result, trained.plain)
    assert {"rs0", "rs7", "age"} <= set(trained.result.coefficients)


@pytest.mark.parametrize("suffix", [".bed", ".pgen"])
def test_chromosomes_and_a_shuffled_table_change_nothing(trained, tmp_path, suffix):
    for number, some in enumerate(np.array_split(np.arange(300), 3)):
        COHORT.variants(some).write(tmp_path / f"chr{number}{suffix}")
    if suffix == ".pgen":
        with pa.output_stream(tmp_path / "chr1.pvar.zst") as packed:
            packed.write((tmp_path / "chr1.pvar").read_bytes())
        (tmp_path / "chr1.pvar").unlink()
    shuffled = PEOPLE.sample(frac=1, random_state=0).rename(columns={"IID": "#IID"})
    assert_same_fit(fit(tmp_path, tmp_path / "chr*", shuffled), trained.plain)


def test_people_missing_on_either_side_are_counted(tmp_path, caplog):
    known = PEOPLE.iloc[7:].assign(w=np.arange(196) % 3 + 1)
    strangers = known.iloc[:3].assign(IID=["a", "b", "c"])
    table = pd.concat([strangers, known]).assign(FID="family")
    table.iloc[3, table.columns.get_loc("y")] = -9
    result = fit(tmp_path, COHORT.write(tmp_path / "data.bed"), table, weight="w")
    assert "7 of the 203 people with genotypes have no row" in caplog.text
    assert "3 of its rows have no genotypes" in caplog.text
    assert (result.summary["rows"], result.summary["rows_dropped"]) == (195, 8)
    counts, known = np.ma.masked_less(COHORT.counts[:, 8:].T, 0), known.iloc[1:]
    means = np.ma.average(counts, 0, known.w.to_numpy())
    assert_same_fit(result, fit_table(tmp_path, COHORT.filled(means)[8:], known, weight="w"))


def test_held_out_people_are_scored_and_teach_nothing(tmp_path):
    people = PEOPLE.assign(day=np.arange(len(X)))
    held = {"time": "day", "holdout": 0.2}
    result = fit(tmp_path, COHORT.write(tmp_path / "data.bed"), people, **held)
    training = replace(COHORT, counts=COHORT.counts[:, : len(X) - 41])
    plain = fit_table(tmp_path, COHORT.filled(training.filled().mean(0)), people, **held)
    assert_same_fit(result, plain)
    assert result.summary["test"] == pytest.approx(plain.summary["test"], rel=1e-3)


def test_blocks_of_people_and_tiles_of_variants_change_nothing(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("proxflow.ingest.plink.reader._MOST_PEOPLE", 50)
    monkeypatch.setattr("proxflow.design.dense._WHOLE_CELLS", 0)
    monkeypatch.setattr("proxflow.design.dense._TILE_CELLS", 2000)
    monkeypatch.setattr("proxflow.solvers.problem.gram_pays", lambda training: False)
    path = COHORT.write(tmp_path / "data.bed")
    result = fit(tmp_path, path, test=path)
    assert_same_fit(result, trained.plain)
    errors = trained.expected(X) - PEOPLE.y
    assert result.summary["test"]["mse"] == pytest.approx(np.mean(errors**2), rel=1e-3)


def test_the_stores_hold_the_calls_once(tmp_path):
    cohort = Cohort.draw(1000, 8000)
    path = cohort.write(tmp_path / "data.bed", cohort.filled()[:, 0].round(3) + 0.5)
    run(tmp_path, {"data": {"path": path}, "model": {"lambdas": [0.3]}})
    stored = [file for file in (tmp_path / "results").glob(".*/**/*") if file.is_file()]
    assert 1 < sum(file.stat().st_size for file in stored) / path.stat().st_size < 1.5


def test_cases_and_controls_come_from_the_fam_file(tmp_path):
    status = np.where(X[:, 0] + RNG.normal(0, 0.3, len(X)) > 0.7, 2, 1)
    status[:2] = 0, -9
    path = COHORT.write(tmp_path / "data.bed", status)
    result = run(tmp_path, {"data": {"path": path}, "model": {"lambdas": [0.2]}})
    assert result.summary["rows_dropped"] == 2
    assert [name for name, value in result.coefficients.items() if value > 0] == ["rs0"]
    assert float(to_plink(load(result.folder)).split()[2]) == result.coefficients["rs0"]


def test_an_edited_table_or_variant_list_is_read_again(tmp_path):
    path = COHORT.write(tmp_path / "data.bed")
    fit(tmp_path, path)
    assert fit(tmp_path, path).computed == ()
    assert fit(tmp_path, path, PEOPLE.iloc[1:]).summary["rows"] == 202
    listing = path.with_suffix(".bim")
    listing.write_text(listing.read_text().replace("rs0\t", "first\t"))
    assert "first" in fit(tmp_path, path, PEOPLE.iloc[1:]).coefficients


@pytest.mark.parametrize("suffix", [".bed", ".pgen"])
def test_a_new_cohort_is_matched_by_variant_and_allele(trained, tmp_path, caplog, suffix):
    new = Cohort.draw(300, 203, seed=2)
    new = replace(new, counted=COHORT.counted, other=COHORT.other.copy())
    absent, changed = (int(name[2:]) for name in trained.used[:2])
    x = new.filled(X.mean(0))
    x[:, [absent, changed]] = X.mean(0)[[absent, changed]]
    new.other[changed] = "N"
    order = RNG.permutation(np.delete(np.arange(300), absent))
    path = new.swapped(RNG.random(300) < 0.5).variants(order).write(tmp_path / f"new{suffix}")
    predicted = trained.model.predict([path, trained.folder / "people.tsv"])
    np.testing.assert_allclose(predicted, trained.expected(x), atol=1e-3)
    assert f"lacks 2 of the {len(trained.used)} variants" in caplog.text


def test_the_commands_take_a_table_of_samples(trained, tmp_path, capsys):
    given = trained.result.folder, trained.folder / "data.bed", "--samples"
    PEOPLE.drop(columns="y").iloc[::-1].to_csv(table := tmp_path / "new.csv", index=False)
    command("predict", *given, table, "--keep", "IID", "--explain", 1, "-o", tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype={"IID": str})
    assert list(written.IID) == list(COHORT.people)
    np.testing.assert_allclose(written.prediction, trained.expected(X), atol=1e-3)
    assert "rs0" in set(written.reason_1)
    command("evaluate", *given, trained.folder / "people.tsv")
    mse = np.mean((written.prediction - PEOPLE.y) ** 2)
    assert json.loads(capsys.readouterr().out)["mse"] == pytest.approx(mse)


def test_a_model_names_only_the_variants_that_it_uses(trained):
    assert sorted(trained.model.description.schema.panel.names) == sorted(trained.used)


def test_a_model_refuses_what_it_cannot_score(trained, tmp_path):
    table = trained.folder / "people.tsv"
    strangers = replace(COHORT, names="chr1:" + COHORT.names).write(tmp_path / "new.bed")
    for data, message in [
        ([strangers, table], "has none of the .* variants"),
        (trained.folder / "data.bed", "no column 'age'.*\n.*--samples"),
        (table, "has no variants"),
        ({"age": 50, "site": "north"}, "has no variants"),
    ]:
        with pytest.raises(ProxflowError, match=message):
            trained.model.predict(data)
    with pytest.raises(ProxflowError, match="--format plink"):
        to_sql(trained.model)
    with pytest.raises(ProxflowError, match="no variant a weight"):
        to_plink(load(trained.plain.folder))


def test_the_score_file_lists_the_coefficients(trained, tmp_path):
    command("export", trained.result.folder, "--format", "plink", "-o", tmp_path / "model.score")
    lines = [line.split("\t") for line in (tmp_path / "model.score").read_text().splitlines()]
    expected = {name: trained.result.coefficients[name] for name in trained.used}
    assert {name: float(weight) for name, _, weight in lines} == pytest.approx(expected)
    assert all(allele == COHORT.counted[int(name[2:])] for name, allele, _ in lines)


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
def test_plink_gives_the_genetic_part_of_the_prediction(trained, tmp_path):
    (tmp_path / "model.score").write_text(to_plink(trained.model))
    path = COHORT.swapped(np.arange(300) % 2 == 0).write(tmp_path / "new.bed")
    score = "plink2 --bfile new --memory 640 --threads 1 --score model.score cols=scoresums"
    subprocess.run(score.split(), cwd=tmp_path, check=True, capture_output=True)
    sums = pd.read_csv(tmp_path / "plink2.sscore", sep="\t").SCORE1_SUM
    whole = trained.model.predict([path, trained.folder / "people.tsv"])
    np.testing.assert_allclose(sums, whole - trained.expected(0 * X), atol=1e-3)


def cut(path, suffix, keep):
    file = path.with_suffix(suffix)
    file.write_bytes(file.read_bytes()[:keep])


def relist(path, suffix, change):
    file = path.with_suffix(suffix)
    file.write_text("".join(change(file.read_text().splitlines(keepends=True))))


def second_file(path, cohort):
    cohort.write(path.with_stem("data2"))


DAMAGE = {
    r"data.bed is truncated: it has 15,203 bytes": lambda p: cut(p, ".bed", -100),
    r"data.bed is truncated: it has 15,252 bytes": lambda p: cut(p, ".bed", -51),
    r"data.bed does not start as": lambda p: cut(p, ".bed", 0),
    r"data.pgen is truncated or damaged": lambda p: cut(p, ".pgen", -100),
    r"190 people, and data.bed holds 201 to 204": lambda p: relist(p, ".fam", lambda x: x[:190]),
    r"data.fam lists 202 .*data.bed holds more": lambda p: relist(p, ".fam", lambda x: x[1:]),
    r"204 .* data.bed holds fewer": lambda p: relist(p, ".fam", lambda x: [*x, "a a 0 0 0 0"]),
    r"lists 202 people, and data.pgen holds 203": lambda p: relist(p, ".psam", lambda x: x[:-1]),
    r"299 variants, and data.pgen holds 300": lambda p: relist(p, ".pvar", lambda x: x[:-1]),
    r"data.bed is too long": lambda p: relist(p, ".bim", lambda x: x[:-1]),
    r"data.bim, line 300: there are 5 fields": lambda p: cut(p, ".bim", -3),
    r"data.bed cannot be read without data.bim": lambda p: p.with_suffix(".bim").unlink(),
    r"data.fam repeats the IID '0001'": lambda p: relist(p, ".fam", lambda x: [x[1], *x[1:]]),
    r"data.bim repeats the variant ID 'rs1'": lambda p: relist(p, ".bim", lambda x: [x[1], *x[1:]]),
    r"more\) repeats the variant ID 'rs0'": lambda p: second_file(p, COHORT.variants([0])),
    r"data2.fam does not list the people": lambda p: second_file(
        p, replace(COHORT, people=COHORT.people[::-1])
    ),
}  # fmt: skip


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_fileset_is_refused(tmp_path, message):
    suffix = ".pgen" if "pgen" in message else ".bed"
    DAMAGE[message](COHORT.write(tmp_path / f"data{suffix}"))
    with pytest.raises(ProxflowError) as refusal:
        fit(tmp_path, sorted(tmp_path.glob(f"data*{suffix}")))
    assert re.search(message, str(refusal.value).replace(f"{tmp_path}/", ""))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PEOPLE.assign(IID="P" + PEOPLE.IID), "No IID of .*people.tsv is in .*'P0000'.*'0000'"),
        (pd.concat([PEOPLE, PEOPLE.iloc[:1]]), "people.tsv repeats the IID '0000'"),
        (PEOPLE.rename(columns={"IID": "eid"}), "people.tsv has no column 'IID'"),
        (PEOPLE.assign(y=PEOPLE.y.mask(PEOPLE.index == 9, np.inf)), "IID 0009, column 'y'"),
    ],
)
def test_a_table_that_cannot_be_joined_is_refused(tmp_path, table, message):
    with pytest.raises(ProxflowError, match=message):
        fit(tmp_path, COHORT.write(tmp_path / "data.bed"), table)


def test_a_table_of_samples_is_never_taken_for_more_rows(tmp_path):
    PEOPLE.to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.raises(ProxflowError, match=r"data\.samples is only for the format plink"):
        fit(tmp_path, path)
