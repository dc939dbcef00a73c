"""90% prediction intervals of the default regressor beside conformalised quantile boosting's.

python benchmarks/intervals.py DATA [--tables NAME ...]

The tables named, or all, are measured; the others are read from results/intervals.json.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from unittest import mock

import lightgbm
import numpy as np
from _data import load_tables
from _timing import header, row
from sklearn.model_selection import train_test_split

import hooke
from hooke.estimators import _base

RESULTS = Path(__file__).parent / "results" / "intervals.json"
MISS = 0.1


def interval_score(ends, y):
    """The width, plus 20 times the distance of a miss."""
    low, high = ends.T
    return float(np.mean(high - low + 2 / MISS * np.maximum(low - y, y - high).clip(0)))


def quantile_boosting(X, y, new):
    """Romano, Patterson and Candès (2019), with LightGBM: the better of two settings is scored."""
    text = X.select_dtypes(exclude="number").columns
    X = X.astype(dict.fromkeys(text, "category"))
    new = new.assign(**{c: new[c].where(new[c].isin(X[c])).astype(X[c].dtype) for c in text})
    X, new = (part.set_axis(range(X.shape[1]), axis=1) for part in (X, new))
    X, held, y, truth = train_test_split(X, y, test_size=0.25, random_state=0)
    for settings in ({}, {"n_estimators": 400, "learning_rate": 0.05, "num_leaves": 8}):
        models = [
            lightgbm.LGBMRegressor(objective="quantile", alpha=alpha, verbose=-1, **settings)
            for alpha in (MISS / 2, 1 - MISS / 2)
        ]
        low, high = (model.fit(X, y).predict(held) for model in models)
        misses = np.sort(np.maximum(low - truth, truth - high))
        margin = misses[min(int(np.ceil((1 - MISS) * (len(truth) + 1))), len(truth)) - 1]
        yield np.column_stack([models[0].predict(new) - margin, models[1].predict(new) + margin])


def fit_and_added_time(model, X, y):
    """What calibration adds to the rest of the fit, as a share of it."""
    calibrate, spent = _base.calibrate, []

    def timed(*arguments):
        start = time.perf_counter()
        intervals = calibrate(*arguments)
        spent.append(time.perf_counter() - start)
        return intervals

    with mock.patch.object(_base, "calibrate", timed):
        start = time.perf_counter()
        model.fit(X, y)
        return spent[0] / (time.perf_counter() - start - spent[0])


def measure(table):
    X, new, y, truth = table.split(0)
    model = hooke.MLPRegressor(random_state=0)
    added, ends = fit_and_added_time(model, X, y), model.predict_interval(new, 1 - MISS)
    is_inside = (ends[:, 0] <= truth) & (truth <= ends[:, 1])
    fifths = np.array_split(is_inside[np.argsort(model.predict(new))], 5)
    peer = min(interval_score(theirs, truth) for theirs in quantile_boosting(X, y, new))
    result = {
        "ratio": interval_score(ends, truth) / peer,
        "coverage": is_inside.mean(),
        "worst_fifth": min(fifth.mean() for fifth in fifths),
        "added_time": added,
    }
    return {name: float(f"{value:.4g}") for name, value in result.items()}


def summarise(results, tables):
    header("Tables", "Score ratio", "Median", "Won", "Coverage", "Worst fifth", "Time added")
    for label, wanted in {"all": (False, True), "tuned on": (False,), "held out": (True,)}.items():
        rows = [results[t.name] for t in tables if t.held_out in wanted and t.name in results]
        if rows:
            ratio, coverage, worst, added = np.array([list(own.values()) for own in rows]).T
            row(
                f"{len(rows)}, {label}",
                np.exp(np.log(ratio).mean()),
                np.median(ratio),
                (ratio < 1).sum(),
                *(f"{share:.1%}" for share in (coverage.mean(), np.median(worst), added.max())),
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--tables", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    tables = [table for table in load_tables(arguments.data) if table.is_regression]
    for table in tables:
        if arguments.tables is None or table.name in arguments.tables:
            results[table.name] = measure(table)
            print(table.name, results[table.name], flush=True)
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    summarise(results, tables)


if __name__ == "__main__":
    main()
