"""The alternatives to Hooke's networks, each as its own documentation sets it up."""

import os

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

ALPHAS = np.logspace(-5, 1, 7)
NUMBERS = make_column_selector(dtype_include="number")
TEXT = make_column_selector(dtype_exclude="number")


def _as_numbers():
    return ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
            ("text", OneHotEncoder(handle_unknown="ignore"), TEXT),
        ],
        sparse_threshold=0.05,
    )


def grid_search(is_regression, **options):
    """scikit-learn's MLP: 7 strengths, 5 shuffled folds, inputs and target standardised."""
    network, folds, scoring = (
        (MLPRegressor, KFold, "neg_mean_squared_error")
        if is_regression
        else (MLPClassifier, StratifiedKFold, "neg_log_loss")
    )
    search = GridSearchCV(
        network(random_state=0, **options),
        {"alpha": ALPHAS},
        cv=folds(5, shuffle=True, random_state=0),
        scoring=scoring,
        n_jobs=-1,
    )
    if is_regression:
        search = TransformedTargetRegressor(search, transformer=StandardScaler())
    return make_pipeline(_as_numbers(), search)


def converged_grid_search(is_regression):
    """The same with L-BFGS, which scikit-learn advises for small tables, and room to converge."""
    return grid_search(is_regression, solver="lbfgs", max_iter=2000, max_fun=10**5)


def text_as(dtype):
    def convert(X):
        return X.assign(**{name: X[name].fillna("missing").astype(dtype) for name in TEXT(X)})

    return FunctionTransformer(convert)


def catboost(is_regression, **options):
    """CatBoost with every default, and its own handling of categories."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    class WithCategories(CatBoostRegressor if is_regression else CatBoostClassifier):
        def fit(self, X, y, **arguments):
            return super().fit(X, y, cat_features=TEXT(X), **arguments)

        def __sklearn_is_fitted__(self):
            return self.is_fitted()

    model = WithCategories(verbose=False, allow_writing_files=False, **options)
    return make_pipeline(text_as(object), model)


def lightgbm(is_regression):
    """LightGBM with every default, and its own handling of categories."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMRegressor if is_regression else LGBMClassifier)(verbose=-1, n_jobs=-1)
    # It refuses some characters in columns' names.
    numbered = FunctionTransformer(lambda X: X.set_axis(range(X.shape[1]), axis=1))
    return make_pipeline(text_as("category"), numbered, model)


def realmlp(is_regression):
    """RealMLP's tuned defaults, stopped on the measure that we score."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    columns = ColumnTransformer(
        [
            ("numbers", SimpleImputer(strategy="median"), NUMBERS),
            ("text", SimpleImputer(strategy="constant", fill_value="missing"), TEXT),
        ]
    ).set_output(transform="pandas")
    common = {"device": "cpu", "random_state": 0, "n_threads": os.cpu_count(), "verbosity": 0}
    if is_regression:
        return make_pipeline(columns, RealMLP_TD_Regressor(**common))
    # pytabkit's advice for log-loss: stop on it, and leave the labels unsmoothed.
    model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **common)
    return make_pipeline(columns, model)
