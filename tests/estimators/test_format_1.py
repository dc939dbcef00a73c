"""Models that release 0.1.0 saved, beside what it said of them. Never write these files again."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hooke

SAVED = Path(__file__).with_name("saved")
KNOWN = json.loads((SAVED / "expected-1.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::hooke.DataWarning")


def rows_for(known):
    return (
        pd.DataFrame(KNOWN["frame"])
        if known["input"] == "frame"
        else np.array(KNOWN["array"], float)
    )


@pytest.mark.parametrize("name", KNOWN["models"])
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_a_model_opens_whole(name, is_saved_again, tmp_path):
    known, model = KNOWN["models"][name], hooke.load(SAVED / f"{name}-1.hooke")
    if is_saved_again:
        model.save(tmp_path / "again")
        model = hooke.load(tmp_path / "again")
    rows = rows_for(known)
    assert_allclose(
        getattr(model, "predict_proba", model.predict)(rows), known["outputs"], rtol=1e-6
    )
    assert model.gamma_ == known["gamma"]
    assert model.effective_parameters_ == known["effective_parameters"]
    assert model.get_support().tolist() == known["support"]
    assert_allclose(model.input_strengths(), known["strengths"])
    assert {k: s.validation_error.tolist() for k, s in model.searches_.items()} == known["searches"]
    assert set(known["arguments"]) <= set(clone(model).get_params())
    assert "Strength" in model._repr_html_()
    plots = [hooke.plots.weights_by_layer, hooke.plots.inputs_kept]
    if "path" in known:
        assert model.path_.zeros.tolist() == known["path"]
        plots += [hooke.plots.validation_curve, hooke.plots.weight_paths]
    for plot in plots:
        assert plot(model, ax=Figure().subplots()).has_data()
    if "std" in known:
        assert_allclose(model.predict(rows, return_std=True)[1], known["std"])
        assert model.noise_std_ == pytest.approx(known["noise_std"], rel=1e-4)
    if "last_weights" in known:
        assert_allclose(model.penalised_networks_[0].coefs_[-1], known["last_weights"])
        assert_allclose(model.networks_[0].intercepts_[0], known["first_biases"])


def test_arguments_keep_their_values():
    selecting, tied = (hooke.load(SAVED / f"{name}-1.hooke") for name in ("selecting", "tied"))
    assert selecting.input_factors == {"age": 2.0}
    assert selecting.column_types == {"age": hooke.Spelling("number", ".")}
    assert (selecting.hidden_layer_sizes, selecting.max_steps) == ((3,), 150)
    assert (tied.gamma, tied.penalty.covariance) == ([1, 10, 1000], [1, 2])
    assert tied.penalty_ is tied.penalty
    assert hooke.load(SAVED / "elastic-net-1.hooke").penalty == hooke.ElasticNet(0.3)
    assert_array_equal(hooke.load(SAVED / "full-prior-1.hooke").penalty.covariance, np.eye(3) + 0.2)


def test_a_tied_prior_still_pulls_towards_its_earlier_model():
    tied, rows = hooke.load(SAVED / "tied-1.hooke"), pd.DataFrame(KNOWN["frame"])
    before = tied.penalty.mean.predict(rows)
    again = clone(tied).set_params(gamma=1e9).fit(rows, before)
    assert_allclose(again.predict(rows), before, atol=0.01)


def test_the_command_lines_intervals_are_the_same(hooke_command):
    pd.DataFrame(KNOWN["frame"]).to_csv("rows.csv", index=False)
    result = hooke_command("predict", SAVED / "command-line-1.hooke", "rows.csv")
    predicted = pd.read_csv(io.StringIO(result.out))
    for column, values in KNOWN["command-line"].items():
        assert_allclose(predicted[column], values, rtol=1e-6)
