"""``feature_importances_``, against shuffling by brute force."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance

import hooke
from hooke.estimators._shuffling import Rows, Shuffler

QUICK = {"max_steps": 200, "ensemble": 1}


def make_table(n_rows=600, n_codes=40):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": random.normal(size=n_rows) * 1000,
            "code": [f"c{k}" for k in random.integers(n_codes, size=n_rows)],
            "sex": random.choice(["f", "m"], n_rows),
            "idle": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
        }
    )
    return frame, frame["x"] / 1000 + 3 * (frame["sex"] == "f") + random.normal(size=n_rows)


@pytest.fixture(scope="module")
def blend():
    frame, y = make_table(n_codes=120)
    return hooke.MLPRegressor(**QUICK).fit(frame, y + np.sin(frame["x"] / 300))


def test_first_layer_swaps_equal_predicting_shuffled_rows(blend, random):
    frame, y = make_table(n_codes=120)
    rows = Rows(blend.encode(frame[:30])[0], y[:30].to_numpy()[:, None], random.uniform(1, 3, 30))

    def error(column, shift):
        values = rows.values.copy()
        values[:, column] = np.roll(values[:, column], shift)
        return ((blend.predict_encoded(values) - rows.targets) ** 2)[:, 0]

    shares = np.array([rows.weights * np.roll(rows.weights, shift) for shift in range(1, 30)])
    expected = [
        np.average([error(j, shift) - error(j, 0) for shift in range(1, 30)], weights=shares)
        for j in range(4)
    ]
    found = Shuffler(blend.model_, rows).rises(np.arange(4), 30 * 29)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "link", "scoring"),
    [
        (hooke.LinearRegressor, lambda y: y, "neg_root_mean_squared_error"),
        (hooke.LinearClassifier, lambda y: y > 1.5, "neg_log_loss"),
    ],
)
def test_it_is_the_rise_that_scikit_learn_measures_on_held_out_rows(estimator, link, scoring):
    frame, y = make_table(4000)
    train, held = np.arange(3000), np.arange(3000, 4000)
    model = estimator(gamma=[1.0], cv=[(train, held)]).fit(frame, link(y))
    fold = estimator(gamma=1.0).fit(frame[:3000], link(y)[:3000])
    expected = permutation_importance(
        fold, frame[3000:], link(y)[3000:], scoring=scoring, random_state=0
    )
    assert_allclose(model.feature_importances_, expected.importances_mean, rtol=0.15, atol=0.01)


@pytest.mark.parametrize(
    "model",
    [
        hooke.LinearRegressor(),
        hooke.LinearRegressor(gamma=0.01),
        hooke.LinearRegressor("l1", budget=20.0),
        hooke.LinearRegressor("l1", loss="huber"),
        hooke.MLPRegressor(gamma=10.0, **QUICK),
    ],
    ids=str,
)
def test_a_random_code_of_many_levels_counts_for_little(model):
    x, code, sex, idle = model.fit(*make_table()).feature_importances_
    assert sex > x > 5 * max(code, idle) >= 0


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_an_array_gets_the_closed_form_of_what_is_otherwise_sampled(random, n_outputs):
    X, weights = 1e3 + random.normal(size=(200, 4)), random.integers(0, 3, 200)
    X = X.astype(np.float32)  # which takes the general way
    y = X[:, :3] @ random.normal(size=(3, n_outputs)) + random.normal(size=(200, n_outputs))
    model = hooke.LinearRegressor(gamma=30.0)
    found = [model.fit(own, y, weights).feature_importances_ for own in (X, X.astype(float))]
    assert found[0][:3].max() > 0.1
    assert_allclose(*found, atol=1e-4)


def test_on_a_small_table_it_follows_the_final_lassos_columns(random):
    X = random.normal(size=(60, 1)) + 0.1 * random.normal(size=(60, 30))
    model = hooke.LinearRegressor("l1").fit(X, X.mean(axis=1) + 0.1 * random.normal(size=60))
    assert np.corrcoef(model.feature_importances_, np.abs(model.coef_))[0, 1] > 0.95


def test_it_is_saved_and_survives_a_refit(blend, tmp_path):
    blend.save(tmp_path / "model.hooke")
    loaded = hooke.load(tmp_path / "model.hooke")
    assert_array_equal(loaded.feature_importances_, blend.feature_importances_)
    assert set(np.argsort(blend.feature_importances_)[-2:]) == {0, 2}
    model = hooke.LinearRegressor().fit(*make_table())
    before = model.feature_importances_
    model._refit(*make_table(700), np.ones(700))
    assert_array_equal(model.feature_importances_, before)


@pytest.mark.parametrize(
    "model", [hooke.LinearRegressor(), hooke.MLPRegressor(gamma=10.0, **QUICK)]
)
def test_scikit_learn_selects_columns_of_a_frame_with_text(model):
    frame, y = make_table()
    selector = SelectFromModel(model, threshold="median").set_output(transform="pandas")
    assert list(selector.fit_transform(frame, y)) == ["x", "sex"]


def test_coefficients_stay_one_for_each_input(regression):
    model = hooke.LinearRegressor().fit(*make_table())
    assert len(model.coef_) == len(model.encoding_.feature_names) > 40
    assert RFE(hooke.LinearRegressor()).fit(*regression).support_[:2].all()


@pytest.mark.parametrize("classify", [False, True])
def test_wide_and_sparse_tables_find_their_columns(random, classify):
    X = sparse.random_array((1500, 300), density=0.2, format="csr", rng=random)
    y = X[:, [7, 150, 299]] @ [6.0, -6.0, 6.0] + 0.3 * random.normal(size=1500)
    model = (hooke.LinearClassifier if classify else hooke.LinearRegressor)(gamma=30.0)
    found = [
        model.fit(own, y > 0.3 if classify else y).feature_importances_ for own in (X, X.toarray())
    ]
    for own in found:
        assert set(np.argsort(own)[-3:]) == {7, 150, 299}
    assert found[0].sum() == pytest.approx(found[1].sum(), rel=0.5)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("saved/*-1.hooke")), ids=lambda path: path.stem
)
def test_a_file_of_format_1_has_one_for_each_column(path):
    model = hooke.load(path)
    assert model.feature_importances_.shape == (model.n_features_in_,)
    assert (model.feature_importances_ > 0).tolist() == model.get_support().tolist()


def test_weights_alone_give_each_columns_spread():
    frame, y = make_table()
    model = hooke.LinearRegressor(gamma=1.0).fit(frame[["x", "sex"]], y)
    object.__setattr__(model.model_, "importances", None)
    assert_allclose(model.feature_importances_, [1, 1.5], rtol=0.1)
