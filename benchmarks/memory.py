"""Peak memory of one process that fits thousands of networks, each of a shape to compile anew.

It takes about an hour and has no peer, so all.py leaves it out.
"""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from _timing import header, row

import hooke

N_FITS, STRIDE = 10_000, 500


def fit(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(random.integers(20, 300), random.integers(1, 100)))
    units = int(random.integers(2, 100))
    hooke.MLPRegressor(units, gamma=1.0, max_steps=20, ensemble=1).fit(X, X[:, 0])


if __name__ == "__main__":
    header("Fits", "Peak MB")
    with ThreadPoolExecutor(2) as threads:
        for done in range(STRIDE, N_FITS + 1, STRIDE):
            list(threads.map(fit, range(done - STRIDE, done)))
            row(done, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
