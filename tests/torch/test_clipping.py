"""The penalty keeps its strength when a loop clips, scales or averages its gradients."""

import copy
import gc
import sys
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, MultiTaskLasso, Ridge
from torch import nn, optim
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from hooke.torch import regularize
from tests.torch.modules import DEVICES, classes, mlp
from tests.torch.test_regularize import OPTIMIZERS, X, Y, run

STRENGTH, LIMIT, STEPS = 0.15, 0.1, 300
"""At the minimum the gradient's norm is about three times `LIMIT`, so clipping never stops."""
PEERS = {
    "l1": Lasso(STRENGTH, tol=1e-12).fit(X, Y),
    "l2": Ridge(200 * STRENGTH).fit(X, Y),
    "inputs": MultiTaskLasso(STRENGTH, tol=1e-12).fit(X, Y),
}
ROWS = torch.tensor(X).float(), torch.tensor(Y).float()


def by_hand(tensors):
    norm = sum(tensor.grad.data.norm().item() ** 2 for tensor in tensors) ** 0.5
    for tensor in tensors if norm > LIMIT else ():
        tensor.grad.data.mul_(LIMIT / norm)


def through_numpy(tensors):
    norm = np.linalg.norm(np.concatenate([t.grad.cpu().numpy().ravel() for t in tensors]))
    for tensor in tensors:
        tensor.grad.mul_(min(LIMIT / norm, 1))


def by_replacing(tensors):
    norm = torch.cat([tensor.grad.flatten() for tensor in tensors]).norm()
    for tensor in tensors:
        tensor.grad = (LIMIT / norm).clamp(max=1) * tensor.grad


def by_assigning(tensors):
    for tensor in tensors:
        tensor.grad.data = tensor.grad.data.clamp(-LIMIT, LIMIT)


CLIPS = {
    "by assigning": by_assigning,
    "norm": partial(clip_grad_norm_, max_norm=LIMIT),
    "foreach": partial(clip_grad_norm_, max_norm=LIMIT, foreach=True),
    "largest entry": partial(clip_grad_norm_, max_norm=LIMIT, norm_type="inf"),
    "each tensor": lambda tensors: [clip_grad_norm_(tensor, LIMIT) for tensor in tensors],
    "value": partial(clip_grad_value_, clip_value=LIMIT),
    "value, foreach": partial(clip_grad_value_, clip_value=LIMIT, foreach=True),
    "by hand": by_hand,
    "through NumPy": through_numpy,
    "by replacing": by_replacing,
}


def assert_exact(module, penalty="l1"):
    weights, expected = module.weight.detach().cpu(), PEERS[penalty].coef_
    assert_allclose(weights, expected, atol=3e-3)
    assert_array_equal(weights == 0, expected == 0)


def start(name="adam", penalty="l1", device="cpu", **settings):
    module = nn.Linear(8, 2).to(device)
    optimizer = OPTIMIZERS[name](module.parameters(), **settings)
    regularize(module, optimizer, penalty, STRENGTH)
    return module, optimizer, optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)


@pytest.mark.parametrize(
    ("name", "penalty", "clip"),
    [("adam", "l1", clip) for clip in CLIPS]
    + [("adam", penalty, clip) for penalty in ("l2", "inputs") for clip in ("norm", "value")]
    + [(name, "l1", "norm") for name in ("sgd", "nesterov", "rmsprop")]
    + [("momentum", "inputs", "value")],
)
def test_clipping_leaves_the_minimum_where_it_is(name, penalty, clip):
    module, optimizer, scheduler = start(
        name, penalty, **{"lr": 0.7} if name == "sgd" else {"lr": 0.08}
    )
    for _ in range(STEPS):
        optimizer.zero_grad()
        mse_loss(module(ROWS[0]), ROWS[1]).backward()
        CLIPS[clip](list(module.parameters()))
        optimizer.step()
        scheduler.step()
    assert_exact(module, penalty)
    assert type(module.weight.grad) is torch.Tensor


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_clipped", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_scaling_and_averaging_are_not_taken_for_clipping(fused, is_clipped, device):
    module, optimizer, scheduler = start(device=device, fused=fused)
    scaler = torch.amp.GradScaler(device, growth_interval=50)
    for step in range(STEPS):
        optimizer.zero_grad(set_to_none=fused)
        for inputs, targets in zip(*(rows.to(device).chunk(2) for rows in ROWS), strict=True):
            loss = mse_loss(module(inputs), targets)
            scaler.scale(loss * (np.inf if step == 20 else 1)).backward()
        if is_clipped:
            scaler.unscale_(optimizer)
        for tensor in module.parameters():
            tensor.grad.norm()  # as for a log
            tensor.grad /= 2
        if is_clipped:
            clip_grad_norm_(module.parameters(), LIMIT)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
    assert_exact(module)


def test_a_checkpoint_resumes_exactly_under_clipping():
    def train(module, optimizer, _):
        for _ in range(10):
            optimizer.zero_grad()
            mse_loss(module(ROWS[0]), ROWS[1]).backward()
            clip_grad_norm_(module.parameters(), LIMIT)
            optimizer.step()

    first, second = start(), start()
    train(*first)
    for saved, fresh in zip(first[:2], second[:2], strict=True):
        fresh.load_state_dict(copy.deepcopy(saved.state_dict()))
    train(*first)
    train(*second)
    assert torch.equal(first[0].weight, second[0].weight)


def test_a_watched_gradient_acts_as_a_plain_one_and_keeps_no_optimiser_alive():
    module, optimizer, scheduler = start()
    module(ROWS[0]).sum().backward()
    gradient = module.weight.grad
    assert repr(gradient).startswith("tensor(")
    assert type(copy.deepcopy(gradient)) is type(gradient + 1) is torch.Tensor
    alive = weakref.ref(optimizer)
    del optimizer, scheduler
    gc.collect()
    assert alive() is None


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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algorithm", ["norm", "value"])
def test_lightning_with_clipping_and_accumulation(algorithm):
    lightning = pytest.importorskip("lightning")
    module, optimizer, scheduler = start()

    class Learner(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = module

        def training_step(self, batch, index):
            return mse_loss(self.network(batch[0]), batch[1])

        def configure_optimizers(self):
            return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    halves = list(zip(*(rows.chunk(2) for rows in ROWS), strict=True))
    lightning.Trainer(
        max_steps=STEPS,
        accelerator="cpu",
        barebones=True,
        accumulate_grad_batches=2,
        gradient_clip_val=LIMIT,
        gradient_clip_algorithm=algorithm,
    ).fit(Learner(), torch.utils.data.DataLoader(halves * STEPS, batch_size=None))
    assert_exact(module)


@pytest.mark.filterwarnings("ignore")
def test_a_hugging_face_trainer_with_clipping_and_accumulation(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "marimo", raising=False)  # or it is taken for a notebook
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    module, optimizer, scheduler = start()

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = module

        def forward(self, inputs, labels):
            return {"loss": mse_loss(self.layer(inputs[0]), labels[0])}

    halves = zip(*(rows.chunk(2) for rows in ROWS), strict=True)
    arguments = transformers.TrainingArguments(
        str(tmp_path),
        max_steps=STEPS,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        max_grad_norm=LIMIT,
        save_strategy="no",
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    rows = [{"inputs": inputs, "labels": labels} for inputs, labels in halves]
    transformers.Trainer(
        Model(), arguments, train_dataset=rows, optimizers=(optimizer, scheduler)
    ).train()
    assert_exact(module)
