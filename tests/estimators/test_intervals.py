"""Prediction intervals, against targets whose true quantiles are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import hooke
from hooke import LinearRegressor, MLPRegressor
from hooke.model._intervals import FixedWidth


def inside(ends, y):
    return (ends[..., 0] <= y) & (y <= ends[..., 1])


def width(ends):
    return ends[..., 1] - ends[..., 0]


def costs(random, n):
    """Skewed, with noise in proportion to the mean, and three times as much in one shop."""
    X = pd.DataFrame({"size": random.uniform(0, 3, n), "shop": random.choice(list("bcd"), n)})
    shape = np.where(X["shop"] == "c", 2.0, 18.0)
    law = stats.gamma(shape, scale=np.exp(X["size"]) / shape)
    return X, law.rvs(random_state=random), law


@pytest.fixture(scope="module")
def blend():
    X, y, _ = costs(np.random.default_rng(1), 2000)
    return MLPRegressor(hidden_layer_sizes=(16,), max_steps=300, random_state=0).fit(X, y)


@pytest.mark.parametrize("level", [0.2, 0.5, 0.8, 0.9, 0.99])
def test_every_level_covers_its_share_with_equal_tails(blend, random, level):
    X, y, _ = costs(random, 10_000)
    low, high = blend.predict_interval(X, level).T
    tolerance = 3 * np.sqrt((1 - level) / 2 / 2000)
    assert_allclose([(y < low).mean(), (y > high).mean()], (1 - level) / 2, atol=tolerance)


def test_intervals_follow_the_noise_and_the_skew(blend, random):
    X, y, law = costs(random, 10_000)
    ends, predictions = blend.predict_interval(X), blend.predict(X)
    for part in (X["shop"] == "c", X["shop"] != "c", X["size"] < 0.6, X["size"] > 2.4):
        assert 0.85 < inside(ends, y)[part].mean() < 0.95
    assert np.median(np.abs(width(ends) / (law.ppf(0.95) - law.ppf(0.05)) - 1)) < 0.12
    assert np.median((ends[:, 1] - predictions) / (predictions - ends[:, 0])) > 1.15


def test_levels_nest_and_stay_above_zero(blend, random):
    X, _, _ = costs(random, 200)
    ends = np.array([blend.predict_interval(X, p) for p in (0.01, 0.5, 0.9, 0.999, 1 - 1e-9)])
    assert (np.diff(ends[..., 0], axis=0) <= 0).all()
    assert (np.diff(ends[..., 1], axis=0) > 0).all()
    assert ends.min() == 0


def test_disagreement_widens_an_interval(random):
    from hooke.estimators._calibration import calibrate
    from hooke.estimators._reading import read_task
    from hooke.estimators._task import Outcome

    X, apart = random.normal(size=(3000, 1)), np.exp(random.normal(size=(3000, 1)))
    y = apart[:, 0] * random.normal(size=3000)
    model = LinearRegressor().fit(X, y)
    task = read_task(model, X, y, None, None, model.loss_, None)
    held_out, members = task.leaving_one_out().held_out(1), [(0.5, apart), (0.5, -apart)]
    outcome = Outcome([], None, held_out, 0 * apart, by_member=members)
    intervals = calibrate(model.model_, task, outcome)
    ends = intervals.around(np.zeros((3, 1)), np.zeros((3, 1)), np.array([[1], [3], [99]]), 0.9)
    assert_allclose(width(ends)[:2, 0], 2 * 1.645 * np.array([1, 3]), rtol=0.25)
    assert width(ends)[2, 0] > 10 * width(ends)[1, 0]


def test_further_networks_of_a_member_do_not_change_its_disagreement(blend, random):
    model, (values, _) = blend.model_, blend.encode(costs(random, 50)[0])
    doubled = [replace(m, networks=[*m.networks, *m.networks]) for m in model.members]
    again = replace(model, members=doubled).predict_interval(values, 0.9)
    assert_allclose(again, model.predict_interval(values, 0.9))


@pytest.mark.parametrize(
    "loss", ["squared_error", "gamma", "tweedie", "poisson", "huber", hooke.Quantile(0.8)]
)
def test_every_loss(random, loss):
    (X, y, _), (new, truth, _) = costs(random, 1500), costs(random, 5000)
    ends = LinearRegressor("l2", gamma=[1.0], loss=loss).fit(X, y).predict_interval(new)
    assert 0.87 < inside(ends, truth).mean() < 0.93
    assert ends.min() >= 0
    assert width(ends).min() > 0  # also where a straight line predicts a negative cost


@pytest.mark.parametrize("n_rows", [12, 30, 100])
def test_small_tables_with_no_signal_are_not_overconfident(random, n_rows):
    shares = []
    for _ in range(40):
        model = LinearRegressor().fit(random.normal(size=(n_rows, 3)), random.normal(size=n_rows))
        low, high = model.predict_interval(random.normal(size=(100, 3))).T
        shares.append(np.mean(stats.norm.cdf(high) - stats.norm.cdf(low)))
    assert 0.87 < np.mean(shares) < 0.95


@pytest.mark.parametrize(
    ("squash", "low", "high"),
    [
        (lambda z: np.clip(np.round(z + 3), 1, 5), 1, 5),
        (lambda z: 1 / (1 + np.exp(-z)), 0, 1),
        (lambda z: 100 / (1 + np.exp(-z)), 0, 100),
        (lambda z: -np.exp(z), -np.inf, 0),
        (lambda z: z, -np.inf, np.inf),
    ],
)
def test_natural_bounds(random, squash, low, high):
    X = random.normal(size=(1000, 1))
    model = LinearRegressor().fit(X, squash(X[:, 0] + random.normal(size=1000)))
    ends = model.predict_interval([[-1e6], [1e6]], 0.999)
    assert ends.max() == high if np.isfinite(high) else ends.max() > 1e5
    assert ends.min() == low if np.isfinite(low) else ends.min() < -1e5


@pytest.mark.parametrize("cv", [None, 2, ShuffleSplit(1, test_size=0.5, random_state=0)])
@pytest.mark.parametrize("top", [1, 6])
def test_few_values_of_both_inputs_and_target(random, cv, top):
    X, chances = pd.DataFrame({"kind": list("abcd")}), np.array([0.1, 0.3, 0.5, 0.7])
    for _ in range(5):
        kinds = random.integers(0, 4, 3000)
        model = LinearRegressor(cv=cv, random_state=0).fit(
            X.iloc[kinds], random.binomial(top, chances[kinds])
        )
        low, high = model.predict_interval(X).T
        law = stats.binom(top, chances)
        assert (law.cdf(np.floor(high)) - law.cdf(np.ceil(low) - 1)).min() > 0.86


def test_a_few_positive_targets_do_not_bound_an_update(random):
    X = random.normal(size=(500, 1))
    y = X[:, 0] + 0.1 * random.normal(size=500)
    prior, recent = (
        hooke.GaussianPrior(mean=LinearRegressor().fit(X, y)),
        np.flatnonzero(y > 0)[:30],
    )
    [[low, high]] = LinearRegressor(prior).fit(X[recent], y[recent]).predict_interval([[-2]])
    assert -3 < low < high < -1


def test_groups_give_intervals_for_new_groups(random):
    def patients(count):
        groups = np.repeat(np.arange(count), 10)
        X = random.normal(size=(count, 150))[groups] + 0.01 * random.normal(size=(10 * count, 150))
        return X, random.normal(size=count)[groups] + 0.1 * random.normal(size=10 * count), groups

    (X, y, groups), (new, truth, _) = patients(120), patients(500)
    by_group, by_row = LinearRegressor().fit(X, y, groups=groups), LinearRegressor().fit(X, y)
    assert inside(by_group.predict_interval(new), truth).mean() > 0.84
    assert inside(by_row.predict_interval(new), truth).mean() < 0.5


def test_time_order_gives_intervals_for_the_future(random):
    time = np.arange(1200.0)
    X, y = random.normal(size=(1200, 1)), time / 100 + 0.3 * random.normal(size=1200)
    model = LinearRegressor(cv=TimeSeriesSplit()).fit(X[:1000], y[:1000])
    [[low, high]] = model.predict_interval([[0]], 0.5)
    assert model.predict([[0]])[0] + 1 < low < high  # every fold's future lay above its past


def test_a_weight_is_a_repeated_row(random):
    X, counts = random.normal(size=(600, 2)), random.integers(0, 4, 600)
    y = X[:, 0] + np.where(counts == 3, 3, 1) * random.normal(size=600)
    weighted = LinearRegressor(cv=5, random_state=0).fit(X, y, counts)
    repeated = LinearRegressor(cv=5, random_state=0).fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(weighted.predict_interval(X), repeated.predict_interval(X), atol=1e-6)


def test_counts_with_an_exposure(random, tmp_path):
    def claims(n):
        X, years = random.normal(size=(n, 1)), np.exp(random.uniform(0, 5, n))
        return X, random.poisson(years * np.exp(2 + 0.3 * X[:, 0])), years

    (X, counts, years), (new, truth, exposure) = claims(3000), claims(10_000)
    LinearRegressor(loss="poisson").fit(X, counts / years, years).save(tmp_path / "rate.hooke")
    model = hooke.load(tmp_path / "rate.hooke")
    covered = inside(model.predict_interval(new, exposure=exposure), truth)
    assert 0.86 < covered[exposure < 3].mean() < 0.94
    assert 0.86 < covered[exposure > 50].mean() < 0.94
    assert_array_equal(model.predict_interval(new[:1], exposure=0), [[0, 0]])
    with pytest.raises(ValueError, match="exposure must"):
        model.predict_interval(new[:1], exposure=[-1])


@pytest.mark.parametrize("loss", ["poisson", "squared_error"])
@pytest.mark.parametrize("size", [0.001, 10])
def test_counts_with_both_weights_and_an_exposure(random, loss, size):
    X, years = random.normal(size=(9000, 1)), np.exp(random.uniform(0, 3, 9000))
    counts, weights = random.poisson(years * np.exp(1 + 0.3 * X[:, 0])), random.integers(1, 5, 3000)
    model = LinearRegressor(loss=loss)
    model.fit(X[:3000], (counts / years)[:3000], size * weights, exposure=years[:3000])
    covered = inside(model.predict_interval(X, exposure=years), counts)
    for part in (years[3000:] < 3, years[3000:] > 7):
        assert 0.86 < covered[3000:][part].mean() < 0.94


@pytest.mark.parametrize("n_outputs", [1, 3, 40])
def test_each_output_has_its_own_intervals(random, n_outputs):
    X, sizes = random.normal(size=(4000, 2)), np.geomspace(1e-3, 1e3, n_outputs)
    y = (X[:, :1] + random.normal(size=(4000, n_outputs))) * sizes
    ends = LinearRegressor().fit(X[:2000], y[:2000]).predict_interval(X[2000:])
    assert ends.shape == (2000, n_outputs, 2)
    assert_allclose(inside(ends, y[2000:]).mean(axis=0), 0.9, atol=0.06)


def test_one_noisy_column_is_found_among_many_and_sparse_rows_agree(random):
    X = random.normal(size=(2000, 30))
    X[random.random(2000) < 0.1, 17] = np.nan
    spread = np.where(np.isnan(X[:, 17]), 6, 0.3 + np.abs(X[:, 17]))
    y = X[:, 0] + spread * random.normal(size=2000)
    model, rows = LinearRegressor().fit(X, y), np.zeros((3, 30))
    rows[:, 17] = [0, 2.5, np.nan]
    calm, far, missing = width(model.predict_interval(rows))
    assert 2 * calm < far < missing
    assert_allclose(model.predict_interval(sparse.csr_array(rows)), model.predict_interval(rows))
    known = sparse.csr_array(np.nan_to_num(X))
    assert 0.88 < inside(LinearRegressor().fit(known, y).predict_interval(known), y).mean() < 0.93


@pytest.mark.filterwarnings("ignore::hooke.HookeWarning")
def test_exact_constant_and_stray_targets(random):
    X = random.normal(size=(200, 2))
    assert_allclose(LinearRegressor().fit(X, np.full(200, 3.0)).predict_interval(X), 3)
    assert width(LinearRegressor().fit(X, X[:, 0]).predict_interval(X)).max() < 1e-4
    y = np.append(1e9, X[1:, 0] + random.normal(size=199))
    model = LinearRegressor(gamma=[1.0], loss="huber").fit(X, y)
    assert 2.5 < np.median(width(model.predict_interval(X))) < 4.5


def test_a_refit_that_gains_levels_and_flags_keeps_each_rows_width(random):
    (X, y, _), (more, extra, _) = costs(random, 1500), costs(random, 40)
    more["shop"], more.loc[:3, "size"] = "a", np.nan  # "a" moves every other level along
    model = LinearRegressor("l2", loss="gamma").fit(X, y)
    before = width(model.predict_interval(X))
    model._refit(pd.concat([X, more]), np.append(y, extra), None)
    assert model.encoding_.columns[1].levels == tuple("abcd")
    assert_allclose(width(model.predict_interval(X)), before, rtol=0.05)


def test_a_column_that_the_model_dropped_is_not_needed(random):
    X = pd.DataFrame(random.normal(size=(800, 2)), columns=["signal", "noise"])
    y = 5 * X["signal"] + np.exp(0.5 * X["noise"]) * random.normal(size=800)
    model = LinearRegressor("l1", gamma=[400.0]).fit(X, y)
    assert list(model.get_support()) == [True, False]
    assert_array_equal(model.predict_interval(X[["signal"]]), model.predict_interval(X))


def test_the_file_and_the_command_line_give_the_same_intervals(blend, random, hooke_command):
    X, _, _ = costs(random, 30)
    blend.save("model.hooke")
    X.to_csv("new.csv", index=False)
    assert_array_equal(hooke.load("model.hooke").predict_interval(X), blend.predict_interval(X))
    assert hooke_command("predict", "model.hooke", "new.csv", "--out", "out.csv").code == 0
    assert_allclose(pd.read_csv("out.csv")[["lower_90", "upper_90"]], blend.predict_interval(X))


def test_format_1_keeps_its_one_width(request, tmp_path):
    hooke.load(request.path.parent / "saved" / "command-line-1.hooke").save(tmp_path / "again")
    model = hooke.load(tmp_path / "again").model_
    assert isinstance(model.intervals, FixedWidth)
    values, half = np.zeros((2, model.encoding.n_columns)), model.intervals.half_width
    predictions, ends = model.predict_with_interval(values, 0.9)
    assert_array_equal(ends, np.dstack([predictions - half, predictions + half]))
    with pytest.raises(ValueError, match="format 1"):
        model.predict_interval(values, 0.8)


def test_what_is_refused(regression):
    X, y = regression
    with pytest.raises(ValueError, match="holds none out"):
        LinearRegressor(gamma=1.0).fit(X, y).predict_interval(X)
    model = LinearRegressor().fit(X, y)
    for level in (0, 1, 90, "0.9", np.nan, None, True):
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.predict_interval(X, level)
