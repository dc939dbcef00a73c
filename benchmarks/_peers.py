"""The alternatives to Hooke's networks, each as its own documentation sets it up."""

import os

import numpy as np
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

ALPHAS = np.logspace(-5, 1, 7)
NUMBERS = make_column_selector(dtype_include="number")
TEXT = make_column_selector(dtype_exclude="number")


def grid_search(is_regression):
    """scikit-learn's MLP: 7 strengths, 5 shuffled folds, inputs and target standardised."""
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
            ("text", OneHotEncoder(handle_unknown="ignore", sparse_output=False), TEXT),
        ]
    )
    network, folds, scoring = (
        (MLPRegressor, KFold, "neg_mean_squared_error")
        if is_regression
        else (MLPClassifier, StratifiedKFold, "neg_log_loss")
    )
    search = GridSearchCV(
        network(random_state=0),
        {"alpha": ALPHAS},
        cv=folds(5, shuffle=True, random_state=0),
        scoring=scoring,
        n_jobs=-1,
    )
    if is_regression:
        search = TransformedTargetRegressor(search, transformer=StandardScaler())
    return make_pipeline(columns, search)


def boosting(is_regression):
    """scikit-learn's histogram gradient boosting with every default."""
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    columns = ColumnTransformer(
        [("numbers", "passthrough", NUMBERS), ("text", codes, TEXT)],
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return make_pipeline(columns, model(random_state=0))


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
