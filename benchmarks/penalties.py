"""What sparse penalties and layer factors gain on networks, and what they cost."""

import jax
import numpy as np
import pandas as pd
from _data import load_tables
from _timing import header, row, run_parts, timed
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error
from sklearn.preprocessing import StandardScaler

import hooke


def cold_fit(model, X, y):
    """Seconds, compilation included."""
    jax.clear_caches()
    hooke.network._training.forget_programs()
    return timed(lambda: model.fit(X, y))[0]


def friedman_data(seed):
    X, y = make_friedman1(6000, 100, noise=1, random_state=seed)
    return X[:1000], y[:1000], X[1000:], y[1000:]


def friedman(data):
    header(
        "Friedman #1, five seeds",
        "Test RMSE",
        "Worst",
        "True inputs kept",
        "Others kept",
        "Seconds",
    )
    for penalty in ("l2", "l1", "inputs", "auto"):
        results = []
        for seed in range(5):
            X, y, X_test, y_test = friedman_data(seed)
            model = hooke.MLPRegressor(penalty=penalty)
            seconds, kept = cold_fit(model, X, y), model.get_support()
            results.append(
                [
                    root_mean_squared_error(y_test, model.predict(X_test)),
                    kept[:5].sum(),
                    kept[5:].sum(),
                    seconds,
                ]
            )
        means = np.mean(results, axis=0)
        row(penalty, f"{means[0]:.3f}", f"{np.max(results, axis=0)[0]:.3f}", *means[1:])


def lassonet(data):
    """One seed, as it takes minutes."""
    from lassonet import LassoNetRegressorCV

    X, y, X_test, y_test = friedman_data(0)
    scaler, model = (
        StandardScaler().fit(X),
        LassoNetRegressorCV(random_state=0, torch_seed=0, verbose=0),
    )
    seconds = timed(lambda: model.fit(scaler.transform(X), (y - y.mean()) / y.std()))[0]
    predicted = model.predict(scaler.transform(X_test)).ravel() * y.std() + y.mean()
    kept = np.asarray(model.best_selected_)
    header("Friedman #1, one seed", "Test RMSE", "True inputs kept", "Others kept", "Seconds")
    row(
        "LassoNetRegressorCV",
        root_mean_squared_error(y_test, predicted),
        kept[:5].sum(),
        kept[5:].sum(),
        seconds,
    )


def measure(table, n_noise=0, **arguments):
    """Mean test error and seconds, over up to two splits."""
    results = []
    for seed in range(min(table.n_splits, 2)):
        X, X_test, y, y_test = table.split(seed)
        random = np.random.default_rng(seed)
        X, X_test = (
            part.join(
                pd.DataFrame(random.normal(size=(len(part), n_noise)), part.index).add_prefix(
                    "noise"
                )
            )
            for part in (X, X_test)
        )
        model = (hooke.MLPRegressor if table.is_regression else hooke.MLPClassifier)(**arguments)
        seconds = cold_fit(model, X, y)
        results.append([table.error(model, X_test, y_test), seconds])
    return np.mean(results, axis=0)


def noise_columns(data):
    header("Table", "auto, as it is", "auto, with 50 of noise", "Ratio", "l2, with 50 of noise")
    for table in load_tables(data, ["concrete", "wine_red", "abalone", "kin8nm", "power"]):
        clean, noisy = (measure(table, n_noise, penalty="auto")[0] for n_noise in (0, 50))
        row(table.name, clean, noisy, f"{noisy / clean:.3f}", measure(table, 50, penalty="l2")[0])


def compare(tables, base, variants):
    header("Against " + str(base), "Error ratio", "Best table", "Worst table", "Time ratio")
    plain = np.array([measure(table, **base) for table in tables])
    for variant in variants:
        ratios = np.array([measure(table, **base | variant) for table in tables]) / plain
        error, seconds = np.exp(np.log(ratios).mean(axis=0))
        ends = [f"{ratios[k, 0]:.2f} ({tables[k].name})" for k in ratios[:, 0].argsort()[[0, -1]]]
        row(variant, f"{error:.3f}", *ends, seconds)


def layer_factors(data):
    tables = [table for table in load_tables(data) if len(table.y) < 10_000]
    compare(
        tables,
        {"activation": "tanh", "penalty": "l2"},
        [{"layer_factors": name} for name in ("increasing", "auto")],
    )


if __name__ == "__main__":
    import hooke.network._training

    run_parts(__doc__, friedman, lassonet, noise_columns, layer_factors)
