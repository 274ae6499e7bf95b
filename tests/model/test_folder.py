"""What a saved model keeps, what it must not keep, and folders that cannot be used."""

import hashlib
import io
import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from made_tables import EXECUTOR, every_term, make_table, prepare, with_calls
from scipy.sparse import csr_array
from scored_rows import source_of

import proxflow
from proxflow.config.settings import DataConfig
from proxflow.data.records import pack, unpack
from proxflow.data.table import Rows
from proxflow.errors import ProxflowError
from proxflow.features.featurizer import AnyTerm
from proxflow.metrics import Task
from proxflow.model import annotated, build_model
from proxflow.model.linear import Linear

FORMAT_1 = Path(__file__).parent / "format_1"


def save(done, weights, folder):
    fitted = done.table.schema, DataConfig(), Task("squared", ()), weights[:, None], np.ones(1)
    model = build_model(done.featurizer, done.design, done.scaling, *fitted)
    names, errors = np.array(done.names, object).take, source_of(np.zeros(30), np.arange(30.0))
    annotated(model, weights[:, None], done.scaling.mean[:, -1], names, errors, EXECUTOR).save(
        folder
    )
    return proxflow.load(folder)


def rows_of(table):
    (chunk,) = table.chunks
    return unpack(Rows, chunk.load())


@pytest.fixture(scope="module")
def designs():
    table, features = every_term()
    matrix = np.random.default_rng(0).poisson(0.5, (30, 8)) + np.eye(8)[[2, 5]].sum(0)
    sparse = make_table(range(30), sparse=csr_array(matrix))
    covariates = make_table(range(30), {"age": np.arange(30)}, {"site": ["a", "b"] * 15})
    cohort = with_calls(covariates, np.random.default_rng(0).integers(-1, 3, (8, 30)))
    return prepare(table, **features), prepare(sparse), prepare(cohort)


def test_the_designs_have_every_kind_of_term(designs):
    assert {type(t) for done in designs for t in done.featurizer.terms} == set(get_args(AnyTerm))


@pytest.mark.parametrize("share", [0, 0.01, 0.1, 0.5, 1])
def test_a_model_of_any_features_gives_the_designs_margins(designs, share, tmp_path):
    rng = np.random.default_rng(1)
    for done in designs * 3:
        weights = rng.normal(size=done.design.features) * (rng.random(done.design.features) < share)
        rows, model = rows_of(done.table), save(done, weights, tmp_path)
        margins = model.linear.margins(rows)
        expected = done.matrix(-1) @ weights + 1 + rows.offset
        np.testing.assert_allclose(margins.values[:, 0], expected, atol=1e-9)
        assert not margins.unseen.any()
        assert model.linear.margins(rows, np.arange(0)).values.shape == (0, 1)
        np.testing.assert_allclose(
            model.linear.margins(rows, np.array([7])).values, [expected[[7]]]
        )


def test_no_value_that_the_model_does_not_use_can_be_read_from_it(tmp_path):
    def table(addresses):
        numeric = {"salary": 50_000.5 + np.arange(952), "loan": [123456.75] * 952}
        lists = [[f"cc-{address}"] for address in addresses]
        levels = {"email": addresses, "copies": lists, "plan": ["a", "b"] * 476}
        return make_table(range(952), numeric, levels, {"note": addresses})

    addresses = [f"person{i:03}@example.org" for i in range(952)]
    done = prepare(table(addresses), bins={"salary": 8}, interactions=[["email", "plan"]])
    used = [f"email={address}" for address in addresses[:35]] + ["salary=[-inf, 50119)"]
    used += [f"email={addresses[40]}*plan=a", f"copies=cc-{addresses[41]}"]
    weights = np.isin(done.names, used).astype(float)
    assert weights.sum() == len(used)
    model = save(done, weights, tmp_path)

    content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert [i for i in range(952) if b"person%03d" % i in content] == [*range(35), 40, 41]
    numbers = [*done.featurizer.terms[1].edges, 123456.75]
    assert [x for x in numbers if np.float64(x).tobytes() in content] == [50119]

    # Levels without a weight are still told from new ones.
    new = table(addresses[:900] + [f"new{i}@example.org" for i in range(52)])
    assert model.linear.margins(rows_of(new)).unseen.tolist() == [52, 52, 0]


