"""Time and peak memory as the data grows, each case in a process of its own."""

import subprocess
import sys

from _timing import header, row, run_parts

FIT = """
import resource, sys, time, numpy as np, hooke
name, (n_rows, n_inputs, n_classes) = sys.argv[1], map(int, sys.argv[2:])
random = np.random.default_rng(0)
X = random.normal(size=(n_rows, n_inputs))
if n_classes:
    logits = X[:, :20] @ random.normal(size=(20, n_classes))
    y = (logits + random.gumbel(size=logits.shape)).argmax(1)
else:
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * random.normal(size=n_rows)
start, cut = time.perf_counter(), min(n_rows // 10, 5000)
model = getattr(hooke, name)().fit(X[cut:], y[cut:])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - start, peak / 1024, model.score(X[:cut], y[:cut]))
"""


def numbers(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return [float(word) for word in subprocess.check_output(command).split()]


def sizes(data):
    header(
        "Model",
        "Rows × inputs",
        "Classes",
        "Seconds",
        "Peak MB, with the data",
        "R² or accuracy",
    )
    for family in ("MLP", "Linear"):
        for n_rows, n_inputs, n_classes in [
            (100_000, 50, 0),
            (1_000_000, 50, 0),
            (2000, 5000, 0),
            (20_000, 50, 200),
        ]:
            name = family + ("Classifier" if n_classes else "Regressor")
            seconds, peak, score = numbers(FIT, name, n_rows, n_inputs, n_classes)
            row(name, f"{n_rows:,} × {n_inputs:,}", n_classes or "", seconds, f"{peak:,.0f}", score)


if __name__ == "__main__":
    run_parts(__doc__, sizes)
