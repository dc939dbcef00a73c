"""Each conversion, checked by fitting with the library itself. glmnet's is in test_published."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn import linear_model, neural_network

import hooke
from hooke import ElasticNet, LinearClassifier, LinearRegressor, convert, convert_elastic_net
from hooke.conventions import CONVENTIONS

N, GAMMA = 40, 9.0
_random = np.random.default_rng(0)
X = _random.normal(size=(N, 3))
Y = X @ _random.normal(size=(3, 3)) + 0.5 * _random.normal(size=(N, 3))
TARGETS = {"mse": Y, "cross_entropy": Y.argmax(axis=1), "binary_cross_entropy": 1.0 * (Y > 0)}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def exact(targets, loss="mse", penalty="l2", gamma=GAMMA, fit_intercept=False):
    """Weights of shape (outputs, inputs)."""
    if loss == "binary_cross_entropy":
        return np.vstack([exact(t, "cross_entropy", penalty) for t in targets.T])
    model = LinearRegressor if loss == "mse" else LinearClassifier
    return (
        model(penalty, gamma=gamma, standardize=False, fit_intercept=fit_intercept)
        .fit(X, targets)
        .coef_
    )


def value(name, **facts):
    return convert(GAMMA, "gamma", name, n_samples=N, **facts)


@pytest.mark.parametrize("name", [name for name in CONVENTIONS if name.startswith("textbook")])
def test_textbook_forms(name):
    form, _, half = name.removeprefix("textbook.").partition("+")
    scale = (0.5 if "half" in form else 1) / (N if "mean" in form else 1)
    strength = value(name) * (0.5 if half else 1)
    found = minimize(
        lambda w: scale * np.sum((X @ w - Y[:, 0]) ** 2) + strength * w @ w, np.zeros(3)
    )
    assert_allclose(found.x, exact(Y[:, 0]), atol=1e-4)


def test_scikit_learns_linear_models():
    y, common = Y[:, 0], {"fit_intercept": False, "tol": 1e-10}
    assert_allclose(linear_model.Ridge(value("sklearn.Ridge"), **common).fit(X, y).coef_, exact(y))
    assert_allclose(
        linear_model.Lasso(value("sklearn.Lasso"), **common).fit(X, y).coef_,
        exact(y, penalty="l1"),
        atol=1e-6,
    )
    gamma, ratio = convert_elastic_net(0.2, 0.3, "sklearn.ElasticNet", n_samples=N)
    mixed = exact(y, penalty=ElasticNet(ratio), gamma=gamma)
    assert_allclose(
        linear_model.ElasticNet(0.2, l1_ratio=0.3, **common).fit(X, y).coef_, mixed, atol=1e-6
    )
    descent = linear_model.SGDRegressor(
        alpha=value("sklearn.SGDRegressor"),
        fit_intercept=False,
        tol=None,
        max_iter=3000,
        random_state=0,
    )
    assert_allclose(descent.fit(X, y).coef_, exact(y), atol=5e-3)


@pytest.mark.parametrize(
    ("labels", "penalty"), [(Y[:, 0] > 0, "l2"), (Y[:, 0] > 0, "l1"), (Y.argmax(axis=1), "l2")]
)
def test_scikit_learns_logistic_regression(labels, penalty):
    alpha = value("sklearn.LogisticRegression.alpha", penalty=penalty)
    assert value("sklearn.LogisticRegression", penalty=penalty) == pytest.approx(1 / alpha)
    peer = linear_model.LogisticRegression(
        alpha=alpha, l1_ratio=float(penalty == "l1"), solver="saga", tol=1e-10, max_iter=10**4
    )
    assert_allclose(
        peer.fit(X, labels).coef_,
        exact(labels, "cross_entropy", penalty, fit_intercept=True),
        atol=1e-5,
    )


@pytest.mark.parametrize(("name", "y"), [("MLPRegressor", Y[:, 0]), ("MLPClassifier", Y[:, 0] > 0)])
def test_scikit_learns_networks_penalise_each_batch(name, y):
    alpha = value(f"sklearn.{name}", batch_size=10)
    peer = getattr(neural_network, name)(
        hidden_layer_sizes=(),
        alpha=alpha,
        batch_size=10,
        max_iter=700,
        n_iter_no_change=700,
        learning_rate_init=3e-3,
        random_state=0,
    )
    expected = exact(y, "mse" if y.dtype == float else "cross_entropy", fit_intercept=True)
    assert_allclose(peer.fit(X, y).coefs_[0].ravel(), expected.ravel(), atol=0.015)


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize("name", ["torch.SGD", "torch.Adam", "hooke.torch"])
def test_pytorch(name, loss):
    torch = pytest.importorskip("torch")
    from hooke.torch import regularize

    model, strength = (
        torch.nn.Linear(3, 3, bias=False).double(),
        value(name, loss=loss, n_outputs=3),
    )
    torch.nn.init.zeros_(model.weight)
    kind, rate = (torch.optim.Adam, 0.03) if name == "torch.Adam" else (torch.optim.SGD, 0.9)
    optimizer = kind(
        model.parameters(), lr=rate, weight_decay=0 if name == "hooke.torch" else strength
    )
    if name == "hooke.torch":
        regularize(model, optimizer, "l2", strength)
    losses = torch.nn.MSELoss(), torch.nn.CrossEntropyLoss(), torch.nn.BCEWithLogitsLoss()
    for _ in range(300):
        optimizer.zero_grad()
        dict(zip(TARGETS, losses, strict=True))[loss](
            model(torch.tensor(X)), torch.tensor(TARGETS[loss])
        ).backward()
        optimizer.step()
    assert_allclose(model.weight.detach(), exact(TARGETS[loss], loss), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "penalty"), [("torch.SGD", "l2"), ("hooke.torch", "l2"), ("hooke.torch", "l1")]
)
def test_two_logits_for_two_classes(name, penalty):
    torch = pytest.importorskip("torch")
    from hooke.torch import regularize

    labels, facts = 1 * (Y[:, 0] > 0), {"loss": "cross_entropy", "penalty": penalty}
    strength = value(name, n_outputs=2, **facts)
    model = torch.nn.Linear(3, 2, bias=False).double()
    torch.nn.init.zeros_(model.weight)
    optimizer = torch.optim.SGD(model.parameters(), 0.9, weight_decay=strength * ("SGD" in name))
    if name == "hooke.torch":
        regularize(model, optimizer, penalty, strength)
    for _ in range(300):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.tensor(X)), torch.tensor(labels)).backward()
        optimizer.step()
    expected = exact(labels, "cross_entropy", penalty)
    assert expected.any()
    assert_allclose(model.weight.detach().diff(dim=0), expected, atol=1e-4)
    # scikit-learn has one logit, like Hooke, and Keras and Optax have two, like PyTorch.
    assert value("sklearn.LogisticRegression", n_outputs=2) == value("sklearn.LogisticRegression")
    for peer in ("keras.L2", "optax.add_decayed_weights"):
        two, three = (value(peer, loss="cross_entropy", n_outputs=k) for k in (2, 3))
        assert two == pytest.approx(2 * three)


@pytest.mark.parametrize("loss", TARGETS)
def test_optax(loss):
    import jax

    optax = pytest.importorskip("optax")
    losses = (
        optax.squared_error,
        optax.softmax_cross_entropy_with_integer_labels,
        optax.sigmoid_binary_cross_entropy,
    )
    error = dict(zip(TARGETS, losses, strict=True))[loss]
    decay = optax.add_decayed_weights(value("optax.add_decayed_weights", loss=loss, n_outputs=3))
    optimizer, w = optax.chain(decay, optax.sgd(0.9)), np.zeros((3, 3), np.float32)

    def step(_, w):
        gradient = jax.grad(lambda w: error(X @ w, TARGETS[loss]).mean())(w)
        return w + optimizer.update(gradient, optimizer.init(w), w)[0]

    assert_allclose(jax.lax.fori_loop(0, 300, step, w).T, exact(TARGETS[loss], loss), atol=1e-4)


@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_keras(loss, penalty):
    keras = pytest.importorskip("keras")
    name = penalty.upper()
    regularizer = getattr(keras.regularizers, name)(value(f"keras.{name}", loss=loss, n_outputs=3))
    model = keras.Sequential(
        [keras.Input([3]), keras.layers.Dense(3, use_bias=False, kernel_regularizer=regularizer)]
    )
    losses = (
        "mse",
        keras.losses.SparseCategoricalCrossentropy(True),
        keras.losses.BinaryCrossentropy(True),
    )
    model.compile(keras.optimizers.SGD(1.0), dict(zip(TARGETS, losses, strict=True))[loss])
    # Our solution must be a fixed point of Keras's own step.
    expected = exact(TARGETS[loss], loss, penalty).T
    model.set_weights([expected])
    model.train_on_batch(X, TARGETS[loss])
    assert_allclose(model.get_weights()[0][expected != 0], expected[expected != 0], atol=1e-5)


def test_adamw_keeps_its_timescale_and_has_no_gamma():
    with pytest.raises(ValueError, match="no equivalent gamma"):
        convert(0.01, "torch.AdamW", n_samples=100)
    old = {"n_samples": 1000, "batch_size": 32, "learning_rate": 1e-3}
    decay = convert(
        0.1,
        "torch.AdamW",
        "torch.AdamW",
        **old,
        new_n_samples=4000,
        new_batch_size=64,
        new_learning_rate=1e-4,
    )
    assert 64 / (4000 * 1e-4 * decay) == pytest.approx(32 / (1000 * 1e-3 * 0.1))


def test_the_command_asks_for_what_it_needs(hooke_command):
    arguments = "convert", "1e-4", "--source", "torch.SGD", "--target", "sklearn.Ridge"
    assert "--n-samples" in hooke_command(*arguments).err
    assert hooke_command(*arguments, "--n-samples", 5000).out == "0.25\n"
    assert "Did you mean sklearn.Ridge" in hooke_command("convert", 1, "--from", "sklearn.Rige").err


_ROW = np.arange(1, 41)
COLUMNS = np.column_stack([np.sin(_ROW), np.cos(2 * _ROW), _ROW % 7 / 3])
COUNTS = 1 + np.round(np.exp(1 + 0.8 * COLUMNS[:, 0] - 0.4 * COLUMNS[:, 2]) + _ROW % 3)
WEIGHTS = 1.0 + _ROW % 4
FACTS = {"n_samples": 40, "total_weight": WEIGHTS.sum()}


def intercept_and_weights(model, targets=COUNTS, weights=WEIGHTS):
    model.fit(COLUMNS, targets, sample_weight=weights)
    return np.append(model.intercept_, model.coef_)


def ours(loss, gamma, penalty="l2", **data):
    return intercept_and_weights(
        LinearRegressor(penalty, gamma=gamma, loss=loss, standardize=False), **data
    )


@pytest.mark.parametrize(
    ("name", "loss", "options"),
    [
        ("PoissonRegressor", "poisson", {"tol": 1e-12}),
        ("GammaRegressor", "gamma", {"tol": 1e-12}),
        ("TweedieRegressor", hooke.Tweedie(1.3), {"power": 1.3, "tol": 1e-12}),
        ("TweedieRegressor", "squared_error", {"tol": 1e-12}),
        ("QuantileRegressor", hooke.Quantile(0.7), {"quantile": 0.7}),
    ],
)
def test_scikit_learns_other_losses(name, loss, options):
    targets = COUNTS + 0.3 * np.sin(5 * _ROW)  # no ties, so that a quantile fit is unique
    peer = getattr(linear_model, name)(alpha=0.07, **options)
    expected = intercept_and_weights(peer, targets)
    assert expected[1:].any()
    gamma = convert(0.07, f"sklearn.{name}", loss=loss, **FACTS)
    penalty = "l1" if "Quantile" in name else "l2"
    assert_allclose(ours(loss, gamma, penalty, targets=targets), expected, atol=1e-5)


def test_scikit_learns_huber_regressor_needs_its_scale():
    peer = linear_model.HuberRegressor(alpha=20, epsilon=1.1, tol=1e-12, max_iter=1000)
    expected = intercept_and_weights(peer)
    assert peer.outliers_.any()
    gamma = convert(20, "sklearn.HuberRegressor", residual_scale=peer.scale_)
    assert_allclose(ours(hooke.Huber(1.1 * peer.scale_), gamma), expected, atol=1e-4)
    with pytest.raises(ValueError, match="scale_"):
        convert(20, "sklearn.HuberRegressor")


def test_scikit_learns_descent_with_huber_and_poisson():
    common = {"max_iter": 1500, "random_state": 0, "alpha": 0.2}
    peer = linear_model.SGDRegressor("huber", epsilon=0.8, tol=None, **common)
    gamma = convert(0.2, "sklearn.SGDRegressor", loss="huber", n_samples=40)
    expected = intercept_and_weights(peer, weights=None)
    assert_allclose(ours(hooke.Huber(0.8), gamma, weights=None), expected, atol=5e-3)
    network = neural_network.MLPRegressor(
        "poisson", (), solver="lbfgs", tol=1e-10, **common | {"alpha": 30}
    ).fit(COLUMNS, COUNTS)
    gamma = convert(30, "sklearn.MLPRegressor", loss="poisson", n_samples=40)
    expected = np.append(network.intercepts_, network.coefs_)
    assert_allclose(ours("poisson", gamma, weights=None), expected, atol=1e-3)


# From R's glmnet 5.0: glmnet(COLUMNS, COUNTS, family, WEIGHTS, alpha=0.3, lambda=0.05,
# standardize=FALSE), with the families "poisson", Gamma(link="log") and statmod's tweedie(1.5, 0).
GLMNET = {
    "poisson": [1.6399540, 0.3216296, -0.0832799, -0.2397009],
    "gamma": [1.5864780, 0.2798422, -0.0681278, -0.1841708],
    "tweedie": [1.6199182, 0.3068337, -0.0800686, -0.2175472],
}


@pytest.mark.parametrize("loss", GLMNET)
def test_glmnets_families(loss):
    gamma, ratio = convert_elastic_net(0.05, 0.3, "glmnet", loss=loss, **FACTS)
    assert_allclose(ours(loss, gamma, ElasticNet(ratio)), GLMNET[loss], atol=1e-6)


@pytest.mark.parametrize("loss", [*GLMNET, "squared_error"])
def test_glum(loss):
    glum = pytest.importorskip("glum")
    family = {"tweedie": glum.TweedieDistribution(1.5), "squared_error": "normal"}.get(loss, loss)
    peer = glum.GeneralizedLinearRegressor(
        family=family, alpha=0.05, l1_ratio=0.6, gradient_tol=1e-10
    )
    gamma, ratio = convert_elastic_net(0.05, 0.6, "glum", loss=loss, **FACTS)
    assert_allclose(ours(loss, gamma, ElasticNet(ratio)), intercept_and_weights(peer), atol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", hooke.Huber(1.0)])
def test_our_fit_is_stationary_under_pytorchs_other_losses(loss):
    torch = pytest.importorskip("torch")
    decay = convert(GAMMA, "gamma", "torch.SGD", loss=loss, n_samples=40)
    found = torch.tensor(ours(loss, GAMMA, weights=None), requires_grad=True)
    error = torch.nn.PoissonNLLLoss() if loss == "poisson" else torch.nn.HuberLoss()
    error(torch.tensor(COLUMNS) @ found[1:] + found[0], torch.tensor(COUNTS)).backward()
    assert_allclose(found.grad[1:], -decay * found.detach()[1:], atol=1e-6)


def test_a_loss_is_implied_by_a_name_or_refused(hooke_command):
    arguments = "convert", 0.02, "--from", "glmnet", "--rows", 50
    assert hooke_command(*arguments, "--to", "sklearn.TweedieRegressor").out == "0.02\n"
    assert hooke_command(*arguments, "--loss", "gamma").out == "1\n"
    assert "no strength for huber" in hooke_command(*arguments, "--loss", "huber").err
    assert "'poisson'" in hooke_command(*arguments, "--loss", "poison").err
    with pytest.raises(ValueError, match="minimises gamma"):
        convert(1, "sklearn.PoissonRegressor", "sklearn.GammaRegressor", n_samples=50)
