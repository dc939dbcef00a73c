"""Searching a module's strength."""

import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from torch import nn, optim
from torch.nn.functional import cross_entropy, mse_loss

import hooke.torch
from hooke import GaussianPrior
from hooke.torch._recipe import seeded
from tests.torch.modules import Recurrent, Transformer, classes, cnn, mlp

pytestmark = pytest.mark.filterwarnings("ignore::hooke.HookeWarning")
tune = partial(
    hooke.torch.tune,
    loss=cross_entropy,
    optimizer=partial(optim.AdamW, lr=0.03),
    epochs=4,
    batch_size=32,
    n_jobs=1,
)
HOLD_OUT = [(range(64), range(64, 96))]


def test_the_curve_and_the_refit_are_ridge_at_one_gamma(random):
    X = random.normal(size=(60, 20))
    y = 0.3 * X.sum(axis=1) + 2 * random.normal(size=60)
    folds = [(range(40), range(40, 60))]
    found = tune(
        lambda: nn.Linear(20, 1),
        (X, y),
        loss=mse_loss,
        optimizer=partial(optim.SGD, lr=0.05),
        epochs=150,
        batch_size=60,
        cv=folds,
    )
    ridge = Ridge(hooke.convert(found.weight_decay, "torch.SGD", n_samples=60))
    assert found.search.gammas[0] == 0 < found.weight_decay < found.search.gammas[-1]
    assert found.search.error == pytest.approx(
        np.mean((ridge.fit(X[:40], y[:40]).predict(X[40:]) - y[40:]) ** 2), rel=0.01
    )
    assert_allclose(found.model.weight.detach().cpu()[0], ridge.fit(X, y).coef_, atol=1e-3)


@pytest.mark.parametrize("make", [mlp, cnn, Transformer, Recurrent])
@pytest.mark.parametrize("engine", ["auto", "stacked"])
def test_every_module_tunes(make, engine):
    found = tune(
        make, classes(), cv=HOLD_OUT, engine=engine, epochs=10, strengths=[0, 0.1], device="cpu"
    )
    inputs, targets = classes(200)
    assert (found.model(inputs).argmax(1) == targets).float().mean() > 0.8
    assert make is not Transformer or found.model.head.weight is found.model.tokens.weight
    assert make is not Recurrent or found.engine == "loop"


def test_running_statistics_never_see_validation_rows():
    inputs, targets = classes(40)
    fits = [
        tune(cnn, classes(), validation=(scale * inputs, targets), strengths=[0.1])
        for scale in (1, 1e3)
    ]
    assert torch.equal(*(fit.model[2].running_mean for fit in fits))
    assert fits[0].search.error != fits[1].search.error


def test_dict_batches_and_a_metric_over_the_whole_set():
    sizes = []

    def accuracy(outputs, targets):
        sizes.append(len(targets))
        return (outputs.argmax(1) == targets).float().mean()

    found = tune(
        mlp,
        list(zip(*classes(), strict=True)),
        collate_fn=lambda rows: dict(
            zip("xt", map(torch.stack, zip(*rows, strict=True)), strict=True)
        ),
        step=lambda module, batch: (module(batch["x"]), batch["t"]),
        metric=accuracy,
        maximize=True,
        penalty="l1",
        strengths=[1e-3, 100],
        cv=HOLD_OUT,
    )
    assert (found.strength, found.weight_decay) == (1e-3, None)
    assert set(sizes) == {32}


def test_a_shared_module_and_the_global_seed_are_left_alone():
    module, data = mlp(), classes()
    weight, state = module[0].weight.detach().clone(), torch.get_rng_state()
    tune(lambda: module, data, cv=HOLD_OUT, epochs=1)
    assert torch.equal(module[0].weight, weight)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.tensor(1e-40) * 0.5 > 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_shared_module_whose_weights_a_hook_computes_is_copied():
    module = nn.utils.weight_norm(nn.Linear(6, 3))
    found = tune(lambda: module, classes(), cv=HOLD_OUT, strengths=[0.1])
    assert not torch.equal(found.model.weight_g.cpu(), module.weight_g)


def test_a_lazy_module_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match="Run the module on one batch first"):
        tune(lambda: nn.LazyLinear(3), classes())


