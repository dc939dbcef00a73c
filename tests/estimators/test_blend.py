"""The default blend, on the kinds of table where one network fails without a word."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, TimeSeriesSplit

import hooke
from hooke import (
    DataWarning,
    GaussianPrior,
    HookeWarning,
    LinearClassifier,
    LinearRegressor,
    MLPClassifier,
    MLPRegressor,
)

QUICK = {"hidden_layer_sizes": (8, 8), "max_steps": 300}


def rmse(model, X, y):
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2)))


def shares(model, word):
    return sum(entry.share for entry in model.blend_ if word in entry.name)


@pytest.fixture(scope="module")
def friedman():
    """All tests of it use 600 rows, and so share their compiled programs."""
    X, y = make_friedman1(2000, 6, noise=0.5, random_state=0)
    return X, y, MLPRegressor().fit(X[:600], y[:600])


def test_the_blend_is_the_share_weighted_mean_and_beats_each_member(friedman):
    X, y, model = friedman
    assert sum(entry.share for entry in model.blend_) == pytest.approx(1)
    assert {"constant", "linear", "additive", "smooth", "sparse"} <= {e.name for e in model.blend_}
    fitted = model.model_
    assert fitted.record.validation_error <= min(e.validation_error for e in model.blend_)
    parts = [member.share * member.predict(fitted.encoding, X) for member in fitted.members]
    assert_allclose(model.predict(X), sum(parts)[:, 0], atol=1e-3)
    assert rmse(model, X[600:], y[600:]) < 0.7
    assert "constant's" in model.verdict_
    assert "linear model's" in model.verdict_
    assert "% smooth network" in model._repr_html_()


def test_the_attributes_describe_the_heaviest_network(friedman):
    X, y, model = friedman
    heaviest = next(entry for entry in model.blend_ if entry.name in ("smooth", "sparse"))
    assert (model.gamma_, model.penalty_) == (heaviest.gamma, heaviest.penalty)
    assert model.gamma_ in model.search_.gammas
    assert model.path_.weights.shape == (len(model.search_.gammas), 6)
    assert r2_score(y, model.networks_[0].outputs(model.network_inputs(X))) > 0.95


def test_the_cores_do_not_change_a_blend(friedman):
    X, y, model = friedman
    assert_array_equal(MLPRegressor(n_jobs=1).fit(X[:600], y[:600]).predict(X), model.predict(X))


@pytest.mark.parametrize("wild", [1e3, -1e9])
def test_one_impossible_cell_stays_near_the_targets(friedman, wild):
    X, y, model = friedman
    rows = np.where(np.eye(6)[np.arange(600) % 6], wild, X[:600])
    reach = np.ptp(y[:600]) / 2
    assert np.abs(model.predict(rows) - y[:600].min() - reach).max() < 2 * reach


def test_one_typing_error_in_the_target_is_named_and_left_out(friedman):
    X, y, model = friedman
    with pytest.warns(DataWarning, match="9999 in row 17"):
        spoilt = MLPRegressor().fit(X[:600], np.where(np.arange(600) == 17, 9999, y[:600]))
    assert rmse(spoilt, X[600:], y[600:]) < 1.1 * rmse(model, X[600:], y[600:])


@pytest.mark.filterwarnings("ignore:The target has 1 value far")
def test_one_event_in_a_short_exposure_is_no_typing_error(random):
    X, exposure = random.normal(size=(200, 2)), np.append(1e-3, np.ones(199))
    counts = np.append(1, random.poisson(0.5, 199))
    model = MLPRegressor(loss="poisson", members=["constant", "smooth"], **QUICK)
    model.fit(X, counts / exposure, exposure)
    assert model.search_.split_weights.sum() == pytest.approx(exposure.sum(), abs=1e-6)


def test_outliers_bring_in_a_robust_member(friedman, random):
    X, y, _ = friedman
    noisy = y[:600] + (random.random(600) < 0.05) * random.normal(0, 50, 600)
    model = MLPRegressor().fit(X[:600], noisy)
    assert shares(model, "robust") > 0.5
    assert rmse(model, X[600:], y[600:]) < 1.5


def test_a_tied_blend_keeps_the_earlier_model_unless_the_rows_have_changed(friedman, tmp_path):
    X, y, earlier = friedman
    same = MLPRegressor(penalty=GaussianPrior(earlier)).fit(X[600:640], y[600:640])
    assert_array_equal(same.predict(X), earlier.predict(X))
    assert "earlier model is kept" in same.verdict_
    moved = MLPRegressor(penalty=GaussianPrior(earlier)).fit(X[600:640], y[600:640] + 3)
    assert rmse(moved, X[640:], y[640:] + 3) < 1.2 * rmse(earlier, X[640:], y[640:])
    for model in (same, moved):
        model.save(tmp_path / "tied")
        loaded = hooke.load(tmp_path / "tied")
        assert_array_equal(loaded.predict(X), model.predict(X))
        assert_array_equal(loaded.penalty.mean.predict(X), earlier.predict(X))


def test_a_network_can_be_tied_to_a_linear_model(regression):
    X, y = regression
    earlier = LinearRegressor().fit(X, y)
    tied = MLPRegressor(penalty=GaussianPrior(earlier), gamma=1e9).fit(X, y + 5)
    assert_allclose(tied.predict(X), earlier.predict(X) + 5, atol=1e-4)


def test_a_network_with_ramps_serves_as_a_priors_mean(regression):
    X, y = regression
    earlier = MLPRegressor(penalty="sparse", gamma=1.0, ensemble=1, **QUICK).fit(X, y)
    [network] = earlier.networks_
    assert_allclose(network.outputs(earlier.network_inputs(X))[:, 0], earlier.predict(X), atol=1e-4)
    tied = MLPRegressor(penalty=GaussianPrior(network), gamma=1e9, max_steps=200, ensemble=1)
    assert r2_score(earlier.predict(X), tied.fit(X[:100], y[:100]).predict(X)) > 0.95


@pytest.mark.parametrize("arguments", [{"gamma": 1.0}, {"gamma": [1, 1e3, 0]}, {"budget": 5.0}])
@pytest.mark.filterwarnings("ignore:The best strength")
def test_a_given_strength_means_l2(regression, arguments):
    auto, named = (MLPRegressor(penalty=p, **QUICK, **arguments) for p in ("auto", "l2"))
    assert_array_equal(*(m.fit(*regression).predict(regression[0]) for m in (auto, named)))
    assert [(entry.penalty, entry.share) for entry in auto.blend_] == [("l2", 1)]


def test_members_narrow_the_blend(regression):
    model = MLPRegressor(members=["smooth", "additive"], **QUICK).fit(*regression)
    assert {entry.name for entry in model.blend_} == {"smooth", "additive"}
    for arguments in ({"members": ["linear"]}, {"members": ["smooth"], "gamma": 1.0}):
        with pytest.raises(ValueError, match="members"):
            MLPRegressor(**arguments).fit(*regression)


def test_a_weight_is_a_count_of_rows_in_a_blend(regression, random):
    X, y = regression
    counts, model = random.integers(0, 4, len(y)), MLPRegressor(**QUICK)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.fit(X, y, counts).predict(X), repeated.predict(X))


def test_rare_events_are_ranked_as_well_as_by_the_linear_model(random):
    X = random.normal(size=(20_000, 10))
    y = random.random(20_000) < 1 / (1 + np.exp(4.2 - 0.3 * X[:, :6].sum(axis=1)))
    linear, default = (
        roc_auc_score(y[4000:], model.fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1])
        for model in (LinearClassifier(), MLPClassifier(**QUICK))
    )
    assert default > linear - 0.02 > 0.6


def test_costs_that_pile_up_at_zero_get_a_log_link_and_no_negative_prediction(random):
    X = random.normal(size=(6000, 4))
    mean = np.exp(X[:, 0] + 0.5 * X[:, 1])
    y = random.gamma(0.5, 4 * mean) * (random.random(6000) < 0.5)
    model = MLPRegressor(**QUICK).fit(X[:1500], y[:1500])
    assert shares(model, "log link") > 0
    assert model.predict(3 * X).min() >= 0
    linear = LinearRegressor().fit(X[:1500], y[:1500])
    assert rmse(model, X[1500:], mean[1500:]) < 0.8 * rmse(linear, X[1500:], mean[1500:])


def test_a_small_output_is_learnt_beside_a_large_one(random):
    X = random.uniform(-2, 2, (1500, 3))
    Y = np.column_stack([np.sin(2 * X[:, 0]), 100 * (X[:, 1] + random.normal(size=1500))])
    model = MLPRegressor(**QUICK).fit(X[:500], Y[:500])
    scores = r2_score(Y[500:], model.predict(X[500:]), multioutput="raw_values")
    assert scores[0] > 0.9
    assert scores[1] > 0.5


@pytest.mark.parametrize("penalty", ["auto", "l2", "inputs"])
def test_every_level_counts(random, penalty):
    shops, x = random.integers(300, size=9000), random.normal(size=9000)
    frame = pd.DataFrame({"shop": [f"s{k}" for k in shops], "x": x})
    y = random.normal(0, 10, 300)[shops] + x + random.normal(size=9000)
    model = MLPRegressor((8, 8), penalty=penalty).fit(frame[:6000], y[:6000])
    assert rmse(model, frame[6000:], y[6000:]) < 1.2
    with pytest.warns(DataWarning, match="unseen level"):
        assert abs(model.predict(pd.DataFrame({"shop": ["new"], "x": [0.0]}))[0]) < 3


def test_groups_and_splitters_reach_every_member(regression):
    X, y = regression
    model = MLPRegressor(cv=TimeSeriesSplit(2), **QUICK).fit(X, y)
    assert {tuple(search.split_weights) for search in model.searches_.values()} == {(40, 40)}
    model = MLPRegressor(**QUICK).fit(X, y, groups=np.arange(120) >= 90)
    assert {tuple(sorted(s.split_weights)) for s in model.searches_.values()} == {(30, 90)}


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber", hooke.Quantile(0.8)])
def test_each_loss_reaches_its_own_target_in_a_blend(random, loss, tmp_path):
    X = random.uniform(-1, 1, (4000, 2))
    mean = 20 * np.exp(X[:, 0] ** 2 - X[:, 1])
    y = random.gamma(25, mean / 25)
    model = MLPRegressor(loss=loss, **QUICK).fit(X[:600], y[:600])
    if isinstance(loss, hooke.Quantile):
        assert np.mean(y[600:] < model.predict(X[600:])) == pytest.approx(0.8, abs=0.05)
    else:
        assert np.median(np.abs(model.predict(X) / mean - 1)) < 0.05
    model.save(tmp_path / "model")
    assert_array_equal(hooke.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_fold_that_never_trains_on_a_class_is_named(regression):
    with pytest.warns(HookeWarning, match="Fold 1 validates the class 'a' but never trains"):
        LinearClassifier(cv=KFold(3)).fit(regression[0], np.repeat(list("abc"), 40))


def test_rows_in_date_order_get_a_note_unless_the_folds_respect_it(regression):
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=120), "x": regression[0][:, 0]})
    with pytest.warns(DataWarning, match="in order of 'day'"):
        LinearRegressor().fit(frame, regression[1])
    with warnings.catch_warnings(action="error"):
        LinearRegressor(cv=TimeSeriesSplit(3)).fit(frame, regression[1])
