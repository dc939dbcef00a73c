"""Linear models beside their fastest peers.

scikit-learn and glum get the same folds as Hooke and, but for the first row of `categories`, the
same grid. adelie draws its own five folds, and makes its own grid of the same length and range.

adelie needs NumPy 1, so it lives elsewhere: set ADELIE_PYTHON to that environment's Python.
"""

import os
import subprocess
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
from _timing import faster, header, row, run_parts, timed
from scipy import sparse
from sklearn.linear_model import LassoCV, LogisticRegressionCV, QuantileRegressor, RidgeCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder

import hooke

ADELIE = """
import os, sys, time, numpy as np, adelie
saved = np.load(sys.argv[1])
X, y, ratio, times = np.asfortranarray(saved["X"]), saved["y"], float(saved["ratio"]), []
for threads in (1, os.cpu_count()) * (3 if X.size < 5e6 else 1):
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


def make_categories(n_rows, n_columns, n_levels, n_outputs=1):
    """A frame of categories, and the sum of their levels' effects on each output."""
    random = np.random.default_rng(1)
    codes = random.integers(0, n_levels, (n_columns, n_rows))
    labels = [f"level {k}" for k in range(n_levels)]
    X = pd.DataFrame({f"c{j}": pd.Categorical.from_codes(c, labels) for j, c in enumerate(codes)})
    effects = sum(random.normal(size=(n_levels, n_outputs))[own] for own in codes)
    return X, effects / n_columns**0.5


def seconds(model, X, y):
    """The least of as many fits as take about a second."""
    first = timed(lambda: model.fit(X, y))[0]
    return (
        min(first, timed(lambda: model.fit(X, y), min(int(1 / first), 30))[0])
        if first < 1
        else first
    )


def fastest(peers, X, y):
    """The seconds of the fastest of these variants, and that variant, fitted."""
    return min(((seconds(peer, X, y), peer) for peer in peers), key=lambda pair: pair[0])


def name(X):
    if isinstance(X, pd.DataFrame):
        return f"{len(X):,} × {X.shape[1]} categories of {X.iloc[:, 0].nunique():,} levels"
    return f"{X.shape[0]:,} × {X.shape[1]:,}" + ", sparse" * sparse.issparse(X)


def memory(model, X, y):
    """What a fit allocates at its peak, as a multiple of the data's size."""
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    X = one_hot(X)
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
        (20_000, 100),
        (3000, 300),
        (300, 5000),
        (20_000, 1000, 0.01),
    ]:
        X, y = make(*shape)
        for cv in (None, FOLDS):
            peer = RidgeCV(gammas, cv=cv, scoring=cv and "neg_mean_squared_error")
            ours = hooke.LinearRegressor(gamma=gammas, cv=cv, standardize=False)
            theirs, own = seconds(peer, X, y), seconds(ours, X, y)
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
        theirs = min(seconds(peer, X, y) for peer in peers)
        # The grid of LassoCV's folds: its alpha is per row, and a fold has four fifths of them.
        per_alpha = 2 * 0.8 * len(y)
        ours = hooke.LinearRegressor(
            "l1", gamma=per_alpha * peers[0].alphas_, cv=FOLDS, standardize=False
        )
        own, other = seconds(ours, X, y), adelie_seconds(X, y, ratio)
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


def logistic_problems():
    for shape, n_classes in [
        ((500, 20), 2),
        ((50_000, 100), 2),
        ((300, 5000), 2),
        ((5000, 50), 5),
        ((20_000, 5000, 0.004), 2),
    ]:
        X, y = make(*shape)
        yield X, np.searchsorted(np.quantile(y, np.arange(1, n_classes) / n_classes), y)
    random = np.random.default_rng(2)
    X, effects = make_categories(5000, 10, 100, 5)
    yield X, (2 * effects + random.gumbel(size=effects.shape)).argmax(axis=1)
    labels = np.arange(3000) % 200
    yield make(3000, 20)[0] + random.normal(size=(200, 20))[labels], labels


def logistic_peers(strengths, n_classes):
    """On many classes, threads within one fit are several times slower than a fold a core."""
    common = {"cv": FOLDS, "scoring": "neg_log_loss", "l1_ratios": (0,)}
    return [
        LogisticRegressionCV(alphas=strengths, n_jobs=n_jobs, use_legacy_attributes=False, **common)
        for n_jobs in ((1, -1) if n_classes < 100 else (-1,))
    ]


def logistic(data):
    header(
        "Logistic, 10 strengths × 5 folds",
        "Classes",
        "LogisticRegressionCV, s",
        "Hooke, s",
        "Faster",
        "Validation log-loss: peer, Hooke",
        "Memory / data",
    )
    strengths = np.logspace(-4, 4, 10)
    for X, y in logistic_problems():
        theirs, peer = fastest(logistic_peers(strengths[::-1], y.max() + 1), one_hot(X), y)
        ours = hooke.LinearClassifier(gamma=strengths, cv=FOLDS, standardize=False)
        own = seconds(ours, X, y)
        losses = f"{-peer.scores_.mean(axis=0).max():.4f}, {ours.search_.error / 2:.4f}"
        row(
            name(X),
            len(ours.classes_),
            theirs,
            own,
            faster(theirs, own),
            losses,
            memory(ours, X, y),
        )