@pytest.mark.parametrize("name", ["text", "every_term", "libsvm"])
def test_a_model_of_format_1_keeps_its_tokenizer_and_hash_size(name, tmp_path):
    expected = json.loads((FORMAT_1 / name / "expected.json").read_bytes())
    old = proxflow.load(FORMAT_1 / name)
    old.save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == 2
    rows = csr_array(expected["rows"]) if name == "libsvm" else pd.DataFrame(expected["rows"])
    rounding = 0 if name == "text" else 1e-14  # Dense sums are in the order of the machine's BLAS.
    for model in (old, proxflow.load(tmp_path)):
        np.testing.assert_allclose(model.decision_function(rows), expected["margins"], 0, rounding)


def replace_arrays(folder, content):
    """With a checksum to match, as a tool that edits models would leave them."""
    header = json.loads((folder / "model.json").read_bytes())
    header["arrays_sha256"] = hashlib.sha256(content).hexdigest()
    (folder / "model.json").write_text(json.dumps(header))
    (folder / "arrays.npz").write_bytes(content)


def archive(arrays):
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1 / "every_term", tmp_path / "model")


@pytest.mark.parametrize(
    "content",
    [b"", b"PK\x03\x04 torn", b"text", zipped("intercept.npy", b"\x93NUMPY"), archive({"a": [{}]})],
    ids=["empty", "torn", "no archive", "torn member", "pickle"],
)
def test_a_bad_archive_gives_a_short_error(folder, content):
    replace_arrays(folder, content)
    with pytest.raises(ProxflowError, match=r"arrays\.npz is damaged"):
        proxflow.load(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "[" * 100_000,
        lambda text: f"[{text}]",
        lambda text: text.replace('"positive": 1', '"positive": 2'),
        lambda text: text.replace('"class_values": null', '"class_values": [1]'),
    ],
    ids=["deep", "in a list", "positive class", "class values"],
)
def test_a_bad_header_gives_a_short_error(folder, change):
    (folder / "model.json").write_text(change((folder / "model.json").read_text()))
    with pytest.raises(ProxflowError, match=r"model\.json is damaged"):
        proxflow.load(folder)


@pytest.mark.parametrize("place", [-1, 10**7])
@pytest.mark.parametrize("name", ["dense.places", "sparse.places", "row_norm.addresses"])
@pytest.mark.parametrize("version", [1, 2])
def test_an_index_out_of_range_gives_a_short_error(folder, version, name, place):
    if version == 2:
        proxflow.load(folder).save(folder)
    arrays = dict(np.load(folder / "arrays.npz"))
    arrays[name][0] = place
    replace_arrays(folder, archive(arrays))
    with pytest.raises(ProxflowError, match=r"arrays\.npz is damaged"):
        proxflow.load(folder)


def test_whichever_array_is_wrong_the_model_is_refused_or_runs(designs, tmp_path):
    done = designs[0]
    model = save(done, np.ones(done.design.features), tmp_path)
    arrays, rows = dict(pack(model.linear)), rows_of(done.table)
    refused = 0
    for name, array in arrays.items():
        is_number = array.dtype.kind in "if"
        for wrong in (array[None], array + 10**6 if is_number else array, array.ravel()[:-1]):
            linear = None
            with suppress(KeyError, TypeError, ValueError):
                linear = unpack(Linear, arrays | {name: np.asarray(wrong)})
                linear = linear if linear.is_sound(done.table.schema) else None
            refused += linear is None
            assert linear is None or linear.margins(rows).values.shape == (rows.count, 1)
    assert refused > len(arrays)


def test_wrong_names_means_or_errors_give_a_short_error(designs, tmp_path):
    save(designs[0], np.ones(designs[0].design.features), tmp_path)
    arrays = dict(np.load(tmp_path / "arrays.npz"))
    for name, wrong in {
        "legend.means": arrays["legend.means"][1:],
        "legend.names.data": np.full_like(arrays["legend.names.data"], 255),
        "errors.cuts": np.zeros(1),
        "errors.quantiles": arrays["errors.quantiles"][:, ::-1],
    }.items():
        replace_arrays(tmp_path, archive(arrays | {name: wrong}))
        with pytest.raises(ProxflowError, match=r"arrays\.npz is damaged"):
            proxflow.load(tmp_path)
