"""Choosing a strength: the grid, the rules, the splits and the row weights."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hooke import HookeWarning, LinearClassifier, LinearRegressor
from hooke.search import (
    Grid,
    TrainingData,
    Workers,
    blend_shares,
    hold_out,
    make_splits,
    score_rows,
    search,
)


@dataclass
class Valley:
    """A solver whose error is a known function of the strength."""

    error: object
    n_splits: int = 5
    batching: str = "job"
    jobs: list = field(default_factory=list)

    def grid(self):
        return Grid(1.0, 2, range(-4, 3, 2), 1e-6, 1e6, first_splits=1)

    def scores(self, jobs):
        self.jobs += jobs
        noise = [np.random.default_rng(job.split).normal(0, 0.1, 50) for job in jobs]
        return [
            score_rows(self.error(job.gamma) + n, np.ones(50), 0.0)
            for job, n in zip(jobs, noise, strict=True)
        ]


def explore(solver, grid=None):
    with Workers(1) as workers:
        return search(solver, grid, "min", workers)[0]


@pytest.mark.parametrize("power", [-5.5, -2, 0.5, 3, 5.5])
def test_the_grid_widens_to_the_valley_and_spares_the_hopeless(power):
    solver = Valley(lambda gamma: 1 + (np.log10(gamma) - power) ** 2)
    result = explore(solver)
    assert result.gamma == pytest.approx(10.0**power)
    assert result.n_splits[result.index] == 5
    assert len(solver.jobs) < 0.5 * 5 * len(result.gammas)


def test_a_diverged_strength_is_never_chosen_and_harms_no_other():
    result = explore(
        Valley(lambda gamma: np.nan if gamma < 0.5 else 1 + abs(np.log10(gamma) - 1)),
        [0.1, 1, 10, 100],
    )
    assert result.gamma == 10
    assert np.isfinite(result.validation_error[1:]).all()
    with pytest.raises(ValueError, match="diverged at every strength"):
        explore(Valley(lambda gamma: np.nan))


def test_a_flat_curve_claims_no_benefit():
    assert "no measurable benefit" in explore(Valley(lambda gamma: 1.0)).verdict


def test_a_users_grid_that_ends_too_soon_is_named(regression):
    with pytest.warns(HookeWarning, match="weakest in your grid"):
        LinearRegressor(gamma=[1e3, 1e4]).fit(*regression)


def test_the_rules_ignore_the_order_of_the_grid(regression, random):
    grid = np.logspace(-2, 4, 19)
    fits = [
        LinearRegressor(gamma=g, rule="1se", cv=5).fit(*regression)
        for g in (grid, grid[::-1], random.permutation(grid))
    ]
    result = fits[0].search_
    assert {fit.gamma_ for fit in fits} == {result.gamma}
    limit = result.validation_error.min() + result.standard_error[result.best_index]
    assert result.gamma == grid[result.validation_error <= limit].max() > grid[result.best_index]


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3)])
def test_each_fold_is_scaled_and_fitted_without_its_held_out_rows(regression, cv):
    X, y = regression
    X[-1, 0] = 1e6
    result = LinearRegressor(gamma=[3.0], cv=cv).fit(X, y).search_
    peer = make_pipeline(StandardScaler(), Ridge(3.0))
    assert_allclose(
        result.split_errors[0],
        -cross_val_score(peer, X, y, cv=cv, scoring="neg_mean_squared_error"),
    )


@pytest.mark.parametrize("seed", range(5))
def test_default_splits_keep_copies_and_groups_together_and_balance_classes(seed):
    random = np.random.default_rng(seed)
    origin = random.permutation(np.repeat(np.arange(100), 3))
    X, labels = random.normal(size=(100, 3))[origin], (origin < 20).astype(float)[:, None]
    for groups, units in ((None, origin), (origin // 2, origin // 2)):
        rows = TrainingData(X, labels, np.ones(300), True, groups)
        for train, validation in [*make_splits(rows, 5, seed), hold_out(rows, 0.2, seed)]:
            assert not set(units[train]) & set(units[validation])
            assert labels[validation].mean() == pytest.approx(0.2, abs=0.1)


def test_copies_do_not_flatter_leave_one_out(regression):
    X, y = regression
    once, thrice = (LinearRegressor().fit(np.tile(X, (n, 1)), np.tile(y, n)) for n in (1, 3))
    assert thrice.search_.error == pytest.approx(once.search_.error)
    assert thrice.gamma_ == pytest.approx(3 * once.gamma_)


def test_a_class_of_one_row_stays_in_training(regression):
    X, y = regression
    model = LinearClassifier().fit(X, np.append(2, y[1:] > 7))
    assert np.isfinite(model.search_.validation_error).all()
    assert model.predict_proba(X).shape == (120, 3)


@pytest.mark.parametrize("penalty", ["l2", "l1", "inputs"])
def test_a_weight_is_a_count_of_rows(regression, random, penalty):
    X, y = regression
    counts = random.integers(0, 4, len(y))
    weighted = LinearRegressor(penalty).fit(X, y, counts)
    repeated = LinearRegressor(penalty).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.coef_, repeated.coef_)
    assert LinearRegressor(penalty).fit(X, y, 1e6 * counts).gamma_ == pytest.approx(
        1e6 * weighted.gamma_
    )


def ratings(random, n_rows):
    shop, day = random.integers(40, size=n_rows), random.integers(2, size=n_rows)
    rating = np.clip(
        (3 + random.normal(0, 0.4, 40)[shop] + random.normal(size=n_rows)).round(), 1, 5
    )
    return np.column_stack([shop, day]).astype(float), rating[:, None]


@pytest.mark.parametrize("n_rows", [150, 3000])
@pytest.mark.parametrize("times", [1, 3])
def test_chance_repeats_are_independent_and_only_true_copies_stay_together(random, n_rows, times):
    X, y = (np.tile(part, (times, 1)) for part in ratings(random, n_rows))
    data = TrainingData(X, y, np.ones(len(y)), False)
    assert data.n_distinct < n_rows == data.n_independent


def test_a_rule_with_no_noise_on_few_inputs_is_not_taken_for_copies(random):
    X, _ = ratings(random, 1000)
    assert TrainingData(X, X[:, :1] % 3, np.ones(1000), True).n_independent == 1000


@pytest.mark.parametrize("is_coarse", [False, True])
def test_some_copied_rows_are_found(random, is_coarse):
    X = ratings(random, 500)[0] if is_coarse else random.normal(size=(500, 2))
    y = random.normal(size=(500, 1)) if is_coarse else random.integers(2, size=(500, 1)) * 1.0
    rows = np.append(np.arange(500), random.integers(500, size=300))
    assert TrainingData(X[rows], y[rows], np.ones(800), False).n_independent == 500


@dataclass
class Cliff(Valley):
    """Overfitted below γ = 4, constant above 7, and good only in between."""

    def scores(self, jobs):
        scores = zip(jobs, super().scores(jobs), strict=True)
        return [score._replace(is_constant=job.gamma > 7) for job, score in scores]


def test_the_search_looks_inside_the_jump_from_overfitted_to_constant():
    result = explore(Cliff(lambda gamma: 1 if gamma > 7 else 0.8 if gamma > 4 else 1.5))
    assert 4 < result.gamma < 7


@dataclass
class Noisy(Valley):
    noise: float = 0.0

    def grid(self):
        return Grid(1.0, 2, range(-4, 3, 2), 1e-6, 1e6, first_splits=1, least_splits=1)

    def scores(self, jobs):
        def rows(job):
            random = np.random.default_rng([job.split, round(1e6 * job.gamma)])
            return self.error(job.gamma) + self.noise * random.normal(size=50)

        return [score_rows(rows(job), np.ones(50), 0.0) for job in jobs]


@pytest.mark.parametrize(("noise", "n_splits"), [(0.001, 1), (1.0, 5)])
def test_more_folds_are_spent_only_where_the_choice_is_within_the_noise(noise, n_splits):
    result = explore(Noisy(lambda gamma: 2 + 0.1 * np.log10(gamma) ** 2, noise=noise))
    assert result.n_splits[result.index] == n_splits


def test_a_verdict_on_noise_claims_nothing(random):
    verdict = LinearRegressor().fit(random.normal(size=(200, 30)), random.normal(size=200)).verdict_
    assert "no lower than a constant" in verdict or "higher than a constant" in verdict


def test_blending_finds_the_mixture_that_made_the_target(random):
    candidates = random.normal(size=(4, 500))
    target = 0.75 * candidates[1] + 0.25 * candidates[3]
    shares = blend_shares(candidates, lambda blends: ((blends - target) ** 2).mean(axis=1))
    assert_allclose(shares, [0, 0.75, 0, 0.25])