def one_hot(X):
    """The peers are not charged for this."""
    return OneHotEncoder().fit_transform(X) if isinstance(X, pd.DataFrame) else X


def categories(data):
    header("Automatic grid", "Peer", "Peer, s", "Hooke, s", "Faster", "Validation: peer, Hooke")
    X, effects = make_categories(5000, 10, 100, 5)
    y = (2 * effects + np.random.default_rng(2).gumbel(size=effects.shape)).argmax(axis=1)
    theirs, peer = fastest(logistic_peers(10, 5), one_hot(X), y)
    own = seconds(ours := hooke.LinearClassifier(cv=FOLDS), X, y)
    losses = f"{-peer.scores_.mean(axis=0).max():.4f}, {ours.search_.error / 2:.4f}"
    row(f"{name(X)}, 5 classes", type(peer).__name__, theirs, own, faster(theirs, own), losses)
    for shape in [(50_000, 5, 100), (20_000, 1, 2000), (200_000, 1, 50_000)]:
        X, effects = make_categories(*shape)
        y = effects[:, 0] + np.random.default_rng(2).normal(size=len(X))
        ours = hooke.LinearRegressor(cv=FOLDS if shape[2] > 100 else None)
        own = seconds(ours, X, y)
        # With many levels, leave-one-out would decompose their whole Gram matrix.
        peer = RidgeCV(
            ours.search_.gammas, cv=ours.cv, scoring=ours.cv and "neg_mean_squared_error"
        )
        theirs = fastest([peer], one_hot(X), y)[0]
        errors = f"{-peer.best_score_:.4f}, {ours.search_.error:.4f}"
        row(name(X), "RidgeCV", theirs, own, faster(theirs, own), errors)


def counts_and_costs(data):
    from glum import GeneralizedLinearRegressorCV, TweedieDistribution

    header(
        "30 strengths × 5 folds",
        "Loss",
        "Penalty",
        "glum, s",
        "Hooke, s",
        "Faster",
        "Validation deviance: glum, Hooke",
    )
    random = np.random.default_rng(2)
    tables = [make(500, 20), make(30_000, 50), make(200, 600), make_categories(20_000, 5, 100)]
    for X, signal in tables:
        means = np.exp(0.5 + 0.7 * signal.ravel() / signal.std())
        counts = random.poisson(means).astype(float)
        for power, l1_ratio in [(1.0, 1.0), (1.5, 0.0), (2.0, 0.5)]:
            y = {1: counts, 1.5: random.gamma(counts), 2: random.gamma(2, means / 2)}[power]
            top = np.abs((y - y.mean()) @ one_hot(X)).max() * y.mean() ** (1 - power) / len(y)
            ratio = 1e-2 if X.shape[0] < X.shape[1] else 1e-3
            ends = np.array([1, ratio]) * top / l1_ratio if l1_ratio else (100, ratio / 10)
            alphas = np.geomspace(*ends, 30)
            peers = [
                GeneralizedLinearRegressorCV(
                    family=TweedieDistribution(power),
                    link="log",
                    l1_ratio=l1_ratio,
                    alphas=alphas,
                    cv=FOLDS,
                    n_jobs=n_jobs,
                )
                for n_jobs in (1, -1)
            ]
            theirs, peer = fastest(peers, X, y)
            # glum's alpha is per row, and a fold has four fifths of them.
            l1, l2 = 0.8 * len(y) * np.array([2 * l1_ratio, 1 - l1_ratio])
            ours = hooke.LinearRegressor(
                hooke.ElasticNet(l1 / (l1 + l2)),
                loss=hooke.Tweedie(power),
                gamma=(l1 + l2) * alphas,
                cv=FOLDS,
                standardize=False,
            )
            own = seconds(ours, X, y)
            best = peer.deviance_path_.mean(axis=0).min()
            penalty = {0: "L2", 0.5: "elastic net", 1: "L1"}[l1_ratio]
            errors = f"{best:.4f}, {ours.search_.error:.4f}"
            row(name(X), ours.loss_.name, penalty, theirs, own, faster(theirs, own), errors)


def quantile(data):
    header(
        "Quantile, one strength", "QuantileRegressor, s", "Hooke, s", "Faster", "Largest difference"
    )
    for shape in [(500, 20), (5000, 50), (100, 500)]:
        X, y = make(*shape)
        peers = [
            QuantileRegressor(quantile=0.8, alpha=0.01, solver=s) for s in ("highs", "highs-ipm")
        ]
        theirs, peer = fastest(peers, X, y)
        ours = hooke.LinearRegressor(
            "l1", loss=hooke.Quantile(0.8), gamma=0.02 * len(y), standardize=False
        )
        own = seconds(ours, X, y)
        row(name(X), theirs, own, faster(theirs, own), np.abs(ours.coef_ - peer.coef_).max())


if __name__ == "__main__":
    run_parts(__doc__, ridge, lasso, logistic, categories, counts_and_costs, quantile)
