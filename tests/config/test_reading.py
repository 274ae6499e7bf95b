import glob
import math

import pytest

import proxflow
from proxflow.config import LambdaGrid
from proxflow.config.study import load_study, study_of
from proxflow.errors import ProxflowError

DATA = "data:\n  path: train.csv\n  target: y\n"


def load(folder, text, name="my.yaml"):
    (folder / name).write_text(text)
    return load_study([folder / name])


def test_numbers_follow_yaml_1_2(tmp_path):
    text = "model: {lambdas: [1e-3, 010], bounds: {x: [-.inf, 1e2], z: [0, null]}}\n"
    config = load(tmp_path, DATA + text + "solver: {max_passes: 1e3}").config
    assert config.model.lambdas == (0.001, 10)
    assert config.model.bounds == {"x": (-math.inf, 100), "z": (0, None)}
    assert config.solver.max_passes == 1000


@pytest.mark.parametrize("name", ["no", "true", "True", "007", "1.50", "1e3", "+1", "2024-01-02"])
def test_labels_and_columns_stay_as_typed(tmp_path, name):
    config = load(
        tmp_path,
        f"data: {{path: a.csv, target: {name}, positive: {name}, ignore: [{name}]}}\n"
        f"model: {{class_weight: {{{name}: 2}}, penalty: group_lasso, groups: {{g: [{name}]}}}}\n",
    ).config
    assert (config.data.target, config.data.positive, config.data.ignore) == (name, name, (name,))
    assert config.model.class_weight == {name: 2}
    assert config.model.groups == {"g": (name,)}


def test_null_is_a_spelling_in_a_list_and_the_default_elsewhere(tmp_path):
    config = load(tmp_path, DATA + "  missing: [NULL, -200]\n  weight: null\nmodel:\n").config
    assert config.data.missing == ("NULL", "-200")
    assert config.data.weight is None


def test_cluster_options_keep_their_types(tmp_path):
    config = load(tmp_path, DATA + "cluster: {memory: 2GB, options: {a: no, b: true, c: 4}}").config
    assert config.cluster.options == {"a": "no", "b": True, "c": 4}
    assert config.cluster.memory == 2 * 10**9


def test_one_value_stands_for_a_list(tmp_path):
    text = "  text: body\nmodel: {lambdas: 0.1}\ngrid: {model.penalty: ridge}"
    (experiment,) = load(tmp_path, DATA + text).experiments
    assert experiment.config.data.text == ("body",)
    assert experiment.config.model.lambdas == (0.1,)
    assert experiment.config.model.penalty == "ridge"


def test_a_count_of_lambdas(tmp_path):
    config = load(tmp_path, DATA + "model: {lambdas: {count: 8, min_ratio: 1e-2}}").config
    assert config.model.lambdas == LambdaGrid(count=8, min_ratio=0.01)


def test_paths_start_at_the_config_and_the_name_is_its_stem(tmp_path):
    config = load(tmp_path, DATA + "  test: [s3://bucket/t.csv, /t.csv]").config
    assert config.data.path == (str(tmp_path / "train.csv"),)
    assert config.data.test == ("s3://bucket/t.csv", "/t.csv")
    assert config.name == "my"
    assert study_of(proxflow.read_settings(tmp_path / "my.yaml")).config == config


def test_brackets_in_the_folder_are_no_part_of_a_pattern(tmp_path):
    folder = tmp_path / "run [2]"
    folder.mkdir()
    (folder / "a.csv").touch()
    (pattern,) = load(folder, "data: {path: '*.csv'}").config.data.path
    assert glob.glob(pattern) == [str(folder / "a.csv")]  # noqa: PTH207


def test_later_files_and_overrides_replace_single_keys(tmp_path):
    load(tmp_path, DATA + "cv: {folds: 3, seed: 1}")
    (tmp_path / "more.yaml").write_text("cv: {seed: 2}")
    files = [tmp_path / "my.yaml", tmp_path / "more.yaml"]
    config = load_study(files, {"name": "other", "data": {"target": "z"}}).config
    assert (config.name, config.data.target, config.cv.folds, config.cv.seed) == (
        "other",
        "z",
        3,
        2,
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model:\n  penalti: ridge", ["line 5", "model.penalti", "mean model.penalty?"]),
        ("modle: {}", ["line 4", "mean model?"]),
        ("penalty: ridge", ["mean model.penalty?"]),
        ("model: {folds: 3}", ["mean cv.folds?"]),
        ("cv: {zzz: 3}", ["cv.zzz", "folds, seed"]),
        ("model: {lambdas: {cuont: 3}}", ["mean model.lambdas.count?"]),
        ("model: {penalty: laso}", ["model.penalty", "'laso'", "mean lasso?"]),
        ("model: {alpha: 1, penalty: l1}\ncv: {seed: x}", ["lambdas?", "lasso?", "5: cv.seed"]),
        ("cluster: {memory: 500}", ["cluster.memory", "500 bytes", "unit"]),
        ("model: {loss: logistc}", ["mean logistic?"]),
        ("model: {lambdas: [-1]}", ["model.lambdas"]),
        ("model: {lambdas: [.nan]}", ["model.lambdas"]),
        ("model: {lambdas: []}", ["model.lambdas"]),
        ("model: {bounds: {x: [1, 0]}}", ["model.bounds.x", "low <= high"]),
        ("model: {bounds: {x: [1]}}", ["model.bounds", "[low, high]"]),
        ("model: ridge", ["model", "keys and values"]),
        ("features: {hash_bits: 40}", ["features.hash_bits", "26"]),
        ("cluster: {memory: lots}", ["cluster.memory", "2GB"]),
        ("cv: {outer: 1}", ["cv.outer", "from 2 to 20"]),
        ("  test: t.csv\n  holdout: 0.2", ["line 5", "data.holdout", "data.test"]),
        ("  target: z", ["line 4", "data.target is given twice"]),
        ("model: [", ["line 4", "not valid YAML"]),
        ("a: &a [*a]", ["too large"]),
        ("cv: {seed: !!python/name:os.getcwd ''}", ["line 4", "not valid YAML"]),
    ],
)
def test_a_mistake_names_its_place_and_remedy(tmp_path, text, words):
    with pytest.raises(ProxflowError) as raised:
        load(tmp_path, DATA + text)
    assert [word for word in ["my.yaml", *words] if word not in str(raised.value)] == []


@pytest.mark.parametrize("text", ["", "- a", "model: {penalty: ridge}"])
def test_a_config_needs_data(tmp_path, text):
    with pytest.raises(ProxflowError, match="data"):
        load(tmp_path, text)


def test_a_data_file_is_not_parsed_as_a_config(tmp_path):
    (tmp_path / "rows.csv").write_text("a: [,b\n" * 20_000)
    with pytest.raises(ProxflowError, match=r"not a config.*proxflow init"):
        load_study([tmp_path / "rows.csv"])


@pytest.mark.parametrize("name", ["..", "../up", "a/b", "/tmp", ".cache", "", "a{b}", "-n", "a\n"])
def test_a_name_cannot_leave_its_folder(name):
    with pytest.raises(ProxflowError, match="cannot name a folder"):
        study_of({"name": name, "data": {"path": "a.csv"}})
