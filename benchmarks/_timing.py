"""Timing, and printing Markdown tables."""

import argparse
import os
import subprocess
import time
import warnings


def timed(function, repeats=1):
    """The least seconds of some calls, and the last result. Slow calls are not repeated."""
    times = []
    while len(times) < repeats and sum(times) < 8:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes(command):
    """Of a whole process."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_maxrss / 1024


def header(*names):
    print("\n| " + " | ".join(names) + " |\n|" + "---|" * len(names), flush=True)


def row(*cells):
    text = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(text) + " |", flush=True)


def faster(peer, ours):
    return f"{peer / ours:.1f}×"


def run_parts(description, *parts):
    """A script's command line: the data folder, then the parts to run."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", help="the folder that holds tables/index.json")
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    arguments = parser.parse_args()
    os.environ["PYTHONWARNINGS"] = "ignore"  # the peers' convergence warnings, in workers too
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        by_name[name](arguments.data)
