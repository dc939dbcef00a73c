"""Every engine gives the plain loop's result, or gives way to one that does."""

import random
from functools import partial

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn, optim
from torch.nn.functional import cross_entropy

from hooke import GaussianPrior
from hooke.torch import _graphs, _trials
from hooke.torch._engines import LOOP
from tests.torch import cpu_graphs
from tests.torch.modules import DEVICES, NEEDS_GPU, classes, cnn, mlp
from tests.torch.test_tune import HOLD_OUT, tune

pytestmark = pytest.mark.filterwarnings("ignore::hooke.HookeWarning")


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    """A device with graphs: a GPU, or the CPU with a stand-in."""
    if request.param == "cpu":
        cpu_graphs.install(monkeypatch)
    return request.param


def both(make, device, engine="graph", **arguments):
    """The result of an engine, once it has been found equal to the plain loop's."""
    common = {"cv": HOLD_OUT, "strengths": [0.01], "device": device, "epochs": 8, "batch_size": 24}
    plain, other = (
        tune(make, classes(), engine=name, **common | arguments) for name in ("loop", engine)
    )
    assert_allclose(other.search.validation_error, plain.search.validation_error, rtol=2e-3)
    inputs = classes()[0].to(device)
    assert_allclose(*(t.model(inputs).detach().cpu() for t in (other, plain)), atol=0.02)
    return other


@pytest.mark.parametrize("make", [mlp, cnn])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {
            "optimizer": partial(optim.SGD, lr=0.05, momentum=0.9),
            "scheduler": optim.lr_scheduler.CosineAnnealingLR,
        },
        {"penalty": "l1"},
        {"penalty": "units"},
        {"penalty": GaussianPrior(0.1), "layer_factors": "increasing"},
    ],
    ids=["adamw", "sgd", "l1", "units", "prior"],
)
def test_all_engines_agree(make, arguments, device):
    def without_idle_bias():
        module = make()
        # Before BatchNorm a bias's gradient is rounding error, which Adam would magnify.
        module[make is cnn].bias.requires_grad_(make is not cnn)
        return module

    engines = ["loop", "stacked", "graph"]
    common = {"cv": HOLD_OUT, "strengths": [0, 0.01, 0.3], "device": device, "batch_size": 24}
    results = [
        tune(without_idle_bias, classes(), engine=engine, **common, **arguments)
        for engine in engines
    ]
    for engine, result in zip(engines, results, strict=True):
        assert result.engine == engine.replace("stacked", "stacked+graph")
        assert_allclose(
            result.search.validation_error, results[0].search.validation_error, rtol=2e-3
        )


class SignDescent(optim.Optimizer):
    """Hand-written, with a count of steps that a graph would freeze."""

    def __init__(self, groups, warm_up=1):
        super().__init__(groups, {"lr": 0.02, "weight_decay": 0})
        self.count, self.warm_up = 0, warm_up

    @torch.no_grad()
    def step(self):
        self.count += self.warm_up > 1
        for group in self.param_groups:
            rate = group["lr"] * (1 if self.count < self.warm_up else 5)
            for tensor in group["params"]:
                tensor.add_(tensor.grad.sign() + group["weight_decay"] * tensor, alpha=-rate)


def warm_up(optimizer, n_steps):
    return optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 15, 1))


class Assigning:
    """A scheduler that sets a key of each group, but only long after any trial has ended."""

    def __init__(self, optimizer, n_steps, key="lr"):
        self.groups, self.key, self.count = optimizer.param_groups, key, 0

    def step(self):
        self.count += 1
        for group in self.groups if self.count == 14 else ():
            group[self.key] = group[self.key] * {"weight_decay": 300}.get(self.key, 0.1)


def without_biases():
    return nn.Sequential(nn.Linear(6, 16, bias=False), nn.Tanh(), nn.Linear(16, 3, bias=False))


SGD = partial(optim.SGD, lr=0.1, momentum=0.9)


