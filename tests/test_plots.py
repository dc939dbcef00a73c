import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from hooke import LinearRegressor, MLPRegressor, plots


@pytest.fixture(scope="module", params=["linear", "network"])
def model(request):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 4)), columns=["$a^{$", "_b", "<c>", "d"])
    arguments = {"penalty": "l1", "gamma": [0, 0.1, 3, 30, 1000]}
    model = (
        LinearRegressor(**arguments)
        if request.param == "linear"
        else MLPRegressor((6,), max_steps=200, **arguments)
    )
    return model.fit(frame, frame["_b"] + 0.5 * random.normal(size=80))


def drawn(plot, *arguments):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_the_validation_curve_shows_both_rules(model):
    ax = drawn(plots.validation_curve, model)
    assert_allclose(ax.lines[0].get_ydata(), model.search_.validation_error)
    assert ax.lines[-1].get_xdata()[0] == model.search_.gammas[model.search_.one_se_index]


def test_paths_end_at_zero_and_keep_awkward_names(model):
    ax = drawn(plots.weight_paths, model)
    assert ax.get_legend().texts[0].get_text() == "_b"
    assert drawn(plots.zeros, model).lines[-1].get_ydata()[[0, -1]].tolist() == [0, 100]
    assert drawn(plots.effective_parameters, model).lines[1].get_ydata()[-1] == 0


def test_inputs_and_layers(model):
    assert drawn(plots.inputs_kept, model).get_yticklabels()[0].get_text() == "_b"
    assert len(drawn(plots.weights_by_layer, model).get_xticks()) == len(
        model.standardized_weights()[0]
    )


def test_a_notebook_gets_a_summary(model):
    assert f"{model.gamma_:.4g}" in model._repr_mimebundle_()["text/html"]


def test_early_stopping_stands_beside_the_penalty(regression):
    model = MLPRegressor((8,), max_steps=200).fit(*regression)
    ax = drawn(plots.early_stopping, model.early_stopping(*regression), model)
    assert ax.lines[-1].get_ydata()[0] == model.search_.error


def test_a_confusion_matrix_counts_rows():
    ax = drawn(plots.confusion_matrix, list("aab"), list("abb"))
    assert [text.get_position() for text in ax.texts] == [(0, 0), (1, 0), (1, 1)]
