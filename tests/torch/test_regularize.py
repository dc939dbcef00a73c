"""A penalty on an unchanged loop."""

import copy
import io
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, MultiTaskLasso, Ridge
from torch import nn, optim
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector, parametrizations

from hooke import GaussianPrior
from hooke.torch import _springs, audit, param_groups, regularize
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


@pytest.mark.parametrize("how", ["deepcopy", "pickle"])
def test_a_copy_of_the_optimiser_keeps_its_own_penalty(how):
    module = mlp()
    optimizer = optim.Adam(module.parameters(), 0.01)
    handle = regularize(module, optimizer, "units", 0.05)
    run(module, optimizer, 5)
    handle.reweight()
    copied = {"deepcopy": copy.deepcopy, "pickle": lambda x: pickle.loads(pickle.dumps(x))}[how]
    twin, twins_optimizer, twins_handle = copied(copied((module, optimizer, handle)))
    run(module, optimizer, 20)
    handle.remove()
    run(twin, twins_optimizer, 20)
    assert torch.equal(twin[0].weight, module[0].weight)
    assert twins_handle.zeros()["0.weight"] > 0
    twins_handle.remove()
    assert not any(entry.penalised for entry in audit(twin, copied(twins_optimizer)).tensors)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("flatten", [False, True])
def test_a_distributed_checkpoint_keeps_the_penalty(flatten, tmp_path):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint import state_dict as states

    options = states.StateDictOptions(flatten_optimizer_state_dict=flatten)

    def start(strength):
        module = mlp()
        optimizer = optim.Adam(module.parameters(), 0.01)
        return module, optimizer, regularize(module, optimizer, "units", strength)

    def state_of(module, optimizer):
        return dict(
            zip("mo", states.get_state_dict(module, optimizer, options=options), strict=True)
        )

    (*first, handle), (*second, _) = start(0.02), start(7.0)
    run(*first, 10)
    handle.reweight()
    checkpoint.save(state_of(*first), checkpoint_id=tmp_path)
    checkpoint.load(state := state_of(*second), checkpoint_id=tmp_path)
    states.set_state_dict(
        *second, model_state_dict=state["m"], optim_state_dict=state["o"], options=options
    )
    run(*first, 10)
    run(*second, 10)
    assert torch.equal(first[0][0].weight, second[0][0].weight)


def test_a_checkpoint_with_the_penalty_only_at_its_top_loads():
    module = nn.Linear(2, 1)
    optimizer = optim.SGD(module.parameters())
    saved = optimizer.state_dict()
    saved["hooke"] = {"strength": 3.0, "count": 9, "springs": {"weight": [2.0, None, None]}}
    handle = regularize(module, optimizer, "l1", 0.1)
    optimizer.load_state_dict(saved)
    assert handle.value() == pytest.approx(6 * module.weight.abs().sum().item())


@pytest.mark.parametrize("how", ["new group", "held while frozen", "new layer"])
def test_a_layer_that_starts_training_later_is_penalised(how):
    module = mlp()
    late = nn.Linear(3, 3) if how == "new layer" else module[0].requires_grad_(False)
    optimizer = optim.SGD((module if how == "held while frozen" else module[2]).parameters(), 0.1)
    handle = regularize(
        module if how != "new layer" else (module := module[2:]), optimizer, "l1", 10.0
    )
    data = (torch.randn(9, module[0].in_features), torch.zeros(9).long())
    run(module, optimizer, 1, data)
    module.append(late) if how == "new layer" else late.requires_grad_(True)
    if how != "held while frozen":
        optimizer.add_param_group({"params": late.parameters()})
    run(module, optimizer, 2, data)
    assert not late.weight.any()
    assert late.bias.all()
    assert len(handle.zeros()) == 2


def test_a_prior_on_the_module_itself_holds_an_unfrozen_layer_where_it_was():
    module = mlp()
    before = parameters_to_vector([module[0].weight, module[2].weight]).detach()
    module[0].requires_grad_(False)
    optimizer = optim.SGD(module.parameters(), 0.5)
    handle = regularize(module, optimizer, GaussianPrior(module), 0.0)
    run(module, optimizer, 5)
    module[0].requires_grad_(True)
    handle.strength = 1e6
    run(module, optimizer, 2)
    after = parameters_to_vector([module[0].weight, module[2].weight]).detach()
    assert_allclose(after, before, atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("wrap", [parametrizations.weight_norm, nn.utils.weight_norm])
@pytest.mark.parametrize("how", ["l2", "param_groups", "inputs"])
def test_under_weight_norm_the_effective_weights_are_penalised(wrap, how):
    module = wrap(nn.Linear(8, 2).double(), dim=int(how == "inputs"))
    optimizer = optim.SGD(param_groups(module, 0.3 * (how == "param_groups")), 0.1)
    if how != "param_groups":
        regularize(module, optimizer, how, 0.15)
    run(module, optimizer, 400, (torch.tensor(X), torch.tensor(Y)), mse_loss)
    peer = MultiTaskLasso(0.15, tol=1e-12) if how == "inputs" else Ridge(30.0)
    assert_allclose(module.weight.detach(), peer.fit(X, Y).coef_, atol=1e-3)
    assert not audit(module, optimizer).faults


@pytest.mark.parametrize(
    ("wrap", "penalty"),
    [
        (parametrizations.weight_norm, "l1"),
        (parametrizations.weight_norm, "inputs"),
        (parametrizations.weight_norm, GaussianPrior(mlp())),
        (parametrizations.spectral_norm, "l2"),
        (nn.utils.spectral_norm, "l2"),
        (parametrizations.orthogonal, "l1"),
    ],
)
def test_a_penalty_that_would_miss_the_effective_weights_is_refused(wrap, penalty):
    module = mlp()
    wrap(module[0])
    assert "parametrisation" in " ".join(audit(module, optim.AdamW(module.parameters())).faults)
    optimizer = optim.SGD(module.parameters())
    with pytest.raises(ValueError, match="parametrisation"):
        regularize(module, optimizer, penalty, 0.1)
    assert list(regularize(module, optimizer, penalty, 0.1, exclude="0").zeros()) == ["2.weight"]


@pytest.mark.parametrize(
    ("layer", "penalty"),
    [
        (nn.Conv1d(4, 4, 3, groups=4), "inputs"),
        (nn.Conv1d(4, 8, 3, groups=4), "inputs"),
        (nn.Conv1d(4, 6, 3, groups=2), "inputs"),
        (nn.Conv1d(4, 6, 3, groups=2), "units"),
        (nn.ConvTranspose1d(4, 6, 3, groups=2), "inputs"),
        (nn.ConvTranspose1d(4, 6, 3, groups=2), "units"),
    ],
)
def test_the_groups_of_a_grouped_convolution_are_its_channels(layer, penalty):
    def norm(channel):
        """Of the weights that carry this channel, found from which of them get a gradient."""
        inputs = torch.ones(1, 4, 5)
        if penalty == "inputs":
            outputs = layer(inputs * (torch.arange(4) == channel)[:, None])
        else:
            outputs = layer(inputs)[:, channel]
        [gradient] = torch.autograd.grad(outputs.sum(), layer.weight)
        return layer.weight[gradient != 0].norm().item()

    n_groups = 4 if penalty == "inputs" else layer.out_channels
    with regularize(layer, optim.SGD(layer.parameters()), penalty, 1.0) as handle:
        assert handle.value() == pytest.approx(sum(map(norm, range(n_groups))))
