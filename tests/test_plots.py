import io
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from hooke import LinearRegressor, MLPRegressor, plots
from hooke.estimators._summary import image_address
from tests import pages

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")

STORES = [f"Store {k}" for k in range(1, 13)]
LONG_NAMES = [
    "東京都の平均気温と降水量の合計値",
    "customer_satisfaction_score_in_the_first_quarter",
    "customer_satisfaction_score_in_the_second_quarter",
]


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
    model = MLPRegressor((8,), penalty="l2", max_steps=200).fit(*regression)
    ax = drawn(plots.early_stopping, model.early_stopping(*regression), model)
    assert ax.lines[-1].get_ydata()[0] == model.search_.error


def test_a_confusion_matrix_counts_rows():
    ax = drawn(plots.confusion_matrix, list("aab"), list("abb"))
    assert [text.get_position() for text in ax.texts] == [(0, 0), (1, 0), (1, 1)]


def names(labels):
    return [re.sub(r"\s", "", label.get_text()) for label in labels]


def cells(ax):
    counts = np.zeros((len(ax.get_yticks()), len(ax.get_xticks())), int)
    for text in ax.texts:
        counts[text.get_position()[::-1]] = int(text.get_text())
    return counts


def guesses(random, classes, n_rows=400):
    actual = random.choice(classes, n_rows)
    return actual, np.where(random.random(n_rows) < 0.5, actual, random.choice(classes, n_rows))


@pytest.fixture(scope="module")
def wordy_model():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 15)), columns=LONG_NAMES + STORES)
    target = frame[LONG_NAMES] @ [3, 2, 1] + 0.3 * random.normal(size=80)
    return LinearRegressor("l1").fit(frame, target)


@pytest.mark.parametrize(
    "classes",
    [STORES, ["-10", "-2", "0.5", "2", "10", "1e3", "none"], [2, 10, 100], sorted(LONG_NAMES)],
)
def test_classes_are_whole_and_in_natural_order(random, classes):
    actual, predicted = guesses(random, classes)
    ax = drawn(plots.confusion_matrix, actual, predicted)
    expected = [str(name).replace(" ", "") for name in classes]
    assert names(ax.get_xticklabels()) == names(ax.get_yticklabels()) == expected
    assert_array_equal(cells(ax), metrics.confusion_matrix(actual, predicted, labels=classes))


@pytest.mark.parametrize(("n_classes", "most"), [(26, 20), (21, 20), (300, 5)])
def test_only_correct_predictions_lie_on_the_diagonal(random, n_classes, most):
    actual, predicted = guesses(random, n_classes)
    counts = cells(drawn(partial(plots.confusion_matrix, most=most), actual, predicted))
    assert counts.sum() == len(actual)
    assert np.trace(counts) == np.sum(actual == predicted)


def test_a_confusion_matrix_needs_a_prediction_for_each_row():
    with pytest.raises(ValueError, match="got 3 and 1"):
        plots.confusion_matrix(list("aab"), ["a"])


def test_long_names_stay_whole_or_at_least_distinct(wordy_model):
    assert names(drawn(plots.inputs_kept, wordy_model).get_yticklabels())[:3] == LONG_NAMES
    assert names(drawn(plots.weight_paths, wordy_model).get_legend().texts)[:3] == LONG_NAMES
    alike = ["a" * 200 + middle + "a" * 200 for middle in "bc"] + ["d", "d\n"]
    assert len(set(names(drawn(plots.bars, alike, [1, 2, 3, 4]).get_xticklabels()))) == 4


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
def test_a_legend_lies_between_the_axes_and_a_users_title(wordy_model, layout):
    figure = Figure(layout=layout)
    ax = plots.validation_curve(wordy_model, figure.subplots())
    title = ax.set_title("Mine")
    figure.draw_without_rendering()
    legend, title = ax.get_legend().get_window_extent(), title.get_window_extent()
    assert ax.bbox.y1 < legend.y0 < legend.y1 < title.y0 < title.y1 < figure.bbox.y1


def test_the_validation_curve_in_the_targets_units(wordy_model):
    ax = drawn(partial(plots.validation_curve, root=True), wordy_model)
    assert_allclose(ax.lines[0].get_ydata() ** 2, wordy_model.search_.validation_error)


def test_a_sheet_forgets_its_last_plot():
    def texts(svg):
        return re.findall(r"<text.*</text>", svg)

    sheet, plain = plots.Sheet(1), partial(plots.curves, [0, 1], {"line": [5, 6]})
    sheet.svg(partial(plots.curves, [3, 9], {"a": [0, 1], "b": [1, 0]}, ylim=(-9, 9)))
    assert texts(sheet.svg(plain)) == texts(plots.svg(plain))


def pictures(*draws):
    images = (image_address(plots.svg(draw, width=4.2)) for draw in draws)
    style = (
        "<style>:root { color-scheme: light dark } img { width: 100%; max-width: 36rem }</style>"
    )
    return style + "".join(f"<img alt='plot {k}' src='{src}'>" for k, src in enumerate(images))


def test_awkward_plots_read_well_on_any_screen(browser, wordy_model, random):
    prices = random.uniform(2e5, 9e5, 50)
    of_model = plots.validation_curve, plots.weight_paths, plots.inputs_kept, plots.weights_by_layer
    page = browser.new_page()
    page.set_content(
        pictures(
            *(partial(plot, wordy_model) for plot in of_model),
            partial(plots.confusion_matrix, *guesses(random, STORES)),
            partial(plots.confusion_matrix, *guesses(random, LONG_NAMES)),
            partial(plots.predicted_against_actual, prices, -prices, name=LONG_NAMES[1]),
            partial(plots.bars, LONG_NAMES, [1e-7, 2e-7, 3e-7]),
        )
    )
    for screen in pages.SCREENS.values():
        page.set_viewport_size(screen)
        assert not pages.problems(page)


def test_a_picture_follows_a_dark_theme(browser):
    page = browser.new_page()
    points = {"filled": ([0], [1]), "hollow": ([1], [0])}
    page.set_content(pictures(partial(plots.curves, [0, 1], {"line": [0, 1]}, points=points)))

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        return imread(io.BytesIO(page.locator("img").screenshot()))[..., :3].mean(axis=2)

    light, dark = brightness("light"), brightness("dark")
    assert np.median(dark) < 0.1 < 0.9 < np.median(light)
    assert dark[light < 0.1].min() > 0.7  # text, axes, ticks and markers


def test_the_page_checks_notice_each_fault(browser):
    def careless(ax):
        ax.plot([0, 1], [0, 3], label="line")
        ax.plot([0.5], [1.02], "o")
        ax.text(0.9, 0.5, "a label that runs far past the edge")
        ax.text(0.9, 0.5, "tiny", fontsize=4)
        ax.set_ylim(0, 1)
        ax.legend()

    page = browser.new_page(viewport=pages.SCREENS["phone"])
    page.set_content(pictures(careless) + "<p style='width: 50rem; font-size: 9px'>wide</p>")
    found = "\n".join(pages.problems(page))
    faults = (
        "scrolls sideways",
        '"wide" is 9.0',
        '"tiny" is',
        '"tiny" overlaps',
        "is cut off",
        "covers",
    )
    assert [fault for fault in faults if fault not in found] == []
    assert found.count("leaves its axes") == 2
