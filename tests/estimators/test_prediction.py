"""Stacked networks predict as each does alone, whatever rows come with them."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hooke._likelihoods import SquaredError, TargetScaling
from hooke.model._features import Features
from hooke.model._fitted import FittedModel
from hooke.model._member import Member
from hooke.model._network import Network
from hooke.model._ramps import Ramps
from hooke.model._stack import without_idle_units
from hooke.tables._expansion import ArrayEncoding


def network(random, sizes, activation, ramps=None):
    """Its first two units in each hidden layer are idle: one reads nothing, and one is unread."""
    weights = [random.normal(size=shape) / 3 for shape in pairwise(sizes)]
    for before, after in pairwise(weights):
        before[:, 0] *= 1e-20
        after[1] *= 1e-20
    return Network(weights, [random.normal(size=size) for size in sizes[1:]], activation, ramps)


def blend(random, X):
    ramps = Ramps.fit(X, np.ones(len(X)), np.array([4, 0, 4]))
    features, members = Features(np.zeros(3), None, np.ones(3), ramps), []
    for sizes, activation in [
        ([(11, 9, 5, 2), (11, 4, 7, 2)], "relu"),
        ([(3, 6, 6, 2)], "silu"),
        ([(11, 5, 5, 2)], "relu"),
        ([(3, 6, 2)], "tanh"),
        ([(11, 2)], "identity"),
    ]:
        own = [network(random, s, activation, ramps if s[0] > 3 else None) for s in sizes]
        scaling = TargetScaling(random.normal(size=2), random.uniform(1, 2))
        members.append(Member(features, own, SquaredError(), scaling, share=0.2))
    return FittedModel(ArrayEncoding.fit(X), members, SquaredError(), None)


@pytest.mark.parametrize("activation", ["relu", "tanh", "silu"])
def test_idle_units_go_and_the_outputs_stay(random, activation):
    whole, X = network(random, (3, 8, 6, 2), activation), 10 * random.normal(size=(50, 3))
    small = without_idle_units(whole)
    assert [weights.shape for weights in small.coefs_] == [(3, 6), (6, 4), (4, 2)]
    assert_allclose(small.outputs(X), whole.outputs(X), atol=1e-13)
    constant = replace(whole, coefs_=[0 * weights for weights in whole.coefs_])
    assert_allclose(without_idle_units(constant).outputs(X), constant.outputs(X))


def test_a_blend_is_the_mean_of_its_networks(random):
    X = random.normal(size=(3000, 3))
    model = blend(random, X)
    expected = sum(
        m.share * (n.outputs(X) * m.scaling.scale + m.scaling.center) / len(m.networks)
        for m in model.members
        for n in m.networks
    )
    assert_allclose(model.predict(X), expected, atol=1e-13)
    assert model.predict(X[:0]).shape == (0, 2)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[:5]), expected[:5], atol=1e-13)


@pytest.mark.parametrize("spread", [1, 1e-4])
def test_a_row_does_not_depend_on_its_neighbours(random, spread):
    X = random.normal(size=(25_000, 3)) * [1, 1, spread] + [0, 0, 1]  # perhaps steep ramps
    model = blend(random, X)
    among_many = model.predict(X)
    for row in (0, 1023, 1024, 2048, 24_999):
        alone = model.predict(X[row : row + 1])[0]
        assert_allclose(among_many[row], alone, atol=2e-6)
        assert_allclose(model.predict(X[max(row - 1500, 0) : row + 1])[-1], alone, atol=1e-11)
