"""A penalty on an unchanged loop."""

import copy
import io
import sys
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, MultiTaskLasso, Ridge
from torch import nn, optim
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector

from hooke import GaussianPrior
from hooke.torch import _springs, regularize
from tests.torch.modules import Recurrent, Transformer, classes, cnn, mlp

OPTIMIZERS = {
    "sgd": partial(optim.SGD, lr=0.1),
    "momentum": partial(optim.SGD, lr=0.02, momentum=0.9),
    "nesterov": partial(optim.SGD, lr=0.02, momentum=0.9, nesterov=True),
    "dampened": partial(optim.SGD, lr=0.05, momentum=0.8, dampening=0.5),
    "adam": partial(optim.Adam, lr=0.05),
    "amsgrad": partial(optim.Adam, lr=0.1, amsgrad=True, fused=True),
    "adamw": partial(optim.AdamW, lr=0.05, weight_decay=0),
    "rmsprop": partial(optim.RMSprop, lr=0.05),
    "rmsprop with momentum": partial(optim.RMSprop, lr=0.01, momentum=0.8),
    "centred rmsprop": partial(optim.RMSprop, lr=0.02, eps=0.05, centered=True),
}
_random = np.random.default_rng(0)
X = _random.normal(size=(100, 8))
Y = X[:, :3] @ [[2, 0.2], [-1, 0], [0.1, 1]] + 0.3 * _random.normal(size=(100, 2)) + 1


def run(module, optimizer, steps, data=None, loss=cross_entropy, scheduler=None):
    inputs, targets = data or classes()

    def closure():
        optimizer.zero_grad()
        loss(module(inputs), targets).backward()

    for _ in range(steps):
        optimizer.step(closure)
        if scheduler:
            scheduler.step()


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(
    ("penalty", "peer"),
    [
        ("l2", Ridge(30.0)),
        ("l1", Lasso(0.15, tol=1e-12)),
        ("inputs", MultiTaskLasso(0.15, tol=1e-12)),
    ],
    ids=["l2", "l1", "inputs"],
)
def test_every_optimiser_reaches_the_exact_solution(name, penalty, peer):
    module = nn.Linear(8, 2).double()
    optimizer = OPTIMIZERS[name](module.parameters())
    handle = regularize(module, optimizer, penalty, 0.15)
    falling = optim.lr_scheduler.CosineAnnealingLR(optimizer, 500)
    run(module, optimizer, 500, (torch.tensor(X), torch.tensor(Y)), mse_loss, falling)
    assert_allclose(module.weight.detach(), peer.fit(X, Y).coef_, atol=1e-3)
    assert_allclose(module.bias.detach(), peer.intercept_, atol=1e-3)
    assert_array_equal(module.weight == 0, peer.coef_ == 0)
    assert handle.zeros() == {"weight": (peer.coef_ == 0).sum()}
    value = {
        "l2": (peer.coef_**2).sum(),
        "l1": abs(peer.coef_).sum(),
        "inputs": np.linalg.norm(peer.coef_, axis=0).sum(),
    }
    assert handle.value() == pytest.approx(0.15 * value[penalty], rel=1e-2)


@pytest.mark.parametrize("make", [mlp, cnn, Transformer, Recurrent])
def test_l1_gives_zeros_in_every_kind_of_module(make):
    module = make()
    optimizer = optim.Adam(module.parameters(), 0.02)
    handle = regularize(module, optimizer, "l1", 3e-3)
    run(module, optimizer, 80)
    inputs, targets = classes()
    assert all(handle.zeros().values())
    assert (module(inputs).argmax(1) == targets).float().mean() > 0.9


@pytest.mark.parametrize(
    ("make", "penalty", "layer", "axis"),
    [(mlp, "inputs", 0, 1), (mlp, "units", 0, 0), (cnn, "filters", 1, 0)],
)
def test_groups_vanish_whole(make, penalty, layer, axis):
    module = make()
    optimizer = optim.Adam(module.parameters(), 0.03)
    handle = regularize(module, optimizer, penalty, 0.02)
    run(module, optimizer, 60)
    handle.reweight()
    run(module, optimizer, 150)
    assert set(
        (module[layer].weight == 0).transpose(0, axis).flatten(1).float().mean(1).tolist()
    ) == {0, 1}


def test_a_prior_holds_the_body_and_sends_a_fresh_head_to_zero():
    body = mlp()
    module = nn.Sequential(copy.deepcopy(body), nn.Linear(3, 2))
    optimizer = optim.SGD(module.parameters(), 0.1)
    regularize(module, optimizer, GaussianPrior(body), 1e5)
    run(module, optimizer, 10)
    assert_allclose(module[0][0].weight.detach(), body[0].weight.detach(), atol=1e-4)
    assert module[1].weight.abs().max() < 1e-4


def test_large_tensors_get_the_same_step_in_blocks(monkeypatch):
    results = []
    for cached in (20, 1 << 20):
        monkeypatch.setattr(_springs, "_CACHED", cached)
        torch.manual_seed(0)
        module = mlp()
        optimizer = optim.Adam(module.parameters(), 0.01)
        regularize(module, optimizer, GaussianPrior(mlp(), {"2": torch.rand(3, 1) + 0.1}), 0.1)
        run(module, optimizer, 5)
        results.append(parameters_to_vector(module.parameters()).detach())
    assert_allclose(*results, atol=1e-6)


