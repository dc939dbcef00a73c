"""The same fits on a real local cluster of worker processes."""

import os
import shutil
import signal
import threading
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hooke

distributed = pytest.importorskip("distributed")
EXAMPLE = Path(__file__).parents[1] / "examples/diabetes.csv"


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_data_is_sent_once_and_the_answer_is_the_same(client, random):
    X = random.normal(size=(20_000, 60))
    model = hooke.MLPRegressor((4,), penalty="auto", max_steps=100)
    alone = model.fit(X, X[:, 0]).predict(X)

    def bytes_received():
        return psutil.net_io_counters(pernic=True)["lo"].bytes_recv

    psutil = pytest.importorskip("psutil")
    before = bytes_received()
    with joblib.parallel_config(backend="dask"):
        model.fit(X, X[:, 0])
        # To the scheduler and on to two workers, with room for the row errors that come back.
        assert bytes_received() - before < 5.5 * X.nbytes
        assert min(tasks_done(client).values()) > 3
        assert_array_equal(model.predict(X), alone)


def test_the_command_line_uses_a_scheduler(client, hooke_command):
    command = (
        "fit",
        EXAMPLE,
        "--target",
        "progression",
        "--json",
        "--penalty",
        "l2",
        "--max-steps",
        100,
    )
    before = sum(tasks_done(client).values())
    on_cluster = hooke_command(*command, "--scheduler", client.scheduler.address).out
    shutil.rmtree("hooke-out")  # or the second run would say that it kept the earlier model
    assert on_cluster == hooke_command(*command).out
    assert sum(tasks_done(client).values()) > before


def test_tune_gives_the_same_answer(client, regression):
    torch = pytest.importorskip("torch")
    tune = partial(
        hooke.torch.tune,
        lambda: torch.nn.Linear(6, 1),
        regression,
        torch.nn.MSELoss(),
        epochs=2,
        cv=2,
    )
    alone, before = tune(), sum(tasks_done(client).values())
    with joblib.parallel_config(backend="dask"):
        assert_allclose(tune().search.validation_error, alone.search.validation_error, rtol=1e-6)
    assert sum(tasks_done(client).values()) > before


def test_one_thread_is_enough(client, regression):
    X, y = regression
    model = hooke.MLPRegressor((4,), penalty="l2", max_steps=100, n_jobs=1)
    alone = model.fit(X, y).predict(X)
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(model.fit(X, y).predict(X), alone)


def test_a_worker_killed_midway_changes_nothing(client, regression):
    X, y = regression
    model = hooke.MLPRegressor((32,), gamma=np.logspace(-2, 3, 8), max_steps=5000)
    alone = model.fit(X, y).predict(X)
    (address, process), start = next(iter(client.run(os.getpid).items())), tasks_done(client)

    def kill():
        while tasks_done(client)[address] < start[address] + 2:
            time.sleep(0.01)
        os.kill(process, signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(model.fit(X, y).predict(X), alone)
    assert address not in client.nthreads()
