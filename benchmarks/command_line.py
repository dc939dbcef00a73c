"""Whole processes: the hooke command beside scripts that do the same with scikit-learn."""

import compileall
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import faster, header, peak_megabytes, row, run_parts, timed

import hooke

HOOKE = str(Path(sys.executable).with_name("hooke"))
GRID_SEARCH = """
import sys, joblib, pandas as pd
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neural_network import MLPRegressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
X = pd.read_csv(sys.argv[1]); y = X.pop(sys.argv[2])
search = GridSearchCV(MLPRegressor(random_state=0), {"alpha": [10.0**k for k in range(-5, 2)]},
                      cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1)
search = TransformedTargetRegressor(search, transformer=StandardScaler())
model = make_pipeline(StandardScaler(), search)
joblib.dump(model.fit(X, y), sys.argv[3])
"""
PREDICT = """
import sys, joblib, pandas as pd
predicted = joblib.load(sys.argv[1]).predict(pd.read_csv(sys.argv[2]))
pd.DataFrame({"prediction": predicted}).to_csv(sys.argv[3], index=False)
"""


def compare(job, ours, peer):
    runs = [timed(lambda: peak_megabytes(command), 3) for command in (peer, ours)]
    (theirs, their_memory), (own, own_memory) = runs
    row(job, theirs, own, faster(theirs, own), f"{their_memory:.0f}", f"{own_memory:.0f}")


def write_rows(frame, n_rows, path):
    """In pieces, because a child's peak memory starts at its parent's."""
    random, size = np.random.default_rng(0), min(n_rows, 20_000)
    with open(path, "w") as file:
        for start in range(0, n_rows, size):
            rows = frame.sample(size, replace=True, random_state=random)
            (rows * random.uniform(0.95, 1.05, rows.shape)).round(2).to_csv(
                file, index=False, header=not start
            )


def commands(data):
    seconds = timed(lambda: subprocess.run([HOOKE, "--help"], capture_output=True), 5)[0]
    print(f"\n`hooke --help` takes {seconds:.2f} s.")
    header("Job", "Script, s", "Hooke, s", "Faster", "Script, MB", "Hooke, MB")
    with tempfile.TemporaryDirectory() as folder:
        model, new, out = (f"{folder}/{name}" for name in ("peer.joblib", "new.csv", "out.csv"))
        for name in ("power", "concrete"):
            table = f"{data}/tables/{name}.csv"
            frame = pd.read_csv(table)
            target = frame.columns[-1]
            ours = [HOOKE, "fit", table, "--target", target, "--out", folder]
            compare(f"fit {name}", ours, [sys.executable, "-c", GRID_SEARCH, table, target, model])
        for n_rows in (1000, 1_000_000, 4_000_000):
            write_rows(frame.drop(columns=target), n_rows, new)
            ours = [HOOKE, "predict", folder, new, "--out", out]
            compare(
                f"predict {n_rows:,} rows", ours, [sys.executable, "-c", PREDICT, model, new, out]
            )


def tables(data):
    """`hooke fit` with its defaults, report included, on each table of under 10,000 rows."""
    header("Table", "Rows", "Columns", "Seconds")
    times = []
    for table in json.loads(Path(data, "tables", "index.json").read_text("utf-8")):
        if table["rows"] < 10_000:
            roles = [f"--{role}={table[role]}" for role in ("target", "exposure") if role in table]
            with tempfile.TemporaryDirectory() as folder:
                command = [HOOKE, "fit", f"{data}/tables/{table['file']}", *roles, "--out", folder]
                times.append(timed(lambda: peak_megabytes(command))[0])
            row(table["file"].partition(".")[0], table["rows"], table["columns"], times[-1])
    within = sum(seconds <= 5 for seconds in times)
    print(f"\nMedian {np.median(times):.1f} s; {within} of {len(times)} take at most 5 s.")


if __name__ == "__main__":
    # As pip does when it installs a package, and has done for the scripts' libraries.
    compileall.compile_dir(Path(hooke.__file__).parent, quiet=1)
    run_parts(__doc__, commands, tables)
