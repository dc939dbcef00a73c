"""The sparse network: how many ramps each input gets, and which columns each unit reads."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

from hooke import MLPRegressor
from hooke._likelihoods import SquaredError
from hooke.network import _resolution as resolution
from hooke.network._folds import Folds
from hooke.search import Split, TrainingData, Validation
from hooke.tables._encoding import ArrayEncoding


def ramp_counts(X, y):
    is_number, weights = np.ones(X.shape[1], bool), np.ones(len(X))
    return resolution.ramp_counts(
        X.astype(np.float32), is_number, y[:, None], weights, resolution.budget_for(len(X))
    )


@pytest.mark.parametrize("seed", range(3))
def test_only_an_input_with_fine_structure_gets_more_ramps(seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (4000, 3))
    y = np.sin(100 * X[:, 1]) + X[:, 0] ** 2 + 0.3 * random.normal(size=len(X))
    counts = ramp_counts(X, 1e6 + y)
    assert counts[1] >= 64  # two knots for each of the sine's 32 periods
    assert counts[0] == counts[2] == resolution.USUAL_PER_INPUT
    assert counts.sum() <= resolution.MOST_IN_ALL


@pytest.mark.parametrize("noise", ["standard_normal", "standard_cauchy"])
def test_noise_earns_no_ramps(random, noise):
    X = random.normal(size=(3000, 4))
    counts = ramp_counts(X, getattr(random, noise)(len(X)))
    assert (counts == resolution.USUAL_PER_INPUT).all()


def test_idle_inputs_leave_their_ramps_to_the_others(random):
    X = random.normal(size=(1000, 60))
    y = 5 * X[:, 0] + np.abs(X[:, 1]) + 0.3 * X[:, 2] + 0.5 * random.normal(size=len(X))
    counts = ramp_counts(X, y)
    assert (counts[:3] >= resolution.USUAL_PER_INPUT).all()
    assert (counts[3:] == resolution.IDLE).mean() > 0.85


def test_no_fold_judges_idleness_by_its_validation_rows(random):
    X = random.normal(size=(600, 30))
    y = 2 * X[:, 0] + random.normal(size=len(X))
    splits = list(KFold(3).split(X))
    held = splits[1][1]
    y[held] += 5 * X[held, 7]
    data = TrainingData(X, y[:, None], np.ones(len(y)), False)
    validation = Validation(data, SquaredError(), [Split(*split) for split in splits])
    folds = Folds(validation, ArrayEncoding.fit(X), clips=True)
    folds.choose_ramps()
    counts = np.array([np.bincount(folds[k].features.ramps.inputs) for k in range(3)])
    assert (counts[:, 7] == resolution.IDLE).tolist() == [False, True, False]
    assert len(set(counts.sum(axis=1))) == 1


def test_many_small_effects_keep_their_ramps(random):
    X = random.normal(size=(2000, 20))
    counts = ramp_counts(X, 0.3 * X.sum(axis=1) + random.normal(size=len(X)))
    assert (counts == resolution.USUAL_PER_INPUT).all()


def test_a_fast_wave_is_learnt(random):
    X = random.uniform(-1, 1, (3000, 2))
    y = np.sin(60 * X[:, 0]) + 0.1 * random.normal(size=len(X))
    model = MLPRegressor(penalty="sparse", gamma=0.1, ensemble=1).fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.9


def test_units_read_few_columns_and_networks_differ(random):
    X = random.normal(size=(400, 10))
    model = MLPRegressor(penalty="sparse", gamma=0.0, ensemble=2, max_steps=50).fit(
        X, X.sum(axis=1)
    )
    first, second = (np.abs(network.coefs_[0][:10]) > 1e-9 for network in model.penalised_networks_)
    assert first.sum(axis=0).min() == 2
    assert first.sum(axis=0).max() == 8
    assert (first != second).any()