def test_what_would_be_wrong_is_refused():
    module = mlp()
    flat = nn.Parameter(parameters_to_vector(module.parameters()))
    cases = {
        "already decays": optim.AdamW(module.parameters()),
        "no step rule for Adagrad": optim.Adagrad(module.parameters()),
        "flattened": optim.Adam([flat]),
    }
    for cause, optimizer in cases.items():
        with pytest.raises(ValueError, match=cause):
            regularize(module, optimizer, "l1", 0.1)
    optimizer = optim.SGD(module.parameters(), 0.0)
    with regularize(module, optimizer, "l1", 0.1), pytest.raises(ValueError, match="already has"):
        regularize(module, optimizer, "l2", 0.1)
    regularize(module, optimizer, "l2", 0.1)


def test_unused_embedding_rows_are_left_alone():
    table = nn.Embedding(5, 3)
    before, optimizer = table.weight.detach().clone(), optim.Adam(table.parameters())
    regularize(table, optimizer, "l1", 0.1, embeddings=True)
    run(table, optimizer, 3, (torch.tensor([0, 1]), torch.tensor([0, 1])))
    assert (table.weight == before).all(dim=1).tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("fused", [False, True])
def test_a_grad_scaler_changes_nothing_and_a_skipped_step_is_skipped(fused):
    plain, (inputs, targets) = mlp(), classes()
    scaled, scaler = copy.deepcopy(plain), torch.amp.GradScaler("cpu")
    optimizers = [optim.Adam(module.parameters(), 0.01, fused=fused) for module in (plain, scaled)]
    for module, optimizer in zip((plain, scaled), optimizers, strict=True):
        regularize(module, optimizer, "l1", 0.01)
    run(plain, optimizers[0], 3)
    for factor in (torch.inf, 1, 1, torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale(factor * cross_entropy(scaled(inputs), targets)).backward()
        scaler.step(optimizer)
        scaler.update()
    assert_allclose(scaled[0].weight.detach(), plain[0].weight.detach(), atol=1e-6)


def test_the_mean_decay_is_right_in_bfloat16():
    module = nn.Linear(100, 100, dtype=torch.bfloat16)
    nn.init.ones_(module.weight)
    optimizer = optim.SGD(module.parameters(), 0.01)
    regularize(module, optimizer, "l2", 0.01)
    module.weight.grad = torch.zeros_like(module.weight)
    for _ in range(200):
        optimizer.step()
    assert module.weight.float().mean().item() == pytest.approx((1 + 2e-4) ** -200, abs=1e-3)


def test_a_checkpoint_resumes_with_its_own_strength_and_prior():
    def start(strength):
        module = mlp()
        optimizer = optim.Adam(module.parameters(), 0.01)
        regularize(module, optimizer, GaussianPrior(module), strength)
        return module, optimizer

    first, second, file = start(0.1), start(7.0), io.BytesIO()
    run(*first, 10)
    torch.save([part.state_dict() for part in first], file)
    for part, state in zip(second, torch.load(io.BytesIO(file.getvalue())), strict=True):
        part.load_state_dict(state)
    run(*first, 10)
    run(*second, 10)
    assert torch.equal(first[0][0].weight, second[0][0].weight)


@pytest.mark.filterwarnings("ignore")
def test_inside_lightning():
    lightning = pytest.importorskip("lightning")

    class Learner(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = mlp()

        def training_step(self, batch, index):
            return cross_entropy(self.network(batch[0]), batch[1])

        def configure_optimizers(self):
            optimizer = optim.Adam(self.parameters(), 0.01)
            regularize(self, optimizer, "l1", 0.02)
            return optimizer

    learner = Learner()
    alone = copy.deepcopy(learner)
    trainer = lightning.Trainer(max_steps=30, accelerator="cpu", barebones=True)
    trainer.fit(learner, torch.utils.data.DataLoader([classes()] * 30, batch_size=None))
    run(alone.network, alone.configure_optimizers(), 30)
    assert (learner.network[0].weight == 0).any()
    assert torch.equal(learner.network[0].weight, alone.network[0].weight)


@pytest.mark.filterwarnings("ignore")
def test_inside_a_hugging_face_trainer(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "marimo", raising=False)  # or it is taken for a notebook
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=20, n_positions=8, n_embd=8, n_layer=1, n_head=2)
    )
    optimizer = optim.AdamW(model.parameters(), 0.01, weight_decay=0)
    handle = regularize(model, optimizer, "l1", 0.01)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(20, (16, 8))]
    arguments = transformers.TrainingArguments(
        str(tmp_path), max_steps=10, save_steps=10, use_cpu=True, report_to=[], disable_tqdm=True
    )
    transformers.Trainer(model, arguments, train_dataset=rows, optimizers=(optimizer, None)).train()
    assert len(handle.zeros()) == 4
    assert all(handle.zeros().values())
    assert model.lm_head.weight is model.transformer.wte.weight
    assert torch.load(tmp_path / "checkpoint-10/optimizer.pt")["hooke"]["strength"] == 0.01
