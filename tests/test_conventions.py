"""Each conversion, checked by fitting with the library itself. glmnet's is in test_published."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn import linear_model, neural_network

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
    C = value("sklearn.LogisticRegression", penalty=penalty)
    peer = linear_model.LogisticRegression(
        C=C, l1_ratio=float(penalty == "l1"), solver="saga", tol=1e-10, max_iter=10**4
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
