"""The examples in the README and in the pages on the workflow, as they are printed."""

import re
import shlex

from running import CHECKOUT, Result, proxflow, snakemake, write_table
from toy_data import write_toy

from proxflow.config.study import load_study


def examples(page, language):
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def write_labelled(path, target):
    write_toy(path)
    path.write_text(path.read_text().replace("city,y\n", f"city,{target}\n"))


def test_the_readme_commands(tmp_path):
    for name in ("reviews.csv", "labelled.csv"):
        write_labelled(tmp_path / name, "label")
    write_table(tmp_path / "new.csv", {"a": [3, -3], "b": [0, 0], "city": ["Oslo", "Lima"]})
    for line in re.findall(r"^proxflow (.*)", "".join(examples("README.md", "sh")), re.M):
        done = proxflow(tmp_path, *shlex.split(line, comments=True))
    assert [row["prediction"] for row in Result(tmp_path).table("scores.csv")] == ["yes", "no"]
    assert '"auc"' in done.stdout


def test_the_readme_estimator(capsys):
    (example,) = examples("README.md", "python")
    exec(example, {})
    _, accuracy = map(float, capsys.readouterr().out.split())
    assert accuracy > 0.97


def test_the_module(tmp_path):
    (example,) = (each for each in examples("docs/caching.md", "python") if "module" in each)
    (outer := tmp_path / "Snakefile").write_text(example)
    write_labelled(tmp_path / "customers.csv", "left")
    snakemake(tmp_path, "--cores", "2", "--force-use-threads", snakefile=outer)
    assert Result(tmp_path / "results" / "churn").summary["rows"] == 200


def test_the_cluster_sections_are_valid(tmp_path):
    kinds = []
    for example in examples("docs/clusters.md", "yaml"):
        (config := tmp_path / "config.yaml").write_text("data: {path: a.csv}\n" + example)
        kinds.append(load_study([config]).config.cluster.kind)
    assert kinds == ["ssh", "address"]
