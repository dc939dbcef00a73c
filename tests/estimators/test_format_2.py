"""Models that release 0.2.0 saved, beside what it said of them. Never write these files again."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import hooke

SAVED = Path(__file__).with_name("saved")
NAMES = sorted(path.name.removesuffix("-2.hooke") for path in SAVED.glob("*-2.hooke"))
pytestmark = pytest.mark.filterwarnings("ignore::hooke.DataWarning")


@pytest.fixture(scope="module")
def known():
    return json.loads((SAVED / "expected-2.json").read_text())


def rows_for(known, form, model):
    rows = known["rows"][form]
    return np.array(rows, float) if form == "array" else pd.DataFrame(rows)[model.feature_names_in_]


def observe(model, rows):
    found = {
        "prediction": model.predict(rows),
        "gamma": model.gamma_,
        "effective parameters": model.effective_parameters_,
        "importances": model.feature_importances_,
        "inputs": model.encoding_.feature_names,
        "members": [entry.name for entry in model.blend_],
        "shares": [entry.share for entry in model.blend_],
    }
    found |= {f"search {name}": own.validation_error for name, own in model.searches_.items()}
    if hasattr(model, "predict_proba"):
        found["probabilities"] = model.predict_proba(rows)
    if hasattr(model, "path_"):
        found["zeros"] = model.path_.zeros
    if intervals := model.model_.intervals:
        found |= {f"interval {level}": model.predict_interval(rows, level) for level in (0.5, 0.99)}
        if intervals.for_totals:
            found["totals"] = model.predict_interval(rows, exposure=np.arange(len(rows)) + 0.5)
    if model.model_.record.posterior:
        found["std"], found["noise"] = model.predict(rows, return_std=True)[1], model.noise_std_
    return {name: np.asarray(value).tolist() for name, value in found.items()}


def test_no_file_is_lost(known):
    assert sorted(known["models"]) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_model_opens_whole_and_can_be_saved_again(name, known, tmp_path):
    form, says = known["models"][name]["rows"], known["models"][name]["says"]
    model = hooke.load(SAVED / f"{name}-2.hooke")
    model.save(tmp_path / "again")
    for opened in model, hooke.load(tmp_path / "again"):
        found = observe(opened, rows_for(known, form, opened))
        for what, expected in says.items():
            if np.asarray(expected).dtype.kind == "f":
                assert_allclose(found[what], expected, rtol=1e-6, err_msg=what)
            else:
                assert found[what] == expected, what


def test_arguments_keep_their_values():
    def arguments(name):
        return clone(hooke.load(SAVED / f"{name}-2.hooke"))

    network, tied = arguments("network-classes"), arguments("tied")
    assert (network.hidden_layer_sizes, network.activation) == ((4,), "tanh")
    assert (network.penalty, network.gamma, network.input_factors) == ("inputs", 1.0, {"age": 2.0})
    assert tied.gamma == [0.1, 10.0]
    assert tied.penalty.mean.gamma_ == hooke.load(SAVED / "network-2.hooke").gamma_
    assert arguments("ridge").column_types == {"size": hooke.Spelling("number", ".")}
    assert arguments("logistic").penalty == hooke.ElasticNet(0.3)
    assert arguments("tweedie").loss == hooke.Tweedie(1.3)
    assert arguments("quantile").loss == hooke.Quantile(0.8)
    assert_allclose(arguments("full-prior").penalty.covariance, np.eye(4) + 0.2)


@pytest.mark.parametrize("name", ["command-counts", "command-classes"])
def test_the_command_line_predicts_the_same(name, known, hooke_command):
    pd.DataFrame(known["rows"]["frame"]).to_csv("rows.csv", index=False)
    result = hooke_command("predict", SAVED / f"{name}-2.hooke", "rows.csv")
    predicted = pd.read_csv(io.StringIO(result.out))
    assert len(known["commands"][name]) > 1
    for column, values in known["commands"][name].items():
        assert_allclose(predicted[column], values, rtol=1e-6)
