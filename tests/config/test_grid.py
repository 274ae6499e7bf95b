import re

import pytest
from running import CHECKOUT, run

from proxflow.config.study import load_study, study_of
from proxflow.config.validation import KEYS
from proxflow.errors import ConfigError


def experiments(**settings):
    return study_of({"data": {"path": "a.csv", "target": "y"}, **settings}).experiments


def test_no_grid_is_one_experiment():
    assert [(e.id, e.choices) for e in experiments()] == [("main", {})]


def test_combinations_that_differ_in_no_effect_run_once():
    grid = {"model.penalty": ["lasso", "elastic_net", "lasso"], "model.l1_ratio": [0.2, 0.8]}
    assert [e.id for e in experiments(grid=grid)] == [
        "penalty=lasso",
        "penalty=elastic_net,l1_ratio=0.2",
        "penalty=elastic_net,l1_ratio=0.8",
    ]


@pytest.mark.parametrize(
    ("grid", "count"),
    [
        ({"features.text_weighting": ["tfidf", "count"], "features.idf": ["smooth", "plain"]}, 3),
        ({"model.lambdas": [[1, 0.1], [0.1, 1, 1]]}, 1),
        ({"data.ignore": [["a", "b"], ["b", "a"], []]}, 2),
        ({"features.drop_first": ["auto", False, True]}, 2),
        ({"features.bins": [None, 4]}, 2),
    ],
)
def test_spellings_of_one_experiment_are_merged(grid, count):
    assert len(experiments(grid=grid)) == count


def test_drop_first_follows_the_penalty():
    found = experiments(grid={"model.penalty": ["none", "ridge"]})
    assert [e.config.features.drop_first for e in found] == [True, False]


def test_ids_are_distinct_folder_names():
    values = [["../a"], ["a"], ["A"], ["<b>"], ["x" * 300], ["x" * 301]]
    ids = [e.id for e in experiments(grid={"data.ignore": values})]
    assert len({name.lower() for name in ids}) == len(values)
    assert all(re.fullmatch(r"\w[\w=,.-]{,130}", name) for name in ids)


@pytest.mark.parametrize(
    ("model", "key"),
    [
        ({"l1_ratio": 0.5}, "l1_ratio"),
        ({"groups": {"g": ["a"]}}, "groups"),
        ({"penalty": "none", "lambdas": [1]}, "lambdas"),
        ({"penalty": "none", "relax": True}, "relax"),
        ({"loss": "squared", "class_weight": "balanced"}, "class_weight"),
        ({"loss": "poisson", "threshold": 0.2}, "threshold"),
    ],
)
def test_a_model_key_without_effect_is_refused(model, key):
    with pytest.raises(ConfigError, match=f"model.{key}: has no effect"):
        experiments(model=model)


def test_an_effect_in_one_experiment_is_enough():
    found = experiments(model={"l1_ratio": 0.9}, grid={"model.penalty": ["ridge", "elastic_net"]})
    assert found[1].config.model.l1_ratio == 0.9


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"model": {"loss": "hinge", "penalty": "none"}}, "no unique optimum"),
        ({"model": {"loss": "hinge", "relax": True}}, "relax.*no unique optimum"),
        ({"model": {"loss": "hinge", "lambdas": [1, 0]}}, "lambdas.*no unique optimum"),
        ({"model": {"loss": "hinge"}, "solver": {"step": "fixed"}}, "Lipschitz"),
        (
            {"model": {"loss": "poisson"}, "solver": {"method": "ista", "step": "fixed"}},
            "Lipschitz",
        ),
        ({"solver": {"method": "gd"}}, "smooth penalty"),
        ({"cv": {"folds": 0}}, "one value"),
        ({"cv": {"folds": 0}, "model": {"lambdas": [1, 2]}}, "one value"),
        ({"grid": {"data.target": ["a", "b"]}}, "cannot vary"),
        ({"grid": {"cv.seed": [1, 2]}}, "cannot vary"),
        ({"grid": {"cluster.workers": [1, 2]}}, "cannot vary"),
        ({"grid": {"model.penalti": ["ridge"]}}, "mean model.penalty"),
        ({"grid": {"model.penalty": ["ridge", "laso"]}}, "grid.model.penalty.*mean lasso"),
        ({"grid": {"model.penalty": []}}, "no values"),
        ({"grid": {"model.l1_ratio": [0.1, 0.2]}}, "grid.model.l1_ratio: has no effect"),
        ({"grid": {"model.loss": ["squared", "logistic"]}}, "no metric compares"),
        ({"grid": {"features.bins": list(range(2, 1000)), "features.ngrams": [1, 2]}}, "1,996"),
        ({"grid": {k: list(range(999)) for k in KEYS if "features" in k}}, "limit is 10,000"),
    ],
)
def test_refusals(settings, reason):
    with pytest.raises(ConfigError, match=reason):
        experiments(**settings)


def test_an_impossible_corner_of_a_grid_is_listed_and_not_run():
    grid = {"solver.method": ["gd", "ista"], "model.penalty": ["ridge", "lasso"]}
    assert [e.id for e in experiments(grid=grid) if e.refusal] == ["method=gd,penalty=lasso"]


@pytest.mark.parametrize("recipe", sorted(CHECKOUT.glob("config/*.yaml")), ids=lambda p: p.stem)
def test_every_recipe_is_valid(recipe):
    assert all(e.refusal is None for e in load_study([recipe]).experiments)


def test_the_reference_lists_every_key():
    reference = (CHECKOUT / "docs" / "config.md").read_text()
    sections = dict(re.findall(r"^## `(\w+)`$(.*?)(?=^## |\Z)", reference, re.S | re.M))
    listed = {
        f"{section}.{key}"
        for section, text in sections.items()
        for key in re.findall(r"^\| `(\w+)` \|", text, re.M)
    }
    assert listed == set(KEYS)


def test_the_examples_in_the_reference_run(tmp_path):
    reference = (CHECKOUT / "docs" / "config.md").read_text()
    counts = []
    for example in re.findall(r"```yaml\n(.*?)```", reference, re.S):
        (tmp_path / "example.yaml").write_text(example)
        counts.append(len(run(tmp_path, tmp_path / "example.yaml").experiments))
    assert counts == [1, 3]