def test_an_interrupted_search_resumes(tmp_path):
    calls = []

    def search(limit, **arguments):
        def loss(outputs, targets):
            calls.append(None)
            if len(calls) == limit:
                raise KeyboardInterrupt
            return cross_entropy(outputs, targets)

        calls.clear()
        return tune(mlp, classes(), loss=loss, cv=2, **arguments).search, len(calls)

    whole, n_calls = search(None)
    with pytest.raises(KeyboardInterrupt):
        search(int(0.8 * n_calls), checkpoint=tmp_path)
    resumed, n_more = search(None, checkpoint=tmp_path)
    assert_allclose(resumed.validation_error, whole.validation_error)
    assert n_more < 0.5 * n_calls
    assert search(None, checkpoint=tmp_path, epochs=5)[1] > 0.5 * n_calls


def changed_late(factor):
    return lambda optimizer, n_steps: optim.lr_scheduler.StepLR(optimizer, n_steps - 3, factor)


def with_one_label_flipped(flip):
    rows = list(zip(*classes(), strict=True))
    rows[40] = rows[40][0], 1 - rows[40][1] if flip else rows[40][1]
    return rows


@pytest.mark.parametrize(
    "change",
    [
        lambda k: {"scheduler": changed_late([1.0, 0.01][k])},
        lambda k: {"data": with_one_label_flipped(k)},
        lambda k: {"penalty": hooke.ElasticNet([0.5, 0.6][k])},
        lambda k: {"penalty": GaussianPrior([0.0, 0.01][k])},
        lambda k: {"exclude": ["0", "2"][k]},
        lambda k: {"loss": partial(cross_entropy, label_smoothing=[0, 0.05][k])},
    ],
    ids=["scheduler", "dataset", "penalty", "prior", "selection", "loss"],
)
def test_a_checkpoint_serves_only_the_same_search(change, tmp_path):
    def errors(k, folder):
        arguments = {"data": classes(), "cv": HOLD_OUT, "strengths": [0.01], "epochs": 10}
        return tune(mlp, checkpoint=folder, **arguments | change(k)).search.validation_error

    assert errors(0, tmp_path) != errors(1, tmp_path) == pytest.approx(errors(1, None), rel=1e-6)


def test_the_optimiser_is_never_changed_to_one_with_another_result():
    class Late(nn.Module):
        def __init__(self):
            super().__init__()
            self.early, self.late, self.calls = nn.Linear(6, 3), nn.Linear(6, 3), 0

        def forward(self, x):
            self.calls += self.training
            return self.early(x) + (self.late(x) if self.calls > 11 else 0)

    class Complex(nn.Linear):
        def forward(self, x):
            return super().forward(x.cfloat()).abs()

    X, y = classes()
    cases = [
        (lambda: mlp().bfloat16(), X.bfloat16()),
        (Late, X),
        (lambda: Complex(6, 3, dtype=torch.cfloat), X),
    ]
    for make, inputs in cases:
        for kind in (partial(optim.SGD, lr=0.1, momentum=0.5), partial(optim.AdamW, lr=0.03)):
            common = {"cv": HOLD_OUT, "strengths": [0.01], "epochs": 7, "device": "cpu"}
            left_open, fixed = (
                tune(make, (inputs, y), optimizer=partial(kind, fused=fused), **common)
                for fused in (None, False)
            )
            assert left_open.search.error == pytest.approx(fixed.search.error, rel=1e-5)
            assert all(
                map(
                    torch.equal, left_open.model.parameters(), fixed.model.parameters(), strict=True
                )
            )


def test_decay_on_sparse_gradients_is_refused_and_a_penalty_works():
    def make():
        return nn.Sequential(nn.Embedding(2, 3, sparse=True))

    labels = classes()[1]
    sparse = partial(tune, make, (labels, labels), embeddings=True, cv=HOLD_OUT, strengths=[0.01])
    with pytest.raises(ValueError, match="sparse gradients"):
        sparse(optimizer=partial(optim.SGD, lr=2.0))
    assert sparse(optimizer=partial(optim.SGD, lr=2.0), penalty="l2").search.error < 0.2


def test_any_accelerator_is_seeded_and_put_back(monkeypatch):
    state = ["before"]
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: state[0])
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda value, device: state.insert(0, value))
    monkeypatch.setattr(torch.mps, "manual_seed", lambda seed: state.insert(0, seed))
    with seeded(7, torch.device("mps")):
        assert state[0] == 7
    assert state[0] == "before"


def test_hopeless_runs_end_early_and_slow_starters_do_not():
    inputs, targets = classes(128)
    targets[::4] = 1 - targets[::4]
    calls = []

    def loss(outputs, labels):
        calls.append(outputs.requires_grad)
        return cross_entropy(outputs, labels)

    common = {"loss": loss, "epochs": 60, "cv": [(range(64), range(64, 128))]}
    raced = tune(mlp, (inputs, targets), **common)
    n_steps = sum(calls)
    calls.clear()
    whole = tune(mlp, (inputs, targets), strengths=raced.search.gammas, **common)
    assert raced.weight_decay == whole.weight_decay > 0
    assert raced.search.error == whole.search.error
    assert n_steps < 0.9 * sum(calls)


