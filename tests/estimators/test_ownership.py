"""A fitted model stands by itself, and fitting leaves the process as it was."""

import gc
import multiprocessing
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

from hooke import LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor, Penalty

QUICK = {"hidden_layer_sizes": (8,), "max_steps": 200, "ensemble": 2}
MODELS = [LinearRegressor(), LinearClassifier("l1"), MLPRegressor(penalty="l2", **QUICK)]


@pytest.mark.parametrize("model", MODELS, ids=type)
def test_a_model_holds_no_training_rows(random, model):
    X = random.normal(size=(20_000, 6))
    model.fit(X, X[:, 0] + random.normal(size=20_000) > 0)
    before, rows = pickle.dumps(model), weakref.ref(X)
    assert len(before) < X.nbytes / 10
    X[:] = 0
    del X
    gc.collect()
    assert rows() is None
    copy = pickle.loads(before)
    assert model.effective_parameters_ == copy.effective_parameters_ > 0
    assert_array_equal(model.path_.weights, copy.path_.weights)


def test_a_model_cannot_be_changed(regression):
    model = LinearRegressor().fit(*regression)
    before = model.predict(regression[0])
    model.coef_[:] = 0
    with pytest.raises(FrozenInstanceError):
        model.model_.bounds = None
    with pytest.raises(ValueError, match="read-only"):
        model.model_.lead.networks[0].coefs_[0][0] = 0
    assert_array_equal(model.predict(regression[0]), before)


def test_the_networks_give_the_prediction_after_the_public_clipping(random):
    X = random.lognormal(0, 2, (400, 2))
    model = MLPRegressor(gamma=1.0, **QUICK).fit(X, np.log(X).sum(axis=1))
    assert (model.clipping_(X) != X).any()
    assert_array_equal(model.network_inputs(X), model.clipping_(X))
    outputs = [network.outputs(model.clipping_(X))[:, 0] for network in model.networks_]
    assert_allclose(np.mean(outputs, axis=0), model.predict(X), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_inputs_scale_does_not_matter_to_a_network(regression, scale):
    X, y = regression
    model = MLPRegressor(gamma=1.0, **QUICK)
    assert_allclose(
        model.fit(X * scale, y).predict(X * scale), model.fit(X, y).predict(X), atol=0.01
    )


def test_concurrent_fits_leave_the_blas_threads_as_they_were(regression):
    def fit(k):
        (MLPRegressor(penalty="l2", **QUICK) if k % 2 else LinearRegressor("l1")).fit(*regression)

    def threads():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    fit(0), fit(1)
    with threadpoolctl.threadpool_limits(2):
        before = threads()
        list(ThreadPoolExecutor(6).map(fit, range(12)))
        assert threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_forked_worker_predicts_and_says_why_it_cannot_fit(regression):
    X, y = regression
    model = MLPRegressor(gamma=1.0, **QUICK).fit(X, y)
    many = np.tile(X, (100, 1))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.predict, (many,)).get(30), model.predict(many))
        with pytest.raises(RuntimeError, match="forked after JAX had started"):
            pool.apply_async(model.fit, (X, y)).get(30)


@dataclass
class Weighted(Penalty):
    """L2 times the middle entry of an array, which its repr leaves out."""

    sizes: np.ndarray

    def terms(self, w):
        return self.sizes[1500] * w * w

    def prox(self, w, step):
        return w / (1 + 2 * float(self.sizes[1500]) * step)


def test_a_penalty_with_an_array_is_compiled_for_its_values(regression):
    X, y = regression
    for size in (1.0, 1.0, 50.0):
        penalty = Weighted(np.where(np.arange(3000) == 1500, size, 0))
        own = MLPRegressor((), penalty=penalty, gamma=4.0).fit(X, y)
        assert_allclose(
            own.predict(X), LinearRegressor(gamma=4 * size).fit(X, y).predict(X), atol=0.05
        )


def test_a_penalty_given_as_the_first_argument_is_explained(regression):
    with pytest.raises(ValueError, match=r"got 'inputs'.*penalty="):
        MLPClassifier("inputs").fit(regression[0], regression[1] > 7)
