"""Hooke's default beside its peers on real tables: test error and fitting time.

    python benchmarks/tables.py DATA [--run METHOD ...] [--tables NAME ...]

Methods named in --run are measured; the others are read from results/tables.json. By default
the usual methods run on every table, and the grid searches, which are slow, on those they ran on.
"""

import argparse
import json
import os
import time
import warnings
from functools import partial
from pathlib import Path

import _peers
import numpy as np
from _data import load_tables
from _timing import header, row
from sklearn.dummy import DummyClassifier, DummyRegressor

import hooke

RESULTS = Path(__file__).parent / "results" / "tables.json"


def hooke_network(is_regression, **options):
    import jax

    from hooke.network._training import forget_programs

    jax.clear_caches()
    forget_programs()  # every fit pays for its own compilation
    return (hooke.MLPRegressor if is_regression else hooke.MLPClassifier)(**options)


METHODS = {
    "hooke": hooke_network,
    "catboost": _peers.catboost,
    "lightgbm": _peers.lightgbm,
    "linear": lambda is_regression: (hooke.LinearClassifier, hooke.LinearRegressor)[
        is_regression
    ](),
    "constant": lambda is_regression: (DummyClassifier, DummyRegressor)[is_regression](),
    "l2": partial(hooke_network, penalty="l2"),
    "grid": _peers.grid_search,
    "converged": _peers.converged_grid_search,
    "realmlp": _peers.realmlp,
}
USUAL = ["hooke", "catboost", "lightgbm", "linear", "constant"]
PAIRS = [
    *(("hooke", peer) for peer in ("catboost", "lightgbm", "realmlp", "converged", "l2")),
    *(("hooke", peer) for peer in ("linear", "constant")),
    ("l2", "grid"),
]


def measure(method, table):
    errors, seconds = [], []
    for seed in range(table.n_splits):
        X_train, X_test, y_train, y_test = table.split(seed)
        model = METHODS[method](table.is_regression)
        start = time.perf_counter()
        model.fit(X_train, y_train)
        seconds.append(time.perf_counter() - start)
        errors.append(table.error(model, X_test, y_test))
    result = {"error": np.mean(errors), "seconds": np.mean(seconds)}
    return {name: float(f"{value:.5g}") for name, value in result.items()}


def geometric_mean(values):
    return float(np.exp(np.log(values).mean()))


def show_tables(results, tables):
    header("Table", "Rows", "Hooke", "s", "CatBoost", "s", "Ratio", "LightGBM", "Linear")
    for table in tables:
        ours, theirs, *others = (results[method].get(table.name) for method in USUAL[:4])
        if ours and theirs and all(others):
            both = [
                text
                for c in (ours, theirs)
                for text in (f"{c['error']:.5g}", f"{c['seconds']:.1f}")
            ]
            ratio = f"{ours['error'] / theirs['error']:.3f}"
            name = table.name + " †" * table.held_out
            row(name, f"{len(table.y):,}", *both, ratio, *(f"{c['error']:.5g}" for c in others))


def show_ratios(results, tables):
    header("Model", "Against", "Tables", "Ahead on", "Median", "Geometric mean", "Worst", "Faster")
    subsets = {"all": (False, True), "chosen on": (False,), "† only": (True,)}
    for own, peer in PAIRS:
        for label, wanted in list(subsets.items())[: 3 if peer == "catboost" else 1]:
            names = [t.name for t in tables if t.held_out in wanted]
            if not (names := [n for n in names if n in results[peer] and n in results[own]]):
                continue
            errors, times = (
                np.array([results[own][n][key] / results[peer][n][key] for n in names])
                for key in ("error", "seconds")
            )
            row(
                own,
                peer,
                f"{len(names)}, {label}",
                f"{np.mean(errors < 1):.0%}",
                f"{np.median(errors):.3f}",
                f"{geometric_mean(errors):.3f}",
                f"{errors.max():.3f} ({names[errors.argmax()]})",
                f"{1 / geometric_mean(times):.3g}×",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--run", nargs="*", choices=METHODS)
    parser.add_argument("--tables", nargs="*")
    arguments = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"  # the peers' convergence warnings, in workers too
    warnings.simplefilter("ignore")

    results = {name: {} for name in METHODS}
    if RESULTS.exists():
        results |= json.loads(RESULTS.read_text())
    tables = list(load_tables(arguments.data, arguments.tables))
    for table in tables:
        again = [name for name in ("l2", "grid", "converged") if table.name in results[name]]
        for method in USUAL + again if arguments.run is None else arguments.run:
            results[method][table.name] = measure(method, table)
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    show_tables(results, tables)
    show_ratios(results, tables)


if __name__ == "__main__":
    main()
