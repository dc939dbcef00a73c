"""ONNX Runtime must give Hooke's own predictions and intervals."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import hooke
from hooke import LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::hooke.HookeWarning")
SMALL = {"hidden_layer_sizes": (8, 8), "max_steps": 60, "random_state": 0}
ROUNDING = 1e-5
"""A linear member multiplies the raw stamp of 1.7e12, so the order of its sum shows."""
SAVED = Path(__file__).parent / "estimators" / "saved"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def session(path="model.onnx"):
    onnx.checker.check_model(path, full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    return runtime.InferenceSession(path, options)


def run(X, loaded=None):
    """Every output by name, with the columns given as the manual says."""
    loaded, feed = loaded or session(), {}
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    names = json.loads(loaded.get_modelmeta().custom_metadata_map["inputs"])
    types = {one.name: one.type for one in loaded.get_inputs()}
    for column, name in names.items():
        cells = frame[column]
        if types[name] == "tensor(string)":
            feed[name] = cells.astype(str).where(cells.notna(), "").to_numpy(object)
        elif cells.dtype.kind == "M":
            feed[name] = ((cells - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy()
        else:
            feed[name] = cells.to_numpy(float)
    return dict(zip([o.name for o in loaded.get_outputs()], loaded.run(None, feed), strict=True))


def assert_same(model, X, level=0.9, tolerance=1e-9):
    model.to_onnx("model.onnx", **({} if level == 0.9 else {"level": level}))
    name = getattr(model.model_.origin, "exposure", None)
    exposure = np.linspace(0.5, 4, X.shape[0]) if name else None
    found = run(X.assign(**{name: exposure}) if name else X)
    if hasattr(model, "classes_"):
        assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-9)
        assert found["prediction"].tolist() == model.predict(X).tolist()
        return
    expected = {"prediction": model.predict(X) * (1 if exposure is None else exposure)}
    if model.model_.intervals:
        ends = model.predict_interval(X, level, exposure)
        expected["lower"], expected["upper"] = np.moveaxis(ends, -1, 0)
    assert list(found) == list(expected)
    for name, values in expected.items():
        assert_allclose(found[name], values, 0, tolerance * np.abs(values).max(), strict=True)


def table(random, n):
    X = pd.DataFrame(
        {
            "id": [f"order-{k:05}" for k in range(n)],
            "size": random.lognormal(size=n),
            "stamp": 1.7e12 + random.normal(size=n),
            "reading": np.where(random.random(n) < 0.05, -999, random.uniform(0, 9, n)),
            "colour": random.choice(["Red", "dark blue", "зелёный", None], n),
            "street": [f"street {k}" for k in random.integers(0, 150, n)],
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.uniform(0, 1500, n), "D"),
            "is_new": random.random(n) < 0.5,
        }
    )
    noise = np.where(X["colour"].isna(), 0.6, 0.1) * random.normal(size=n)
    y = np.sqrt(X["size"]) * np.exp(noise + 0.3 * (X["colour"] == "Red")) + X["is_new"]
    X.loc[random.random(n) < 0.1, "size"] = np.nan
    return X.assign(sold=X["sold"].dt.round("s")), y.to_numpy()


@pytest.fixture(scope="module")
def rows():
    """Training rows, their targets, and new rows with every kind of odd cell."""
    random = np.random.default_rng(0)
    (X, y), (new, _) = table(random, 900), table(random, 60)
    new.loc[:9, "colour"] = [
        "RED",
        " red ",
        "Dark Blue",
        "ЗЕЛЁНЫЙ",
        "pink",
        "",
        " ",
        "NA",
        "?",
        "-",
    ]
    new.loc[:2, "street"] = ["nowhere", None, "STREET 7 "]
    new.loc[10:12, ["size", "stamp"]] = [[1e9, 0], [-1e9, np.nan], [np.nan, 1e30]]
    new.loc[13, "sold"] = pd.NaT
    return X, y, new


def test_a_blend_on_every_kind_of_column(rows):
    X, y, new = rows
    model = MLPRegressor(cv=2, **SMALL).fit(X, y)
    columns = {column.name: column for column in model.encoding_.columns}
    assert columns["street"].is_lookup
    assert columns["sold"].cycles
    assert columns["reading"].missing
    assert len(model.model_.active) > 1
    assert_same(model, new, level=0.7, tolerance=ROUNDING)
    loaded = session()
    assert [(one.name, one.shape) for one in loaded.get_inputs()] == [
        (name, ["rows"]) for name in X.columns[1:]
    ]
    everything = run(new, loaded)
    among_many = model.predict(pd.concat([new] * 340))[: len(new)]
    assert_allclose(everything["prediction"], among_many, atol=ROUNDING)
    for part in (slice(0), slice(5, 7), slice(11, 12)):  # no rows, only blank text, one row
        for name, values in run(new[part], loaded).items():
            assert_allclose(values, everything[name][part], atol=ROUNDING)


def test_networks_with_ramps_for_classes(rows):
    X, y, new = rows
    model = MLPClassifier(penalty="sparse", gamma=1.0, ensemble=2, **SMALL)
    assert_same(model.fit(X, np.array(list("abc"))[np.digitize(y, [1, 2])]), new)


def test_a_network_with_many_outputs_and_a_log_link(regression):
    X, y = regression
    model = MLPRegressor(gamma=[1.0], loss="gamma", activation="tanh", ensemble=2, cv=2, **SMALL)
    assert_same(model.fit(X, np.column_stack([y, 100 * y**2]) + 5), 3 * X)


@pytest.mark.parametrize(
    "loss", ["squared_error", "huber", "poisson", "gamma", "tweedie", "quantile"]
)
def test_every_loss(rows, loss):
    X, y, new = rows
    model = LinearRegressor(gamma=[30.0], cv=2, loss=loss).fit(X, y)
    assert_same(model, new.drop([10, 11, 12]), tolerance=ROUNDING)


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [1.0, 2.0, 5.0], ["no", "yes"]])
def test_labels_keep_their_type(regression, labels):
    X, y = regression
    model = LinearClassifier(gamma=1.0).fit(X, np.array(labels)[y.astype(int) % len(labels)])
    assert_same(model, 1000 * X)
    assert run(X)["prediction"].dtype.kind == np.array(labels).dtype.kind.replace("U", "O")
    assert json.loads(session().get_modelmeta().custom_metadata_map["classes"]) == labels


def test_arrays_with_missing_values_sparse_arrays_and_one_column_of_targets(regression):
    X, y = regression
    assert_same(LinearRegressor().fit(sparse.csr_array(X), y[:, None]), X)
    holed = np.where(X > 2, np.nan, X)
    assert_same(LinearRegressor("l1", gamma=50.0).fit(holed, y), np.where(X < -1, np.nan, holed))
    with pytest.raises(ValueError, match="no prediction intervals"):
        LinearRegressor(gamma=1.0).fit(X, y).to_onnx("model.onnx", level=0.9)


def test_only_lookups_with_50000_levels(random):
    X = pd.DataFrame({"item": np.tile([f"i{k}" for k in range(50_000)], 3)})
    model = LinearRegressor(gamma=1.0, column_types={"item": "category"})
    model.fit(X, random.normal(size=len(X)))
    assert model.encoding_.n_levels == 50_000
    assert_same(model, pd.DataFrame({"item": ["i0", "I49999", "i50000", None]}))


def test_levels_that_differ_by_case_or_spaces_alone_and_codes(random):
    genes, codes = ["AA", "Aa", "aa", " aa", "NA"], [7, 10, 205]
    X = pd.DataFrame({"gene": random.choice(genes, 300), "code": random.choice(codes, 300)})
    y = X["gene"].map(genes.index) + X["code"] / 100 + random.normal(size=300)
    model = LinearRegressor(column_types={"gene": "exact", "code": "category"}).fit(X, y)
    assert_same(model, pd.DataFrame({"gene": [*genes, "aA"], "code": [7, 10, 205, 8, np.nan, 7]}))


def test_columns_named_like_outputs_or_the_graphs_own_values(random):
    names = ["prediction", "prediction (input)", "lower", "probabilities", "_0.0", "__c1", "a b/ü"]
    X = pd.DataFrame(random.normal(size=(50, 7)), columns=names)
    assert_same(LinearRegressor().fit(X, X.sum(axis=1) + random.normal(size=50)), X)
    renamed = ["prediction (input) (input)", "prediction (input)", "lower (input)"]
    assert [one.name for one in session().get_inputs()] == renamed + names[3:]


def test_totals_for_an_exposure(random):
    X, years = pd.DataFrame({"age": random.normal(size=400)}), random.uniform(0.1, 9, 400)
    model = LinearRegressor(loss="poisson").fit(X, random.poisson(years) / years, years)
    model.to_onnx("model.onnx", exposure="years")
    years[0] = 0
    found = run(X.assign(years=years))
    assert_allclose(found["prediction"], model.predict(X) * years)
    ends = np.column_stack([found["lower"], found["upper"]])
    assert_allclose(ends, model.predict_interval(X, exposure=years), atol=1e-9)


def test_a_link_of_the_users_own(regression):
    @dataclass(frozen=True)
    class Odd(hooke.Huber):
        def predictions(self, outputs):
            return np.sinh(outputs)

    model = LinearRegressor(gamma=1.0, loss=Odd(1.0)).fit(*regression)
    with pytest.raises(TypeError, match="sinh"):
        model.to_onnx("model.onnx")
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.hooke")), ids=lambda path: path.stem)
def test_saved_models(path, random):
    model, cells = hooke.load(path), {}
    for column in getattr(model.encoding_, "columns", ()):
        numbers = random.uniform(column.low, column.high, 20)
        cells[column.name] = {
            "category": random.choice([*column.levels, "new"], 20),
            "date": pd.to_datetime(numbers.round(), unit="D") if column.kind == "date" else None,
        }.get(column.kind, numbers)
    assert_same(
        model, pd.DataFrame(cells) if cells else random.normal(size=(20, model.n_features_in_))
    )


def test_the_command(regression, hooke_command, monkeypatch):
    X, y = regression
    model = LinearRegressor().fit(X, y)
    model.save("model.hooke")
    result = hooke_command("export", ".", "--out", "model.onnx", "--level", 0.5)
    assert "prediction, lower, upper" in result.out
    assert_allclose(run(X)["upper"], model.predict_interval(X, 0.5)[:, 1])
    assert hooke_command("export", ".", "--out", "model.hooke").code
    assert_array_equal(hooke.load("model.hooke").predict(X), model.predict(X))
    assert "between 0 and 1" in hooke_command("export", ".", "--out", "m", "--level", 90).err
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "hooke.export._onnx")
    assert "hooke[onnx]" in hooke_command("export", ".", "--out", "model.onnx").err


def test_public_tables(data):
    for entry in json.loads((data / "tables" / "index.json").read_text()):
        X = pd.read_csv(data / "tables" / entry["file"], nrows=6000).sample(frac=1, random_state=0)
        y, estimator = X.pop(entry["target"]), LinearRegressor
        if entry["task"] != "regression":
            estimator = LinearClassifier
        assert_same(estimator(gamma=[10.0], cv=2).fit(X[:200], y[:200]), X[-300:])
