"""Linear models beside their fastest peers, on the same grid and folds.

adelie needs NumPy 1, so it lives elsewhere: set ADELIE_PYTHON to that environment's Python.
"""

import os
import subprocess
import tempfile
import tracemalloc

import numpy as np
from _timing import faster, header, row, run_parts, timed
from scipy import sparse
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold

import hooke

ADELIE = """
import os, sys, time, numpy as np, adelie
saved = np.load(sys.argv[1])
X, y, ratio, times = np.asfortranarray(saved["X"]), saved["y"], float(saved["ratio"]), []
for threads in (1, os.cpu_count()):
    start = time.perf_counter()
    common = dict(min_ratio=ratio, n_threads=threads, progress_bar=False)
    found = adelie.cv_grpnet(X, adelie.glm.gaussian(y), n_folds=5, seed=0, **common)
    found.fit(X, adelie.glm.gaussian(y), n_threads=threads, progress_bar=False)
    times.append(time.perf_counter() - start)
print(min(times))
"""
FOLDS = KFold(5, shuffle=True, random_state=0)


def make(n_rows, n_inputs, density=1.0):
    """Correlated inputs, of which twenty matter."""
    random = np.random.default_rng(1)
    if density < 1:
        X = sparse.random_array((n_rows, n_inputs), density=density, format="csr", rng=random)
    else:
        X = random.normal(size=(n_rows, n_inputs)) + 0.7 * random.normal(size=(n_rows, 1))
    signal = X[:, :20] @ random.normal(size=min(n_inputs, 20))
    return X, signal + 0.5 * signal.std() * random.normal(size=n_rows)


def name(X):
    return f"{X.shape[0]:,} × {X.shape[1]:,}" + ", sparse" * sparse.issparse(X)


def memory(model, X, y):
    """What a fit allocates at its peak, as a multiple of the data's size."""
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    return f"{peak / size:.1f} ({peak / 1e6:,.1f} MB)"


def ridge(data):
    header(
        "Ridge, 50 strengths",
        "Validation",
        "RidgeCV, s",
        "Hooke, s",
        "Faster",
        "Same choice",
        "Memory / data",
    )
    gammas = np.logspace(-2, 5, 50)
    for shape in [
        (200, 10),
        (2000, 50),
        (100_000, 200),
        (10_000, 1000),
        (300, 5000),
        (20_000, 1000, 0.01),
    ]:
        X, y = make(*shape)
        for cv in (None, FOLDS):
            peer = RidgeCV(gammas, cv=cv, scoring=cv and "neg_mean_squared_error")
            ours = hooke.LinearRegressor(gamma=gammas, cv=cv, standardize=False)
            theirs, own = timed(lambda: peer.fit(X, y), 20)[0], timed(lambda: ours.fit(X, y), 20)[0]
            same = np.isclose(ours.gamma_, peer.alpha_)
            row(
                name(X),
                "5 folds" if cv else "leave-one-out",
                theirs,
                own,
                faster(theirs, own),
                same,
                memory(ours, X, y),
            )


def adelie_seconds(X, y, ratio):
    if "ADELIE_PYTHON" not in os.environ or sparse.issparse(X):
        return np.nan
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, X=X, y=y, ratio=ratio)
        command = [os.environ["ADELIE_PYTHON"], "-c", ADELIE, file.name]
        return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def lasso(data):
    header(
        "Lasso, 100 strengths × 5 folds",
        "LassoCV, s",
        "adelie, s",
        "Hooke, s",
        "Faster",
        "Same choice",
        "Memory / data",
    )
    for shape in [(2000, 50), (50_000, 200), (300, 5000), (5000, 5000, 0.01)]:
        X, y = make(*shape)
        ratio = 1e-3 if X.shape[0] > X.shape[1] else 1e-2
        peers = [LassoCV(eps=ratio, cv=FOLDS, n_jobs=n_jobs) for n_jobs in (1, -1)]
        theirs = min(timed(lambda: peer.fit(X, y), 5)[0] for peer in peers)
        # The grid of LassoCV's folds: its alpha is per row, and a fold has four fifths of them.
        per_alpha = 2 * 0.8 * len(y)
        ours = hooke.LinearRegressor(
            "l1", gamma=per_alpha * peers[0].alphas_, cv=FOLDS, standardize=False
        )
        own, other = timed(lambda: ours.fit(X, y), 5)[0], adelie_seconds(X, y, ratio)
        same = np.isclose(ours.gamma_, per_alpha * peers[0].alpha_)
        row(
            name(X),
            theirs,
            other,
            own,
            faster(np.nanmin([theirs, other]), own),
            same,
            memory(ours, X, y),
        )


def logistic(data):
    header(
        "Logistic, 10 strengths × 5 folds",
        "Classes",
        "LogisticRegressionCV, s",
        "Hooke, s",
        "Faster",
        "Validation log-loss",
        "Memory / data",
    )
    strengths = np.logspace(-4, 4, 10)
    for shape, n_classes in [
        ((500, 20), 2),
        ((50_000, 100), 2),
        ((300, 5000), 2),
        ((5000, 50), 5),
        ((20_000, 5000, 0.004), 2),
    ]:
        X, y = make(*shape)
        y = np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
        peers = [
            LogisticRegressionCV(
                Cs=1 / strengths[::-1],
                cv=FOLDS,
                scoring="neg_log_loss",
                n_jobs=n_jobs,
                l1_ratios=(0,),
                use_legacy_attributes=False,
            )
            for n_jobs in (1, -1)
        ]
        theirs = min(timed(lambda: peer.fit(X, y), 5)[0] for peer in peers)
        ours = hooke.LinearClassifier(gamma=strengths, cv=FOLDS, standardize=False)
        own = timed(lambda: ours.fit(X, y), 5)[0]
        losses = f"{-peers[0].scores_.mean(axis=0).max():.4f}, {ours.search_.error / 2:.4f}"
        row(name(X), n_classes, theirs, own, faster(theirs, own), losses, memory(ours, X, y))


if __name__ == "__main__":
    run_parts(__doc__, ridge, lasso, logistic)
