"""Peak memory of one process that fits thousands of networks, each of a shape to compile anew.

It takes over half an hour and has no peer, so all.py leaves it out.
"""

import resource

import numpy as np
from _timing import header, row

import hooke

if __name__ == "__main__":
    header("Fits", "Peak MB")
    random = np.random.default_rng(0)
    for count in range(1, 6001):
        X = random.normal(size=(random.integers(20, 300), random.integers(1, 100)))
        units = int(random.integers(2, 100))
        hooke.MLPRegressor(units, gamma=1.0, max_steps=20, ensemble=1).fit(X, X[:, 0])
        if count == 100 or count % 500 == 0:
            row(count, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
