"""The default beyond its mean error: other seeds, idle inputs, and count and cost tables."""

import _peers
import numpy as np
from _data import load_tables
from _timing import header, row, run_parts
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_tweedie_deviance, root_mean_squared_error
from sklearn.pipeline import make_pipeline

import hooke

POWERS = {"count": 1.0, "cost with zeros": 1.5, "positive": 2.0}


def seeds(data):
    """The worst test error of six seeds over the best, on one split."""
    header("Table", "Best", "Worst over best")
    for table in load_tables(data):
        if len(table.y) >= 500:
            X, X_test, y, y_test = table.split(0)
            model = hooke.MLPRegressor if table.is_regression else hooke.MLPClassifier
            errors = [
                table.error(model(random_state=s).fit(X, y), X_test, y_test) for s in range(6)
            ]
            row(table.name, min(errors), f"{max(errors) / min(errors):.3f}")


def idle_inputs(data):
    """Friedman #1 with 95 idle inputs and noise 1."""
    header("Seed", "Test RMSE", "Columns read")
    for seed in range(3):
        X, y = make_friedman1(3000, 100, noise=1, random_state=seed)
        model = hooke.MLPRegressor().fit(X[:1000], y[:1000])
        error = root_mean_squared_error(y[1000:], model.predict(X[1000:]))
        row(seed, error, model.get_support().sum())


def losses(data):
    """Test deviance under the loss that suits each table, beside boosting under the same loss."""
    header("Table", "Tweedie power", "Hooke", "CatBoost", "scikit-learn's boosting")
    for table in load_tables(data, with_exposures=True):
        if (power := POWERS.get(table.target_kind)) is None:
            continue
        # CatBoost's Tweedie stops short of power 2, and scikit-learn's has only 1 and 2.
        theirs = "Poisson" if power == 1 else f"Tweedie:variance_power={min(power, 1.99)}"
        boosting = HistGradientBoostingRegressor(
            "gamma" if power == 2 else "poisson", random_state=0
        )
        models = (
            hooke.MLPRegressor(loss=hooke.Tweedie(power)),
            _peers.catboost(True, loss_function=theirs),
            make_pipeline(_peers.text_as("category"), boosting),
        )
        errors = np.zeros(len(models))
        for seed in range(table.n_splits):
            X, X_test, y, y_test = table.split(seed)
            exposure, test_exposure = (
                rows.pop(table.exposure).to_numpy() if table.exposure else np.ones(len(rows))
                for rows in (X, X_test)
            )
            unit = y.sum() / exposure.sum()  # CatBoost starts from a prediction of 1
            for k, model in enumerate(models):
                step = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
                weights = {f"{step}sample_weight": exposure} if table.exposure else {}
                model.fit(X, y / exposure / unit, **weights)
                predicted = model.predict(X_test) * unit * test_exposure
                errors[k] += mean_tweedie_deviance(y_test, predicted, power=power) / table.n_splits
        row(table.name, power, *(f"{error:.4g}" for error in errors))


if __name__ == "__main__":
    run_parts(__doc__, seeds, idle_inputs, losses)
