"""The network engine: equal work beside scikit-learn, its step, and the standard splits."""

import json
from pathlib import Path

import jax
import numpy as np
from _data import load_tables
from _peers import ALPHAS
from _timing import faster, header, row, run_parts, timed
from sklearn import neural_network
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import hooke


def same_work(data):
    """ReLU, 7 strengths × 5 folds and one refit, with equal batches and steps."""
    header("Inputs, hidden, batch", "Steps", "GridSearchCV, s", "Hooke, s", "Faster")
    for n_inputs, hidden, batch, n_rows, epochs in [
        (8, (50,), 32, 1000, 200),
        (20, (100,), 200, 5000, 200),
        (50, (256, 256), 256, 6400, 30),
    ]:
        X, y = map(scale, make_friedman1(n_rows, n_inputs, noise=1, random_state=0))
        steps = epochs * int(0.8 * n_rows) // batch
        network = neural_network.MLPRegressor(
            hidden_layer_sizes=hidden, batch_size=batch, max_iter=epochs, n_iter_no_change=epochs
        )
        peer = GridSearchCV(network, {"alpha": ALPHAS}, n_jobs=-1)
        ours = hooke.MLPRegressor(
            hidden,
            "relu",
            gamma=ALPHAS * 0.8 * n_rows / batch,
            cv=5,
            batch_size=batch,
            max_steps=steps,
            ensemble=1,
        )
        peer.fit(X[:50], y[:50])  # starts its workers
        theirs, own = timed(lambda: peer.fit(X, y), 2)[0], timed(lambda: ours.fit(X, y), 3)[0]
        row(f"{n_inputs}, {hidden}, {batch}", steps, theirs, own, faster(theirs, own))


def step(data):
    """One training step per network with all cores busy, against a large matrix product."""
    square = np.ones((3000, 3000), np.float32)
    matrices = square, jax.numpy.asarray(square)
    rate = 2 * 3000**3 / min(timed(lambda: jax.block_until_ready(m @ m), 6)[0] for m in matrices)
    print(f"\nA float32 matrix product runs at {rate / 1e9:.0f} GFLOP/s.")
    header("Inputs, hidden, batch", "L2 step, µs", "Share of that rate", "L1 / L2", "Inputs / L2")
    for n_inputs, hidden, batch, steps in [(20, (64, 64), 128, 8000), (50, (256, 256), 256, 800)]:
        X, y = make_friedman1(5000, n_inputs, noise=1, random_state=0)
        seconds = {}
        for penalty in ("l2", "l1", "inputs"):
            model = hooke.MLPRegressor(
                hidden,
                "relu",
                penalty=penalty,
                gamma=1.0,
                batch_size=batch,
                max_steps=steps,
                ensemble=4,
                device="cpu",
            )
            seconds[penalty] = timed(lambda: model.fit(X, y), 4)[0] / (4 * steps)
        sizes = [w.size for w in model.networks_[0].coefs_]
        flops = batch * (6 * sum(sizes) - 2 * sizes[0])
        l2 = seconds["l2"]
        row(
            f"{n_inputs}, {hidden}, {batch}",
            1e6 * l2,
            f"{flops / l2 / rate:.0%}",
            seconds["l1"] / l2,
            seconds["inputs"] / l2,
        )


def standard_splits(data):
    """Mean RMSE over the 20 standard splits, with one hidden layer of 50."""
    published = {
        "concrete": 4.82,
        "energy": 0.54,
        "kin8nm": 0.08,
        "power": 4.01,
        "wine_red": 0.62,
        "yacht": 0.67,
    }
    header("Table", "MC dropout, grid search", "Hooke", "Standard error")
    for table in load_tables(data, published):
        errors = []
        for test in json.loads(Path(data, "splits", f"{table.name}.json").read_text())["test"]:
            X, y, train = table.X.to_numpy(), table.y, np.setdiff1d(np.arange(len(table.y)), test)
            model = hooke.MLPRegressor((50,), penalty="l2").fit(X[train], y[train])
            errors.append(root_mean_squared_error(y[test], model.predict(X[test])))
        row(
            table.name,
            published[table.name],
            f"{np.mean(errors):.4g}",
            np.std(errors, ddof=1) / 20**0.5,
        )


def gpu(data):
    """A full search of a (256, 256) network on each device, compilation apart."""
    if jax.default_backend() != "gpu":
        print("\nJAX sees no GPU, so the network's GPU path was not measured.")
        return
    X, y = make_friedman1(20_000, 50, noise=1, random_state=0)
    header("Device", "Seconds", "Chosen γ")
    for device in ("cpu", "gpu"):
        model = hooke.MLPRegressor(
            (256, 256), gamma=np.logspace(-3, 3, 13), cv=5, device=device
        ).fit(X, y)
        row(device, timed(lambda: model.fit(X, y))[0], model.gamma_)


if __name__ == "__main__":
    run_parts(__doc__, same_work, step, standard_splits, gpu)
