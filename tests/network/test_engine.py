"""The training engine, mostly on networks with no hidden layer, where the answer is known."""

import _thread
import gc
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from hooke import GaussianPrior, LinearClassifier, MLPClassifier, MLPRegressor
from hooke._likelihoods import Categorical, SquaredError
from hooke.model._network import Inputs, Network
from hooke.network import _devices as devices
from hooke.network import _runs as runs
from hooke.network._training import forget_programs

QUICK = {"hidden_layer_sizes": (8,), "max_steps": 300, "ensemble": 2}


@pytest.mark.parametrize("activation", ["relu", "tanh", "silu"])
@pytest.mark.parametrize(
    ("loss", "n_outputs"),
    [(SquaredError(), 1), (SquaredError(), 3), (Categorical(2), 1), (Categorical(3), 3)],
)
def test_gradients_match_automatic_differentiation(random, activation, loss, n_outputs):
    shapes = [(4, 5), (5, 6), (6, n_outputs)]
    parameters = [random.normal(size=s) for s in shapes], [random.normal(size=s[1]) for s in shapes]
    X = random.normal(size=(9, 4))
    t = random.integers(2, size=(9, 1 if loss.has_classes else n_outputs))
    ours = Network(*parameters, activation).gradients(X, lambda out: 2 * loss.slope(out, t))

    def total(parameters):
        values = jnp.asarray(X)
        for k, (weights, biases) in enumerate(zip(*parameters, strict=True)):
            values = (getattr(jax.nn, activation)(values) if k else values) @ weights + biases
        return loss.deviance(values, jnp.asarray(t)).sum()

    for own, theirs in zip(
        *map(jax.tree.leaves, (ours, jax.jit(jax.grad(total))(parameters))), strict=True
    ):
        assert_allclose(own, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("batch_size", [16, 200, 213, 1000, None])
def test_every_batch_size_reaches_the_ridge_solution(random, batch_size):
    X, weights = random.normal(size=(213, 5)) * [1, 2, 1, 0.5, 1] + 3, random.uniform(0.5, 2, 213)
    Y = X @ random.normal(size=(5, 2)) + random.normal(size=(213, 2))
    model = MLPRegressor((), gamma=80.0, batch_size=batch_size, standardize=False).fit(
        X, Y, weights
    )
    peer = Ridge(80.0).fit(X, Y, weights)
    assert_allclose(model.networks_[0].coefs_[0].T, peer.coef_, atol=0.01)
    assert_allclose(model.predict(X), peer.predict(X), atol=0.05)


@pytest.mark.parametrize("cuts", [[7], [6, 8]])
def test_classes_reach_logistic_regression(regression, cuts):
    X, labels = regression[0], np.searchsorted(cuts, regression[1])
    expected = LinearClassifier(gamma=5.0).fit(X, labels).predict_proba(X)
    assert_allclose(
        MLPClassifier((), gamma=5.0).fit(X, labels).predict_proba(X), expected, atol=3e-3
    )


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_log_link_recovers_from_a_huge_overshoot(random, loss):
    X = random.normal(size=(300, 2))
    y = random.gamma(20, np.exp(X[:, 0]) / 20)
    start = GaussianPrior([np.array([[12.0], [0.1]])])  # some rows then start e³⁰ too high or low
    model = MLPRegressor((), penalty=start, loss=loss, gamma=0.0).fit(X, y)
    assert_allclose(model.networks_[0].coefs_[0].ravel(), [1, 0], atol=0.05)


def test_biases_are_free(regression):
    X, y = regression
    assert_allclose(
        MLPRegressor(gamma=1e6, **QUICK).fit(X, y + 1e4).predict(X), y.mean() + 1e4, atol=0.05
    )


@pytest.mark.parametrize("activation", ["relu", "tanh", "silu"])
def test_defaults_learn_a_curve_from_sixty_rows(random, activation):
    X = random.uniform(-2, 2, (400, 2))
    y = np.sin(1.5 * X[:, 0]) + 0.5 * X[:, 1] ** 2
    model = MLPRegressor(activation=activation).fit(X[:60], y[:60] + 0.05 * random.normal(size=60))
    assert model.score(X[60:], y[60:]) > 0.93


def test_the_seed_and_not_the_cores_decides_the_model(regression):
    X, y = regression
    one, two, other = (
        MLPRegressor(n_jobs=n, random_state=s, **QUICK).fit(X, y).predict(X)
        for n, s in ((1, 0), (3, 0), (1, 1))
    )
    assert_array_equal(one, two)
    assert not np.array_equal(one, other)


def test_a_weight_is_a_count_of_rows(regression, random):
    X, y = regression
    counts = random.integers(0, 4, len(y))
    weighted = MLPRegressor(**QUICK).fit(X, y, counts)
    repeated = MLPRegressor(**QUICK).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict(X), repeated.predict(X))
    assert MLPRegressor(**QUICK).fit(X, y, 1e4 * counts).gamma_ == pytest.approx(
        1e4 * weighted.gamma_
    )


