"""Hooke's default network beside its peers on real tables: test error and fitting time.

    python benchmarks/tables.py DATA [--run hooke grid boosting realmlp] [--tables NAME ...]

Methods named in --run are measured; the others are read from results/tables.json.
"""

import argparse
import json
import os
import time
import warnings
from pathlib import Path

import _peers
import numpy as np
from _data import load_tables
from _timing import timed

RESULTS = Path(__file__).parent / "results" / "tables.json"


def hooke_network(is_regression):
    import jax

    import hooke
    from hooke.network._training import forget_programs

    jax.clear_caches()
    forget_programs()  # every fit pays for its own compilation
    return hooke.MLPRegressor() if is_regression else hooke.MLPClassifier()


METHODS = {
    "hooke": hooke_network,
    "grid": _peers.grid_search,
    "realmlp": _peers.realmlp,
    "catboost": _peers.catboost,
    "lightgbm": _peers.lightgbm,
    "converged": _peers.converged_grid_search,
}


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
    if method == "hooke":
        result["compiled"] = timed(lambda: model.fit(X_train, y_train))[0]
    return {name: float(f"{value:.5g}") for name, value in result.items()}


def summarise(results, tables):
    peers = [name for name in METHODS if name != "hooke"]
    print("| Table | Rows | " + " | ".join(f"{name}: error | s" for name in METHODS) + " |")
    for table in tables:
        cells = [results[name].get(table.name) for name in METHODS]
        text = [f"{c['error']:.4g} | {c['seconds']:.1f}" if c else " | " for c in cells]
        print(f"| {table.name}{' †' * table.held_out} | {len(table.y):,} | {' | '.join(text)} |")
    print("\n| Peer | Tables | Faster | Once compiled | Error ratio | Median | Worst |")
    subsets = {"all": (False, True), "tuned on": (False,), "held out †": (True,)}
    for peer in peers:
        for label, wanted in subsets.items():
            names = [t.name for t in tables if t.held_out in wanted]
            names = [n for n in names if n in results[peer] and n in results["hooke"]]
            if not names:
                continue
            cold, warm, error_ratio = (
                np.array([results["hooke"][n][own] / results[peer][n][key] for n in names])
                for own, key in (
                    ("seconds", "seconds"),
                    ("compiled", "seconds"),
                    ("error", "error"),
                )
            )
            faster = " | ".join(f"{np.exp(-np.log(ratio).mean()):.2f}×" for ratio in (cold, warm))
            print(
                f"| {peer} | {len(names)}, {label} | {faster} "
                f"| {np.exp(np.log(error_ratio).mean()):.3f} | {np.median(error_ratio):.3f} "
                f"| {error_ratio.max():.3f} ({names[error_ratio.argmax()]}) |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--run", nargs="*", choices=METHODS, default=["hooke", "grid", "boosting"])
    parser.add_argument("--tables", nargs="*")
    arguments = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"  # the peers' convergence warnings, in workers too
    warnings.simplefilter("ignore")

    results = {name: {} for name in METHODS}
    if RESULTS.exists():
        results |= json.loads(RESULTS.read_text())
    tables = list(load_tables(arguments.data, arguments.tables))
    for table in tables:
        for method in arguments.run:
            results[method][table.name] = measure(method, table)
            print(table.name, method, results[method][table.name], flush=True)
            RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    summarise(results, tables)


if __name__ == "__main__":
    main()