@pytest.mark.parametrize(
    ("optimizer", "scheduler", "is_replayed"),
    [
        (SGD, warm_up, True),
        (SGD, Assigning, True),
        (SGD, partial(Assigning, key="momentum"), True),
        (partial(SGD, fused=False), warm_up, True),
        (optim.AdamW, lambda o, n: optim.lr_scheduler.OneCycleLR(o, 0.05, n), True),
        (partial(optim.Muon, lr=0.02), warm_up, True),
        (partial(optim.Adagrad, lr=0.1, lr_decay=0.05), warm_up, False),
        (SignDescent, warm_up, True),
        (partial(SignDescent, warm_up=14), None, False),
    ],
)
def test_a_graph_follows_every_optimiser_and_schedule(optimizer, scheduler, is_replayed, device):
    found = both(without_biases, device, optimizer=optimizer, scheduler=scheduler)
    assert found.engine == ("graph" if is_replayed else "loop")


def test_a_stack_gives_way_to_a_scheduler_that_sets_the_decay(device):
    found = both(mlp, device, "stacked", scheduler=partial(Assigning, key="weight_decay"))
    assert found.engine == "graph"


class Annealed(nn.Linear):
    """Its Python code changes course late, in one of several ways."""

    def __init__(self, how):
        super().__init__(6, 3)
        self.how, self.calls, self.scale = how, 0, 1.0
        self.register_buffer("level", torch.ones(()))
        OUTSIDE[:] = [0, self]

    def forward(self, x):
        if self.training and self.how == "attribute":
            self.calls += 1
        elif self.training and self.how == "global":
            OUTSIDE[0] += 1
        elif self.training and self.how == "new buffer":
            self.level = self.level * 0.99
        elif self.training and self.how == "python draw":
            x = x * (random.random() < 0.97)
        elif self.how == "item":
            x = x / x.abs().max().item()
        return super().forward(x) * self.level * (self.scale if self.calls + OUTSIDE[0] < 14 else 3)


OUTSIDE = []


@pytest.mark.parametrize("how", ["attribute", "global", "new buffer", "python draw", "item"])
def test_python_code_that_a_graph_would_freeze_runs_in_the_loop(how, device):
    common = {"cv": HOLD_OUT, "strengths": [0.01], "device": device, "epochs": 8}
    plain, asked = (
        tune(partial(Annealed, how), classes(), engine=name, **common) for name in ("loop", "graph")
    )
    assert asked.engine == "loop"
    assert asked.search.error == pytest.approx(plain.search.error, rel=1e-4)


def test_a_value_that_changes_after_the_trial_is_noticed(device):
    class Sharpening(Assigning):
        def step(self):
            self.count += 1
            OUTSIDE[1].scale = 1.0 if self.count < 14 else 3.0

    assert both(partial(Annealed, None), device, scheduler=Sharpening).engine == "loop"


def test_the_trial_alone_catches_a_frozen_rate(device, monkeypatch):
    send = _graphs.Replayed._send_rates
    monkeypatch.setattr(
        _graphs.Replayed, "_send_rates", lambda self: self._count < 2 and send(self)
    )
    assert both(mlp, device, scheduler=Assigning).engine == "loop"


@pytest.mark.parametrize("fastest", ["stacked+graph", "graph", "loop"])
def test_the_fastest_engine_is_chosen(fastest, device, monkeypatch):
    of = _trials.Trial.of

    def timed(recipe, engine, *arguments):
        trial = of(recipe, engine, *arguments)
        trial.seconds = [1.0 if str(engine) == fastest else 5.0 + (engine == LOOP)]
        return trial

    monkeypatch.setattr(_trials.Trial, "of", timed)
    assert both(mlp, device, "auto", strengths=[0, 0.01], epochs=2).engine == fastest


def test_dropout_is_replayed_as_the_loop_draws_it(device):
    found = both(lambda: nn.Sequential(nn.Dropout(0.3), mlp()), device, "stacked")
    assert found.engine.startswith("stacked")


@NEEDS_GPU
def test_a_failed_recording_leaves_the_stream_and_the_random_state_as_they_were():
    torch.cuda.manual_seed(1)
    expected, stream = torch.rand(4, device="cuda"), torch.cuda.current_stream()
    torch.cuda.manual_seed(1)
    with pytest.raises(RuntimeError), _graphs.own_stream():
        _graphs.record(lambda: torch.rand(4, device="cuda").sum().item())
    assert torch.cuda.current_stream() == stream
    assert torch.equal(torch.rand(4, device="cuda"), expected)
    torch.cuda.empty_cache()
    assert both(mlp, "cuda", loss=cross_entropy).engine == "graph"