@pytest.mark.parametrize("penalty", ["l2", "inputs"])
@pytest.mark.filterwarnings("ignore:The target has 1 value far")
def test_a_held_out_row_leaves_its_folds_weights_alone(regression, penalty):
    X, y = regression
    model = MLPRegressor(penalty=penalty, gamma=[1.0], cv=[(range(100), range(100, 120))], **QUICK)
    clean = model.fit(X, y).path_.weights
    X[-1, 0], y[-1] = 1e6, -1e3
    assert_array_equal(model.fit(X, y).path_.weights, clean)


def test_strong_decay_leaves_no_subnormal_floats(regression):
    model = MLPRegressor(gamma=1e5, max_steps=3000, ensemble=1).fit(*regression)
    sizes = np.abs(np.concatenate([w.ravel() for w in model.standardized_weights()[0]]))
    assert (sizes[sizes > 0] ** 2 > np.finfo(np.float32).tiny).all()


@pytest.mark.parametrize("penalty", ["l2", "l1", "inputs"])
def test_stacked_networks_agree_with_single_ones(regression, monkeypatch, penalty):
    X, y = regression
    grid = [0.0, 0.1, 5.0, 300.0]
    model = MLPRegressor(activation="tanh", penalty=penalty, gamma=grid, cv=2, **QUICK)
    alone = model.fit(X, y).search_, model.predict(X)
    monkeypatch.setattr(devices, "stacking_memory", lambda device, work: 1 << 25)
    cpus = jax.devices("cpu")
    monkeypatch.setattr(jax, "devices", lambda kind=None: cpus)
    assert_allclose(model.fit(X, y).search_.split_errors, alone[0].split_errors, rtol=0.01)
    assert model.gamma_ == alone[0].gamma
    assert_allclose(model.predict(X), alone[1], atol=0.02)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="there is a GPU")
def test_a_missing_gpu_is_named(regression):
    with pytest.raises(ValueError, match="sees no GPU"):
        MLPRegressor(device="gpu").fit(*regression)


def test_a_full_gpu_falls_back_to_the_cpu(regression, monkeypatch):
    def train(spec, runs, plan, batch_size, on_gpu):
        if on_gpu:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return real(spec, runs, plan, batch_size, on_gpu)

    (X, y), real, model = regression, runs.train, MLPRegressor(penalty="l2", **QUICK)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(devices, "stacking_memory", lambda device, work: 1 << 25)
    monkeypatch.setattr(runs, "train", train)
    assert_array_equal(model.fit(X, y).predict(X), expected)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX sees no GPU")
@pytest.mark.parametrize("penalty", ["auto", "l2", "l1", "inputs"])
def test_the_gpu_agrees_with_the_cpu(random, penalty):
    X = random.normal(size=(600, 4))
    y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=600)
    cpu, gpu = (MLPRegressor(penalty=penalty, device=d, **QUICK).fit(X, y) for d in ("cpu", "gpu"))
    assert gpu.search_.error == pytest.approx(cpu.search_.error, rel=0.05)
    assert np.std(gpu.predict(X) - cpu.predict(X)) < 0.05


def test_looked_up_levels_equal_their_indicators(random):
    levels = np.column_stack([random.integers(-1, 5, 20), random.integers(5, 9, 20)])
    dense, ramps, weights, slope = (
        random.normal(size=s) for s in [(20, 2), (20, 3), (14, 4), (20, 4)]
    )
    indicators = (levels[:, :, None] == np.arange(9)).sum(axis=1)
    matrix = np.hstack([dense, indicators, ramps])
    for xp in (np, jnp):
        inputs = Inputs(xp.asarray(dense), xp.asarray(levels), 9, xp.asarray(ramps))
        assert_allclose(inputs @ xp.asarray(weights), matrix @ weights, atol=1e-2)
        assert_allclose(inputs.transposed_times(xp.asarray(slope)), matrix.T @ slope, atol=1e-2)


def test_ctrl_c_stops_a_long_fit_and_keeps_the_earlier_model(regression):
    X, y = regression
    model = MLPRegressor(**QUICK).fit(X, y)
    before = model.predict(X)
    threading.Timer(0.7, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(hidden_layer_sizes=(256, 256), max_steps=10**6).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_jax_keeps_no_trace_of_a_forgotten_program(random):
    """Otherwise memory would grow with every new shape."""
    from jax._src.interpreters.partial_eval import trace_to_jaxpr

    def traces_after(n_units):
        X = random.normal(size=(30, 2))
        MLPRegressor(n_units, gamma=1.0, max_steps=2, ensemble=1).fit(X, X[:, 0])
        forget_programs()
        gc.collect()
        return trace_to_jaxpr.cache_info().currsize

    assert traces_after(41) >= traces_after(42)
