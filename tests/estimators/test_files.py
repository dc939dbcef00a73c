"""Saved models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold

import hooke
from hooke.estimators import _loading

SAVED = Path(__file__).with_name("saved")
QUICK = {"hidden_layer_sizes": (4,), "max_steps": 100, "ensemble": 2}


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize(
    "model",
    [
        hooke.LinearRegressor(),
        hooke.LinearRegressor(hooke.GaussianPrior(np.ones(6), np.eye(6)), cv=KFold(3)),
        hooke.LinearClassifier(hooke.ElasticNet(0.2)),
        hooke.MLPRegressor(penalty="auto", **QUICK),
        hooke.MLPClassifier(**QUICK),
    ],
    ids=type,
)
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_loaded_model_is_the_same(regression, tmp_path, model, form):
    X, y = form(regression[0]), regression[1]
    model.fit(
        X, np.where(y > 7, "high", "low") if "Classifier" in type(model).__name__ else y
    ).save(tmp_path / "m")
    loaded = hooke.load(tmp_path / "m")
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.search_.validation_error, model.search_.validation_error)
    assert (loaded.gamma_, loaded.effective_parameters_) == (
        model.gamma_,
        model.effective_parameters_,
    )


@pytest.mark.parametrize(
    "kind", ["LinearRegressor", "LinearClassifier", "MLPRegressor", "MLPClassifier"]
)
def test_models_of_format_1_still_open(kind):
    """These files are never to be written again: a new format needs a migration."""
    model, known = (
        hooke.load(SAVED / f"{kind}-1.hooke"),
        json.loads((SAVED / "expected.json").read_text()),
    )
    assert type(model).__name__ == kind
    assert_allclose(outputs(model, pd.DataFrame(known["rows"])), known[kind]["outputs"], rtol=1e-6)
    assert [model.gamma_, model.search_.error, model.effective_parameters_] == known[kind]["facts"]
    assert "Validation error" in model._repr_html_()


@pytest.fixture
def path(regression, tmp_path):
    hooke.MLPRegressor(gamma=1.0, **QUICK).fit(*regression).save(tmp_path / "model.hooke")
    return tmp_path / "model.hooke"


def test_any_damage_is_noticed(path, random):
    whole = path.read_bytes()
    flips = [
        whole[:k] + bytes([whole[k] ^ 4]) + whole[k + 1 :]
        for k in random.integers(len(whole), size=60)
    ]
    for damaged in [b"", b"a,b\n1,2\n", whole[:100], whole[:-1], *flips]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|newer"):
            hooke.load(path)


def test_a_newer_format_says_so(path):
    safetensors.numpy.save_file({}, path, {"format": "hooke", "format_version": "999"})
    with pytest.raises(ValueError, match="newer Hooke"):
        hooke.load(path)


def test_200000_labels_go_into_a_tensor(tmp_path, random):
    labels = np.array([f"customer {k:06}" for k in range(200_000)])
    X = {"who": np.tile(labels, 2)}
    y = np.tile(random.normal(size=len(labels)), 2)
    model = hooke.LinearRegressor(gamma=2.0, column_types={"who": "exact"}).fit(X, y)
    model.save(tmp_path / "m")
    with safetensors.safe_open(tmp_path / "m", "np") as file:
        description = file.metadata()["model"]
        [column] = json.loads(description)["model"]["encoding"]["columns"]
        assert sorted(json.loads(file.get_tensor(column["levels"]).tobytes())) == labels.tolist()
    assert len(description) < 10_000
    # Two rows against γ = 2: each level moves halfway from the mean to its own target.
    found = hooke.load(tmp_path / "m").predict({"who": labels[[0, 100_000, -1]]})
    assert_allclose(found, (y[[0, 100_000, -1]] + y.mean()) / 2, atol=1e-4)


def test_a_file_opens_after_arguments_are_added_and_removed(regression, tmp_path, monkeypatch):
    class LaterRelease(hooke.LinearRegressor):
        def __init__(self, penalty="l2", *, gamma="auto", n_jobs=-1, added="its default"):
            self.penalty, self.gamma, self.n_jobs, self.added = penalty, gamma, n_jobs, added

    model = hooke.LinearRegressor("l1", gamma=3.0, verbose=0).fit(*regression)
    model.save(tmp_path / "m")
    monkeypatch.setitem(_loading._CLASSES, "LinearRegressor", LaterRelease)
    loaded = hooke.load(tmp_path / "m")
    expected = {"penalty": "l1", "gamma": 3.0, "n_jobs": -1, "added": "its default"}
    assert clone(loaded).get_params() == expected
    assert not hasattr(loaded, "verbose")
    assert_array_equal(loaded.predict(regression[0]), model.predict(regression[0]))


def test_a_full_disk_leaves_the_earlier_model_whole(path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    before, model = path.read_bytes(), hooke.load(path).set_params(rule="1se")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_predicting_loads_no_heavy_library(path):
    code = (
        f"import sys, hooke; hooke.load({str(path)!r}).predict([[0] * 6]);"
        "print({'jax', 'torch', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