def test_the_search_lands_between_grid_points_on_the_exact_optimum(random):
    X = random.normal(size=(60, 20))
    y = 0.4 * X.sum(axis=1) + 2 * random.normal(size=60)
    is_training = []

    class Counting(nn.Linear):
        def __init__(self):
            super().__init__(20, 1)
            self.register_buffer("rows_seen", torch.zeros(()))

        def forward(self, x):
            self.rows_seen += len(x)
            return super().forward(x)

    def loss(outputs, targets):
        is_training.append(outputs.requires_grad)
        return mse_loss(outputs, targets)

    found = tune(
        Counting, (X[:40], y[:40]), loss=loss, validation=(X[40:], y[40:]),
        optimizer=partial(optim.SGD, lr=0.1), epochs=80, batch_size=40,
    )  # fmt: skip

    def error(decay):
        return np.mean((Ridge(20 * decay).fit(X[:40], y[:40]).predict(X[40:]) - y[40:]) ** 2)

    lowest = min(map(error, np.logspace(-2, 1, 100)))
    assert min(map(error, np.logspace(-2, 1, 7))) > 1.002 * lowest
    assert found.search.error == pytest.approx(lowest, rel=1e-3)
    assert found.search.error == pytest.approx(error(found.weight_decay), rel=1e-4)
    assert found.weight_decay == found.search.gamma
    assert found.search.gammas[0] == 0
    assert_allclose(
        found.model.weight.detach().cpu()[0],
        Ridge(20 * found.weight_decay).fit(X[:40], y[:40]).coef_,
        atol=1e-3,
    )
    # The refit was the run that validated the choice, so it cost none of its own.
    assert sum(is_training) < 80 * (len(found.search.gammas) + 0.5)
    assert found.model.rows_seen == 80 * 40


@pytest.mark.parametrize("engine", ["loop", "stacked"])
def test_a_valley_far_below_strengths_that_flatten_the_model_is_found(engine):
    inputs, targets = classes(128)
    targets[::4] = 1 - targets[::4]
    common = {"penalty": "l1", "epochs": 100, "cv": [(range(64), range(64, 128))], "batch_size": 64}
    usual = tune(mlp, (inputs, targets), engine=engine, **common)
    # Adam ignores the loss's scale, so a loss this small only moves the valley far down.
    small = tune(
        mlp, (inputs, targets), loss=lambda *pair: 1e-4 * cross_entropy(*pair), engine=engine,
        **common,
    )  # fmt: skip
    assert usual.search.error < 0.98 * usual.search.validation_error[[0, -1]].min()
    assert 1e4 * small.search.error == pytest.approx(usual.search.error, rel=0.02)


def test_workers_give_the_same_answer():
    alone, together = (
        tune(lambda: nn.Sequential(nn.Dropout(0.2), nn.Linear(6, 3)), classes(), n_jobs=n)
        for n in (1, 2)
    )
    assert_allclose(together.search.validation_error, alone.search.validation_error, rtol=1e-5)
    torch.testing.assert_close(together.model[1].weight, alone.model[1].weight)


FORKED = """
import os, threading, torch, hooke.torch
from tests.torch.modules import classes

lock, home = threading.Lock(), os.getpid()  # a lock cannot be pickled

def make():
    with lock:
        return torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(6, 3))

def tune(**arguments):
    return hooke.torch.tune(make, classes(), torch.nn.CrossEntropyLoss(), **arguments)

torch.ones(500, 500) @ torch.ones(500, 500)  # the parent's threads are in use
alone, together = (tune(epochs=3, n_jobs=n).search.validation_error for n in (1, 2))
assert torch.allclose(torch.tensor(alone), torch.tensor(together))

def step(module, batch):
    if os.getpid() != home and not lock.locked():
        lock.acquire(), os.write(1, b"training\\n")
    return module(batch[0]), batch[1]

tune(epochs=10**7, n_jobs=2, step=step)
"""


@pytest.mark.skipif(
    sys.platform != "linux" or torch.accelerator.is_available(), reason="nothing is forked"
)
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_forked_workers_agree_and_end_with_their_parent(ending):
    command = [sys.executable, "-c", FORKED]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"training\n"
        parent.send_signal(getattr(signal, ending))
        parent.communicate(timeout=30)  # the pipe closes when its last holder has gone
    assert parent.returncode == -getattr(signal, ending)
