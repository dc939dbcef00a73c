"""Effect curves, coefficients, calibration, mistakes and class scores, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.inspection import partial_dependence

from hooke import LinearClassifier, LinearRegressor, plots
from hooke._likelihoods import Categorical
from hooke.analysis._scores import Predictions


def drawn(plot, *arguments, **keywords):
    ax = plot(*arguments, ax=Figure().subplots(), **keywords)
    ax.figure.draw_without_rendering()
    return ax


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture
def stores(random):
    number = np.append(np.ones(30, int), random.integers(1, 13, 80))
    frame = pd.DataFrame(
        {"x": 10 * random.normal(size=110), "store": [f"Store {k}" for k in number]}
    )
    return frame, number - frame["x"]


def test_an_effect_curve_is_the_partial_dependence(stores, random):
    frame, y = stores
    model, weights = LinearClassifier(gamma=1.0).fit(frame, y > 5), random.uniform(size=110)
    grid, means = (
        drawn(plots.effect_curve, model, frame, "x", sample_weight=weights).lines[0].get_data()
    )
    expected = partial_dependence(
        model, frame, ["x"], custom_values={"x": grid}, sample_weight=weights
    )
    assert_allclose(means, expected.average[0])


def test_levels_are_in_natural_order(stores):
    ax = drawn(plots.effect_curve, LinearRegressor(gamma=1e-9).fit(*stores), stores[0], 1)
    assert row_names(ax) == [f"Store {k}" for k in range(1, 13)]
    assert_allclose(np.diff(ax.lines[0].get_xdata()), 1, atol=1e-5)


def test_coefficients_are_signed_and_compare_levels_with_the_commonest(stores):
    model = LinearRegressor(gamma=1e-9).fit(*stores)
    ax = drawn(plots.coefficients, model, most=3)
    assert row_names(ax) == ["x", "store=Store 12", "store=Store 11"]
    widths = [bar.get_width() for bar in ax.patches]
    assert_allclose(widths, [-stores[0]["x"].std(ddof=0), 11, 10], atol=1e-5)
    bars = drawn(plots.importances, model).patches
    assert_allclose([bar.get_width() for bar in bars], model.feature_importances_)


def test_calibration_bins_are_scikit_learns(random):
    said = random.uniform(size=500)
    actual = random.uniform(size=500) < said**2
    expected = calibration_curve(actual, said, n_bins=10, strategy="quantile")[::-1]
    assert_allclose(drawn(plots.calibration, actual, said).lines[0].get_data(), expected)


def test_mistakes_are_the_largest_cells_off_the_diagonal(random):
    actual, said, weights = *random.integers(26, size=(2, 900)), random.uniform(size=900)
    matrix = metrics.confusion_matrix(actual, said, sample_weight=weights) * (1 - np.eye(26))
    ax = drawn(plots.commonest_mistakes, actual, said, sample_weight=weights)
    assert_allclose([bar.get_width() for bar in ax.patches], np.sort(matrix, None)[:-11:-1])
    assert row_names(ax)[0] == "{} taken for {}".format(*divmod(matrix.argmax(), 26))


def class_predictions(random, n_classes, n_rows):
    actual, rows = random.integers(n_classes, size=n_rows), np.arange(n_rows)
    logits = random.normal(size=(n_rows, n_classes)).round(1) + np.eye(n_classes)[actual]
    weights, classes = random.uniform(1, 3, n_rows), np.arange(n_classes)
    own = actual, softmax(logits, axis=1), weights, rows, rows, Categorical(n_classes)
    return Predictions(*own, classes=classes, positive=1 if n_classes == 2 else None)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_class_scores_are_scikit_learns(random, n_classes):
    tested = class_predictions(random, n_classes, 300)
    given, is_binary = {"sample_weight": tested.weights}, n_classes == 2
    ranked = tested.predicted[:, 1] if is_binary else tested.predicted
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        tested.actual, tested.said, average="binary" if is_binary else "macro", **given
    )
    assert {name: estimate.value for name, estimate in tested.scores.items()} == pytest.approx(
        {
            "log_loss": metrics.log_loss(tested.actual, tested.predicted, **given),
            "accuracy": metrics.accuracy_score(tested.actual, tested.said, **given),
            "auc": metrics.roc_auc_score(tested.actual, ranked, multi_class="ovr", **given),
            "precision": precision,
            "recall": recall,
        }
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_95_per_cent_intervals_hold_the_true_scores(random, n_classes):
    truth = class_predictions(random, n_classes, 50_000).scores
    samples = [class_predictions(random, n_classes, 150).scores for _ in range(200)]
    for name, (value, *_) in truth.items():
        assert 0.9 <= np.mean([own[name].low < value < own[name].high for own in samples]) <= 0.99
